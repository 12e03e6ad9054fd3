#include "record/denials.h"

#include "lib/base/alloc.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/net/host.h"
#include "lib/net/reason.h"
#include "record/attempt.h"
#include "record/recorded.h"

enum { ROWS_MAX = 1000, ROWS_SAID = 8 };

static json_int_t count_of(const json_t *event)
{
    return json_integer_value(json_object_get(event, "count")) ?: 1;
}

/* One attempt may be a lookup, a connection and a request. The last of those tells the most. */
static int depth_of(const char *type, const json_t *fields)
{
    return json_object_get(fields, "flagged") ? 3
           : text_is(type, "http")            ? 2
                                              : text_is(type, "connect");
}

static void drop_lookup(struct denials *denials, const json_t *fields)
{
    bool is_proxy = text_is(json_word(fields, "reason"), "proxy");
    AUTO_FREE char *key =
        xformat("%s %s 0 %s", json_word(fields, "tool"), json_word(fields, "host"),
                is_proxy ? "unlisted" : json_word(fields, "reason"));

    json_object_del(denials->rows, key);
}

static void drop_tunnel_advice(struct denials *denials, const json_t *success)
{
    const char *key;
    json_t *row;
    void *next;

    json_object_foreach_safe (denials->rows, next, key, row)
        if (json_object_get(row, "tunnel") && json_object_get(row, "error") &&
            text_is(json_word(row, "host"), json_word(success, "host")) &&
            text_is(json_word(row, "tool"), json_word(success, "tool")) &&
            recorded_port(row) == recorded_port(success))
            json_object_del(denials->rows, key);
}

/* Why the summary mentions an event, or "" if it does not. */
static const char *cause_of(const json_t *fields)
{
    if (*json_word(fields, "reason") || *json_word(fields, "error"))
        return json_word(fields, *json_word(fields, "reason") ? "reason" : "error");
    if (json_object_get(fields, "scrubbed"))
        return "scrubbed";
    return text_is(json_word(fields, "tokens"), "kept") ? "kept" : "";
}

void denials_add(struct denials *denials, const char *type, const json_t *fields)
{
    const char *cause = cause_of(fields);
    json_int_t port = json_integer_value(json_object_get(fields, "port"));

    if (text_is(type, "query")) /* its answer told the box how to fix it */
        return;
    if (text_is(json_word(fields, "decision"), "deny"))
        denials->left_out += (uint64_t)json_integer_value(json_object_get(fields, "omitted"));
    if (json_object_get(fields, "needs_no_tunnel"))
        drop_tunnel_advice(denials, fields);
    if (!*cause)
        return;
    denials->rows = denials->rows ?: allocated(json_object());
    if (port)
        drop_lookup(denials, fields);

    const char *place = text_is(cause, "foreign_credential") ? json_word(fields, "detail")
                                                             : json_word(fields, "program");
    AUTO_FREE char *key =
        xformat("%s %s %lld %s%s%s%s", json_word(fields, "tool"), json_word(fields, "host"), port,
                cause, place, text_is(cause, "method") ? json_word(fields, "method") : "",
                json_word(fields, "operation"));
    json_t *row = json_object_get(denials->rows, key);
    int deeper = row ? depth_of(type, fields) - depth_of(json_word(row, "type"), row) : 1;
    if (deeper == 0)
        json_object_set_new(row, "count", json_integer(count_of(row) + count_of(fields)));
    else if (!row && json_object_size(denials->rows) >= ROWS_MAX)
        denials->left_out += (uint64_t)count_of(fields);
    else if (deeper > 0) {
        row = json_pack("{ss sI}", "type", type, "count", count_of(fields));
        json_object_update_missing(row, (json_t *)fields);
        json_object_set_new(denials->rows, key, row);
    }
}

char *denials_notice(const json_t *fields)
{
    const char *host = json_word(fields, "host");
    bool has_no_gateway = reason_find(json_word(fields, "reason")) == REASON_NO_GATEWAY;

    if (!*host || json_object_get(fields, "published") ||
        !(has_no_gateway || *json_word(fields, "error") || json_object_get(fields, "flagged")))
        return NULL;

    json_auto_t *bare = json_copy((json_t *)fields);
    json_object_del(bare, "program");
    json_object_del(bare, "last_program");

    AUTO_FREE char *why = attempt_outcome(bare);
    return xformat("%s: %s",
                   has_no_gateway ? "the box has no network"
                                  : endpoint_text(host, recorded_port(fields)).text,
                   why);
}

void denials_free(struct denials *denials)
{
    json_decref(take(&denials->rows));
}

static json_t *rows_with(const struct denials *denials, const char *member)
{
    json_t *list = allocated(json_array()), *row;
    size_t flagged = 0;
    const char *key;

    json_object_foreach (denials->rows, key, row)
        if (json_object_get(row, member))
            json_array_insert(
                list, json_object_get(row, "flagged") ? flagged++ : json_array_size(list), row);
    return list;
}

json_t *denials_list(const struct denials *denials)
{
    return rows_with(denials, "reason");
}

char *denials_first_failure(const struct denials *denials)
{
    json_auto_t *failed = rows_with(denials, "error");
    const json_t *row = json_array_get(failed, 0);
    AUTO_FREE char *why = row ? attempt_outcome(row) : NULL;

    return row ? xformat("%s: %s", endpoint_text(json_word(row, "host"), recorded_port(row)).text,
                         why)
               : NULL;
}

static void say_rows(const json_t *rows, uint64_t left_out)
{
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        AUTO_FREE char *what = attempt_text(row), *why = attempt_outcome(row);
        AUTO_FREE char *more =
            count_of(row) > 1 ? xformat(" (and %lld similar)", count_of(row) - 1) : NULL;

        if (i < ROWS_SAID)
            say_detail("%s%s: %s", what, more ?: "", why);
        else
            left_out += (uint64_t)count_of(row);
    }
    if (left_out)
        say_detail("and %ju more", (uintmax_t)left_out);
}

void denials_say(const struct denials *denials, const char *run_id)
{
    json_auto_t *denied = denials_list(denials), *failed = rows_with(denials, "error");
    json_auto_t *scrubbed = rows_with(denials, "scrubbed"), *kept = rows_with(denials, "tokens");

    if (json_array_size(denied) || denials->left_out) {
        say("these were denied; `motte suggest %s` shows how to fix each:", run_id);
        say_rows(denied, denials->left_out);
    }
    if (json_array_size(failed)) {
        say("these were allowed, but failed:");
        say_rows(failed, 0);
    }
    if (json_array_size(scrubbed)) {
        say("these responses were altered:");
        say_rows(scrubbed, 0);
    }
    if (json_array_size(kept)) {
        say("the box logged in; `motte logins` lists what is kept:");
        say_rows(kept, 0);
    }
}
