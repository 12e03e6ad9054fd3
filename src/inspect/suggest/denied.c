#include "inspect/suggest/denied.h"

#include "inspect/suggest/hint.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "record/attempt.h"
#include "record/recorded.h"

enum { TEXT_KEPT = 300, DIALLED_KEPT = 10000 };

/* Remarks */

static json_t *start_of(char *text)
{
    AUTO_FREE char *whole = text;
    AUTO_FREE char *start =
        xformat("%.*s%s", TEXT_KEPT, whole, strlen(whole) > TEXT_KEPT ? "..." : "");

    return json_bytes(start);
}

static json_t *new_remark(const json_t *event, const char *hint)
{
    return json_pack("{so so ss sI sb}", "what", start_of(attempt_text(event)), "why",
                     start_of(attempt_outcome(event)), "hint", hint, "count",
                     (json_int_t)recorded_count(event), "request", *json_word(event, "method"));
}

/* A denied request is a connection and then a request, and only the second is worth keeping. */
static bool remark(struct denied_summary *summary, enum remark_kind kind, const char *key,
                   const json_t *event, const char *hint)
{
    json_t *table = summary->remarks[kind] = summary->remarks[kind] ?: allocated(json_object());
    json_t *row = json_object_get(table, key), *count = json_object_get(row, "count");
    int deeper = !!*json_word(event, "method") - json_is_true(json_object_get(row, "request"));

    if (!row && json_object_size(table) == REMARKS_MAX) {
        summary->left_out += recorded_count(event);
        return false;
    }
    if (!row || deeper > 0)
        json_object_set_new_nocheck(table, key, new_remark(event, hint));
    else if (deeper == 0)
        json_integer_set(count, json_integer_value(count) + (json_int_t)recorded_count(event));
    return true;
}

static struct endpoint_text host_key(const char *host)
{
    return endpoint_text(host, 0);
}

static void remark_flagged(struct denied_summary *summary, const json_t *event)
{
    summary->all_flagged |=
        !remark(summary, REMARK_FLAGGED, host_key(json_word(event, "host")).text, event,
                "Nothing is suggested for this host. Find out why the box sent it a credential.");
}

/* Calls of one tool are told apart by why they were refused. */
static void remark_other(struct denied_summary *summary, const json_t *event, const char *hint)
{
    struct endpoint_text place = endpoint_text(json_word(event, "host"), recorded_port(event));
    AUTO_FREE char *key = xformat("%s %s %s", place.text, hint,
                                  json_object_get(event, "argv") ? json_word(event, "reason") : "");

    if (!text_is(json_word(event, "type"), "dns"))
        remark(summary, REMARK_OTHER, key, event, hint);
    else if (reason_find(json_word(event, "reason")) > REASON_DENY_RULE) /* not a rule's doing */
        remark(summary, REMARK_LOOKUP, key, event, hint);
    else if (!json_object_get(summary->dialled, place.text))
        remark(summary, REMARK_LOOKUP, place.text, event, hint);
}

/* A connection tells more than the lookups before and after it. */
static void drop_lookups(struct denied_summary *summary, const char *host)
{
    summary->dialled = summary->dialled ?: allocated(json_object());
    if (json_object_size(summary->dialled) < DIALLED_KEPT)
        json_object_set_new_nocheck(summary->dialled, host_key(host).text, json_true());
    json_object_del(summary->remarks[REMARK_LOOKUP], host_key(host).text);
}

bool denied_is_flagged(const struct denied_summary *summary, const char *host)
{
    return summary->all_flagged ||
           json_object_get(summary->remarks[REMARK_FLAGGED], host_key(host).text);
}

/* Destinations */

static struct denied_target *target_for(struct denied_summary *summary, const json_t *event)
{
    struct endpoint target = {.port = recorded_port(event)};

    snprintf(target.host, sizeof target.host, "%s", json_word(event, "host"));
    for (size_t i = 0; i < summary->count; i++)
        if (summary->items[i].target.port == target.port &&
            text_is(summary->items[i].target.host, target.host))
            return &summary->items[i];
    if (summary->count == DENIED_TARGETS_MAX)
        return NULL;
    summary->items = xgrow(summary->items, summary->count, sizeof *summary->items);
    summary->items[summary->count] = (struct denied_target){target, recorded_time(event)};
    return &summary->items[summary->count++];
}

static struct denied_requests *requests_for(struct denied_target *denied, const char *method)
{
    for (size_t i = 0; i < denied->method_count; i++)
        if (text_is(denied->requests[i].method, method))
            return &denied->requests[i];
    if (denied->method_count == DENIED_METHODS_MAX)
        return NULL;
    denied->requests[denied->method_count].method = xstrdup(method);
    return &denied->requests[denied->method_count++];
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

static void add_request(struct denied_summary *summary, struct denied_target *denied,
                        const json_t *event)
{
    const char *hint = hint_for_request(event, &summary->book);
    struct denied_requests *requests =
        hint ? NULL
             : requests_for(denied,
                            hint_is_graphql(event) ? DENIED_QUERY : json_word(event, "method"));
    AUTO_FREE char *path = json_to_bytes(json_object_get(event, "path"));

    denied->used_http = true;
    if (hint)
        remark_other(summary, event, hint);
    else if (!requests)
        summary->left_out += recorded_count(event);
    else {
        requests->folder = requests->folder ?: xstrdup(path);
        generalize_folder(requests->folder, path);
        if (requests->paths.count <= DENIED_PATHS_MAX)
            strv_add_once(&requests->paths, path);
    }
}

static void add_target(struct denied_summary *summary, const json_t *event)
{
    enum reason reason = reason_find(json_word(event, "reason"));
    struct denied_target *denied = target_for(summary, event);

    if (!denied) {
        summary->left_out += recorded_count(event);
        return;
    }
    denied->unlisted |= reason == REASON_UNLISTED;
    denied->new_port |= reason == REASON_PORT;
    denied->is_private |= reason == REASON_PRIVATE_ADDRESS;
    denied->needs_tunnel |= text_is(json_word(event, "tunnel"), "needed");
    if (reason && reason != REASON_PRIVATE_ADDRESS && *json_word(event, "method"))
        add_request(summary, denied, event);
}

/* What to do in place of a new rule, as a new string; or NULL. */
static char *find_hint(const struct denied_summary *summary, const json_t *event,
                       const struct rule_set *book)
{
    if (reason_find(json_word(event, "reason")) == REASON_UNANSWERED &&
        !json_object_get(summary->expired, host_key(json_word(event, "host")).text))
        return xstrdup("Its client stopped waiting before anyone answered. Answer sooner, or raise "
                       "the client's own time limit.");

    const char *hint = hint_for_destination(event, book);
    return hint_for_records(event) ?: (hint ? xstrdup(hint) : NULL);
}

/* A rule for the agent would give the agent what it was never to have. */
static char *hint_for_agent(const struct denied_summary *summary, const json_t *event)
{
    enum reason reason = reason_find(json_word(event, "reason"));
    const char *name;
    json_t *tool;

    json_object_foreach (reason &&reason <= REASON_PATH ? summary->tools : NULL, name, tool) {
        SCOPED(rules_free) struct rules rules = {0};

        rules_read(
            json_object_get(json_object_get(json_object_get(tool, "sandbox"), "network"), "allow"),
            &rules);
        if (rules_find(&rules, json_word(event, "host"), recorded_port(event)))
            return xformat("That host is for the tool %s, which gets its box only when it is "
                           "started by that name, in the workspace.",
                           name);
    }
    return find_hint(summary, event, &summary->book);
}

/* A rule for the agent would not help a tool. */
static char *hint_for_tool(const struct denied_summary *summary, const json_t *event)
{
    enum reason reason = reason_find(json_word(event, "reason"));
    const char *tool = json_word(event, "tool");
    AUTO_FREE char *hint = find_hint(summary, event, &(struct rule_set){0});

    if (reason == REASON_REFUSED || reason == REASON_UNANSWERED)
        return take(&hint);
    if (!json_object_get(event, "host"))
        return xformat("If it should be allowed, edit tools.%s.%s yourself.", tool,
                       reason == REASON_CALLER ? "callers" : "args");
    if (reason == REASON_DENY_RULE)
        return xformat("%s It is in tools.%s.sandbox.network, or in the top-level `network.deny`, "
                       "where `agent_only: true` exempts tools.",
                       hint, tool);
    if (hint)
        return xformat("%s This tool's settings are in tools.%s.sandbox.", hint, tool);
    return xformat("If it should be allowed, add a rule%s to tools.%s.sandbox.network yourself.",
                   *json_word(event, "tunnel")                             ? " with `tunnel: true`"
                   : hint_is_graphql(event)                                ? " with `graphql`"
                   : strstr(json_word(event, "path"), "/git-receive-pack") ? " with `push`"
                                                                           : "",
                   tool);
}

static void add_denial(struct denied_summary *summary, const json_t *event)
{
    AUTO_FREE char *hint =
        (json_object_get(event, "tool") ? hint_for_tool : hint_for_agent)(summary, event);

    summary->denied++;
    if (recorded_port(event))
        drop_lookups(summary, json_word(event, "host"));
    if (json_object_get(event, "omitted"))
        summary->omitted += recorded_count(event);
    else if (json_object_get(event, "flagged"))
        remark_flagged(summary, event);
    else if (hint)
        remark_other(summary, event, hint);
    else
        add_target(summary, event);
}

/* An unlisted destination that nobody decided on is as good as denied for that reason. */
static void add_unanswered(struct denied_summary *summary, const json_t *request)
{
    const char *by = json_word(request, "by");

    if (text_is(by, "timeout") && json_object_size(summary->expired) < DIALLED_KEPT) {
        summary->expired = summary->expired ?: allocated(json_object());
        json_object_set_new_nocheck(summary->expired, host_key(json_word(request, "host")).text,
                                    json_true());
    }
    if (!text_is(json_word(request, "cause"), "unlisted") ||
        !(text_is(by, "timeout") || text_is(by, "withdrawn")))
        return;

    json_auto_t *event =
        json_pack("{ss ss}", "type", *json_word(request, "method") ? "http" : "connect", "reason",
                  reason_word(REASON_UNLISTED));
    json_object_update_missing(event, (json_t *)request);
    add_denial(summary, event);
}

static void drop_tunnel(struct denied_summary *summary, const json_t *success)
{
    FOREACH (denied, summary)
        if (denied->target.port == recorded_port(success) &&
            text_is(denied->target.host, json_word(success, "host")))
            denied->needs_tunnel = false;
}

void denied_add(struct denied_summary *summary, const json_t *event)
{
    if (text_is(json_word(event, "type"), "run.start") && !summary->book.allow.count &&
        !summary->book.deny.count) {
        recorded_rules(event, &summary->book);
        summary->tools =
            summary->tools
                ?: json_incref(json_object_get(
                       json_object_get(json_object_get(event, "policy"), "sandbox"), "tools"));
    } else if (text_is(json_word(event, "type"), "request"))
        add_unanswered(summary, event);
    else if (json_object_get(event, "needs_no_tunnel") && !json_object_get(event, "tool"))
        drop_tunnel(summary, event);
    else if (!text_is(json_word(event, "type"), "query") &&
             !text_is(json_word(event, "type"), "action") &&
             (text_is(json_word(event, "decision"), "deny") || json_object_get(event, "flagged") ||
              hint_is_tls_failure(event)))
        add_denial(summary, event);
}

void denied_free(struct denied_summary *summary)
{
    for (size_t i = 0; i < summary->count; i++)
        for (size_t j = 0; j < summary->items[i].method_count; j++) {
            struct denied_requests *requests = &summary->items[i].requests[j];

            free(requests->method);
            strv_free(&requests->paths);
            free(requests->folder);
        }
    free(summary->items);
    for (size_t i = 0; i < REMARK_KINDS; i++)
        json_decref(summary->remarks[i]);
    json_decref(summary->dialled);
    json_decref(summary->expired);
    json_decref(summary->tools);
    rule_set_free(&summary->book);
    *summary = (struct denied_summary){0};
}
