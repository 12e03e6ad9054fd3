/*
 * Who may reach a sandbox's ports. A sandbox's id is no secret on this machine, where any user can
 * list processes, nor from the sites that its pages load from. So unless the operator has made
 * ports public, a request without a token must come from the server's own user, and from no other
 * site's page.
 */
#include "frontends/serve/admission.h"
#include "frontends/serve/handlers.h"
#include "frontends/serve/port_traffic.h"
#include "frontends/serve/routes.h"
#include "frontends/serve/server.h"
#include "lib/base/text.h"
#include "lib/net/local_user.h"

enum { REQUESTS_A_BOX = 512 };

/* A browser sends the origin `null` with a page's own forms, if the page hides its address. */
static bool is_from_other_site(const struct peer *peer, const struct sandbox *sandbox)
{
    const char *origin = peer_field(peer, "Origin");

    return *origin && !text_is(peer_field(peer, "Sec-Fetch-Site"), "same-origin") &&
           !origin_is_near(origin, server.domain_host, sandbox->id);
}

static bool is_forwarded(const struct peer *peer)
{
    return *peer_field(peer, "Forwarded") || *peer_field(peer, "X-Forwarded-For") ||
           *peer_field(peer, "X-Real-IP");
}

/* Why this request needs a token, or NULL. */
static const char *why_private(const struct peer *peer, const struct sandbox *sandbox)
{
    if (json_is_false(json_object_get(sandbox->network, "allowPublicTraffic")))
        return "the sandbox does not allow public traffic";
    if (peer->request.target.port == INTERPRETER_PORT)
        return "this is the code interpreter's port";
    if (server.config.has_public_ports)
        return NULL;
    if (!server.is_on_loopback || is_forwarded(peer))
        return "the server's operator has not made ports public";
    if (!routes_host_is_ours(peer))
        return "the request's Host is not in the server's domain";
    if (is_from_other_site(peer, sandbox))
        return "the request comes from another site's page";
    return local_user_owns(&peer->address) ? NULL
                                           : "the request does not come from the server's own user";
}

static int check_tokens(struct peer *peer, const struct sandbox *sandbox)
{
    const char *given = peer_field(peer, TRAFFIC_TOKEN_FIELD);
    const struct hash *key = sandbox_key_of(sandbox, peer_field(peer, ACCESS_TOKEN_FIELD), given);

    if (key) {
        peer->request.key = *key;
        return 0;
    }

    const char *why = why_private(peer, sandbox);
    peer->request.is_public_visit = server.config.has_public_ports;
    if (!why)
        return 0;
    return refuse(peer, FORBIDDEN, "the header " TRAFFIC_TOKEN_FIELD " %s, because %s",
                  *given ? "must have this sandbox's trafficAccessToken" : "is needed", why);
}

/* Visitors must leave room for the tenant's own requests. */
static int check_room(struct peer *peer, const struct sandbox *sandbox)
{
    if (sandbox->port_requests >= REQUESTS_A_BOX ||
        sandbox->tenant->requests >= routes_requests_max() / 2 ||
        buffers_held() > server.buffered_max)
        return refuse(peer, TOO_MANY, "the sandbox's ports have too many requests in progress");
    return 0;
}

int ports_check(struct peer *peer)
{
    const struct port_name *target = &peer->request.target;
    struct sandbox *sandbox = sandbox_find(target->id);

    if (!target->port)
        return fail("a port is a number from 1 to %d", PORT_MAX);
    if (!*target->id)
        return fail("the header " PORT_FIELD " needs " BOX_FIELD " too");
    peer->request.details =
        json_pack("{so si}", "sandboxId", json_bytes(target->id), "port", (int)target->port);
    if (!sandbox) /* as clients know it */
        return refuse_missing(peer, BOX_GONE, "The sandbox was not found");
    if (check_tokens(peer, sandbox) < 0 || check_room(peer, sandbox) < 0) {
        port_traffic_count(sandbox, target->port, "refused", 1);
        return -1;
    }
    sandbox_attach(sandbox, peer);
    return routes_set_tenant(peer, sandbox->tenant);
}
