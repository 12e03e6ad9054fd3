/*
 * The call `runs`. It sends a row for each run, and from then on each row that changes, as lines of
 * {"runs": [ROW...], "gone": [ID...]}.
 *
 * inotify says which runs to read again, so those that have ended cost nothing. It watches the
 * folder of each run that is going, and runs/ itself, where an apply, an undo and a discard show as
 * a new time on a run's folder. A run that is going is also read every few seconds, because nothing
 * is written when it is killed or suspended.
 */
#include "frontends/console/answer.h"
#include "frontends/console/calls.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/process_tree.h"
#include "state/control.h"
#include "state/long_lived_box.h"
#include "supervisor/conclude.h"
#include "workspace/pending.h"

#include <sys/inotify.h>
#include <sys/param.h>

enum {
    GATHER_MS = 150, /* after a change, for those that follow it */
    RECHECK_MS = 5000,
    COMMAND_SHOWN_MAX = 300,
    RUN_EVENTS = IN_MODIFY | IN_CREATE | IN_DELETE | IN_MOVED_TO | IN_CLOSE_WRITE,
    LIST_EVENTS = IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB,
};

struct run_feed {
    const struct state *state;
    int inotify;
    json_t *watched; /* the id of a run, by the number of a watch on it */
    json_t *going;   /* the row that was sent last, by id, for the runs that have not ended */
    json_t *due;     /* the ids to read again, as keys */
};

/* Rows */

static json_t *describe_command(const struct run *run)
{
    AUTO_STRV struct strv argv = {0};

    json_to_strv(json_object_get(run->info, "command"), &argv);

    AUTO_FREE char *command = text_command(argv.items);
    return json_excerpt(command, strlen(command), COMMAND_SHOWN_MAX, "");
}

static void add_end(const struct run *run, json_t *row)
{
    size_t pending = 0;

    (void)review_pending(run, &pending); /* the diff reports that */
    json_object_update_new(
        row,
        json_pack("{ss sO* sO* sO* sI}", "state",
                  json_is_true(json_object_get(run->end, "interrupted")) ? "interrupted" : "ended",
                  "ended", json_object_get(run->end, "ended"), "status",
                  json_object_get(run->end, "status"), "limit", json_object_get(run->end, "limit"),
                  "pending", (json_int_t)pending));
}

static bool is_frozen(const struct state *state, const struct run *run)
{
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;
    const char *name = json_word(run->info, "box");

    return *name && long_lived_box_open(state, name, &box) == 0 && box.state == BOX_IS_FROZEN;
}

/*
 * To count what a running box has changed would pause it, so its row has only its latest
 * checkpoint. A suspended run takes no connection, and those that are made to it would pile up.
 */
static void add_progress(const struct run_feed *feed, const struct run *run, json_t *row)
{
    const json_t *earlier = json_object_get(feed->going, run->id);
    pid_t pid = (pid_t)json_integer_value(json_object_get(earlier, "pid"));

    if (pid <= 0)
        pid = control_find_supervisor(feed->state, run->id);

    bool is_suspended = pid > 0 && process_ids_of(pid).is_stopped;
    json_t *requests = is_suspended ? json_array() : console_list_requests(run);
    json_object_update_new(
        row, json_pack("{ss si sI so* so}", "state",
                       is_suspended                  ? "suspended"
                       : is_frozen(feed->state, run) ? "paused"
                                                     : "running",
                       "pid", pid, "checkpoint", pending_latest_change(run), "screen",
                       is_suspended ? NULL : console_screen_mode(run), "requests",
                       requests ?: json_incref(json_object_get(earlier, "requests")) ?: json_array()));
}

static json_t *describe_run(const struct run_feed *feed, const struct run *run)
{
    json_t *row =
        json_pack("{ss ss sO ss ss so}", "id", run->id, "started", json_word(run->info, "started"),
                  "workspace", json_object_get(run->info, "workspace"), "inputs",
                  json_word(run->info, "inputs"), "box", json_word(run->info, "box"), "command",
                  describe_command(run));

    if (run->end)
        add_end(run, row);
    else
        add_progress(feed, run, row);
    return row;
}

/* Watches */

/* Whatever happened before a new watch was missed, so the run is then due again. */
static bool watch_folder(struct run_feed *feed, const char *id, const char *inner)
{
    AUTO_FREE char *path = xformat("%s/runs/%s/%s", feed->state->path, id, inner);
    int watch = inotify_add_watch(feed->inotify, path, RUN_EVENTS | IN_ONLYDIR);
    AUTO_FREE char *key = xformat("%d", watch);

    if (watch >= 0 && !json_object_get(feed->watched, key)) {
        json_object_set_new(feed->watched, key, json_string(id));
        json_object_set_new(feed->due, id, json_true());
    }
    return watch >= 0;
}

static void unwatch_run(struct run_feed *feed, const char *id)
{
    const char *key;
    json_t *value;
    void *next;

    json_object_foreach_safe (feed->watched, next, key, value)
        if (text_is(json_string_value(value), id)) {
            inotify_rm_watch(feed->inotify, (int)strtol(key, NULL, 10));
            json_object_del(feed->watched, key);
        }
}

static int mark_all_due(struct run_feed *feed)
{
    AUTO_STRV struct strv ids = {0};

    if (run_list(feed->state, &ids) < 0)
        return -1;
    STRV_FOREACH (id, &ids)
        json_object_set_new(feed->due, id, json_true());
    return 0;
}

static int read_changes(struct run_feed *feed)
{
    char events[16 << 10] __attribute__((aligned(__alignof__(struct inotify_event))));

    for (ssize_t got; (got = read(feed->inotify, events, sizeof events)) > 0;)
        for (const char *at = events; at < events + got;) {
            const struct inotify_event *event = (const void *)at;
            AUTO_FREE char *key = xformat("%d", event->wd);
            const char *id = json_string_value(json_object_get(feed->watched, key))
                                 ?: event->len ? event->name
                                               : "";

            if (event->mask & IN_Q_OVERFLOW && mark_all_due(feed) < 0)
                return -1;
            if (strlen(id) == RUN_ID_LENGTH)
                json_object_set_new(feed->due, id, json_true());
            at += sizeof *event + event->len;
        }
    return 0;
}

/* The feed */

static void read_run(struct run_feed *feed, const char *id, json_t *rows, json_t *gone)
{
    AUTO_RUN struct run run = RUN_CLOSED;
    bool is_open = run_open(feed->state, id, &run) == 0;

    if (is_open && !run.end)
        (void)run_recover(feed->state, &run); /* a command that opens it reports a failure */

    bool is_shown = is_open && !(run.end && json_object_get(run.info, "internal"));
    json_auto_t *row = is_shown ? describe_run(feed, &run) : NULL;
    if (!row)
        json_array_append_new(gone, json_string(id));
    else if (!json_equal(row, json_object_get(feed->going, id)))
        json_array_append(rows, row);
    if (row && !run.end)
        json_object_set(feed->going, id, row);
    else
        json_object_del(feed->going, id);
    /* One that does not open may be a new one, whose run.json is still to come. */
    if (run.end || !watch_folder(feed, id, ""))
        unwatch_run(feed, id);
    else
        watch_folder(feed, id, RUN_CHECKPOINTS);
}

static void send_due(struct run_feed *feed, bool is_first)
{
    json_auto_t *due = feed->due, *rows = json_array(), *gone = json_array();
    const char *id;
    json_t *value;

    feed->due = json_object();
    json_object_foreach (due, id, value)
        read_run(feed, id, rows, gone);
    if (is_first || json_array_size(rows) || json_array_size(gone))
        answer_put(json_pack("{sO sO}", "runs", rows, "gone", gone));
}

static int follow_runs(struct run_feed *feed)
{
    int64_t recheck_ns = clock_ns() + (int64_t)RECHECK_MS * NS_PER_MS;

    if (mark_all_due(feed) < 0)
        return -1;
    send_due(feed, true);
    for (;;) {
        int left_ms = (int)MAX((recheck_ns - clock_ns()) / NS_PER_MS, 0);
        int timeout_ms = json_object_size(feed->due)     ? 0
                         : json_object_size(feed->going) ? left_ms
                                                         : -1;

        if (!answer_wait(feed->inotify, timeout_ms) || !answer_wait(-1, GATHER_MS))
            return 0;
        if (read_changes(feed) < 0)
            return -1;
        if (recheck_ns <= clock_ns()) {
            json_object_update(feed->due, feed->going);
            recheck_ns = clock_ns() + (int64_t)RECHECK_MS * NS_PER_MS;
        }
        send_due(feed, false);
    }
}

int console_watch_runs(struct console_call *call)
{
    AUTO_FD int runs = make_beneath(call->state.fd, "runs", S_IRWXU);
    AUTO_FD int inotify = runs < 0 ? -1 : inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (inotify < 0 || inotify_add_watch(inotify, fd_path(runs).text, LIST_EVENTS) < 0)
        return fail_errno("cannot watch the runs in %s with inotify", call->state.path);

    struct run_feed feed = {&call->state, inotify, json_object(), json_object(), json_object()};
    int result = follow_runs(&feed);
    json_decref(feed.watched);
    json_decref(feed.going);
    json_decref(feed.due);
    return result;
}
