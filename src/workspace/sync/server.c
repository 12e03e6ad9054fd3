#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/channel.h"
#include "state/control.h"
#include "workspace/checkpoint/summary.h"
#include "workspace/git/program.h"
#include "workspace/sync/scan.h"

#include <malloc.h>
#include <sys/param.h>
#include <sys/socket.h>

/* Only a checkpoint lets go of the contents that have crossed since the one before. */
enum { STORED_MAX = 512 << 20 };

enum {
    REQUEST_TIMEOUT_S = 1,
    SAID_MAX = 1 << 20,
    NOTICES_MAX = 3,
    LINES_MAX = 200,
    LOOK_MS = 700,
    CHECKPOINT_RETRY_S = 10
};

static const struct pace checkpoint_pace = {.quiet_ms = 1000, .longest_ms = 60 * 1000, .rest = 20};
static const struct pace live_pace = {.quiet_ms = 25, .longest_ms = 500, .rest = 1};

struct server_state {
    struct sides sides;
    struct folder_watch unsaved; /* it has no descriptor, and gets the box's events */
    char *error;     /* of a live run's exchange or of a checkpoint, since the last one; or NULL */
    bool is_failing; /* a checkpoint has tried again, in vain */
    struct strv noticed; /* what the user has been told, and still holds */
    struct strv held;    /* what was waiting at the last look */
    int64_t look_ns;     /* when to look again, or INT64_MAX */
    bool has_ended;
};

static void send_text(const struct server_state *server, enum workspace_message type,
                      const char *text)
{
    struct message message = {(int)type};

    snprintf(message.text, sizeof message.text, "%s", text);
    channel_send(server->sides.server->channel, &message, NULL, 0);
}

static void send_event(const struct server_state *server, json_t *fields)
{
    AUTO_FREE char *text = allocated(json_dumps(fields, JSON_COMPACT));

    send_text(server, WORKSPACE_EVENT, text);
    json_decref(fields);
}

static void look_soon(struct server_state *server)
{
    server->look_ns = MIN(server->look_ns, clock_ns() + (int64_t)LOOK_MS * NS_PER_MS);
}

/* Runs `act` with the history locked and loaded. */
static int with_history(struct server_state *server,
                        int (*act)(struct server_state *, const json_t *, json_t *),
                        const json_t *request, json_t *reply)
{
    struct history *history = &server->sides.history;
    int result =
        history_lock(history) < 0 || history_load(history) < 0 ? -1 : act(server, request, reply);

    history_unlock(history);
    look_soon(server);
    malloc_trim(0); /* a large repository's listings would slow each later fork */
    return result;
}

/* A live run */

/* A failure may pass, as when a file is being saved. So all is tried again at the next checkpoint.
 */
static void note_result(struct server_state *server, int result)
{
    if (result == 0)
        return;
    watch_note_event(&server->unsaved);
    if (!server->error)
        server->error = xformat("the box and your folder are out of step: %s", error_text());
}

static void bring_in(struct server_state *server)
{
    struct folder_watch *watch = &server->sides.host.watch;
    int64_t began_ns = clock_ns();
    size_t count = 0;

    note_result(server, sides_sync(&server->sides, (struct sync_options){.is_live = true}, &count));
    watch_end_scan(watch, began_ns);
    if (server->sides.arriving.count)
        watch_note_event(&server->unsaved);
}

/* Each file crosses whole, so a box that is never still need not be paused. */
static void send_out(struct server_state *server, bool is_scanned)
{
    struct folder_watch *watch = &server->sides.box.watch;
    int64_t began_ns = clock_ns();
    int result = is_scanned ? SCAN_STEADY : scan_box(&server->sides, SCAN_CHANGED);

    if (result >= 0)
        result = sides_apply_live(&server->sides);
    note_result(server, result);
    watch_end_scan(watch, began_ns);
}

static bool is_due(const struct folder_watch *watch, struct pace pace)
{
    return watch_due_ns(watch, pace) <= clock_ns();
}

/* The user's changes go first, so that the box's are merged with them there. */
static int exchange(struct server_state *server, const json_t *request __attribute__((unused)),
                    json_t *reply __attribute__((unused)))
{
    struct sides *sides = &server->sides;
    bool box_is_due = is_due(&sides->box.watch, live_pace);

    if (is_due(&sides->host.watch, live_pace))
        bring_in(server);
    if (box_is_due)
        send_out(server, false);
    return 0;
}

/* Most things wait only for a moment, so a line is given once two looks have found it. */
static void give_notices(struct server_state *server)
{
    const struct sides *sides = &server->sides;
    AUTO_STRV struct strv all = {0};
    struct strv noticed = {0}, held = {0};
    size_t given = 0;

    if (server->error && server->is_failing)
        strv_add(&all, server->error);
    if (sides->plan.is_live && (sides->box.watch.is_incomplete || sides->host.watch.is_incomplete))
        strv_add(&all, "changes will cross slowly, because inotify is at its limit; raise "
                       "fs.inotify.max_user_watches or fs.inotify.max_user_instances");
    STRV_FOREACH (line, &sides->waiting)
        strv_add(&all, line);
    STRV_FOREACH (line, &sides->arriving)
        if (!sides->waiting.count || !strstr(line, "you and the box")) /* or it is told already */
            strv_take(&all, xformat("not synced into the box: %s", line));
    server->look_ns = INT64_MAX;
    for (size_t i = 0; i < all.count && i < LINES_MAX; i++) {
        const char *line = all.items[i];
        bool is_known = strv_has(&server->noticed, line),
             has_lasted = strv_has(&server->held, line);

        if (!is_known && has_lasted && given++ < NOTICES_MAX)
            send_text(server, WORKSPACE_NOTICE, line);
        if (is_known || has_lasted)
            strv_add(&noticed, line);
        else
            look_soon(server);
        strv_add(&held, line);
    }
    strv_free(&server->noticed);
    strv_free(&server->held);
    server->noticed = noticed;
    server->held = held;
}

/* Checkpoints */

/* A live run first exchanges all that it can, so that only what waits is pending there. */
static json_int_t take_checkpoint(struct server_state *server, const char *reason, const char *name)
{
    struct sides *sides = &server->sides;
    bool retries = server->error || sides->arriving.count;

    free(take(&server->error));
    if (sides->plan.is_live && (retries || watch_read(&sides->host.watch)))
        bring_in(server);
    if (sides_scan_box(sides, text_is(reason, "quiet") ? SCAN_CHANGED : SCAN_WHOLE) < 0)
        return -1;
    if (sides->plan.is_live)
        send_out(server, true);

    json_int_t number = sides_checkpoint(sides, reason, name);
    return number < 0 || sides_thin(sides) < 0 ? -1 : number;
}

static int checkpoint_when_quiet(struct server_state *server,
                                 const json_t *request __attribute__((unused)),
                                 json_t *reply __attribute__((unused)))
{
    struct folder_watch *unsaved = &server->unsaved;
    int64_t began_ns = clock_ns();

    if (take_checkpoint(server, "quiet", NULL) < 0 && !server->error)
        server->error = xformat("cannot take a checkpoint: %s", error_text());
    if (server->sides.stored > STORED_MAX && sides_thin(&server->sides) < 0) /* it is due even so */
        return -1;
    server->is_failing = server->error;
    unsaved->first_ns = 0;
    watch_end_scan(unsaved, began_ns);
    unsaved->is_incomplete = server->sides.box.watch.is_incomplete || server->error;
    if (server->error)
        unsaved->scanned_ns += (int64_t)CHECKPOINT_RETRY_S * NS_PER_S;
    return 0;
}

/* Requests */

static int serve_checkpoint(struct server_state *server, const json_t *request, json_t *reply)
{
    json_int_t number = take_checkpoint(server, json_word(request, "reason"),
                                        json_string_value(json_object_get(request, "name")));

    return number < 0 ? -1 : json_object_set_new(reply, "number", json_integer(number));
}

static int serve_sync(struct server_state *server, const json_t *request, json_t *reply)
{
    struct sync_options options = {json_is_true(json_object_get(request, "force"))};
    size_t count = 0;
    int result = sides_sync(&server->sides, options, &count);

    if (!server->sides.plan.is_live)
        strv_free(&server->sides.arriving);
    if (count)
        send_event(server, json_pack("{ss sI}", "action", "sync", "changes", (json_int_t)count));
    return result < 0 ? -1 : json_object_set_new(reply, "changes", json_integer((json_int_t)count));
}

static int serve_rewind(struct server_state *server, const json_t *request, json_t *reply)
{
    const char *name = json_word(request, "name");
    json_int_t before = 0, number = checkpoint_number(history_find(&server->sides.history, name));

    if (server->sides.plan.is_live) /* so that it knows all of the user's edits */
        bring_in(server);
    if (sides_rewind(&server->sides, name, &before) < 0)
        return -1;
    send_event(server,
               json_pack("{ss sI sI}", "action", "rewind", "checkpoint", number, "before", before));
    if (server->sides.plan.is_live)
        send_out(server, true);
    return json_object_set_new(reply, "before", json_integer(before));
}

static int serve(struct server_state *server, const json_t *request, json_t *reply)
{
    const char *verb = json_word(request, "do");

    return text_is(verb, "checkpoint") ? serve_checkpoint(server, request, reply)
           : text_is(verb, "sync")     ? serve_sync(server, request, reply)
           : text_is(verb, "rewind")   ? serve_rewind(server, request, reply)
                                       : fail("the run does not know the request '%.64s'", verb);
}

/* What it says meanwhile goes to the client. */
static int on_connection(void *server, const struct pollfd *wait)
{
    AUTO_FD int connection = accept4(wait->fd, NULL, NULL, SOCK_CLOEXEC);
    json_auto_t *request = connection < 0 ? NULL : control_receive(connection, REQUEST_TIMEOUT_S);
    AUTO_FD int messages = memory_file("", 0);
    AUTO_FREE char *said = NULL;

    /* A client that has given up has told its user that nothing was done. */
    if (!request || poll(&(struct pollfd){connection, POLLRDHUP}, 1, 0) > 0)
        return 0;
    dup2(messages, STDERR_FILENO);

    json_t *reply = json_object();
    if (with_history(server, serve, request, reply) < 0)
        json_object_set_new(reply, "error", json_bytes(error_text()));
    dup2(STDOUT_FILENO, STDERR_FILENO);
    if (lseek(messages, 0, SEEK_SET) == 0 && read_all(messages, SAID_MAX, &said, NULL) == 0)
        json_object_set_new(reply, "said", json_bytes(said));
    control_put(connection, reply);
    return 0;
}

/* The loop */

static int on_end(void *server, const struct pollfd *wait __attribute__((unused)))
{
    ((struct server_state *)server)->has_ended = true;
    return 1;
}

/* An event on one side may free a change of the other's that waits, as when a file is closed. */
static void follow_events(struct server_state *server)
{
    struct sides *sides = &server->sides;

    if (sides->box.watch.has_news && sides->arriving.count)
        watch_note_event(&sides->host.watch);
    if (sides->host.watch.has_news && sides->waiting.count)
        watch_note_event(&sides->box.watch);
    if (sides->box.watch.has_news || sides->box.watch.first_ns > server->unsaved.last_ns)
        watch_note_event(&server->unsaved);
    sides->box.watch.has_news = sides->host.watch.has_news = false;
}

static int run_turn(struct server_state *server)
{
    struct sides *sides = &server->sides;
    struct poller poller;

    poller_begin(&poller);
    poller_add(&poller, sides->server->channel, POLLIN, on_end, server);
    watch_poll(&sides->box.watch, &poller);
    poller_deadline(&poller, watch_due_ns(&server->unsaved, checkpoint_pace));
    poller_deadline(&poller, server->look_ns);
    if (sides->plan.is_live) {
        watch_poll(&sides->host.watch, &poller);
        poller_deadline(&poller, watch_due_ns(&sides->host.watch, live_pace));
        poller_deadline(&poller, watch_due_ns(&sides->box.watch, live_pace));
    }
    poller_add(&poller, sides->server->listener, POLLIN, on_connection, server);

    int result = poller_run(&poller);
    if (result != 0)
        return result;
    follow_events(server);
    if (server->look_ns <= clock_ns())
        give_notices(server);
    if (sides->plan.is_live &&
        (is_due(&sides->host.watch, live_pace) || is_due(&sides->box.watch, live_pace)) &&
        with_history(server, exchange, NULL, NULL) < 0)
        return -1;
    return is_due(&server->unsaved, checkpoint_pace) || sides->stored > STORED_MAX
               ? with_history(server, checkpoint_when_quiet, NULL, NULL)
               : 0;
}

/* The user's folder is scanned again first, since it may have gained a secret or a sensitive link.
 */
static int finish(struct server_state *server, const json_t *request __attribute__((unused)),
                  json_t *reply __attribute__((unused)))
{
    struct sides *sides = &server->sides;

    free(take(&server->error));
    if (sides->plan.is_live)
        note_result(server, scan_host(sides, SCAN_CHANGED));
    if (scan_box(sides, SCAN_WHOLE) < 0)
        return -1;
    if (sides->plan.is_live && !server->error)
        send_out(server, true);
    if (server->error)
        send_text(server, WORKSPACE_NOTICE, server->error);
    return sides_checkpoint(sides, CHECKPOINT_END, CHECKPOINT_END) < 0 ? -1 : 0;
}

static int add_start(struct history *history)
{
    return history_append(
        history, &(struct snapshots){0},
        json_pack("{ss sI ss ss so}", "time", json_word(history->run->info, "started"), "time_ns",
                  (json_int_t)file_time_now(), "reason", CHECKPOINT_START, "name", CHECKPOINT_START,
                  "summary", summary_of_changes(&(struct changes){0})));
}

static int open_sides(const struct workspace_server *spec, struct sides *sides)
{
    *sides =
        (struct sides){spec, .history = HISTORY_CLOSED,
                       .host.watch = {-1, .changed = json_object()}, .withheld = json_object()};
    git_search_path(spec->run->workspace);
    STRV_FOREACH (pattern, &spec->policy->hide)
        if (hide_add(&sides->hide, pattern, spec->run->workspace) < 0)
            return -1;
    if (plan_read(spec->run->fd, &sides->plan) < 0 ||
        history_open(spec->state, spec->run, &sides->history) < 0)
        return -1;
    if (!history_version(&sides->history) && add_start(&sides->history) < 0)
        return -1;
    history_unlock(&sides->history);
    STRV_FOREACH (identity, &sides->plan.withheld)
        json_object_set_new(sides->withheld, identity, json_true());
    watch_open(&sides->box.watch);
    if (sides->plan.is_live)
        watch_open(&sides->host.watch);
    return 0;
}

int workspace_serve(const struct workspace_server *spec)
{
    static struct server_state server = {.unsaved.fd = -1};
    int result = open_sides(spec, &server.sides);

    mallopt(M_MXFAST, 0); /* freeing a listing of git's would leave the next malloc much to tidy */
    watch_note_event(&server.unsaved);
    while (result == 0)
        result = run_turn(&server);
    if (server.has_ended)
        result = with_history(&server, finish, NULL, NULL);
    if (result < 0) {
        (void)fail_context("checkpoints and syncing have stopped");
        send_text(&server, WORKSPACE_NOTICE, error_text());
    }
    return result;
}
