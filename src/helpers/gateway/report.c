/*
 * A flood is counted. Of equal events within a second the first few are sent, and then one that
 * says how many more there were. Past a great many in all, only their number is kept; what was
 * denied has a budget of its own, so that it cannot crowd out what left the box.
 */
#include "helpers/gateway/report.h"

#include "helpers/gateway/config.h"
#include "helpers/gateway/taint.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/os/loop.h"

enum { LIKE_EVENTS_SENT = 16, WINDOW_MS = 1000, EVENTS_MAX = 250000 };

/* So that an event fits a message, whatever the box has put in it. */
enum { PATH_SHOWN = 800, DETAIL_SHOWN = 300 };

static struct event_count {
    char *key;
    enum gateway_event type;
    unsigned port;
    uint64_t count;
    json_t *fields; /* once there are too many */
} tallies[256];

static struct task window;
static uint64_t sent[2], omitted[2][GATEWAY_EVENTS]; /* by whether they were denied */

static bool spent;

static void tell(enum gateway_message type, int value, json_t *fields)
{
    static struct message message;
    size_t length = json_dumpb(fields, message.text, sizeof message.text - 1, JSON_COMPACT);

    message.type = (int)type;
    message.value = value;
    message.text[length < sizeof message.text ? length : 0] = '\0';
    json_decref(fields);
    if (!*message.text || channel_send(GATEWAY_CHANNEL, &message, NULL, 0) < 0)
        _exit(EXIT_ERROR); /* what cannot be recorded does not happen */
}

static json_t *bytes_if(const char *text)
{
    return text ? json_bytes(text) : NULL;
}

/* Not as unlisted, or a rule would be suggested for it. */
static enum reason reason_of(const struct event *event)
{
    enum reason reason = event->ruling.reason;
    bool unlisted = reason == REASON_UNLISTED || reason == REASON_PORT;

    return unlisted && caution_is_proxy(event->host, event->port) ? REASON_PROXY : reason;
}

static json_t *describe(const struct event *event)
{
    const struct rule *rule = event->ruling.rule;
    enum reason reason = reason_of(event);
    AUTO_FREE char *path = event->path ? xstrndup(event->path, PATH_SHOWN) : NULL;
    AUTO_FREE char *detail = event->detail ? xstrndup(event->detail, DETAIL_SHOWN) : NULL;

    return json_pack(
        "{so so* ss* so* so* ss so* ss* ss* ss* ss* so* so* so* so* so* ss* so*}", "host",
        json_bytes(event->host), "port", event->port ? json_integer(event->port) : NULL, "method",
        event->method, "path", bytes_if(path), "truncated",
        path && event->path[strlen(path)] ? json_true() : NULL, "decision",
        reason ? "deny" : "allow", "rule", rule ? json_string(rule_text(rule).text) : NULL,
        "reason", reason ? reason_word(reason) : NULL, "detail", detail, "address", event->address,
        "secret", event->secret, "error", bytes_if(event->error), "flagged",
        event->flagged ? json_true() : NULL, "published", event->published ? json_true() : NULL,
        "approved", event->approved ? json_true() : NULL, "untrusted",
        event->untrusted ? json_true() : NULL, "tokens", event->tokens, "scrubbed",
        event->scrubbed ? json_true() : NULL);
}

static void send_event(enum gateway_event type, json_t *fields, uint64_t count)
{
    bool denied = json_object_get(fields, "reason");

    if (sent[denied]++ < EVENTS_MAX) {
        tell(GATEWAY_EVENT, (int)type, fields);
        return;
    }
    omitted[denied][type] += count;
    json_decref(fields);
}

static void close_tally(struct event_count *tally)
{
    uint64_t more = tally->count - LIKE_EVENTS_SENT;

    if (tally->fields) {
        json_object_set_new(tally->fields, "count", json_integer((json_int_t)more));
        send_event(tally->type, tally->fields, more);
    }
    free(tally->key);
    *tally = (struct event_count){0};
}

void report_flush(void)
{
    for (size_t i = 0; i < COUNT(tallies); i++)
        close_tally(&tallies[i]);
}

static void on_window(struct task *task)
{
    if (!task_is_late(task))
        return;
    task_allow(task, 0);
    report_flush();
}

static struct event_count *tally_for(const struct event *event)
{
    const char *texts[] = {event->host,
                           event->method,
                           event->path,
                           reason_word(event->ruling.reason),
                           event->address,
                           event->secret,
                           event->detail,
                           event->error,
                           event->scrubbed ? "scrubbed" : event->tokens};
    char key[(COUNT(texts) + 1) * (PATH_SHOWN + 1)], *end = key;
    uint32_t hash = event->port;

    for (size_t i = 0; i < COUNT(texts); i++) {
        *end++ = '\n';
        end = texts[i] ? mempcpy(end, texts[i], strnlen(texts[i], PATH_SHOWN)) : end;
    }
    *end = '\0';
    for (const char *c = key; *c; c++)
        hash = hash * 31 + (unsigned char)*c;

    struct event_count *tally = &tallies[hash % COUNT(tallies)];
    if (!tally->key || tally->type != event->type || tally->port != event->port ||
        !text_is(tally->key, key)) {
        close_tally(tally);
        *tally = (struct event_count){xstrdup(key), event->type, event->port};
    }
    return tally;
}

void report(const struct event *event)
{
    struct event_count *tally = tally_for(event);

    if (!window.run)
        loop_add(&window, on_window);
    if (!window.deadline)
        task_allow(&window, WINDOW_MS);
    if (++tally->count <= LIKE_EVENTS_SENT)
        send_event(event->type, describe(event), 1);
    else if (!tally->fields)
        tally->fields = describe(event);
}

void report_lost(enum gateway_event type, uint64_t count)
{
    omitted[true][type] += count;
}

static uint64_t left_of(uint64_t most, uint64_t used)
{
    return used < most ? most - used : 0;
}

uint64_t meter_upload_left(void)
{
    uint64_t own = left_of(config.upload_bytes, config.box->uploaded),
             runs = left_of(config.run_upload_bytes, config.run->uploaded);

    return spent ? 0 : own < runs ? own : runs;
}

bool meter_upload(uint64_t bytes)
{
    if (bytes > meter_upload_left())
        return !(spent = true);
    config.box->uploaded += bytes;
    config.run->uploaded += bytes;
    return true;
}

void meter_download(uint64_t bytes)
{
    config.run->downloaded += bytes;
}

void report_finish(void)
{
    report_flush();
    for (int denied = 0; denied <= 1; denied++)
        for (int type = 0; type < GATEWAY_EVENTS; type++)
            if (omitted[denied][type])
                tell(GATEWAY_EVENT, type,
                     json_pack("{ss sI}", "decision", denied ? "deny" : "allow", "omitted",
                               (json_int_t)omitted[denied][type]));
    channel_tell(GATEWAY_CHANNEL, GATEWAY_FINISHED, 0);
}
