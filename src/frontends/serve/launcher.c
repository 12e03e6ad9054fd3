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

enum { FD_LIFETIME, FD_OUTPUT, FD_OPTIONS, FD_COUNT };
enum { OPTIONS_MAX = 1 << 20, SUPPLEMENT_FD = 3 };

double launch_lifetime(const struct tenant *tenant, const struct box_template *template)
{
    return template->wall_clock_s > 0 && template->wall_clock_s < tenant->max_lifetime_s
               ? template->wall_clock_s
               : tenant->max_lifetime_s;
}

int launcher_request(const struct launch_request *launch, int *lifetime_fd, int *output)
{
    struct message message = {.value = (int)(launch->tenant - server.config.tenants),
                              .extra = (int)(launch->template - launch->tenant->templates)};
    AUTO_FD int options = json_file(launch->options);
    int in[2] = {-1, -1}, out[2] = {-1, -1};

    snprintf(message.text, sizeof message.text, "%s", launch->name);
    bool sent =
        options >= 0 && pipe2(in, O_CLOEXEC) == 0 && pipe2(out, O_CLOEXEC) == 0 &&
        fcntl(out[0], F_SETFL, O_NONBLOCK) == 0 &&
        channel_send(server.launcher, &message, (int[]){in[0], out[1], options}, FD_COUNT) == 0;
    if (sent) {
        *lifetime_fd = take_fd(&in[1]);
        *output = take_fd(&out[0]);
    }
    for (int i = 0; i < 2; i++) {
        fd_close(&in[i]);
        fd_close(&out[i]);
    }
    return sent ? 0 : fail_errno("cannot request a box");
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
        .fds = FDS(fds[FD_LIFETIME], fds[FD_OUTPUT], fds[FD_OUTPUT], [SUPPLEMENT_FD] = supplement),
        .group = GROUP_NEW_SESSION, .signals = SIGNALS_RESET, .outlives_parent = true};
    return spawn(&child, NULL) < 0 ? -1 : 0;
}

static int handle_request(const struct message *message, int fds[])
{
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
