#include "frontends/serve/sandbox.h"

#include "client/action.h"
#include "frontends/serve/drain.h"
#include "frontends/serve/message.h"
#include "frontends/serve/metrics.h"
#include "frontends/serve/port_connection.h"
#include "frontends/serve/port_traffic.h"
#include "frontends/serve/process.h"
#include "frontends/serve/sandbox_box.h"
#include "frontends/serve/sandbox_note.h"
#include "frontends/serve/server.h"
#include "frontends/serve/snapshots.h"
#include "frontends/serve/startup_call.h"
#include "frontends/serve/watchers.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "state/control.h"

#include <fcntl.h>
#include <sys/param.h>

enum { END_RECORD_MS = 2000, LAST_TRAFFIC_MS = 100 };

struct sandboxes sandboxes = TAILQ_HEAD_INITIALIZER(sandboxes);
static size_t count;

size_t sandboxes_count(void)
{
    return count;
}

uint64_t serial_next(void)
{
    static uint64_t last;

    return last = MAX(last + 1, (uint64_t)clock_real_ns() / 1000);
}

void sandbox_wake_all(struct sandbox *sandbox)
{
    struct process *process;
    struct peer *peer;

    LIST_FOREACH (peer, &sandbox->peers, in_sandbox)
        loop_wake(&peer->task);
    LIST_FOREACH (process, &sandbox->processes, in_sandbox)
        loop_wake(&process->task);
    if (sandbox->creator)
        loop_wake(sandbox->creator);
    loop_wake(&sandbox->task);
}

/* The record */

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

/* Deadlines, pauses and resumes */

static void set_ends(struct sandbox *sandbox)
{
    int64_t lifetime = (int64_t)(launch_lifetime(sandbox->tenant, sandbox->template) * NS_PER_S);

    sandbox->ends =
        MIN(loop_now() + sandbox->timeout_ms * NS_PER_MS, sandbox->running_since + lifetime);
    loop_wake(&sandbox->task);
}

void sandbox_set_timeout(struct sandbox *sandbox, double seconds)
{
    int64_t before = sandbox->ends;

    if (sandbox_is_paused(sandbox) || sandbox->phase != SANDBOX_READY)
        return;
    sandbox->timeout_ms = (int64_t)(seconds * 1000);
    set_ends(sandbox);
    if (sandbox->ends <= loop_now())
        port_traffic_record(sandbox);
    if (sandbox->ends != before)
        sandbox_box_send_deadline(sandbox);
}

bool sandbox_is_changing(const struct sandbox *sandbox)
{
    if (sandbox->launch || sandbox->snapshots || sandbox->change.fd >= 0 || sandbox->move.job)
        return true;
    if (sandbox->state == BOX_IS_SAVED)
        return false;
    if (sandbox->follow.fd < 0 || sandbox->state == BOX_IS_STARTING)
        return true;
    return sandbox->state == BOX_IS_RUNNING &&
           (!sandbox->is_prepared || sandbox->ends <= loop_now());
}

static void update_note(const struct sandbox *sandbox)
{
    if (sandbox->is_handed_over && sandbox_write_note(sandbox) < 0)
        say_problem("sandbox %s: %s", sandbox->id, error_text());
}

void sandbox_pause(struct sandbox *sandbox, bool keeps_memory)
{
    free(take(&sandbox->failure));
    port_traffic_record(sandbox);
    if (sandbox->was_saved_on_request)
        update_note(sandbox);
    sandbox_box_change(sandbox, keeps_memory ? DAEMON_PAUSE : DAEMON_SAVE, 0);
}

void sandbox_resume(struct sandbox *sandbox, int64_t timeout_s)
{
    free(take(&sandbox->failure));
    sandbox->running_since = loop_now();
    sandbox->timeout_ms = timeout_s * 1000;
    sandbox->still_ends = 0;
    sandbox->was_saved_on_request = false;
    sandbox->is_network_updated &= sandbox->state != BOX_IS_SAVED; /* the launch has the latest */
    set_ends(sandbox);
    update_note(sandbox);
    if (sandbox->state == BOX_IS_SAVED)
        sandbox_box_launch(sandbox, LAUNCH_RESUME);
    else
        sandbox_box_change(sandbox, DAEMON_RESUME, (sandbox->ends - loop_now()) / NS_PER_MS + 1);
}

/* A paused box has no daemon to end it. One that runs all the same has its own deadline again. */
static void follow_drained_deadline(struct sandbox *sandbox)
{
    if (sandbox->state == BOX_IS_RUNNING) {
        sandbox->still_ends = 0;
        update_note(sandbox);
    } else if (sandbox->state == BOX_IS_SAVED && sandbox->still_ends <= loop_now() &&
               !sandbox_is_changing(sandbox)) {
        metrics.boxes_expired++;
        sandbox_end(sandbox, "expire");
    }
}

/* A box whose start command has failed may still have files that its client wants. */
static void prepare(struct sandbox *sandbox)
{
    bool is_new_run = !text_is(sandbox->prepared_run, sandbox->client.run.id);
    int started = is_new_run && !sandbox->is_sealed ? startup_call_step(sandbox) : 1;

    if (!started || !processes_reconnect(sandbox))
        return;
    if (started < 0)
        sandbox_note_failure(sandbox);
    if (started < 0 && sandbox->is_handed_over)
        say_problem("sandbox %s: %s", sandbox->id, sandbox->failure);
    startup_call_drop(sandbox);
    memcpy(sandbox->prepared_run, sandbox->client.run.id, sizeof sandbox->prepared_run);
    sandbox->is_prepared = true;
    sandbox->is_sealed = false;
    if (is_new_run && sandbox->is_handed_over) {
        if (sandbox->awaits_timeout)
            set_ends(sandbox);
        sandbox->awaits_timeout = false;
        sandbox_box_send_deadline(sandbox);
        update_note(sandbox);
    }
    sandbox_wake_all(sandbox);
}

/* The end */

void sandbox_let_go(struct sandbox *sandbox)
{
    struct watch *const watches[] = {&sandbox->output, &sandbox->follow, &sandbox->change,
                                     &sandbox->expiry, &sandbox->end_record};

    for (size_t i = 0; i < COUNT(watches); i++)
        loop_unwatch(watches[i]);
    startup_call_drop(sandbox);
    snapshot_release(take(&sandbox->origin));
    shared_cancel(&sandbox->move);
    sandbox->launch = LAUNCH_NOTHING;
    sandbox->retry_due = 0;
    sandbox->phase = SANDBOX_GONE;
    sandbox_wake_all(sandbox);
}

void sandbox_end(struct sandbox *sandbox, const char *why)
{
    if (sandbox->phase == SANDBOX_QUEUED)
        sandbox_let_go(sandbox);
    if (sandbox->phase >= SANDBOX_ENDING)
        return;
    sandbox->phase = SANDBOX_ENDING;
    if (sandbox->output.fd < 0)
        sandbox->launch = LAUNCH_NOTHING;
    sandbox_wake_all(sandbox);
    port_traffic_record(sandbox);

    int connection = !*sandbox->client.run.id ? -1 : send_action(sandbox, why, json_object());
    sandbox->end_record_due = loop_now() + (int64_t)END_RECORD_MS * NS_PER_MS;
    if (connection >= 0 && loop_watch(&sandbox->end_record, connection, &sandbox->task) < 0)
        loop_unwatch(&sandbox->end_record);
}

/* A box may become saved while it is being stopped, and then needs the other way. */
static void go_on_ending(struct sandbox *sandbox)
{
    if (sandbox->end_record.readable || sandbox->end_record_due <= loop_now())
        loop_unwatch(&sandbox->end_record);
    if (sandbox->end_record.fd >= 0 || sandbox->launch || sandbox->change.fd >= 0)
        return;
    if (sandbox->follow.fd >= 0) {
        sandbox_box_change(sandbox, DAEMON_STOP, 0);
    } else if (sandbox->state == BOX_IS_SAVED && !sandbox->is_told_to_end) {
        sandbox->is_told_to_end = true;
        sandbox_box_launch(sandbox, LAUNCH_STOP);
    } else if (sandbox->state == BOX_IS_SAVED) {
        sandbox_let_go(sandbox);
    }
}

/* Without a limit it has the words that the clients use for this, which programs look for. */
int sandbox_fail_ended(const struct sandbox *sandbox)
{
    const char *limit = sandbox->end.limit;

    return *limit ? fail(BOX_HAS_ENDED ", after it hit its %s limit", limit)
                  : fail(BOX_HAS_ENDED "; the sandbox was killed or reached its end of life");
}

static void shut_down(struct sandbox *sandbox)
{
    bool keeps_files = server.leaves >= LEAVES_FILES &&
                       (sandbox_is_paused(sandbox) || sandbox->on_expire != EXPIRE_STOP);

    if (sandbox->is_handed_over &&
        (server.leaves == LEAVES_ALL ||
         (keeps_files && sandbox->state == BOX_IS_SAVED && !sandbox->launch))) {
        port_traffic_record(sandbox);
        *(sandbox_is_paused(sandbox) ? &server.left.paused : &server.left.running) += 1;
        sandbox_let_go(sandbox);
    } else if (sandbox->launch || sandbox->change.fd >= 0 ||
               (keeps_files && (sandbox->follow.fd < 0 || sandbox->state == BOX_IS_STARTING))) {
        return;
    } else if (sandbox->is_handed_over && keeps_files && !sandbox->is_told_to_end) {
        sandbox->is_told_to_end = true;
        sandbox_pause(sandbox, false);
        loop_wake(&sandbox->task);
    } else {
        sandbox_end(sandbox, "shutdown");
    }
}

void sandbox_discard(struct sandbox *sandbox)
{
    json_decref(sandbox->samples);
    buffer_free(&sandbox->printed);
    buffer_free(&sandbox->notices);
    json_decref(sandbox->ports_dialled);
    json_decref(sandbox->traffic);
    json_decref(sandbox->options);
    json_decref(sandbox->metadata);
    json_decref(sandbox->network);
    json_decref(sandbox->internet);
    free(sandbox->failure);
    free(sandbox->former_tenant.name);
    free(sandbox);
}

static void sandbox_free(struct sandbox *sandbox)
{
    TAILQ_REMOVE(&sandboxes, sandbox, in_all);
    count--;
    port_connections_close_kept(sandbox);
    watchers_close_all(sandbox);
    loop_remove(&sandbox->task);
    sandbox_discard(sandbox);
}

/* The task */

/* The daemon ends the run at its deadline without asking, so the totals must be there before. */
static int64_t traffic_due(const struct sandbox *sandbox)
{
    int64_t last = sandbox->ends - (int64_t)LAST_TRAFFIC_MS * NS_PER_MS;

    if (!sandbox->traffic || sandbox->phase != SANDBOX_READY || sandbox->state == BOX_IS_SAVED)
        return INT64_MAX;
    return sandbox->state == BOX_IS_RUNNING ? MIN(sandbox->traffic_due, last)
                                            : sandbox->traffic_due;
}

static void set_timer(struct sandbox *sandbox)
{
    int64_t due = MIN(traffic_due(sandbox), sandbox->retry_due ?: INT64_MAX);

    if (sandbox->still_ends > loop_now())
        due = MIN(due, sandbox->still_ends);
    if (sandbox->end_record.fd >= 0)
        due = MIN(due, sandbox->end_record_due);
    task_set_timeout(&sandbox->task,
                     due == INT64_MAX ? 0 : MAX((due - loop_now()) / NS_PER_MS, 0) + 1);
}

static void run(struct task *task)
{
    struct sandbox *sandbox = (struct sandbox *)task;

    if (sandbox->phase != SANDBOX_GONE)
        sandbox_box_step(sandbox);
    if (sandbox->phase == SANDBOX_READY && sandbox->is_abandoned)
        sandbox_end(sandbox, "expire");
    if (sandbox->phase == SANDBOX_READY && sandbox->state == BOX_IS_RUNNING &&
        !sandbox->is_prepared)
        prepare(sandbox);
    if (sandbox->phase == SANDBOX_READY && sandbox->still_ends && !server.drain)
        follow_drained_deadline(sandbox);
    if (traffic_due(sandbox) <= loop_now())
        port_traffic_record(sandbox);
    if (server.drain && !server.is_stopping)
        drain_step(sandbox);
    if (sandbox->phase == SANDBOX_READY && server.is_stopping && LIST_EMPTY(&sandbox->peers) &&
        !sandbox->creator && !sandbox->snapshots)
        shut_down(sandbox);
    if (sandbox->phase == SANDBOX_ENDING)
        go_on_ending(sandbox);
    set_timer(sandbox);
    if (sandbox->phase == SANDBOX_GONE && LIST_EMPTY(&sandbox->peers) &&
        LIST_EMPTY(&sandbox->processes) && !sandbox->creator && !sandbox->snapshots)
        sandbox_free(sandbox);
}

/* Making and finding one */

struct sandbox *sandbox_make(struct tenant *tenant, const struct box_template *template,
                             json_t *options)
{
    struct sandbox *sandbox = xalloc(sizeof *sandbox);

    *sandbox = (struct sandbox){
        .seed = token_make(),
        .tenant = tenant,
        .template = template,
        .needs = template->needs,
        .options = options,
        .serial = serial_next(),
        .began = loop_now(),
        .clock_offset = clock_real_ns() - clock_ns(),
        .on_expire = EXPIRE_STOP,
        .output.fd = -1,
        .follow.fd = -1,
        .change.fd = -1,
        .expiry.fd = -1,
        .end_record.fd = -1,
        .client = CLIENT_CLOSED,
    };
    sandbox->running_since = (int64_t)sandbox->serial * 1000 - sandbox->clock_offset;
    snprintf(sandbox->id, sizeof sandbox->id, "%s%.11s", server.box_prefix, token_make().text);
    return sandbox;
}

static struct token derive_token(const struct sandbox *sandbox, const struct hash *key,
                                 const char *use)
{
    AUTO_FREE char *text = xformat("%s %s %s", sandbox->seed.text, key->hex, use);
    struct token token = {""};

    memcpy(token.text, hash_bytes(text, strlen(text)).hex, sizeof token.text - 1);
    return token;
}

struct sandbox_tokens sandbox_tokens_for(const struct sandbox *sandbox, const struct hash *key)
{
    return (struct sandbox_tokens){derive_token(sandbox, key, "access"),
                                   derive_token(sandbox, key, "traffic")};
}

void sandbox_make_tokens(struct sandbox *sandbox)
{
    for (size_t i = 0; i < KEYS_MAX; i++)
        sandbox->tokens[i] = sandbox_tokens_for(sandbox, &sandbox->tenant->keys[i]);
}

const struct hash *sandbox_key_of(const struct sandbox *sandbox, const char *access,
                                  const char *traffic)
{
    for (size_t i = 0; i < KEYS_MAX; i++)
        if (token_is(&sandbox->tokens[i].access, access) ||
            token_is(&sandbox->tokens[i].traffic, traffic))
            return &sandbox->tenant->keys[i];
    return NULL;
}

static void add_to_all(struct sandbox *sandbox)
{
    struct sandbox *older = TAILQ_LAST(&sandboxes, sandboxes);

    while (older && older->serial > sandbox->serial)
        older = TAILQ_PREV(older, sandboxes, in_all);
    if (older)
        TAILQ_INSERT_AFTER(&sandboxes, older, sandbox, in_all);
    else
        TAILQ_INSERT_HEAD(&sandboxes, sandbox, in_all);
    count++;
    sandbox_make_tokens(sandbox);
    loop_add(&sandbox->task, run);
}

void sandbox_start(struct sandbox *sandbox, struct snapshot *origin)
{
    add_to_all(sandbox);
    sandbox->origin = snapshot_hold(origin);
    sandbox_box_launch(sandbox, LAUNCH_CREATE);
}

void sandbox_adopt(struct sandbox *sandbox)
{
    add_to_all(sandbox);
    sandbox->phase = SANDBOX_READY;
    sandbox->is_abandoned = !sandbox->is_handed_over;
    sandbox->reconnection.is_wanted = true;
    sandbox->retry_due = loop_now();
    sandbox_box_step(sandbox);

    /* The operator may have resumed it, or the tenant's lifetime may be shorter now. */
    int64_t lifetime = (int64_t)(launch_lifetime(sandbox->tenant, sandbox->template) * NS_PER_S);
    sandbox->running_since = MAX(sandbox->running_since, sandbox->ends - lifetime);
}

struct sandbox *sandbox_find(const char *id)
{
    struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &sandboxes, in_all)
        if (sandbox_is_listed(sandbox) && text_is(sandbox->id, id))
            return sandbox;
    return NULL;
}

void sandbox_attach(struct sandbox *sandbox, struct peer *peer)
{
    peer->request.sandbox = sandbox;
    sandbox->is_unused = false;
    LIST_INSERT_HEAD(&sandbox->peers, peer, in_sandbox);
}

void sandbox_detach(struct peer *peer)
{
    LIST_REMOVE(peer, in_sandbox);
    loop_wake(&peer->request.sandbox->task);
}

const char *sandbox_template_name(const struct sandbox *sandbox)
{
    const char *snapshot = json_word(sandbox->options, "snapshot");

    return *snapshot                ? snapshot
           : sandbox_built(sandbox) ? json_word(sandbox_built(sandbox), "name")
                                    : sandbox->template->name;
}

void sandbox_add_variables(const struct sandbox *sandbox, struct strv *env)
{
    strv_set(env, "E2B_SANDBOX", "true");
    strv_set(env, "E2B_SANDBOX_ID", sandbox->id);
    strv_set(env, "E2B_TEMPLATE_ID", sandbox_template_name(sandbox));
    message_add_variables(env, json_object_get(sandbox->options, "variables"));
}
