#include "frontends/serve/launcher.h"

#include "frontends/serve/server.h"
#include "frontends/serve/template.h"
#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/channel.h"
#include "lib/os/spawn.h"
#include "policy/narrow.h"

#include <signal.h>
#include <string.h>

enum { LAUNCH_BOX, LAUNCH_MCP };
enum { FD_INPUT, FD_OUTPUT, FD_OPTIONS };
enum { OPTIONS_MAX = 1 << 20, SUPPLEMENT_FD = 3 };

double launch_lifetime(const struct tenant *tenant, const struct box_template *template)
{
    return template->wall_clock_s > 0 && template->wall_clock_s < tenant->max_lifetime_s
               ? template->wall_clock_s
               : tenant->max_lifetime_s;
}

/* `options` may be -1. */
static int send_request(struct message message, const char *name, int options, int *input,
                        int *output)
{
    AUTO_MESSAGE_FDS int ends[] = {-1, -1, -1, -1};

    snprintf(message.text, sizeof message.text, "%s", name);
    if (pipe2(ends, O_CLOEXEC) < 0 || pipe2(ends + 2, O_CLOEXEC) < 0 ||
        fcntl(ends[1], F_SETFL, O_NONBLOCK) < 0 || fcntl(ends[2], F_SETFL, O_NONBLOCK) < 0 ||
        channel_send(server.launcher, &message, (int[]){ends[0], ends[3], options},
                     FD_OPTIONS + (options >= 0)) < 0)
        return fail_errno("cannot reach the server's launcher");
    *input = take_fd(&ends[1]);
    *output = take_fd(&ends[2]);
    return 0;
}

int launcher_request(const struct launch_request *launch, int *lifetime_fd, int *output)
{
    struct message message = {LAUNCH_BOX, (int)(launch->tenant - server.config.tenants),
                              (int)(launch->template - launch->tenant->templates)};
    AUTO_FD int options = json_file(launch->options);

    return options < 0 ? fail_errno("cannot request a box")
                       : send_request(message, launch->name, options, lifetime_fd, output);
}

int launcher_request_mcp(const char *name, int *input, int *output)
{
    return send_request((struct message){LAUNCH_MCP}, name, -1, input, output);
}

static void add_flag(struct strv *argv, const char *flag, const char *value)
{
    strv_take(argv, xformat("--%s%s%s", flag, value ? "=" : "", value ?: ""));
}

static void list_arguments(const struct launch_request *launch, struct strv *argv)
{
    const struct box_template *template = launch->template;
    /* A kept login would cross tenants. */
    json_auto_t *narrow = json_pack("{sb sb}", "keep_logins", false, "adjustable", true);

    json_object_update(narrow, json_object_get(launch->options, "narrow"));

    AUTO_FREE char *narrowing = allocated(json_dumps(narrow, JSON_COMPACT));
    AUTO_FREE char *lifetime = xformat("%.3f", launch_lifetime(launch->tenant, template));

    strv_add(argv, server.motte);
    strv_split(argv, "start --attached -q", " ");
    add_flag(argv, "name", launch->name);
    add_flag(argv, "timeout", lifetime);
    add_flag(argv, template->workspace ? "workspace" : "inputs", template->workspace ?: "none");
    STRV_FOREACH (policy, &template->policies)
        add_flag(argv, "policy", policy);
    add_flag(argv, "policy", fd_path(SUPPLEMENT_FD).text);
    add_flag(argv, "narrow", narrowing);
    if (template->emulate)
        add_flag(argv, "emulate", NULL);
}

/* JSON is YAML, but that it leaves DEL as it is. */
static int policy_file(json_t *policy)
{
    json_auto_t *taken = policy;
    AUTO_FREE char *json = allocated(json_dumps(taken, JSON_ENSURE_ASCII));
    AUTO_BUFFER struct buffer yaml = {0};

    for (char *rest = json; rest;) {
        const char *part = strsep(&rest, "\x7f");

        buffer_add_text(&yaml, part, rest ? "\\u007f" : "");
    }
    return memory_file(yaml.data, buffer_length(&yaml));
}

/* The policy is checked each time, because its files may have been edited since. */
static int launch_box(const struct launch_request *launch, const int fds[])
{
    AUTO_POLICY struct policy policy = {0};
    AUTO_STRV struct strv argv = {0};

    if (template_load(&server.config, launch->template, &policy) < 0)
        return fail_context("template %s", launch->template->name);
    if (policy_narrow(&policy, json_object_get(launch->options, "narrow")) < 0) {
        dprintf(fds[FD_OUTPUT], LAUNCH_REFUSED);
        return -1;
    }

    AUTO_FD int supplement =
        policy_file(template_supplement(&server.config, &policy, launch->options));
    if (supplement < 0)
        return fail_errno("cannot pass the policy on");
    list_arguments(launch, &argv);

    /* In a session of its own: Ctrl-C is for the server, which then ends its boxes cleanly. */
    struct spawn child = {
        argv.items,
        .fds = FDS(fds[FD_INPUT], fds[FD_OUTPUT], fds[FD_OUTPUT], [SUPPLEMENT_FD] = supplement),
        .group = GROUP_NEW_SESSION, .signals = SIGNALS_RESET, .outlives_parent = true};
    return spawn(&child, NULL) < 0 ? -1 : 0;
}

static int launch_mcp(const char *name, const int fds[])
{
    AUTO_STRV struct strv argv = {0};

    strv_add(&argv, server.motte);
    strv_split(&argv, "mcp -q", " ");
    add_flag(&argv, "box", name);

    struct spawn child = {argv.items, .fds = FDS(fds[FD_INPUT], fds[FD_OUTPUT], STDERR_FILENO),
                          .group = GROUP_NEW_SESSION, .signals = SIGNALS_RESET};
    return spawn(&child, NULL) < 0 ? -1 : 0;
}

static int handle_request(const struct message *message, int fds[])
{
    if (message->type == LAUNCH_MCP && text_after(message->text, server.box_prefix))
        return launch_mcp(message->text, fds);

    const struct server_config *config = &server.config;
    json_auto_t *options = json_from_file(take_fd(&fds[FD_OPTIONS]), OPTIONS_MAX);
    size_t tenant = (size_t)message->value, template = (size_t)message->extra;

    if (!options || !text_after(message->text, server.box_prefix) ||
        tenant >= config->tenant_count || template >= config->tenants[tenant].template_count)
        return fail("the request for a box is malformed");
    return launch_box(&(struct launch_request){&config->tenants[tenant],
                                               &config->tenants[tenant].templates[template],
                                               message->text, options},
                      fds);
}

void launcher_main(int channel)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    signal(SIGCHLD, SIG_IGN);
    while (channel_receive(channel, &message, fds) > 0) {
        if (handle_request(&message, fds) < 0)
            dprintf(fds[FD_OUTPUT], "%s\n", error_text());
        for (size_t i = 0; i < COUNT(fds); i++)
            fd_close(&fds[i]);
    }
}
