/* The routes that take a key: making, finding and ending sandboxes. */
#include "frontends/serve/builds/catalog.h"
#include "frontends/serve/handlers.h"
#include "frontends/serve/launcher.h"
#include "frontends/serve/message.h"
#include "frontends/serve/metrics.h"
#include "frontends/serve/narrowing.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/retention.h"
#include "frontends/serve/sandbox.h"
#include "frontends/serve/server.h"
#include "frontends/serve/startup_call.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/http/query.h"
#include "lib/http/writer.h"
#include "lib/net/url_path.h"

#include <sys/param.h>

/* A client decides by this which features to use. */
#define ENVD_VERSION "0.6.4"

enum { DEFAULT_TIMEOUT_S = 300, PAGE_MAX = 100 };

static json_t *time_of(const struct sandbox *sandbox, int64_t moment)
{
    int64_t ns = sandbox->began_at.tv_nsec + (moment - sandbox->began);

    return message_time((struct timespec){sandbox->began_at.tv_sec + ns / NS_PER_S, ns % NS_PER_S});
}

/* A size of 0 is one that the template does not limit. */
json_t *api_describe_sizes(const struct box_template *template)
{
    return json_pack("{ss sI sI sI}", "envdVersion", ENVD_VERSION, "cpuCount",
                     (json_int_t)(template->cpu + 0.999), "memoryMB",
                     (json_int_t) template->memory_mb, "diskSizeMB",
                     (json_int_t) template->disk_mb);
}

static json_t *describe(const struct sandbox *sandbox)
{
    const char *template = sandbox_template_name(sandbox);
    json_t *description =
        json_pack("{ss ss ss ss ss ss so so sO* sO* sO*}", "sandboxID", sandbox->id, "domain",
                  server.domain, "templateID", template, "alias", template, "clientID", "motte",
                  "state", "running", "startedAt", time_of(sandbox, sandbox->began), "endAt",
                  time_of(sandbox, sandbox->ends), "metadata", sandbox->metadata, "network",
                  sandbox->network, "allowInternetAccess", sandbox->internet);

    json_object_update_new(description, api_describe_sizes(sandbox->template));
    return description;
}

static int reply_with_token(struct peer *peer, enum status status)
{
    json_t *description = describe(peer->request.sandbox);

    json_object_set_new(description, "envdAccessToken",
                        json_string(peer->request.sandbox->token.text));
    json_object_set_new(description, "trafficAccessToken",
                        json_string(peer->request.sandbox->traffic_token.text));
    return reply_json(peer, status, description);
}

int api_describe(struct peer *peer)
{
    return reply_with_token(peer, OK);
}

/* One that is too long is cut to the lifetime, as the sandbox's `endAt` then shows. */
static int read_timeout(struct peer *peer, const struct box_template *template, int64_t *seconds)
{
    *seconds = DEFAULT_TIMEOUT_S;
    if (message_number(peer->request.message, "timeout", INT64_MAX, seconds) < 0)
        return -1;
    *seconds = MIN(*seconds, (int64_t)launch_lifetime(peer->request.tenant, template) + 1);
    return 0;
}

static bool asks_for_something(const json_t *value)
{
    if (json_is_object(value) && json_object_get(value, "enabled"))
        return json_is_true(json_object_get(value, "enabled"));
    return !json_is_null(value) && !json_is_false(value) &&
           !(json_is_array(value) && !json_array_size(value));
}

/* To pass over an option would be to give something else than was asked for. */
static int check_options(struct peer *peer)
{
    static const char *const known[] = {"templateID",
                                        "timeout",
                                        "metadata",
                                        "envVars",
                                        "network",
                                        "secure",
                                        "allow_internet_access",
                                        "autoPauseMemory",
                                        "mcp", /* whose gateway the client starts itself */
                                        NULL};
    json_t *request = peer->request.message, *value;
    const char *name;

    json_object_foreach (request, name, value) {
        const char *const *option = known;

        while (*option && !text_is(*option, name))
            option++;
        if (!*option && asks_for_something(value))
            return refuse(peer, NOT_OFFERED, "motte does not support %.64s; leave it out", name);
    }
    return message_check_texts(request, "metadata", false) < 0
               ? -1
               : message_check_texts(request, "envVars", true);
}

/* Each start costs a share of a minute, and a tenant may be one minute in debt. */
static int charge_start(struct peer *peer)
{
    const int64_t minute = 60LL * NS_PER_S;
    struct tenant *tenant = peer->request.tenant;
    int64_t paid =
        MAX(tenant->starts_paid_until, loop_now()) + minute / (int64_t)tenant->starts_per_minute;

    if (tenant->boxes >= tenant->max_boxes)
        return fail("this key may have %ju sandboxes at once; kill one",
                    (uintmax_t)tenant->max_boxes);
    if (paid > loop_now() + minute)
        return fail("this key may create %ju sandboxes a minute",
                    (uintmax_t)tenant->starts_per_minute);
    tenant->starts_paid_until = paid;
    return 0;
}

/* What motte printed may name the operator's files, so it goes to the operator. */
static int fail_start(struct peer *peer)
{
    struct sandbox *sandbox = peer->request.sandbox;
    struct span span = buffer_span(&sandbox->printed);
    AUTO_FREE char *printed = xstrndup(span.data, span.length);

    for (char *end = strchr(printed, '\0'); end > printed && end[-1] == '\n';)
        *--end = '\0';
    if (text_after(printed, LAUNCH_REFUSED))
        return fail("template %s: %s", sandbox->template->name,
                    text_after(printed, LAUNCH_REFUSED));
    if (server.is_stopping)
        return refuse(peer, UNAVAILABLE, "the server is stopping");
    metrics.boxes_failed++;
    say_problem("sandbox %s did not start: %s", sandbox->id,
                text_after(printed, "motte: ") ?: printed);
    if (server.config.tenant_count > 1)
        return refuse(peer, BROKEN, "sandbox %s did not start; the server's log says why",
                      sandbox->id);
    return refuse(peer, BROKEN, "the sandbox did not start: %s", printed);
}

static int await_start(struct peer *peer)
{
    struct sandbox *sandbox = peer->request.sandbox;
    int64_t seconds;

    if (sandbox->phase == SANDBOX_GONE && !peer->request.job)
        return fail_start(peer);
    if ((sandbox->phase != SANDBOX_READY && !peer->request.job) ||
        read_timeout(peer, sandbox->template, &seconds) < 0)
        return 0;

    int started = startup_call_step(peer);
    if (started <= 0)
        return started;
    sandbox_set_timeout(sandbox, (double)seconds);
    startup_call_drop(peer);
    peer->request.drop = NULL;
    return peer->request.once_created ? peer->request.once_created(peer)
                                      : reply_with_token(peer, CREATED);
}

/* It ends once it is ready, since only then is its run known to the retention process. */
static void abandon(struct peer *peer)
{
    startup_call_drop(peer);
    sandbox_set_timeout(peer->request.sandbox, 0);
}

int api_create(struct peer *peer)
{
    json_t *request = peer->request.message;
    const char *name = json_word(request, "templateID");
    json_auto_t *narrowing = NULL, *built = NULL;
    const struct box_template *template = catalog_find(peer, *name ? name : BASE_TEMPLATE, &built);
    int64_t seconds;

    if (server.is_stopping)
        return refuse(peer, UNAVAILABLE, "the server is stopping");
    if (!template || check_options(peer) < 0 || read_timeout(peer, template, &seconds) < 0 ||
        narrowing_from_request(request, &narrowing) < 0)
        return -1;
    if (retention_check_room(peer->request.tenant) < 0 || charge_start(peer) < 0) {
        metrics.quota_refusals++;
        return refuse_as(peer, TOO_MANY);
    }

    struct sandbox *sandbox =
        sandbox_start(peer->request.tenant, template,
                      json_pack("{sO sO* sO*}", "narrow", narrowing, "built", built, "variables",
                                json_object_get(request, "envVars")));
    sandbox->metadata = json_incref(json_object_get(request, "metadata"));
    sandbox->network = json_incref(json_object_get(request, "network"));
    if (json_is_boolean(json_object_get(request, "allow_internet_access")))
        sandbox->internet = json_object_get(request, "allow_internet_access");
    /* Until it is ready, when its timeout begins. */
    sandbox_set_timeout(sandbox, launch_lifetime(sandbox->tenant, template));
    sandbox_attach(sandbox, peer);
    peer->request.step = await_start;
    peer->request.drop = abandon;
    return 0;
}

/* To connect never shortens the timeout. */
int api_connect(struct peer *peer)
{
    struct sandbox *sandbox = peer->request.sandbox;
    int64_t seconds;

    if (read_timeout(peer, sandbox->template, &seconds) < 0)
        return -1;
    if (loop_now() + seconds * NS_PER_S > sandbox->ends)
        sandbox_set_timeout(sandbox, (double)seconds);
    return reply_with_token(peer, OK);
}

int api_refresh(struct peer *peer)
{
    struct sandbox *sandbox = peer->request.sandbox;
    int64_t seconds = 0;

    if (message_number(peer->request.message, "duration", INT32_MAX, &seconds) < 0)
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
    if (read_timeout(peer, peer->request.sandbox->template, &seconds) < 0)
        return -1;
    sandbox_set_timeout(peer->request.sandbox, (double)seconds);
    return reply_json(peer, NO_CONTENT, NULL);
}

static int await_end(struct peer *peer)
{
    return peer->request.sandbox->phase == SANDBOX_GONE ? reply_json(peer, NO_CONTENT, NULL) : 0;
}

/* The answer comes when nothing of the box is left, and its record is complete. */
int api_kill(struct peer *peer)
{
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
    json_auto_t *started = time_of(sandbox, sandbox->began);

    return sandbox->phase == SANDBOX_READY && (!*state || strstr(state, "running")) &&
           (!*template || text_is(template, sandbox_template_name(sandbox))) &&
           strcmp(json_string_value(started), json_word(query, "startedAfter")) >= 0 &&
           has_metadata(sandbox, metadata);
}

int api_list(struct peer *peer)
{
    json_auto_t *query = query_object(peer->request.query), *page = json_array();
    json_auto_t *metadata = query ? query_object(json_word(query, "metadata")) : NULL;
    bool ascends = text_is(json_word(query, "order"), "asc");
    uint64_t from = strtoull(json_word(query, "nextToken"), NULL, 10);
    uint64_t limit = strtoull(json_word(query, "limit"), NULL, 10) ?: PAGE_MAX;

    if (!metadata)
        return -1;
    for (struct sandbox *sandbox = ascends ? TAILQ_FIRST(&sandboxes)
                                           : TAILQ_LAST(&sandboxes, sandboxes);
         sandbox;
         sandbox = ascends ? TAILQ_NEXT(sandbox, in_all) : TAILQ_PREV(sandbox, sandboxes, in_all)) {
        if (sandbox->tenant != peer->request.tenant || !fits(sandbox, query, metadata) ||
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
