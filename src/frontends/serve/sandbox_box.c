#include "frontends/serve/sandbox_box.h"

#include "frontends/serve/box_store.h"
#include "frontends/serve/metrics.h"
#include "frontends/serve/port_connection.h"
#include "frontends/serve/retention.h"
#include "frontends/serve/server.h"
#include "frontends/serve/snapshots.h"
#include "frontends/serve/startup_call.h"
#include "frontends/serve/watchers.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

#include <sys/param.h>

enum { RETRY_MS = 10, SAVED_RECHECK_MS = 60 * 1000, NOTICES_MAX = 4096 };

void sandbox_note_failure(struct sandbox *sandbox)
{
    free(sandbox->failure);
    sandbox->failure = xstrdup(error_text());
}

static void retry_in(struct sandbox *sandbox, int64_t ms)
{
    sandbox->retry_due = loop_now() + ms * NS_PER_MS;
    loop_wake(&sandbox->task);
}

/* Runs */

static void leave_run(struct sandbox *sandbox)
{
    json_decref(take(&sandbox->ports_dialled));
    watchers_close_all(sandbox);
    port_connections_close_kept(sandbox);
    startup_call_drop(sandbox);
    sandbox->is_prepared = false;
}

static void record_creation(const struct sandbox *sandbox)
{
    sandbox_record(sandbox, "create",
                   json_pack("{ss sO* sO*}", "template", sandbox_template_name(sandbox), "build",
                             json_object_get(sandbox_built(sandbox), "buildID"), "metadata",
                             sandbox->metadata));
}

static void take_run(struct sandbox *sandbox, const char *run)
{
    if (*sandbox->client.run.id) {
        retention_hand_over(sandbox->client.run.id);
        leave_run(sandbox);
        sandbox->reconnection.is_wanted = false;
        sandbox->measured = sandbox->processor_ms = 0;
        sandbox->began = loop_now();
    }
    sandbox->client = client_via_connector(server.connector, run, "serve");
    if (connector_ask(&sandbox->client, SERVER_MARK_RUN, 0, sandbox->tenant->name, NULL) < 0)
        say_problem("sandbox %s: %s", sandbox->id, error_text());
    if (sandbox->state == BOX_IS_SAVED || !sandbox->options)
        return;
    if (!text_is(run, sandbox->prepared_run))
        record_creation(sandbox);
    if (sandbox->is_network_updated) { /* each run begins with the daemon's first narrowing */
        AUTO_FD int answer =
            sandbox_send_narrowing(sandbox, json_object_get(sandbox->options, "narrow"));

        if (answer < 0)
            sandbox_box_change(sandbox, DAEMON_SAVE, 0);
    }
}

static void take_end(struct sandbox *sandbox)
{
    if (sandbox->phase == SANDBOX_READY) {
        metrics.boxes_expired +=
            sandbox->is_handed_over && !sandbox_is_paused(sandbox) && sandbox->ends <= loop_now();
        sandbox->end = client_await_end(&sandbox->client); /* it has ended, so this does not wait */
    }
    if (*sandbox->client.run.id)
        retention_hand_over(sandbox->client.run.id);
    sandbox->state = BOX_IS_ABSENT;
    sandbox_let_go(sandbox);
}

/* The daemon's deadline is a moment later than the one that it was sent. */
static void take_deadline(struct sandbox *sandbox, int64_t expires_ms)
{
    int64_t ends = expires_ms * NS_PER_MS - clock_real_ns() + clock_ns();
    if (expires_ms && sandbox->expiry.fd < 0 && llabs(ends - sandbox->ends) > NS_PER_S)
        sandbox->ends = ends;
}

static void take_status(struct sandbox *sandbox, const struct daemon_reply *status)
{
    bool was_paused = sandbox_is_paused(sandbox);

    if (status->state == BOX_IS_ABSENT) {
        take_end(sandbox);
        return;
    }
    sandbox->state = status->state;
    sandbox->is_sealed |= status->state == BOX_IS_STARTING && !was_paused && sandbox->snapshots;
    if (was_paused && !sandbox_is_paused(sandbox))
        sandbox->running_since = loop_now();
    if (sandbox_is_paused(sandbox))
        sandbox->ends = MIN(sandbox->ends ?: INT64_MAX, loop_now());
    else
        take_deadline(sandbox, status->expires_ms);
    if (status->state == BOX_IS_SAVED) {
        sandbox->reconnection.is_wanted = false;
        leave_run(sandbox);
        sandbox->is_sealed = false;
    }
    if (status->state != BOX_IS_STARTING && *status->run &&
        !text_is(status->run, sandbox->client.run.id))
        take_run(sandbox, status->run);
    if (sandbox->phase == SANDBOX_STARTING && status->state != BOX_IS_STARTING) {
        sandbox->phase = SANDBOX_READY;
        metrics.boxes_started++;
        metrics.start_ns += (uint64_t)(loop_now() - sandbox->began);
    }
    sandbox_wake_all(sandbox);
}

/* The daemon */

static void inspect(struct sandbox *sandbox)
{
    struct daemon_reply status;
    int follow;

    sandbox->retry_due = 0;
    if (sandbox->is_leaving) /* to find it absent would not mean that it has ended */
        return;
    if (box_store_inspect(sandbox->id, &status, &follow) < 0) {
        say_problem("sandbox %s: %s", sandbox->id, error_text());
        sandbox_let_go(sandbox);
        return;
    }
    if (follow >= 0 && loop_watch(&sandbox->follow, follow, &sandbox->task) < 0)
        loop_unwatch(&sandbox->follow);
    if (sandbox->follow.fd < 0)
        retry_in(sandbox, status.state == BOX_IS_SAVED ? SAVED_RECHECK_MS : RETRY_MS);
    if (status.state != BOX_IS_SAVED || sandbox->state != BOX_IS_SAVED)
        take_status(sandbox, &status);
}

/* As daemon_read_reply, but 0 if there is no reply yet. */
static int receive_reply(struct sandbox *sandbox, struct watch *connection,
                         struct daemon_reply *reply)
{
    for (struct message message; connection->fd >= 0;) {
        if (channel_receive(connection->fd, &message, NULL) < 0 && errno == EAGAIN)
            return connection->readable = false;

        int result = daemon_read_reply(&message, reply);
        if (result)
            return result;
        if (connection == &sandbox->follow)
            buffer_add_text(&sandbox->notices, message.text);
        if (buffer_length(&sandbox->notices) > NOTICES_MAX)
            buffer_take(&sandbox->notices, buffer_length(&sandbox->notices) - NOTICES_MAX);
    }
    return 0;
}

static void take_last_reply(struct sandbox *sandbox, const struct daemon_reply *reply)
{
    AUTO_FREE char *notices = launch_take_printed(&sandbox->notices);

    for (char *rest = notices; reply->status && rest && *rest;) {
        const char *line = strsep(&rest, "\n");

        say_problem("sandbox %s: %s", sandbox->id, text_after(line, "motte: ") ?: line);
    }
    loop_unwatch(&sandbox->follow);
    loop_unwatch(&sandbox->expiry);
    retry_in(sandbox, SAVED_RECHECK_MS);
    take_status(sandbox, reply);
}

static void read_changes(struct sandbox *sandbox)
{
    struct daemon_reply reply;

    for (int result; (result = receive_reply(sandbox, &sandbox->follow, &reply));) {
        if (result < 0) {
            loop_unwatch(&sandbox->follow);
            retry_in(sandbox, RETRY_MS);
        } else {
            (reply.is_ready ? take_status : take_last_reply)(sandbox, &reply);
        }
    }
}

/* A daemon tells of a change before it answers the request for it, but not so of its end. */
static void read_answer(struct sandbox *sandbox, struct watch *connection)
{
    struct daemon_reply reply;
    int result = connection->readable ? receive_reply(sandbox, connection, &reply) : 0;

    if (!result)
        return;
    if (result < 0 && errno != EALREADY && connection == &sandbox->change)
        sandbox_note_failure(sandbox);
    if (result < 0 && errno != EPIPE && connection == &sandbox->expiry)
        say_problem("sandbox %s: its timeout was not set: %s", sandbox->id, error_text());
    read_changes(sandbox);
    loop_unwatch(connection);
    if (result > 0 && !reply.is_ready && sandbox->follow.fd >= 0)
        take_last_reply(sandbox, &reply);
    sandbox_wake_all(sandbox);
}

static int send_request(struct sandbox *sandbox, struct watch *watch, enum daemon_message type,
                        int64_t ms)
{
    int connection = box_store_request(sandbox->id, type, ms, sandbox->on_expire);

    loop_unwatch(watch);
    if (connection < 0)
        return -1;
    if (loop_watch(watch, connection, &sandbox->task) < 0)
        loop_unwatch(watch);
    return 0;
}

void sandbox_box_change(struct sandbox *sandbox, enum daemon_message type, int64_t ms)
{
    if (send_request(sandbox, &sandbox->change, type, ms) < 0)
        sandbox_note_failure(sandbox);
}

/* If there is no daemon to take it, the next run is sent it. */
void sandbox_box_send_deadline(struct sandbox *sandbox)
{
    (void)send_request(sandbox, &sandbox->expiry, DAEMON_EXPIRE,
                       MAX((sandbox->ends - loop_now()) / NS_PER_MS + 1, 1));
}

/* The launcher */

/* A reload may change the template, while the box goes on as it was started. */
static void note_layout(struct sandbox *sandbox)
{
    const struct box_template *template = sandbox->template;
    json_auto_t *shared = sandbox->options; /* with a parent */

    sandbox->needs = template->needs;
    sandbox->options = json_copy(shared);
    json_object_update_new(sandbox->options, json_pack("{sb sb sb}", "has_root", template->has_root,
                                                       "has_client_home", template->has_client_home,
                                                       "has_workspace", !!template->workspace));
}

void sandbox_box_launch(struct sandbox *sandbox, enum launch_kind kind)
{
    if (kind == LAUNCH_CREATE || kind == LAUNCH_RESUME)
        note_layout(sandbox);
    sandbox->launch = kind;
    retry_in(sandbox, 0);
}

static void finish_launch(struct sandbox *sandbox)
{
    enum launch_kind kind = sandbox->launch;
    AUTO_FREE char *printed = launch_take_printed(&sandbox->printed);

    sandbox->launch = LAUNCH_NOTHING;
    snapshot_release(take(&sandbox->origin));
    if (kind == LAUNCH_RESUME && sandbox->phase == SANDBOX_READY)
        sandbox->awaits_timeout = true;
    inspect(sandbox);
    if (sandbox->state == BOX_IS_SAVED || (sandbox->phase == SANDBOX_GONE && kind != LAUNCH_STOP)) {
        (void)launch_fail(kind, sandbox->id, printed);
        sandbox_note_failure(sandbox);
    }
    sandbox_wake_all(sandbox);
}

static void start_launch(struct sandbox *sandbox)
{
    struct launch_request launch = {sandbox->launch,
                                    sandbox->id,
                                    sandbox->origin ? sandbox->origin->name : "",
                                    sandbox->tenant,
                                    sandbox->template,
                                    sandbox->options,
                                    sandbox->starts_with_timeout ? sandbox->timeout_ms / 1000 : 0};

    if (launcher_request(&launch, &sandbox->output, &sandbox->task) == 0) {
        sandbox->phase = MAX(sandbox->phase, SANDBOX_STARTING);
        sandbox->retry_due = 0;
    } else if (errno == EAGAIN || errno == ETOOMANYREFS) {
        retry_in(sandbox, RETRY_MS);
    } else {
        buffer_add_text(&sandbox->printed, error_text());
        finish_launch(sandbox);
    }
}

void sandbox_catch_up(struct sandbox *sandbox)
{
    if (sandbox->state != BOX_IS_SAVED)
        read_changes(sandbox);
    else if (sandbox->phase == SANDBOX_READY && !sandbox->launch)
        inspect(sandbox);
}

void sandbox_box_step(struct sandbox *sandbox)
{
    if (sandbox->retry_due && sandbox->retry_due <= loop_now() && sandbox->output.fd < 0)
        (sandbox->launch ? start_launch : inspect)(sandbox);
    if (launch_read(&sandbox->output, &sandbox->printed))
        finish_launch(sandbox);
    if (sandbox->follow.readable)
        read_changes(sandbox);
    read_answer(sandbox, &sandbox->change);
    read_answer(sandbox, &sandbox->expiry);
}
