/* Sorts events into the topics of a summary. summary_text.c has the words. */
#include "record/summary.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/net/meaning.h"
#include "lib/net/reason.h"
#include "lib/net/rules.h"
#include "lib/proto/exec_server.h"
#include "record/attempt.h"
#include "record/recorded.h"

enum { ENTRIES_MAX = 2000, REQUESTS_MAX = 20000 };

static json_int_t number_in(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static json_t *find(const struct summary *summary, enum topic topic, const char *key)
{
    return json_object_get(summary->topics[topic].entries, key);
}

/* Returns the entry with this key, which keeps its first event; or NULL past the limit. */
static json_t *count_in(struct summary *summary, enum topic topic, const char *key,
                        const json_t *event)
{
    struct topic_entries *list = &summary->topics[topic];
    json_t *entry = find(summary, topic, key);

    list->entries = list->entries ?: allocated(json_object());
    if (!entry &&
        (json_object_size(list->entries) == ENTRIES_MAX || json_object_get(event, "omitted"))) {
        list->left_out += recorded_count(event);
        return NULL;
    }
    if (!entry)
        json_object_set_new_nocheck(list->entries, key, entry = json_pack("{sO}", "event", event));
    json_object_set_new(
        entry, "count",
        json_integer(number_in(entry, "count") + (json_int_t)recorded_count(event)));
    return entry;
}

static json_t *add_alone(struct summary *summary, enum topic topic, const json_t *event)
{
    AUTO_FREE char *key = xformat("%lld", number_in(event, "seq"));

    return count_in(summary, topic, key, event);
}

/* Approvals */

static void add_request(struct summary *summary, const json_t *event)
{
    const char *number = strrchr(json_word(event, "id"), '-') ?: "-",
               *decision = json_word(event, "decision");

    summary->requests = summary->requests ?: allocated(json_object());
    if (!json_object_get(summary->requests, number + 1) &&
        json_object_size(summary->requests) < REQUESTS_MAX)
        json_object_set_new(summary->requests, number + 1, json_object());

    json_t *request = json_object_get(summary->requests, number + 1);
    json_object_set(request, *decision ? "answer" : "asked", (json_t *)event);
    summary->awaits_refusal |= text_is(decision, "deny") && json_object_get(event, "action");
    if (!*decision)
        return;

    json_t *entry =
        add_alone(summary, text_is(decision, "allow") ? TOPIC_APPROVED : TOPIC_DENIED, event);
    json_object_set(entry, "request", request);
}

static void add_grant(struct summary *summary, const json_t *event)
{
    const char *change = json_word(event, "change");

    summary->grants = summary->grants ?: allocated(json_object());
    if (text_is(change, "granted") && json_object_size(summary->grants) < REQUESTS_MAX)
        json_object_set(summary->grants, json_word(event, "allow"), (json_t *)event);
    else if (!text_is(change, "failed"))
        json_object_del(summary->grants, json_word(event, "allow"));
    if (!text_is(json_word(event, "by"), "policy"))
        add_alone(summary, TOPIC_APPROVED, event);
}

static json_t *request_of(const struct summary *summary, const json_t *attempt)
{
    AUTO_FREE char *number = xformat("%lld", number_in(attempt, "approval"));

    return json_object_get(summary->requests, number);
}

/* The network */

/* One attempt may be a lookup, a connection and a request. The last of those is counted. */
static void count_attempt(struct summary *summary, enum topic topic, const char *key,
                          const json_t *event)
{
    json_t *entry = count_in(summary, topic, key, event);
    const json_t *first = json_object_get(entry, "event");
    json_int_t count = (json_int_t)recorded_count(event);

    if (!*json_word(first, "method") &&
        (*json_word(event, "method") || (recorded_port(event) && !recorded_port(first))))
        json_object_update_new(entry, json_pack("{sO sI}", "event", event, "count", count));
    else if (entry && !text_is(json_word(first, "type"), json_word(event, "type")))
        json_object_set_new(entry, "count", json_integer(number_in(entry, "count") - count));
}

static void add_denied_attempt(struct summary *summary, const json_t *event)
{
    enum reason reason = reason_find(json_word(event, "reason"));
    json_t *request = request_of(summary, event);
    AUTO_FREE char *what = attempt_text(event);
    AUTO_FREE char *key =
        xformat("%s %s", reason == REASON_UNLISTED ? json_word(event, "host") : what,
                json_word(event, "reason"));

    if (reason != REASON_REFUSED && reason != REASON_UNANSWERED)
        count_attempt(summary, TOPIC_DENIED, key, event);
    else /* its request has the entry */
        json_object_set_new(
            request, "attempts",
            json_integer(number_in(request, "attempts") + (json_int_t)recorded_count(event)));
}

static char *exchange_key(const json_t *event, const char *member)
{
    return xformat("exchange %lld %lld", number_in(event, "call"), number_in(event, member));
}

static void count_for_host(struct summary *summary, enum topic topic, const char *kind,
                           const json_t *event)
{
    AUTO_FREE char *key = xformat("%s %s %u", kind, json_word(event, "host"), recorded_port(event));

    count_attempt(summary, topic, key, event);
}

static void add_sent(struct summary *summary, const json_t *event)
{
    AUTO_FREE char *key = exchange_key(event, "exchange");
    json_t *request = request_of(summary, event);
    bool is_write =
        json_object_get(event, "writes") ||
        (!method_reads(json_word(event, "method")) && !json_object_get(event, "only_reads"));

    if (!is_write) {
        count_for_host(summary, TOPIC_OTHER, "read", event);
        return;
    }

    json_t *entry = count_in(summary, TOPIC_WRITTEN, key, event);
    json_object_set(entry, "answer", json_object_get(request, "answer"));
    json_object_set(entry, "grant", json_object_get(summary->grants, json_word(event, "rule")));
    json_object_set(entry, "is_in_takeover", summary->is_taken_over ? json_true() : NULL);
    if (!json_object_get(request, "write")) {
        json_object_set(entry, "asked", json_object_get(request, "asked"));
        json_object_set(request, "write", entry);
    }
}

/* A later event about a request that was sent. */
static void add_to_write(struct summary *summary, const json_t *event, const char *number,
                         const char *member)
{
    AUTO_FREE char *key = exchange_key(event, number);

    json_object_set(find(summary, TOPIC_WRITTEN, key), member, (json_t *)event);
}

static void add_network(struct summary *summary, const json_t *event, const char *type)
{
    if (text_is(type, "reply") || text_is(type, "body"))
        add_to_write(summary, event, "exchange", type);
    else if (json_object_get(event, "updates"))
        add_to_write(summary, event, "updates", "update");
    else if (json_object_get(event, "omitted") && !text_is(type, "dns"))
        summary->topics[TOPIC_WRITTEN].left_out += recorded_count(event);
    else if (json_object_get(event, "exchange"))
        add_sent(summary, event);
    else if (json_object_get(event, "tunnelled"))
        count_for_host(summary, TOPIC_WRITTEN, "tunnel", event);
    else if (json_object_get(event, "error"))
        count_for_host(summary, TOPIC_OTHER, "failure", event);
}

/* The rest */

static void add_file(struct summary *summary, const json_t *event)
{
    bool is_sensitive = *json_word(event, "sensitive");

    if (json_object_get(event, "git") && !is_sensitive)
        summary->git_changes++;
    else if (json_object_get(event, "ignored") && !is_sensitive)
        summary->ignored_changes++;
    else
        add_alone(summary, TOPIC_CHANGED, event);
}

/* Those are the exec server, and what it runs for a screen and not for a client's command. */
static bool is_own_program(struct summary *summary, const json_t *event)
{
    const char *option = json_string_value(json_array_get(json_object_get(event, "argv"), 1));
    AUTO_FREE char *pid = xformat("%lld", number_in(event, "pid")),
                   *parent = xformat("%lld", number_in(event, "parent"));

    if (!json_object_get(summary->start, "box") || json_object_get(event, "call"))
        return false;
    if (!summary->own.processes && option && text_is(option, EXEC_SERVER_OPTION)) {
        summary->own.processes = allocated(json_object());
        summary->own.server = number_in(event, "pid");
        return true;
    }

    bool is_call = summary->own.server && number_in(event, "parent") == summary->own.server;
    json_t *is_own = json_object_get(summary->own.processes, is_call ? pid : parent);
    if (is_call && !is_own) {
        summary->own.has_screen |=
            !summary->own.calls_due && text_is(path_name(json_word(event, "path")), "motte-x11");
        is_own = json_boolean(summary->own.has_screen && !summary->own.calls_due);
        summary->own.calls_due -= summary->own.calls_due > 0;
    }
    if (summary->own.has_screen && json_object_size(summary->own.processes) < REQUESTS_MAX)
        json_object_set(summary->own.processes, pid, is_own ?: json_false());
    return json_is_true(is_own);
}

/* An action has up to two events, with the same id. */
static void add_action(struct summary *summary, const json_t *event)
{
    AUTO_FREE char *key = xformat("action %s", json_word(event, "id"));
    json_t *entry = find(summary, TOPIC_OTHER, key);
    const char *action = json_word(event, "action");

    if (text_is(json_word(event, "decision"), "deny")) {
        if (!summary->awaits_refusal)
            add_alone(summary, TOPIC_DENIED, event);
        summary->awaits_refusal = false;
    }
    if (text_is(action, "take_over") || text_is(action, "hand_back") || text_is(action, "pause"))
        summary->is_taken_over = text_is(action, "take_over");
    summary->own.has_screen |= text_is(action, "launch");
    summary->own.calls_due += !entry && json_object_get(event, "argv");
    if (text_is(action, "wait") || text_is(action, "screenshot"))
        return;
    if (entry && !json_object_get(event, "joined"))
        json_object_set(entry, "end", (json_t *)event);
    else if (json_object_get(event, "joined"))
        add_alone(summary, TOPIC_OTHER, event);
    else if (!json_object_get(event, "text_follows"))
        count_in(summary, TOPIC_OTHER, key, event);
}

void summary_add(struct summary *summary, const json_t *event)
{
    const char *type = json_word(event, "type");
    bool is_denied = text_is(json_word(event, "decision"), "deny");

    if (text_is(type, "run.start") && !summary->start)
        summary->start = json_incref((json_t *)event);
    else if (text_is(type, "request"))
        add_request(summary, event);
    else if (text_is(type, "action"))
        add_action(summary, event);
    else if (is_denied && (json_object_get(event, "host") || text_is(type, "tool")))
        add_denied_attempt(summary, event);
    else if (is_denied || text_is(type, "limit"))
        add_alone(summary, TOPIC_DENIED, event);
    else if (text_is(type, "grant"))
        add_grant(summary, event);
    else if (text_is(type, "file"))
        add_file(summary, event);
    else if ((text_is(type, "tool") && json_object_get(event, "decision")) ||
             text_is(type, "query"))
        add_alone(summary, TOPIC_OTHER, event);
    else if (text_is(type, "exec") && !is_own_program(summary, event))
        summary->programs += recorded_count(event);
    if (text_is(json_word(event, "source"), "gateway") &&
        (!is_denied || json_object_get(event, "updates")))
        add_network(summary, event, type);
    summary->has_ended |= text_is(type, "run.end");
}

void summary_free(struct summary *summary)
{
    for (enum topic topic = 0; topic < TOPIC_COUNT; topic++)
        json_decref(summary->topics[topic].entries);
    json_decref(summary->requests);
    json_decref(summary->grants);
    json_decref(summary->start);
    json_decref(summary->own.processes);
    *summary = (struct summary){0};
}
