#include "frontends/serve/mcp_session.h"

#include "frontends/serve/admission.h"
#include "frontends/serve/handlers.h"
#include "frontends/serve/mcp_relay.h"
#include "frontends/serve/pausing.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/routes.h"
#include "frontends/serve/server.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/query.h"
#include "lib/http/writer.h"
#include "lib/mcp/protocol.h"
#include "policy/types.h"

#define TEMPLATE_KEY "mcp_template" /* in the metadata, as the client wrote it */

int mcp_check_key(struct peer *peer)
{
    const char *key =
        text_after(peer_field(peer, "Authorization"), "Bearer ") ?: peer_field(peer, "X-API-Key");
    struct tenant *tenant = config_tenant_of(&server.config, key);

    peer->request.key = hash_bytes(key, strlen(key));
    return tenant ? routes_set_tenant(peer, tenant)
                  : refuse(peer, UNAUTHORIZED,
                           "this needs the server's key, as `Authorization: Bearer KEY`");
}

static const char *name_in_path(const struct peer *peer)
{
    return peer->request.parts.count ? *peer->request.parts.items : NULL;
}

struct sandbox *mcp_find_session(const struct peer *peer)
{
    const char *name = name_in_path(peer);
    struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &sandboxes, in_all)
        if (sandbox->tenant == peer->request.tenant && sandbox->phase < SANDBOX_ENDING &&
            !sandbox->is_abandoned &&
            (text_is(sandbox->id, name ?: peer_field(peer, MCP_SESSION_FIELD)) ||
             (name && text_is(name, json_word(sandbox->metadata, MCP_SESSION_KEY)))))
            return sandbox;
    return NULL;
}

static int refuse_rpc(struct peer *peer, enum rpc_error code, json_t *data)
{
    return reply_json(peer, BAD_REQUEST,
                      json_pack("{ss sO? s{si so so*}}", "jsonrpc", "2.0", "id",
                                json_object_get(peer->request.message, "id"), "error", "code", code,
                                "message", json_bytes(error_text()), "data", data));
}

/* So that a proxy which goes by the headers cannot be told one thing, and the server another. */
static int check_fields(const struct peer *peer, const char *version)
{
    const json_t *message = peer->request.message;
    const char *method = json_word(message, "method");
    const struct {
        const char *name, *value;
    } fields[] = {
        {"MCP-Protocol-Version", version},
        {"Mcp-Method", method},
        {"Mcp-Name", text_is(method, "tools/call")
                         ? json_word(json_object_get(message, "params"), "name")
                         : peer_field(peer, "Mcp-Name")},
    };

    for (size_t i = 0; i < COUNT(fields); i++)
        if (!text_is(peer_field(peer, fields[i].name), fields[i].value))
            return fail("the header %s must repeat what the body says", fields[i].name);
    return 0;
}

static int begin_in_new_sandbox(struct peer *peer)
{
    if (!name_in_path(peer))
        http_put_field(&peer->request.fields, MCP_SESSION_FIELD, peer->request.sandbox->id);
    peer->request.sandbox->is_unused = true;
    return mcp_relay_begin(peer, true);
}

/* Another request of the session may have just asked for it. */
static int await_sandbox(struct peer *peer)
{
    int is_running = sandbox_await_running(peer);

    return is_running <= 0 ? is_running : mcp_relay_begin(peer, false);
}

static int open_session(struct peer *peer)
{
    const char *name = name_in_path(peer);
    json_auto_t *query = query_object(peer->request.query);

    if (!query || (name && check_label("a session's name", name) < 0))
        return -1;
    if (name && (text_after(name, server.box_prefix) || (server.config.name && is_routed_id(name))))
        return refuse_missing(peer, NOT_FOUND, "there is no sandbox %s", name);
    json_decref(peer->request.message);
    peer->request.message =
        json_pack("{ss s{ss sO*}}", "templateID", json_word(query, "template"), "metadata",
                  MCP_SESSION_KEY, name ?: "", TEMPLATE_KEY, json_object_get(query, "template"));
    peer->request.once_created = begin_in_new_sandbox;
    return api_create(peer);
}

static int check_template(struct peer *peer, const struct sandbox *sandbox)
{
    json_auto_t *query = query_object(peer->request.query);
    const char *wanted = json_word(query, "template");

    if (*wanted && !text_is(wanted, json_word(sandbox->metadata, TEMPLATE_KEY)) &&
        !text_is(wanted, sandbox_template_name(sandbox)))
        return refuse(peer, CONFLICT,
                      "that session's sandbox has the template %s; use another name",
                      sandbox_template_name(sandbox));
    return query ? 0 : -1;
}

int mcp_post(struct peer *peer)
{
    struct request *request = &peer->request;
    const json_t *params = json_object_get(request->message, "params");
    const char *version = json_word(json_object_get(params, "_meta"), MCP_META "protocolVersion");
    const char *method = json_word(request->message, "method");
    struct sandbox *sandbox = mcp_find_session(peer);

    if (*version && check_fields(peer, version) < 0)
        return refuse_rpc(peer, RPC_HEADER_MISMATCH, NULL);
    if (!sandbox && !name_in_path(peer) && *peer_field(peer, MCP_SESSION_FIELD))
        return refuse_missing(peer, NOT_FOUND, "that session has ended, and its sandbox with it");
    if (!sandbox && *peer_field(peer, ONLY_EXISTING_FIELD))
        return refuse_missing(peer, NOT_FOUND, "there is no such session");
    if (!json_object_get(request->message, "id") || !*method) {
        if (sandbox && text_is(method, "notifications/cancelled"))
            mcp_relay_cancel(sandbox, json_object_get(params, "requestId"));
        return reply_bytes(peer, ACCEPTED, "text/plain", (struct span){0});
    }
    if (!sandbox && !name_in_path(peer) && !text_is(method, "initialize")) {
        (void)fail("this address needs a session; begin one with `initialize`, or use /mcp/NAME");
        return *version ? refuse_rpc(peer, RPC_BAD_VERSION,
                                     json_pack("{so ss}", "supported",
                                               json_bytes_list((char *const *)mcp_versions + 1),
                                               "requested", version))
                        : refuse_rpc(peer, RPC_BAD_REQUEST, NULL);
    }

    AUTO_FREE char *line = allocated(json_dumps(request->message, JSON_COMPACT));
    buffer_add_text(&request->body, line);
    if (!sandbox)
        return open_session(peer);
    if (check_template(peer, sandbox) < 0)
        return -1;

    bool is_unused = sandbox->is_unused;
    sandbox_attach(sandbox, peer);
    sandbox->is_unused = is_unused;
    request->step = await_sandbox;
    return 0;
}

int mcp_delete(struct peer *peer)
{
    struct sandbox *sandbox = mcp_find_session(peer);

    if (!sandbox)
        return refuse_missing(peer, NOT_FOUND, "there is no such session");
    sandbox_attach(sandbox, peer);
    return api_kill(peer);
}

int mcp_refuse_get(struct peer *peer)
{
    http_put_field(&peer->request.fields, "Allow", "POST, DELETE");
    return refuse(peer, WRONG_METHOD, "this server sends nothing but answers to a POST");
}
