#include "record/replies.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "record/recorded.h"

enum { HELD_MAX = 4096, AWAITED_MAX = 65536 };

/* The gateway of each tool call numbers its requests afresh. */
static char *key_of(const json_t *event, const char *number)
{
    return xformat("%lld %lld", json_integer_value(json_object_get(event, "call")),
                   json_integer_value(json_object_get(event, number)));
}

/* One event may stand for many equal requests, and one for many replies. */
static json_int_t lacking(const json_t *request)
{
    return json_integer_value(json_object_get(request, "lacking"));
}

static void add_reply(struct replies *replies, json_t *reply)
{
    AUTO_FREE char *key = key_of(reply, "exchange");
    json_t *request = json_object_get(replies->awaited, key);
    json_t *joined =
        json_object_get(request, "is_held") ? json_object_get(request, "replies") : NULL;

    json_array_append(joined ?: replies->held, reply);
    if (!request)
        return;
    if (!joined)
        json_object_set(reply, "request", request);
    json_object_set_new(request, "lacking",
                        json_integer(lacking(request) - (json_int_t)recorded_count(reply)));
    if (lacking(request) <= 0)
        json_object_del(replies->awaited, key);
}

static void add_body(struct replies *replies, json_t *body)
{
    AUTO_FREE char *key = key_of(body, "exchange");
    json_t *request = json_object_get(replies->awaited, key);

    if (json_object_get(request, "is_held"))
        json_object_set(request, "body", body);
    else {
        json_object_set(body, "request", request);
        json_array_append(replies->held, body);
    }
}

static void add_request(struct replies *replies, json_t *request)
{
    AUTO_FREE char *key = key_of(request, "exchange");

    json_object_update_new(request, json_pack("{s[] sb sI}", "replies", "is_held", true, "lacking",
                                              (json_int_t)recorded_count(request)));
    if (json_object_size(replies->awaited) < AWAITED_MAX)
        json_object_set(replies->awaited, key, request);
    json_array_append(replies->held, request);
}

/* False if the request's own event has been given out already. */
static bool update_request(struct replies *replies, const json_t *event)
{
    static const char *const changed[] = {"operation", "decision", "reason",
                                          "rule",      "detail",   "updates"};
    AUTO_FREE char *key = key_of(event, "updates");
    json_t *request = json_object_get(replies->awaited, key);

    if (!json_object_get(request, "is_held"))
        return false;
    for (size_t i = 0; i < COUNT(changed); i++)
        if (json_object_set(request, changed[i], json_object_get(event, changed[i])) < 0)
            json_object_del(request, changed[i]);
    return true;
}

void replies_add(struct replies *replies, const json_t *event)
{
    const char *type = json_word(event, "type");
    bool is_reply = text_is(type, "reply"), is_body = text_is(type, "body");
    bool is_request = text_is(type, "http") && json_object_get(event, "exchange");
    json_auto_t *copy =
        is_reply || is_body || is_request ? allocated(json_copy((json_t *)event)) : NULL;

    if (!replies->held)
        *replies = (struct replies){allocated(json_array()), allocated(json_object())};
    if (copy)
        (is_reply ? add_reply : is_body ? add_body : add_request)(replies, copy);
    else if (!json_object_get(event, "updates") || !update_request(replies, event))
        json_array_append(replies->held, (json_t *)event);
}

json_t *replies_next(struct replies *replies, double since)
{
    json_t *first = json_array_get(replies->held, 0);

    if (!first || (lacking(first) > 0 && json_array_size(replies->held) <= HELD_MAX &&
                   (double)recorded_time(first) + 1 > since))
        return NULL;
    json_object_del(first, "is_held");
    json_incref(first);
    json_array_remove(replies->held, 0);
    return first;
}

void replies_free(struct replies *replies)
{
    json_decref(take(&replies->held));
    json_decref(take(&replies->awaited));
}
