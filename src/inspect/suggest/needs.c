#include "inspect/suggest/needs.h"

#include "inspect/suggest/hint.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "record/attempt.h"
#include "record/recorded.h"

enum { WORDS_KEPT = 300, DIALLED_KEPT = 10000 };

/* Remarks */

static json_t *start_of(char *text)
{
    AUTO_FREE char *whole = text;
    AUTO_FREE char *start =
        xformat("%.*s%s", WORDS_KEPT, whole, strlen(whole) > WORDS_KEPT ? "..." : "");

    return json_bytes(start);
}

static json_t *new_remark(const json_t *event, const char *mend)
{
    return json_pack("{so so ss sI sb}", "what", start_of(attempt_text(event)), "why",
                     start_of(attempt_outcome(event)), "mend", mend, "count",
                     (json_int_t)recorded_count(event), "request", *json_word(event, "method"));
}

/* A denied request is a connection and then a request, and only the second is worth keeping. */
static bool remark(struct needs *needs, enum remark_kind kind, const char *key, const json_t *event,
                   const char *mend)
{
    json_t *table = needs->remarks[kind] = needs->remarks[kind] ?: allocated(json_object());
    json_t *row = json_object_get(table, key), *count = json_object_get(row, "count");
    int deeper = !!*json_word(event, "method") - json_is_true(json_object_get(row, "request"));

    if (!row && json_object_size(table) == REMARKS_MAX) {
        needs->left_out += recorded_count(event);
        return false;
    }
    if (!row || deeper > 0)
        json_object_set_new_nocheck(table, key, new_remark(event, mend));
    else if (deeper == 0)
        json_integer_set(count, json_integer_value(count) + (json_int_t)recorded_count(event));
    return true;
}

static struct endpoint_text host_key(const char *host)
{
    return endpoint_text(host, 0);
}

static void remark_flagged(struct needs *needs, const json_t *event)
{
    needs->all_flagged |=
        !remark(needs, REMARK_FLAGGED, host_key(json_word(event, "host")).text, event,
                "Nothing is suggested for this host. Find out why the box sent it a credential.");
}

static void remark_other(struct needs *needs, const json_t *event, const char *mend)
{
    struct endpoint_text place = endpoint_text(json_word(event, "host"), recorded_port(event));
    AUTO_FREE char *key = xformat("%s %s", place.text, mend);

    if (!text_is(json_word(event, "type"), "dns"))
        remark(needs, REMARK_OTHER, key, event, mend);
    else if (reason_find(json_word(event, "reason")) > REASON_DENY_RULE) /* not a rule's doing */
        remark(needs, REMARK_LOOKUP, key, event, mend);
    else if (!json_object_get(needs->dialled, place.text))
        remark(needs, REMARK_LOOKUP, place.text, event, mend);
}

/* A connection tells more than the lookups before and after it. */
static void drop_lookups(struct needs *needs, const char *host)
{
    needs->dialled = needs->dialled ?: allocated(json_object());
    if (json_object_size(needs->dialled) < DIALLED_KEPT)
        json_object_set_new_nocheck(needs->dialled, host_key(host).text, json_true());
    json_object_del(needs->remarks[REMARK_LOOKUP], host_key(host).text);
}

bool needs_is_flagged(const struct needs *needs, const char *host)
{
    return needs->all_flagged ||
           json_object_get(needs->remarks[REMARK_FLAGGED], host_key(host).text);
}

/* Destinations */

static struct need *need_for(struct needs *needs, const json_t *event)
{
    struct endpoint target = {.port = recorded_port(event)};

    snprintf(target.host, sizeof target.host, "%s", json_word(event, "host"));
    for (size_t i = 0; i < needs->count; i++)
        if (needs->items[i].target.port == target.port &&
            text_is(needs->items[i].target.host, target.host))
            return &needs->items[i];
    if (needs->count == NEEDS_MAX)
        return NULL;
    needs->items = xgrow(needs->items, needs->count, sizeof *needs->items);
    needs->items[needs->count] = (struct need){target, recorded_time(event)};
    return &needs->items[needs->count++];
}

static struct requests *requests_for(struct need *need, const char *method)
{
    for (size_t i = 0; i < need->method_count; i++)
        if (text_is(need->requests[i].method, method))
            return &need->requests[i];
    if (need->method_count == NEED_METHODS_MAX)
        return NULL;
    need->requests[need->method_count].method = xstrdup(method);
    return &need->requests[need->method_count++];
}

static void generalize_folder(char *folder, const char *path)
{
    size_t same = 0;

    while (folder[same] && folder[same] == path[same])
        same++;
    while (!strchr("/", folder[same]) || !strchr("/", path[same]))
        same--; /* both start with a slash */
    folder[same] = '\0';
}

static void add_request(struct needs *needs, struct need *need, const json_t *event)
{
    const char *mend = mend_request(event, &needs->book);
    struct requests *requests = mend ? NULL : requests_for(need, json_word(event, "method"));
    AUTO_FREE char *path = json_to_bytes(json_object_get(event, "path"));

    need->spoke_http = true;
    if (mend)
        remark_other(needs, event, mend);
    else if (!requests)
        needs->left_out += recorded_count(event);
    else {
        requests->folder = requests->folder ?: xstrdup(path);
        generalize_folder(requests->folder, path);
        if (requests->paths.count <= NEED_PATHS_MAX)
            strv_add_once(&requests->paths, path);
    }
}

static void add_need(struct needs *needs, const json_t *event)
{
    enum reason reason = reason_find(json_word(event, "reason"));
    struct need *need = need_for(needs, event);

    if (!need) {
        needs->left_out += recorded_count(event);
        return;
    }
    need->unlisted |= reason == REASON_UNLISTED;
    need->new_port |= reason == REASON_PORT;
    need->inside |= reason == REASON_INSIDE;
    if (reason != REASON_INSIDE && *json_word(event, "method"))
        add_request(needs, need, event);
}

/* A rule for the agent would not help a tool, and would give the agent what it was never to have.
 */
static char *mend_tool(const struct needs *needs, const json_t *event)
{
    const char *name;
    json_t *tool;

    json_object_foreach (json_object_get(event, "tool") ? NULL : needs->tools, name, tool) {
        SCOPED(rules_free) struct rules rules = {0};

        rules_read(
            json_object_get(json_object_get(json_object_get(tool, "sandbox"), "network"), "allow"),
            &rules);
        if (rules_find(&rules, json_word(event, "host"), recorded_port(event)))
            return xformat("That host is for the tool %s, which gets its box only when it is "
                           "started by that name, in the workspace.",
                           name);
    }
    if (!json_object_get(event, "tool"))
        return NULL;
    return xformat("If it should pass, change tools.%s.%s by hand.", json_word(event, "tool"),
                   json_object_get(event, "host")                             ? "sandbox.network"
                   : reason_find(json_word(event, "reason")) == REASON_CALLER ? "callers"
                                                                              : "args");
}

static void add_denial(struct needs *needs, const json_t *event)
{
    AUTO_FREE char *of_tool = mend_tool(needs, event);
    const char *mend = of_tool ?: mend_destination(event, &needs->book);

    needs->denied++;
    if (recorded_port(event))
        drop_lookups(needs, json_word(event, "host"));
    if (json_object_get(event, "omitted"))
        needs->omitted += recorded_count(event);
    else if (json_object_get(event, "flagged"))
        remark_flagged(needs, event);
    else if (mend)
        remark_other(needs, event, mend);
    else
        add_need(needs, event);
}

/* An unlisted destination that nobody decided on is as good as denied for that reason. */
static void add_unanswered(struct needs *needs, const json_t *request)
{
    const char *by = json_word(request, "by");

    if (!text_is(json_word(request, "cause"), "unlisted") ||
        !(text_is(by, "timeout") || text_is(by, "withdrawn")))
        return;

    json_auto_t *event =
        json_pack("{ss ss}", "type", *json_word(request, "method") ? "http" : "connect", "reason",
                  reason_word(REASON_UNLISTED));
    json_object_update_missing(event, (json_t *)request);
    add_denial(needs, event);
}

void needs_add(struct needs *needs, const json_t *event)
{
    if (text_is(json_word(event, "type"), "run.start") && !needs->book.allow.count &&
        !needs->book.deny.count) {
        recorded_rules(event, &needs->book);
        needs->tools =
            needs->tools
                ?: json_incref(json_object_get(
                       json_object_get(json_object_get(event, "policy"), "sandbox"), "tools"));
    } else if (text_is(json_word(event, "type"), "request"))
        add_unanswered(needs, event);
    else if (!text_is(json_word(event, "type"), "query") &&
             !text_is(json_word(event, "type"), "action") &&
             (text_is(json_word(event, "decision"), "deny") || json_object_get(event, "flagged")))
        add_denial(needs, event);
}

void needs_free(struct needs *needs)
{
    for (size_t i = 0; i < needs->count; i++)
        for (size_t j = 0; j < needs->items[i].method_count; j++) {
            struct requests *requests = &needs->items[i].requests[j];

            free(requests->method);
            strv_free(&requests->paths);
            free(requests->folder);
        }
    free(needs->items);
    for (size_t i = 0; i < REMARK_KINDS; i++)
        json_decref(needs->remarks[i]);
    json_decref(needs->dialled);
    json_decref(needs->tools);
    rulebook_free(&needs->book);
    *needs = (struct needs){0};
}
