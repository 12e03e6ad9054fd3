/* What the routes lead to. Each is called with the tenant and the box that its route requires. */
#pragma once

#include "frontends/serve/config.h"
#include "frontends/serve/peer.h"

typedef int handler(struct peer *peer);

handler api_create, api_list, api_describe, api_connect, api_set_timeout, api_kill;
handler commands_start, commands_connect, commands_list, commands_send_input, commands_close_input,
    commands_signal, commands_resize;
handler api_pause, api_resume, api_fork, api_refresh, api_update_network, api_metrics, api_logs;
handler watchers_create, watchers_fetch, watchers_remove;
handler cells_execute, cells_create_context, cells_list_contexts, cells_restart_context,
    cells_delete_context;
handler ports_check, ports_proxy;
handler files_stat, files_list, files_make_folder, files_move, files_remove, files_watch,
    files_download, files_upload;

/* What the descriptions of a sandbox and of a template share. */
json_t *api_describe_sizes(const struct box_template *template);

json_t *api_describe_with_tokens(const struct peer *peer, const struct sandbox *sandbox);
int api_reply_with_tokens(struct peer *peer, enum status status);

/* The request's `timeout`, cut to the lifetime, as the sandbox's `endAt` then shows. */
int api_read_timeout(struct peer *peer, const struct box_template *template, int64_t *seconds);
