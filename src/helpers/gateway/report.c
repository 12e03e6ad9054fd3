/*
 * Floods are counted instead of recorded. Of the equal events within one second, the first few are
 * sent, and then one that says how many more there were. After EVENTS_MAX in all, only their number
 * is kept. Denials have a budget of their own, so they cannot crowd out the events for what left
 * the box.
 */
#include "helpers/gateway/report.h"

#include "helpers/gateway/config.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/os/loop.h"

enum { EQUAL_EVENTS_SENT = 16, WINDOW_MS = 1000, EVENTS_MAX = 250000 };

/* These make an event fit in a message, whatever the box has put in it. */
enum { PATH_SHOWN = 800, DETAIL_SHOWN = 300 };

static struct event_count {
    char *key;
    enum gateway_event type;
    unsigned port;
    uint64_t count;
    json_t *fields; /* once there are too many */
} counters[256];

static struct task window;
static uint64_t sent[2], omitted[2][GATEWAY_EVENTS]; /* by whether they were denied */

static void send_fields(enum gateway_message type, int value, json_t *fields)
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

/* The upstream proxy is not reported as unlisted, or `motte suggest` would offer a rule for it. */
static enum reason reason_of(const struct event *event)
{
    enum reason reason = event->decision.reason;
    bool unlisted = reason == REASON_UNLISTED || reason == REASON_PORT;

    return unlisted && config_is_proxy(event->host, event->port) ? REASON_PROXY : reason;
}

static json_t *describe(const struct event *event)
{
    const struct rule *rule = event->decision.rule;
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
        send_fields(GATEWAY_EVENT, (int)type, fields);
        return;
    }
    omitted[denied][type] += count;
    json_decref(fields);
}

static void flush_counter(struct event_count *counter)
{
    uint64_t more = counter->count - EQUAL_EVENTS_SENT;

    if (counter->fields) {
        json_object_set_new(counter->fields, "count", json_integer((json_int_t)more));
        send_event(counter->type, counter->fields, more);
    }
    free(counter->key);
    *counter = (struct event_count){0};
}

void report_flush(void)
{
    for (size_t i = 0; i < COUNT(counters); i++)
        flush_counter(&counters[i]);
}

static void on_window(struct task *task)
{
    if (!task_timed_out(task))
        return;
    task_set_timeout(task, 0);
    report_flush();
}

static struct event_count *counter_for(const struct event *event)
{
    const char *texts[] = {event->host,
                           event->method,
                           event->path,
                           reason_word(event->decision.reason),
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

    struct event_count *counter = &counters[hash % COUNT(counters)];
    if (!counter->key || counter->type != event->type || counter->port != event->port ||
        !text_is(counter->key, key)) {
        flush_counter(counter);
        *counter = (struct event_count){xstrdup(key), event->type, event->port};
    }
    return counter;
}

void report(const struct event *event)
{
    struct event_count *counter = counter_for(event);

    if (!window.run)
        loop_add(&window, on_window);
    if (!window.deadline)
        task_set_timeout(&window, WINDOW_MS);
    if (++counter->count <= EQUAL_EVENTS_SENT)
        send_event(event->type, describe(event), 1);
    else if (!counter->fields)
        counter->fields = describe(event);
}

void report_lost(enum gateway_event type, uint64_t count)
{
    omitted[true][type] += count;
}

void report_finish(void)
{
    report_flush();
    for (int denied = 0; denied <= 1; denied++)
        for (int type = 0; type < GATEWAY_EVENTS; type++)
            if (omitted[denied][type])
                send_fields(GATEWAY_EVENT, type,
                            json_pack("{ss sI}", "decision", denied ? "deny" : "allow", "omitted",
                                      (json_int_t)omitted[denied][type]));
    channel_send_value(GATEWAY_CHANNEL, GATEWAY_FINISHED, 0);
}
