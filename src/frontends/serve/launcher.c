#include "frontends/serve/launcher.h"

#include "frontends/serve/builds/startup.h"
#include "frontends/serve/builds/store.h"
#include "frontends/serve/server.h"
#include "frontends/serve/shared/worker.h"
#include "frontends/serve/template.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/channel.h"
#include "lib/os/spawn.h"
#include "policy/narrow.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>

/* A request's text is a name, and perhaps a space and a snapshot's. */
/* What is given is the options of a box, the stdin of `motte mcp`, or the request for a job. */
enum { FD_OUTPUT, FD_GIVEN, FD_LIFETIME };
enum { OPTIONS_MAX = 1 << 20, PRINTED_MAX = 64 << 10 };
enum { SUPPLEMENT_FD = 4 };

_Static_assert((int)FIRST_TIMEOUT_S > (int)STARTUP_MAX_S, "a start command must have its time");

static int registration = -1;

double launch_lifetime(const struct tenant *tenant, const struct box_template *template)
{
    const double year_s = 365.0 * 24 * 60 * 60; /* a daemon takes no later deadline */
    double most = MIN(tenant->max_lifetime_s, year_s);

    return template->wall_clock_s > 0 ? MIN(template->wall_clock_s, most) : most;
}

/* The frontend's side */

/* The last, or both, of the descriptors may be -1. Returns the output. */
static int send_request(const struct message *message, int given, int lifetime)
{
    AUTO_MESSAGE_FDS int ends[] = {-1, -1, -1, -1};

    if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0 ||
        channel_send(server.helpers.launcher, message, (int[]){ends[1], given, lifetime},
                     (size_t)FD_GIVEN + (given >= 0) + (lifetime >= 0)) < 0)
        return fail_errno("cannot reach the server's launcher");
    return take_fd(&ends[0]);
}

static int watch_output(int fd, struct watch *output, struct task *task)
{
    if (fd < 0 || loop_watch(output, fd, task) == 0)
        return fd < 0 ? -1 : 0;
    loop_unwatch(output);
    return fail_errno("cannot wait for the server's launcher");
}

int launcher_request(const struct launch_request *launch, struct watch *output, struct task *task)
{
    bool starts_box = launch->kind == LAUNCH_CREATE || launch->kind == LAUNCH_RESUME;
    struct message message = {(int)launch->kind};
    AUTO_FD int options = starts_box ? json_file(launch->options) : -1;

    if (starts_box && options < 0)
        return fail_errno("cannot request a box");
    if (starts_box) {
        message.id = (uint64_t)launch->timeout_s;
        message.value = (int)(launch->tenant - server.config.tenants);
        message.extra = (int)(launch->template - launch->tenant->templates);
    }
    snprintf(message.text, sizeof message.text, "%s %s", registration_local_name(launch->name).text,
             launch->snapshot);
    return watch_output(send_request(&message, options, -1), output, task);
}

int launcher_request_shared(const json_t *request, struct watch *output, struct task *task,
                            int *lifetime_fd)
{
    AUTO_MESSAGE_FDS int ends[] = {-1, -1, -1, -1};
    AUTO_FD int file = json_file(request);

    if (file < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("cannot reach the server's launcher");
    if (watch_output(send_request(&(struct message){LAUNCH_SHARED}, file, ends[0]), output, task) <
        0)
        return -1;
    *lifetime_fd = take_fd(&ends[1]);
    return 0;
}

bool launch_read(struct watch *output, struct buffer *printed)
{
    char bytes[4096];
    ssize_t got;

    if (output->fd < 0 || !output->readable)
        return false;
    while ((got = read(output->fd, bytes, sizeof bytes)) > 0)
        if (buffer_length(printed) < PRINTED_MAX)
            buffer_add(printed, bytes, (size_t)got);
    if (got < 0 && errno == EAGAIN)
        return output->readable = false;
    loop_unwatch(output);
    return true;
}

char *launch_take_printed(struct buffer *printed)
{
    char *text = xstrndup(buffer_span(printed).data, buffer_length(printed));

    for (char *end = strchr(text, '\0'); end > text && end[-1] == '\n';)
        *--end = '\0';
    buffer_free(printed);
    return text;
}

/* What motte printed may name the operator's files. */
int launch_fail(enum launch_kind kind, const char *id, const char *printed)
{
    const char *reason = text_after(printed, "motte: ") ?: printed;

    if (text_after(printed, LAUNCH_REFUSED))
        return fail("%s", printed);
    say_problem("sandbox %s %s: %s", id,
                kind == LAUNCH_STOP       ? "was not removed"
                : kind == LAUNCH_SNAPSHOT ? "was not copied"
                                          : "did not start",
                reason);
    return server.config.tenant_count > 1 ? fail("the server's log says why, under %s", id)
                                          : fail("%s", reason);
}

int launcher_request_mcp(const char *name, int *input, int *output)
{
    AUTO_MESSAGE_FDS int ends[] = {-1, -1, -1, -1};
    struct message message = {LAUNCH_MCP};

    snprintf(message.text, sizeof message.text, "%s", registration_local_name(name).text);
    if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[1], F_SETFL, O_NONBLOCK) < 0)
        return fail_errno("cannot reach the server's launcher");
    if ((*output = send_request(&message, ends[0], -1)) < 0)
        return -1;
    *input = take_fd(&ends[1]);
    return 0;
}

/* The launcher's side */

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
    AUTO_FREE char *deadline = xformat("%jd", (intmax_t)(launch->timeout_s ?: FIRST_TIMEOUT_S));

    strv_add(argv, server.motte);
    strv_split(argv, "start -q", " ");
    add_flag(argv, "name", launch->name);
    add_flag(argv, "expire", deadline);
    if (launch->kind == LAUNCH_RESUME)
        strv_split(argv, "--resume --on-expire=pause-no-memory", " ");
    if (*launch->snapshot)
        add_flag(argv, "snapshot", launch->snapshot);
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

/*
 * In a session of its own, since Ctrl-C is for the server. It finishes even if the server is
 * killed, and the next server waits for that.
 */
static int run_motte(char *const argv[], int output, int supplement)
{
    struct spawn child = {
        argv, .fds = FDS(SPAWN_NULL, output, output, registration, [SUPPLEMENT_FD] = supplement),
        .group = GROUP_NEW_SESSION, .signals = SIGNALS_RESET, .outlives_parent = true};

    return spawn(&child, NULL) < 0 ? -1 : 0;
}

/* A box must be able to go on from its files after the operator has taken a host away. */
static void drop_lost_hosts(const struct policy *policy, const struct launch_request *launch)
{
    json_t *allow = json_object_get(json_object_get(launch->options, "narrow"), "allow");

    for (size_t i = json_array_size(allow); i-- > 0;)
        if (!policy_can_leave(policy, json_array_get(allow, i))) {
            say_problem("sandbox %s: %s", launch->name, error_text());
            json_array_remove(allow, i);
        }
}

/* The policy is checked each time, because its files may have been edited since. */
static int launch_box(const struct launch_request *launch, const int fds[])
{
    AUTO_POLICY struct policy policy = {0};
    AUTO_STRV struct strv argv = {0};

    if (template_load(&server.config, launch->template, &policy) < 0)
        return fail_context("template %s", launch->template->name);
    if (launch->kind == LAUNCH_RESUME || *launch->snapshot)
        drop_lost_hosts(&policy, launch);
    if (policy_narrow(&policy, json_object_get(launch->options, "narrow")) < 0) {
        dprintf(fds[FD_OUTPUT], LAUNCH_REFUSED);
        return -1;
    }

    AUTO_FD int supplement =
        policy_file(template_supplement(&server.config, &policy, launch->options));
    if (supplement < 0)
        return fail_errno("cannot pass the policy on");
    list_arguments(launch, &argv);
    return run_motte(argv.items, fds[FD_OUTPUT], supplement);
}

static int launch_command(const struct launch_request *launch, int output)
{
    AUTO_STRV struct strv argv = {0};

    strv_add(&argv, server.motte);
    strv_split(&argv,
               launch->kind == LAUNCH_STOP       ? "stop"
               : launch->kind == LAUNCH_SNAPSHOT ? "snapshot"
                                                 : "snapshots rm",
               " ");
    strv_add(&argv, launch->name);
    if (launch->kind == LAUNCH_SNAPSHOT)
        add_flag(&argv, "name", launch->snapshot);
    return run_motte(argv.items, output, SPAWN_NULL);
}

static int launch_mcp(const char *name, const int fds[])
{
    AUTO_STRV struct strv argv = {0};

    strv_add(&argv, server.motte);
    strv_split(&argv, "mcp -q", " ");
    add_flag(&argv, "box", name);

    struct spawn child = {argv.items, .fds = FDS(fds[FD_GIVEN], fds[FD_OUTPUT], STDERR_FILENO),
                          .group = GROUP_NEW_SESSION, .signals = SIGNALS_RESET};
    return spawn(&child, NULL) < 0 ? -1 : 0;
}

static int launch_shared(int fds[])
{
    json_auto_t *request = json_from_file(take_fd(&fds[FD_GIVEN]), CATALOG_MAX);

    return shared_worker_start(request, fds[FD_OUTPUT], fds[FD_LIFETIME], registration);
}

static int handle_request(struct message *message, int fds[])
{
    const struct server_config *config = &server.config;
    size_t tenant = (size_t)message->value, template = (size_t)message->extra;
    char *snapshot = message->text, *name = strsep(&snapshot, " ");
    struct launch_request launch = {(enum launch_kind)message->type, name, snapshot ?: ""};

    if (message->type == LAUNCH_SHARED)
        return launch_shared(fds);
    if (!text_after(name, server.box_prefix) || message->type > LAUNCH_MCP ||
        (*launch.snapshot && !text_after(snapshot, server.box_prefix)))
        return fail("the request to the launcher is malformed");
    if (message->type == LAUNCH_MCP)
        return launch_mcp(name, fds);
    if (message->type >= LAUNCH_STOP)
        return launch_command(&launch, fds[FD_OUTPUT]);

    json_auto_t *options = launch.options = json_from_file(take_fd(&fds[FD_GIVEN]), OPTIONS_MAX);
    if (!options || tenant >= config->tenant_count ||
        template >= config->tenants[tenant].template_count)
        return fail("the request for a box is malformed");
    launch.timeout_s = (int64_t)MIN(message->id, FIRST_TIMEOUT_S);
    launch.tenant = &config->tenants[tenant];
    launch.template = &launch.tenant->templates[template];
    return launch_box(&launch, fds);
}

void launcher_main(int channel)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    signal(SIGCHLD, SIG_IGN);
    registration = registration_hold();
    while (channel_receive(channel, &message, fds) > 0) {
        if (handle_request(&message, fds) < 0)
            dprintf(fds[FD_OUTPUT], "%s\n", error_text());
        for (size_t i = 0; i < COUNT(fds); i++)
            fd_close(&fds[i]);
    }
    fd_close(&registration);
}
