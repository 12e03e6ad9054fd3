#include "frontends/serve/creation.h"

#include "frontends/serve/admission.h"
#include "frontends/serve/builds/catalog.h"
#include "frontends/serve/handlers.h"
#include "frontends/serve/message.h"
#include "frontends/serve/metrics.h"
#include "frontends/serve/narrowing.h"
#include "frontends/serve/retention.h"
#include "frontends/serve/sandbox_note.h"
#include "frontends/serve/server.h"
#include "frontends/serve/startup_call.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#include <sys/param.h>

static bool asks_for_something(const json_t *value)
{
    if (json_is_object(value) && json_object_get(value, "enabled"))
        return json_is_true(json_object_get(value, "enabled"));
    return value && !json_is_null(value) && !json_is_false(value) &&
           !(json_is_array(value) && !json_array_size(value));
}

static enum on_expire on_expire_of(const json_t *request)
{
    return !json_is_true(json_object_get(request, "autoPause"))         ? EXPIRE_STOP
           : json_is_false(json_object_get(request, "autoPauseMemory")) ? EXPIRE_SAVE
                                                                        : EXPIRE_PAUSE;
}

static int check_lifecycle(const json_t *request)
{
    const json_t *resume = json_object_get(request, "autoResume");
    const json_t *const switches[] = {json_object_get(request, "autoPause"),
                                      json_object_get(request, "autoPauseMemory"),
                                      json_object_get(resume, "enabled") ?: resume};

    for (size_t i = 0; i < COUNT(switches); i++)
        if (switches[i] && !json_is_boolean(switches[i]) && !json_is_null(switches[i]))
            return fail("autoPause, autoPauseMemory and autoResume.enabled take true or false");
    if (on_expire_of(request) == EXPIRE_SAVE && asks_for_something(resume))
        return fail("autoResume cannot be combined with `autoPauseMemory: false`");
    return 0;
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
                                        "autoPause",
                                        "autoPauseMemory",
                                        "autoResume",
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
    return check_lifecycle(request) < 0 || message_check_texts(request, "metadata", false) < 0
               ? -1
               : message_check_texts(request, "envVars", true);
}

static size_t count_boxes(const struct tenant *tenant, bool looks_again)
{
    struct sandbox *sandbox;
    size_t count = 0;

    TAILQ_FOREACH (sandbox, &sandboxes, in_all) {
        if (sandbox->tenant == tenant && looks_again && sandbox->state == BOX_IS_SAVED)
            sandbox_catch_up(sandbox);
        count += sandbox->tenant == tenant && sandbox->phase != SANDBOX_GONE;
    }
    return count;
}

/* MCP clients open sessions only to see whether the server is there, and never close them. */
static bool end_unused(const struct tenant *tenant)
{
    struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &sandboxes, in_all)
        if (sandbox->tenant == tenant && sandbox->is_unused && sandbox_is_listed(sandbox) &&
            LIST_EMPTY(&sandbox->peers) && !sandbox->is_leaving) {
            sandbox_end(sandbox, "expire");
            return true;
        }
    return false;
}

/* Each start costs a share of a minute, and a tenant may be one minute in debt. */
static int charge_start(struct tenant *tenant, bool is_new)
{
    const int64_t minute = 60LL * NS_PER_S;
    int64_t paid =
        MAX(tenant->starts_paid_until, loop_now()) + minute / (int64_t)tenant->starts_per_minute;

    if (is_new && count_boxes(tenant, false) >= tenant->max_boxes &&
        count_boxes(tenant, true) >= tenant->max_boxes && !end_unused(tenant))
        return fail("this key may have %ju sandboxes at once%s, running or paused; kill one",
                    (uintmax_t)tenant->max_boxes, server.config.name ? " on each server" : "");
    if (paid > loop_now() + minute)
        return fail("this key may create %ju sandboxes a minute",
                    (uintmax_t)tenant->starts_per_minute);
    tenant->starts_paid_until = paid;
    return 0;
}

int creation_charge(struct peer *peer, const struct box_template *template, bool is_new)
{
    struct amounts wanted = template->needs;

    if (!is_new)
        wanted.of[RESOURCE_DISK] = 0;
    if (admission_admit(peer, wanted) < 0) {
        end_unused(peer->request.tenant);
        return -1;
    }
    if (retention_check_room(peer->request.tenant) == 0 &&
        charge_start(peer->request.tenant, is_new) == 0)
        return 0;
    metrics.quota_refusals++;
    admission_note_refusal(peer, "quota");
    return refuse_as(peer, TOO_MANY);
}

int creation_await(struct peer *peer, const struct sandbox *sandbox)
{
    const char *refusal = text_after(sandbox->failure ?: "", LAUNCH_REFUSED);

    if (sandbox->startup)
        peer->quiet_ticks = 0; /* the command has a time limit of its own */
    if (refusal)
        return refuse(peer, BAD_REQUEST, "template %s: %s", sandbox->template->name, refusal);
    if (sandbox->phase <= SANDBOX_READY && !sandbox->failure)
        return sandbox->is_prepared;
    metrics.boxes_failed++;
    return refuse(peer, BROKEN, "the sandbox did not start: %s",
                  sandbox->failure ?: "it ended first");
}

int creation_hand_over(struct peer *peer, struct sandbox *sandbox)
{
    int64_t seconds;

    if (api_read_timeout(peer, sandbox->template, &seconds) < 0)
        return -1;
    sandbox->timeout_ms = seconds * 1000;
    if (sandbox_write_note(sandbox) < 0)
        return refuse_as(peer, BROKEN);
    sandbox->is_handed_over = true;
    if (!sandbox->starts_with_timeout) {
        sandbox->ends = 0;
        sandbox_set_timeout(sandbox, (double)seconds);
    }
    sandbox->starts_with_timeout = false;
    return 0;
}

/* It ends once it has started, since only then is its run known to the retention process. */
void creation_drop(struct sandbox *sandbox)
{
    sandbox->is_abandoned = !sandbox->is_handed_over;
    sandbox->creator = NULL;
    loop_wake(&sandbox->task);
}

static void drop_creation(struct peer *peer)
{
    creation_drop(peer->request.sandbox);
}

static int await_creation(struct peer *peer)
{
    int has_started = creation_await(peer, peer->request.sandbox);

    if (has_started <= 0 || peer->watch.hung_up)
        return MIN(has_started, 0);
    if (creation_hand_over(peer, peer->request.sandbox) < 0)
        return -1;
    peer->request.drop = NULL;
    return peer->request.once_created ? peer->request.once_created(peer)
                                      : api_reply_with_tokens(peer, CREATED);
}

/* The request then asks for the snapshot's variables and network, as far as it changes neither. */
static const struct box_template *inherit(struct peer *peer, const struct snapshot *snapshot,
                                          json_t **built)
{
    json_t *request = peer->request.message, *options = json_object_get(snapshot->note, "options");
    json_t *variables = json_object();
    const char *name = json_word(snapshot->note, "template");
    const struct box_template *template = tenant_template(peer->request.tenant, name);

    json_object_update(variables, json_object_get(options, "variables"));
    json_object_update(variables, json_object_get(request, "envVars"));
    json_object_set_new(request, "envVars", variables);
    *built = json_incref(json_object_get(options, "built"));
    if (!template)
        (void)refuse(peer, NOT_FOUND,
                     "the snapshot has the template %s, which the server no longer has", name);
    else if (message_check_texts(request, "envVars", true) < 0 ||
             narrowing_inherit(request, json_object_get(snapshot->note, "network"),
                               json_object_get(options, "narrow")) < 0)
        return NULL;
    return template;
}

int api_create(struct peer *peer)
{
    json_t *request = peer->request.message;
    const char *name =
        *json_word(request, "templateID") ? json_word(request, "templateID") : BASE_TEMPLATE;
    struct tenant *tenant = peer->request.tenant;
    struct snapshot *origin = tenant_template(tenant, name) ? NULL : snapshot_find(tenant, name);
    json_auto_t *narrowing = NULL, *built = NULL;
    int64_t seconds;

    if (check_options(peer) < 0)
        return -1;

    const struct box_template *template =
        origin ? inherit(peer, origin, &built) : catalog_find(peer, name, &built);
    if (!template || api_read_timeout(peer, template, &seconds) < 0 ||
        narrowing_from_request(request, &narrowing) < 0 ||
        creation_charge(peer, template, true) < 0)
        return -1;

    struct sandbox *sandbox = sandbox_make(
        tenant, template,
        json_pack("{sO sO* sO* ss*}", "narrow", narrowing, "built", built, "variables",
                  json_object_get(request, "envVars"), "snapshot", origin ? name : NULL));
    sandbox->metadata = json_incref(json_object_get(request, "metadata"));
    sandbox->network = json_incref(json_object_get(request, "network"));
    if (json_is_boolean(json_object_get(request, "allow_internet_access")))
        sandbox->internet = json_object_get(request, "allow_internet_access");
    else if (origin)
        sandbox->internet = json_object_get(origin->note, "internet");
    sandbox->on_expire = on_expire_of(request);
    sandbox->resumes_on_use = asks_for_something(json_object_get(request, "autoResume"));
    /* This saves the usual sandbox a request to its daemon. */
    sandbox->timeout_ms = seconds * 1000;
    sandbox->starts_with_timeout = seconds && seconds <= FIRST_TIMEOUT_S &&
                                   launch_lifetime(tenant, template) > 2 * FIRST_TIMEOUT_S &&
                                   sandbox->on_expire == EXPIRE_STOP &&
                                   !sandbox_has_startup(sandbox);
    sandbox_start(sandbox, origin);
    sandbox_attach(sandbox, peer);
    peer->request.step = await_creation;
    peer->request.drop = drop_creation;
    return 0;
}
