#include "frontends/serve/shared/sharing.h"

#include "frontends/serve/admission.h"
#include "frontends/serve/builds/catalog.h"
#include "frontends/serve/mcp_relay.h"
#include "frontends/serve/mcp_session.h"
#include "frontends/serve/metrics.h"
#include "frontends/serve/pausing.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/sandbox_note.h"
#include "frontends/serve/server.h"
#include "frontends/serve/snapshots.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/http/query.h"
#include "lib/http/writer.h"

enum { KEYLESS_QUEUE_MAX = 32 };

static json_t *templates, *boxes; /* by tenant */

json_t *sharing_templates(const struct tenant *tenant)
{
    return json_object_get(templates, tenant->name);
}

json_t *sharing_boxes(const struct tenant *tenant)
{
    return json_object_get(boxes, tenant->name);
}

void sharing_take_result(enum shared_job_type type, const json_t *request, json_t *result,
                         int64_t began)
{
    const char *tenant = json_word(request, "tenant");

    templates = templates ?: json_object();
    boxes = boxes ?: json_object();
    if (type == SHARED_LIST) {
        json_object_set(templates, tenant, json_object_get(result, "templates"));
        snapshots_follow_store(tenant, json_object_get(result, "snapshots"), began);
    } else if (type == SHARED_LIST_BOXES) {
        json_object_set(boxes, tenant, json_object_get(result, "boxes"));
    } else if (type == SHARED_SETTLE && !server.is_stopping && sandboxes_adopt() < 0) {
        say_error();
    } else if (type == SHARED_SWEEP) {
        metrics.shared_sweeps++;
    } else if (type == SHARED_CLAIM && json_object_get(result, "note")) {
        metrics.boxes_claimed +=
            sandbox_adopt_new(json_word(request, "id"), json_object_get(result, "note"));
    }
}

/* Waiting */

static int poll_job(struct peer *peer, json_t **result)
{
    int has_ended = shared_poll(&peer->request.shared, result);

    peer->quiet_ticks = 0;
    return has_ended < 0 ? refuse_as(peer, BROKEN) : has_ended;
}

/* Takes `request`. It runs the job once for each HTTP request, however often that is woken. */
static int await_job(struct peer *peer, enum shared_job_type type, const char *subject,
                     json_t *request)
{
    json_auto_t *given = request, *name = json_sprintf("%d %s", type, subject);
    json_t **begun = &peer->request.shared_jobs;
    int has_ended = poll_job(peer, NULL);

    if (has_ended <= 0 || !server.config.is_sharing ||
        json_object_get(*begun, json_string_value(name)))
        return has_ended;
    *begun = *begun ?: json_object();
    json_object_set_new(*begun, json_string_value(name), json_true());
    shared_begin(&peer->request.shared, &peer->task, type, subject, json_incref(given));
    return 0;
}

static json_t *for_tenant(const struct peer *peer)
{
    return json_pack("{ss}", "tenant", peer->request.tenant->name);
}

int sharing_await_listing(struct peer *peer)
{
    return await_job(peer, SHARED_LIST, "", for_tenant(peer));
}

int sharing_await_boxes(struct peer *peer)
{
    json_auto_t *query = query_object(peer->request.query);
    const char *state = json_word(query, "state");

    return *state && !strstr(state, "paused")
               ? 1
               : await_job(peer, SHARED_LIST_BOXES, "", for_tenant(peer));
}

/* A server that would refuse the request fetches nothing for it. The handler reports other faults.
 */
static int await_files(struct peer *peer, const char *name, bool may_refuse)
{
    const struct tenant *tenant = peer->request.tenant;
    json_auto_t *built = NULL;

    if (!server.config.is_sharing || !*name || tenant_template(tenant, name))
        return 1;

    int is_listed = sharing_await_listing(peer);
    if (is_listed <= 0)
        return is_listed;

    const struct snapshot *snapshot = snapshot_find(tenant, name);
    const struct box_template *template =
        snapshot ? tenant_template(tenant, json_word(snapshot->note, "template"))
                 : catalog_find(peer, name, &built);
    const char *manifest = json_word(snapshot ? snapshot->note : built, "manifest");
    if (!template)
        return snapshot ? 1 : -1;
    if (may_refuse && admission_admit(peer, template->needs) < 0)
        return -1;
    return *manifest ? await_job(peer, SHARED_FETCH, manifest,
                                 json_pack("{ss ss}", "tenant", tenant->name, "manifest", manifest))
                     : 1;
}

int sharing_await_creation(struct peer *peer)
{
    return await_files(peer, json_word(peer->request.message, "templateID"), true);
}

int sharing_await_build(struct peer *peer)
{
    int is_listed = sharing_await_listing(peer);

    return is_listed <= 0
               ? is_listed
               : await_files(peer, json_word(peer->request.message, "fromTemplate"), false);
}

int sharing_await_source(struct peer *peer)
{
    int is_listed = sharing_await_listing(peer);

    return is_listed <= 0 ? is_listed : sandbox_await_settled(peer);
}

/* Changes */

void sharing_change(struct shared_wait *wait, struct task *task, const struct tenant *tenant,
                    json_t *changes)
{
    shared_begin(wait, task, SHARED_CHANGE, NULL,
                 json_pack("{ss so}", "tenant", tenant->name, "changes", changes));
}

static int reply_when_stored(struct peer *peer)
{
    const json_t *reply = peer->request.message;
    int has_ended = poll_job(peer, NULL);

    return has_ended <= 0
               ? has_ended
               : reply_json(peer, (enum status)json_integer_value(json_object_get(reply, "status")),
                            json_incref(json_object_get(reply, "body")));
}

int sharing_reply(struct peer *peer, enum status status, json_t *body)
{
    json_decref(peer->request.message);
    peer->request.message = json_pack("{si so*}", "status", status, "body", body);
    peer->request.step = reply_when_stored;
    return reply_when_stored(peer);
}

/* Claims */

static const char *find_waiting_session(const struct peer *peer, const char *name)
{
    const char *id;
    json_t *note;

    json_object_foreach (sharing_boxes(peer->request.tenant), id, note)
        if (text_is(name, json_word(json_object_get(note, "metadata"), MCP_SESSION_KEY)))
            return id;
    return NULL;
}

int sharing_await_session(struct peer *peer)
{
    const char *name = peer->request.parts.count ? *peer->request.parts.items : NULL;

    if (!server.config.is_sharing)
        return 1;

    const struct sandbox *sandbox = mcp_find_session(peer);
    int has_ended = poll_job(peer, NULL);
    if (has_ended <= 0 || sandbox || (!name && *peer_field(peer, MCP_SESSION_FIELD)))
        return has_ended;
    if (name && (has_ended = await_job(peer, SHARED_LIST_BOXES, "", for_tenant(peer))) <= 0)
        return has_ended;

    const char *id = name ? find_waiting_session(peer, name) : NULL;
    if (id && (has_ended = await_job(peer, SHARED_CLAIM, id, json_pack("{ss}", "id", id))) <= 0)
        return has_ended;
    if (id) /* a new sandbox would hide its files */
        return refuse_missing(peer, NOT_FOUND, "that session's sandbox is not on this server");

    json_auto_t *query = query_object(peer->request.query);
    return *peer_field(peer, ONLY_EXISTING_FIELD)
               ? 1
               : await_files(peer, json_word(query, "template"), true);
}

static int reply_with_holder(struct peer *peer, const char *holder)
{
    return reply_json(peer, OK, json_pack("{ss}", "id_prefix", holder));
}

static int await_claim(struct peer *peer)
{
    const char *id = *peer->request.parts.items;
    json_auto_t *result = NULL;
    int has_ended = poll_job(peer, &result);

    if (has_ended <= 0)
        return has_ended;

    const char *holder = json_word(result, "holder");
    if (json_object_get(result, "lacks_room"))
        return admission_refuse(peer, RESOURCE_COUNT);
    if (json_object_get(result, "is_busy")) {
        http_put_field(&peer->request.fields, "Retry-After", "1");
        return refuse(peer, UNAVAILABLE, "sandbox %s is on its way to a server; try again", id);
    }
    if (!*holder || (text_is(holder, server.id_prefix) && !sandbox_find(id)))
        return refuse(peer, NOT_FOUND, "there is no sandbox %.64s", id);
    return reply_with_holder(peer, holder);
}

/* Strangers can make up ids without end, and a tenant's claim must not wait behind them all. */
static int admit_claim(struct peer *peer)
{
    if (shared_count_queued(SHARED_CLAIM) < KEYLESS_QUEUE_MAX ||
        config_tenant_of(&server.config, peer_field(peer, "X-API-Key")))
        return 0;
    admission_note_refusal(peer, "full");
    http_put_field(&peer->request.fields, "Retry-After", "1");
    return refuse(peer, UNAVAILABLE, "too many claims are waiting for the shared store; try again");
}

/* It needs no key, since it gives no access, and a port's visitor has none. */
int sharing_claim(struct peer *peer)
{
    const char *id = *peer->request.parts.items;
    const struct sandbox *sandbox = sandbox_find(id);

    peer->request.step = await_claim;
    if (sandbox && server.config.name)
        return reply_with_holder(peer, server.id_prefix);
    if (!server.config.is_sharing || !is_routed_id(id))
        return await_claim(peer);
    if (admit_claim(peer) < 0)
        return -1;
    shared_begin(&peer->request.shared, &peer->task, SHARED_CLAIM, id, json_pack("{ss}", "id", id));
    return await_claim(peer);
}
