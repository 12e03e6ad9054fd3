/*
 * The call `record`. It sends a run's record in the words of `motte log`, and follows it until the
 * run ends. Its lines are:
 *
 *   {"header": [[LABEL, TEXT]...]}
 *   {"events": [[TIME, TYPE, TEXT, MORE]...]}   MORE is absent if there is nothing more to say
 *   {"summary": {...}}                          whenever it has caught up with the record
 */
#include "frontends/console/answer.h"
#include "frontends/console/calls.h"
#include "inspect/suggest/suggestion.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "record/kept.h"
#include "record/phrases.h"
#include "record/replies.h"
#include "record/summary.h"
#include "record/verify.h"

#include <math.h>
#include <sys/inotify.h>

enum {
    EVENTS_IN_A_LINE = 1000,
    EVENT_TEXT_MAX = 8 << 10,
    KEPT_TEXT_MAX = 256 << 10,
    GRANTS_MAX = 1000,
    GATHER_MS = 400,  /* after a change, for those that follow it */
    REPLY_WAIT_S = 1, /* for which a request is held back, to be shown with its reply */
};

struct record_feed {
    struct run *run;
    struct record_reader reader;
    struct replies replies;
    struct summary summary;
    struct denied_summary denied;
    json_t *granted; /* whether each host that was ever granted still is */
    json_t *rows;    /* that are not yet sent */
};

static json_t *phrase_text(phrase_writer *phrase, const json_t *event)
{
    AUTO_STRV struct strv phrases = {0};

    phrase(&phrases, event);

    AUTO_FREE char *text = strv_join(&phrases, "; ");
    return json_excerpt(text, strlen(text), EVENT_TEXT_MAX, "");
}

/* Events */

static void send_header(const json_t *start)
{
    json_t *rows = json_array();

    for (const struct header_row *row = header_rows; row->label; row++)
        json_array_append_new(rows, json_pack("[so]", row->label, phrase_text(row->phrase, start)));
    answer_put(json_pack("{so}", "header", rows));
}

static json_t *describe_event(const json_t *event)
{
    const char *type = json_word(event, "type");
    bool is_denial = text_is(json_word(event, "decision"), "deny") || text_is(type, "limit");
    json_auto_t *more =
        json_pack("{so* so* sO* sO*}", "denied", is_denial ? json_true() : NULL, "guest",
                  text_is(json_word(event, "source"), "guest") ? json_true() : NULL, "kept",
                  json_object_get(event, "kept"), "point", json_object_get(event, "point"));

    return json_pack("[f s o O*]", event_time(event), type, phrase_text(phrase_event, event),
                     json_object_size(more) ? more : NULL);
}

static void send_rows(struct record_feed *feed)
{
    if (json_array_size(feed->rows))
        answer_put(json_pack("{sO}", "events", feed->rows));
    json_array_clear(feed->rows);
}

static void release_events(struct record_feed *feed, double since)
{
    for (json_t *event; (event = replies_next(&feed->replies, since)); json_decref(event)) {
        json_array_append_new(feed->rows, describe_event(event));
        if (json_array_size(feed->rows) == EVENTS_IN_A_LINE)
            send_rows(feed);
    }
}

static void note_grant(struct record_feed *feed, const json_t *event)
{
    const char *host = json_word(event, "allow");

    if (*host &&
        (json_object_size(feed->granted) < GRANTS_MAX || json_object_get(feed->granted, host)))
        json_object_set_new(feed->granted, host,
                            json_boolean(text_is(json_word(event, "change"), "granted")));
}

static void take_event(struct record_feed *feed, const json_t *event)
{
    const char *type = json_word(event, "type");

    summary_add(&feed->summary, event);
    denied_add(&feed->denied, event);
    if (text_is(type, "grant"))
        note_grant(feed, event);
    if (feed->reader.count == 1 && text_is(type, "run.start"))
        send_header(event);
    else
        replies_add(&feed->replies, event);
    release_events(feed, -INFINITY);
}

/* The feed */

static void send_summary(const struct record_feed *feed)
{
    AUTO_SUGGESTION struct suggestion suggestion = suggestion_make(&feed->denied);
    AUTO_FREE char *fault = record_find_damage(&feed->reader, feed->run);

    answer_put(json_pack("{s{so sO so sO so*}}", "summary", "topics",
                         summary_describe(&feed->summary), "suggestions", suggestion.groups,
                         "remarks", json_bytes_list(suggestion.remarks.items), "granted",
                         feed->granted, "fault", fault ? json_bytes(fault) : NULL));
}

/* Whether the run has ended is read first, so that the last pass has every line. */
static int catch_up(struct record_feed *feed)
{
    uint64_t before = feed->reader.count;
    int more = run_read_end(feed->run);

    while (more >= 0 && (more = reader_next(&feed->reader)) > 0)
        if (feed->reader.event)
            take_event(feed, feed->reader.event);
    if (more < 0)
        return -1;
    release_events(feed,
                   feed->run->end ? INFINITY : (double)clock_real_ns() / NS_PER_S - REPLY_WAIT_S);
    send_rows(feed);
    if (feed->run->end || feed->reader.count != before)
        send_summary(feed);
    return 0;
}

static int follow_record(struct record_feed *feed)
{
    AUTO_FD int inotify = feed->run->end ? -1 : inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    bool is_watched =
        inotify_add_watch(inotify, fd_path(feed->run->fd).text, IN_MODIFY | IN_MOVED_TO) >= 0;
    char changes[4096];

    while (catch_up(feed) == 0) {
        bool is_due = !is_watched || json_array_size(feed->replies.held);

        if (feed->run->end || !answer_wait(inotify, is_due ? REPLY_WAIT_S * 1000 : -1) ||
            !answer_wait(-1, GATHER_MS))
            return 0;
        while (read(inotify, changes, sizeof changes) > 0)
            continue;
    }
    return -1;
}

int console_follow_record(struct console_call *call)
{
    struct record_feed feed = {&call->run, .granted = json_object(), .rows = json_array()};
    int result = reader_open(call->run.fd, &feed.reader) ?: follow_record(&feed);

    reader_close(&feed.reader);
    replies_free(&feed.replies);
    summary_free(&feed.summary);
    denied_free(&feed.denied);
    json_decref(feed.granted);
    json_decref(feed.rows);
    return result;
}

int console_show_kept(struct console_call *call)
{
    AUTO_FREE char *bytes = NULL;
    size_t length;

    if (kept_read(call->run.fd, strv_get(&call->fields, "hash"), &bytes, &length) < 0)
        return -1;

    json_t *picture = answer_picture(bytes, length);
    answer_put(json_pack("{so}", picture ? "picture" : "text",
                         picture ?: json_excerpt(bytes, length, KEPT_TEXT_MAX, "\n\t")));
    return 0;
}
