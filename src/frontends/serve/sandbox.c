#include "frontends/serve/sandbox.h"

#include "client/action.h"
#include "frontends/serve/launcher.h"
#include "frontends/serve/metrics.h"
#include "frontends/serve/port_connection.h"
#include "frontends/serve/port_traffic.h"
#include "frontends/serve/process.h"
#include "frontends/serve/retention.h"
#include "frontends/serve/server.h"
#include "frontends/serve/watchers.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "state/control.h"

#include <fcntl.h>
#include <sys/param.h>

enum { PRINTED_MAX = 64 << 10, RETRY_LAUNCH_MS = 5, END_RECORD_MS = 2000 };

struct sandboxes sandboxes = TAILQ_HEAD_INITIALIZER(sandboxes);
static size_t count;

size_t sandboxes_count(void)
{
    return count;
}

static bool has_run(const struct sandbox *sandbox)
{
    return *sandbox->client.run.id;
}

static void wake_all(struct sandbox *sandbox)
{
    struct process *process;
    struct peer *peer;

    LIST_FOREACH (peer, &sandbox->peers, in_sandbox)
        loop_wake(&peer->task);
    LIST_FOREACH (process, &sandbox->processes, in_sandbox)
        loop_wake(&process->task);
    loop_wake(&sandbox->task);
}

static void enter(struct sandbox *sandbox, enum sandbox_phase phase)
{
    sandbox->phase = phase;
    task_set_timeout(&sandbox->task, 0);
    wake_all(sandbox);
}

/* Takes `fields`. Returns a descriptor that is readable once it is written, and may be closed. */
static int send_action(const struct sandbox *sandbox, const char *verb, json_t *fields)
{
    AUTO_ACTION struct action action;

    action_open(&action, &sandbox->client, verb);
    json_object_set_new(fields, "tenant", json_string(sandbox->tenant->name));
    return action_send(&action, fields);
}

void sandbox_record(const struct sandbox *sandbox, const char *verb, json_t *fields)
{
    int answer = send_action(sandbox, verb, fields);

    fd_close(&answer);
}

int sandbox_send_narrowing(const struct sandbox *sandbox, json_t *narrowing)
{
    AUTO_ACTION struct action action;

    action_open(&action, &sandbox->client, "narrow");
    action.request = "narrow";
    return action_send(
        &action, json_pack("{ss sO}", "tenant", sandbox->tenant->name, "narrowing", narrowing));
}

/* The loop must stop watching the connection before control_await closes it. */
json_t *sandbox_take_answer(const struct sandbox *sandbox, struct watch *connection)
{
    int copy = fcntl(connection->fd, F_DUPFD_CLOEXEC, 0);

    loop_unwatch(connection);
    return control_await(copy, sandbox->client.run.id);
}

static void release_box(struct sandbox *sandbox)
{
    loop_unwatch(&sandbox->end_record);
    fd_close(&sandbox->lifetime_fd);
    task_set_timeout(&sandbox->task, 0);
}

static void mark_gone(struct sandbox *sandbox)
{
    release_box(sandbox);
    loop_unwatch(&sandbox->output);
    if (sandbox->phase == SANDBOX_READY)
        sandbox->end = client_await_end(&sandbox->client); /* it has ended, so this does not wait */
    if (has_run(sandbox))
        retention_hand_over(sandbox->client.run.id);
    sandbox->tenant->boxes--;
    enter(sandbox, SANDBOX_GONE);
}

void sandbox_end(struct sandbox *sandbox, const char *why)
{
    if (sandbox->phase == SANDBOX_QUEUED)
        mark_gone(sandbox);
    if (sandbox->phase >= SANDBOX_ENDING)
        return;
    enter(sandbox, SANDBOX_ENDING);
    port_traffic_record(sandbox);

    int connection = !has_run(sandbox) ? -1 : send_action(sandbox, why, json_object());
    if (connection >= 0 && loop_watch(&sandbox->end_record, connection, &sandbox->task) == 0)
        task_set_timeout(&sandbox->task, END_RECORD_MS);
    else
        release_box(sandbox);
}

/* Without a limit it has the words that the clients use for this, which programs look for. */
int sandbox_fail_ended(const struct sandbox *sandbox)
{
    const char *limit = sandbox->end.limit;

    return *limit ? fail(BOX_HAS_ENDED ", after it hit its %s limit", limit)
                  : fail(BOX_HAS_ENDED "; the sandbox was killed or reached its end of life");
}

void sandboxes_end_all(void)
{
    struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &sandboxes, in_all)
        sandbox_end(sandbox, "shutdown");
}

static void launch_box(struct sandbox *sandbox)
{
    struct launch_request launch = {sandbox->tenant, sandbox->template, sandbox->id,
                                    sandbox->options};
    int output;

    if (launcher_request(&launch, &sandbox->lifetime_fd, &output) == 0) {
        enter(sandbox, SANDBOX_STARTING);
        if (loop_watch(&sandbox->output, output, &sandbox->task) < 0)
            mark_gone(sandbox);
    } else if (errno == EAGAIN || errno == ETOOMANYREFS)
        task_set_timeout(&sandbox->task, RETRY_LAUNCH_MS);
    else {
        buffer_add_text(&sandbox->printed, error_text());
        mark_gone(sandbox);
    }
}

static void take_description(struct sandbox *sandbox, struct span line)
{
    json_auto_t *box = json_loadb(line.data, line.length, 0, NULL);
    bool is_first = !has_run(sandbox);

    if (!is_first) { /* the operator has reset it */
        retention_hand_over(sandbox->client.run.id);
        json_decref(take(&sandbox->ports_dialled));
        watchers_close_all(sandbox);
        wake_all(sandbox);
    }
    sandbox->client = client_via_connector(server.connector, json_word(box, "run"), "serve");
    if (connector_ask(&sandbox->client, SERVER_MARK_RUN,
                      (int)(sandbox->tenant - server.config.tenants), "", NULL) < 0) {
        say_problem("sandbox %s: %s", sandbox->id, error_text());
        sandbox_end(sandbox, "kill");
        return;
    }

    sandbox_record(sandbox, "create",
                   json_pack("{ss sO* sO*}", "template", sandbox_template_name(sandbox), "build",
                             json_object_get(sandbox_built(sandbox), "buildID"), "metadata",
                             sandbox->metadata));
    if (sandbox->is_network_updated) { /* a reset has brought back the first narrowing */
        int answer = sandbox_send_narrowing(sandbox, json_object_get(sandbox->options, "narrow"));

        if (answer < 0)
            sandbox_end(sandbox, "kill");
        fd_close(&answer);
    }
    if (!is_first)
        return;
    metrics.boxes_started++;
    metrics.start_ns += (uint64_t)(loop_now() - sandbox->began);
    if (sandbox->phase == SANDBOX_STARTING)
        enter(sandbox, SANDBOX_READY);
}

/* Until box.json has come, all is kept as the reason why it might not. After, it is passed on. */
static void read_lines(struct sandbox *sandbox)
{
    struct span printed = buffer_span(&sandbox->printed);

    for (char *at = printed.data, *end;
         (end = memchr(at, '\n', (size_t)(printed.data + printed.length - at))); at = end + 1) {
        if (*at == '{')
            take_description(sandbox, (struct span){at, (size_t)(end - at)});
        else if (has_run(sandbox))
            say_problem("sandbox %s: %.*s", sandbox->id, (int)(end - at), at);
        if (has_run(sandbox))
            sandbox->printed.start = (size_t)(end + 1 - sandbox->printed.data);
    }
    buffer_free_if_empty(&sandbox->printed);
}

static void read_output(struct sandbox *sandbox)
{
    char bytes[4096];
    ssize_t got = read(sandbox->output.fd, bytes, sizeof bytes);

    if (got > 0) {
        if (buffer_length(&sandbox->printed) < PRINTED_MAX)
            buffer_add(&sandbox->printed, bytes, (size_t)got);
        read_lines(sandbox);
        loop_wake(&sandbox->task);
    } else if (got < 0 && errno == EAGAIN)
        sandbox->output.readable = false;
    else
        mark_gone(sandbox);
}

static void check_timeout(struct sandbox *sandbox)
{
    if (sandbox->traffic_due <= loop_now())
        port_traffic_record(sandbox);

    int64_t next = sandbox->traffic ? MIN(sandbox->ends, sandbox->traffic_due) : sandbox->ends;
    if (sandbox->ends <= loop_now()) {
        metrics.boxes_expired++;
        sandbox_end(sandbox, "expire");
    } else if (server.is_stopping && LIST_EMPTY(&sandbox->peers))
        sandbox_end(sandbox, "shutdown");
    else
        task_set_timeout(&sandbox->task, (next - loop_now()) / NS_PER_MS + 1);
}

static void sandbox_free(struct sandbox *sandbox)
{
    TAILQ_REMOVE(&sandboxes, sandbox, in_all);
    count--;
    loop_remove(&sandbox->task);
    port_connections_close_kept(sandbox);
    watchers_close_all(sandbox);
    json_decref(sandbox->samples);
    buffer_free(&sandbox->printed);
    json_decref(sandbox->ports_dialled);
    json_decref(sandbox->traffic);
    json_decref(sandbox->options);
    json_decref(sandbox->metadata);
    json_decref(sandbox->network);
    json_decref(sandbox->internet);
    free(sandbox);
}

static void run(struct task *task)
{
    struct sandbox *sandbox = (struct sandbox *)task;

    if (sandbox->phase == SANDBOX_QUEUED)
        launch_box(sandbox);
    if (sandbox->output.fd >= 0 && sandbox->output.readable)
        read_output(sandbox);
    if (sandbox->phase == SANDBOX_READY)
        check_timeout(sandbox);
    if (sandbox->end_record.fd >= 0 && (sandbox->end_record.readable || task_timed_out(task)))
        release_box(sandbox);
    if (sandbox->phase == SANDBOX_GONE && LIST_EMPTY(&sandbox->peers) &&
        LIST_EMPTY(&sandbox->processes))
        sandbox_free(sandbox);
}

struct sandbox *sandbox_start(struct tenant *tenant, const struct box_template *template,
                              json_t *options)
{
    struct sandbox *sandbox = xalloc(sizeof *sandbox);

    *sandbox = (struct sandbox){
        .token = token_make(),
        .traffic_token = token_make(),
        .tenant = tenant,
        .template = template,
        .options = options,
        .serial = ++tenant->starts,
        .began = loop_now(),
        .lifetime_fd = -1,
        .output.fd = -1,
        .end_record.fd = -1,
        .client = CLIENT_CLOSED,
    };
    snprintf(sandbox->id, sizeof sandbox->id, "%s%.11s", server.box_prefix, token_make().text);
    clock_gettime(CLOCK_REALTIME, &sandbox->began_at);
    TAILQ_INSERT_TAIL(&sandboxes, sandbox, in_all);
    count++;
    tenant->boxes++;
    loop_add(&sandbox->task, run);
    return sandbox;
}

struct sandbox *sandbox_find(const char *id)
{
    struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &sandboxes, in_all)
        if (sandbox->phase == SANDBOX_READY && text_is(sandbox->id, id))
            return sandbox;
    return NULL;
}

void sandbox_set_timeout(struct sandbox *sandbox, double seconds)
{
    double lifetime = launch_lifetime(sandbox->tenant, sandbox->template);

    sandbox->ends = MIN(loop_now() + (int64_t)(seconds * NS_PER_S),
                        sandbox->began + (int64_t)(lifetime * NS_PER_S));
    loop_wake(&sandbox->task);
}

void sandbox_attach(struct sandbox *sandbox, struct peer *peer)
{
    peer->request.sandbox = sandbox;
    LIST_INSERT_HEAD(&sandbox->peers, peer, in_sandbox);
}

void sandbox_detach(struct peer *peer)
{
    LIST_REMOVE(peer, in_sandbox);
    loop_wake(&peer->request.sandbox->task);
}

const char *sandbox_template_name(const struct sandbox *sandbox)
{
    return sandbox_built(sandbox) ? json_word(sandbox_built(sandbox), "name")
                                  : sandbox->template->name;
}
