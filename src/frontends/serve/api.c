/* The routes that take a key: finding, describing and ending sandboxes. */
#include "frontends/serve/handlers.h"
#include "frontends/serve/message.h"
#include "frontends/serve/pausing.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/sandbox.h"
#include "frontends/serve/sandbox_note.h"
#include "frontends/serve/server.h"
#include "frontends/serve/shared/sharing.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/http/query.h"
#include "lib/http/writer.h"
#include "lib/net/url_path.h"

#include <sys/param.h>

/* A client decides by this which features to use. */
#define ENVD_VERSION "0.6.4"

enum { PAGE_MAX = 100 };

static json_t *time_at(int64_t ns)
{
    return message_time((struct timespec){ns / NS_PER_S, ns % NS_PER_S});
}

static json_t *start_time(const struct sandbox *sandbox)
{
    return time_at((int64_t)sandbox->serial * 1000);
}

static const char *state_name(const struct sandbox *sandbox)
{
    return sandbox_is_paused(sandbox) ? "paused" : "running";
}

/* A size of 0 is one that the template does not limit. */
json_t *api_describe_sizes(const struct box_template *template)
{
    return json_pack("{ss sI sI sI}", "envdVersion", ENVD_VERSION, "cpuCount",
                     (json_int_t)(template->cpu + 0.999), "memoryMB",
                     (json_int_t) template->limits.of[RESOURCE_MEMORY], "diskSizeMB",
                     (json_int_t) template->limits.of[RESOURCE_DISK]);
}

static json_t *describe(const struct sandbox *sandbox)
{
    const char *template = sandbox_template_name(sandbox);
    json_t *description =
        json_pack("{ss ss ss ss ss ss so so sO* sO* sO*}", "sandboxID", sandbox->id, "domain",
                  server.domain, "templateID", template, "alias", template, "clientID", "motte",
                  "state", state_name(sandbox), "startedAt", start_time(sandbox), "endAt",
                  time_at(sandbox->ends + sandbox->clock_offset), "metadata", sandbox->metadata,
                  "network", sandbox->network, "allowInternetAccess", sandbox->internet);

    json_object_set_new(description, "serial", json_integer((json_int_t)sandbox->serial));
    json_object_set_new(description, "lifecycle",
                        json_pack("{sb ss}", "autoResume", sandbox->resumes_on_use, "onTimeout",
                                  sandbox->on_expire == EXPIRE_STOP ? "kill" : "pause"));
    json_object_update_new(description, api_describe_sizes(sandbox->template));
    return description;
}

json_t *api_describe_with_tokens(const struct peer *peer, const struct sandbox *sandbox)
{
    struct sandbox_tokens tokens = sandbox_tokens_for(sandbox, &peer->request.key);
    json_t *description = describe(sandbox);

    json_object_set_new(description, "envdAccessToken", json_string(tokens.access.text));
    json_object_set_new(description, "trafficAccessToken", json_string(tokens.traffic.text));
    return description;
}

int api_reply_with_tokens(struct peer *peer, enum status status)
{
    return reply_json(peer, status, api_describe_with_tokens(peer, peer->request.sandbox));
}

int api_describe(struct peer *peer)
{
    return api_reply_with_tokens(peer, OK);
}

int api_read_timeout(struct peer *peer, const struct box_template *template, int64_t *seconds)
{
    *seconds = DEFAULT_TIMEOUT_S;
    if (message_number(peer->request.message, "timeout", INT64_MAX, seconds) < 0)
        return -1;
    *seconds = MIN(*seconds, (int64_t)launch_lifetime(peer->request.tenant, template) + 1);
    return 0;
}

static int check_not_paused(struct peer *peer)
{
    return sandbox_is_paused(peer->request.sandbox)
               ? refuse(peer, CONFLICT, BOX_IS_PAUSED "; it gets a timeout when you connect to it")
               : 0;
}

int api_refresh(struct peer *peer)
{
    struct sandbox *sandbox = peer->request.sandbox;
    int64_t seconds = 0;

    if (check_not_paused(peer) < 0 ||
        message_number(peer->request.message, "duration", INT32_MAX, &seconds) < 0)
        return -1;
    if (loop_now() + seconds * NS_PER_S > sandbox->ends)
        sandbox_set_timeout(sandbox, (double)seconds);
    return reply_json(peer, NO_CONTENT, NULL);
}

int api_set_timeout(struct peer *peer)
{
    int64_t seconds;

    if (!json_object_get(peer->request.message, "timeout"))
        return fail("the request needs a timeout, in seconds");
    if (check_not_paused(peer) < 0 ||
        api_read_timeout(peer, peer->request.sandbox->template, &seconds) < 0)
        return -1;
    sandbox_set_timeout(peer->request.sandbox, (double)seconds);
    return reply_json(peer, NO_CONTENT, NULL);
}

static int await_end(struct peer *peer)
{
    const struct sandbox *sandbox = peer->request.sandbox;

    if (sandbox->phase != SANDBOX_GONE)
        return 0;
    return sandbox->state == BOX_IS_ABSENT
               ? reply_json(peer, NO_CONTENT, NULL)
               : refuse(peer, BROKEN, "cannot remove the sandbox; the server's log says why");
}

/* The answer comes when nothing of the box is left, and its record is complete. */
int api_kill(struct peer *peer)
{
    peer->request.step = api_kill;
    peer->quiet_ticks = 0;
    if (peer->request.sandbox->is_leaving) /* only the server that claims it can end it */
        return peer->request.sandbox->phase == SANDBOX_GONE ? sandbox_refuse_gone(peer) : 0;
    sandbox_end(peer->request.sandbox, "kill");
    peer->request.step = await_end;
    return 0;
}

/* The client escapes each name and value once more than a query needs. */
static bool has_metadata(const struct sandbox *sandbox, json_t *wanted)
{
    const char *escaped;
    json_t *value;

    json_object_foreach (wanted, escaped, value) {
        AUTO_FREE char *name = url_decode(escaped), *text = url_decode(json_string_value(value));
        const char *held = json_string_value(json_object_get(sandbox->metadata, name));

        if (!held || !text_is(held, text))
            return false;
    }
    return true;
}

static bool fits(const struct sandbox *sandbox, const json_t *query, json_t *metadata)
{
    const char *state = json_word(query, "state"), *template = json_word(query, "template");
    json_auto_t *started = start_time(sandbox);

    return (!*state || strstr(state, state_name(sandbox))) &&
           (!*template || text_is(template, sandbox_template_name(sandbox))) &&
           strcmp(json_string_value(started), json_word(query, "startedAfter")) >= 0 &&
           has_metadata(sandbox, metadata);
}

struct listed_sandboxes {
    struct sandbox **items;
    size_t count,
        own; /* the first `own` are this server's, and the rest wait in the shared store */
};

static void free_listed(struct listed_sandboxes *list)
{
    while (list->count > list->own)
        sandbox_discard(list->items[--list->count]);
    free(list->items);
}

static void add_to_list(struct listed_sandboxes *list, struct sandbox *sandbox)
{
    list->items = xgrow(list->items, list->count, sizeof(struct sandbox *));
    list->items[list->count++] = sandbox;
}

static void list_sandboxes(struct tenant *tenant, struct listed_sandboxes *list)
{
    json_auto_t *waiting = json_copy(sharing_boxes(tenant));
    struct sandbox *sandbox;
    const char *id;
    json_t *note;

    TAILQ_FOREACH (sandbox, &sandboxes, in_all) {
        if (sandbox->tenant == tenant && sandbox->state == BOX_IS_SAVED)
            sandbox_catch_up(sandbox);
        if (sandbox->tenant == tenant && sandbox_is_listed(sandbox)) {
            add_to_list(list, sandbox);
            json_object_del(waiting, sandbox->id);
        }
    }
    list->own = list->count;
    json_object_foreach (waiting, id, note)
        if ((sandbox = sandbox_of_waiting(tenant, id, note)))
            add_to_list(list, sandbox);
}

static int compare_serials(const void *one, const void *other)
{
    uint64_t first = (*(struct sandbox *const *)one)->serial,
             second = (*(struct sandbox *const *)other)->serial;

    return (first > second) - (first < second);
}

int api_list(struct peer *peer)
{
    json_auto_t *query = query_object(peer->request.query), *page = json_array();
    json_auto_t *metadata = query ? query_object(json_word(query, "metadata")) : NULL;
    bool ascends = text_is(json_word(query, "order"), "asc");
    uint64_t from = strtoull(json_word(query, "nextToken"), NULL, 10);
    uint64_t limit = strtoull(json_word(query, "limit"), NULL, 10) ?: PAGE_MAX;
    SCOPED(free_listed) struct listed_sandboxes list = {0};

    if (!metadata)
        return -1;
    if (!text_after(http_start(&peer->http), "/v2/")) /* which came before pausing did */
        json_object_set_new(query, "state", json_string("running"));
    list_sandboxes(peer->request.tenant, &list);

    AUTO_FREE struct sandbox **sorted = xalloc((list.count + 1) * sizeof(struct sandbox *));
    for (size_t i = 0; i < list.count; i++)
        sorted[i] = list.items[i];
    qsort(sorted, list.count, sizeof(struct sandbox *), compare_serials);
    for (size_t i = 0; i < list.count; i++) {
        const struct sandbox *sandbox = sorted[ascends ? i : list.count - 1 - i];

        if (!fits(sandbox, query, metadata) ||
            (from && (ascends ? sandbox->serial < from : sandbox->serial > from)))
            continue;
        if (json_array_size(page) == MIN(limit, PAGE_MAX)) {
            AUTO_FREE char *token = xformat("%ju", (uintmax_t)sandbox->serial);

            http_put_field(&peer->request.fields, "X-Next-Token", token);
            break;
        }
        json_array_append_new(page, describe(sandbox));
    }
    return reply_json(peer, OK, json_incref(page));
}
