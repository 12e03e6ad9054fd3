/* updateNetwork: replaces the part of its template's network that a sandbox is left with. */
#include "frontends/serve/handlers.h"
#include "frontends/serve/narrowing.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/sandbox_note.h"
#include "lib/base/alloc.h"

#include <sys/param.h>

/* The gateway keeps every rule that it has had, since a connection may still refer to it. */
enum { COST_MAX = 100 * 1000, LEAST_COST = 10 };

struct network_update {
    struct watch supervisor;
    json_t *narrowing;
};

static void store(struct sandbox *sandbox, json_t *request, json_t *narrowing)
{
    static const char *const replaced[] = {"allowOut", "denyOut"};
    json_t *internet = json_object_get(request, "allow_internet_access");
    json_t *network =
        json_is_object(sandbox->network) ? json_copy(sandbox->network) : json_object();

    for (size_t i = 0; i < COUNT(replaced); i++)
        if (json_is_array(json_object_get(request, replaced[i])))
            json_object_set(network, replaced[i], json_object_get(request, replaced[i]));
        else
            json_object_del(network, replaced[i]);
    json_decref(sandbox->network);
    sandbox->network = network;
    sandbox->internet = json_is_boolean(internet) ? internet : NULL;
    json_object_set(sandbox->options, "narrow", narrowing);
    sandbox->is_network_updated = true;
}

static void drop_update(struct peer *peer)
{
    struct network_update *update = peer->request.job;

    peer->request.sandbox->is_updating_network = false;
    loop_unwatch(&update->supervisor);
    json_decref(update->narrowing);
    free(update);
}

/* The supervisor goes on without a client that has left, so its answer is still needed. */
static int await_supervisor(struct peer *peer)
{
    struct network_update *update = peer->request.job;
    struct sandbox *sandbox = peer->request.sandbox;

    if (sandbox->phase != SANDBOX_READY)
        return refuse(peer, NOT_FOUND, BOX_HAS_ENDED);
    if (!update->supervisor.readable)
        return 0;

    json_auto_t *answer = sandbox_take_answer(sandbox, &update->supervisor);
    if (!answer)
        return fail_context("template %s", sandbox->template->name);
    store(sandbox, peer->request.message, update->narrowing);
    return sandbox_write_note(sandbox) < 0 ? refuse_as(peer, BROKEN)
                                           : reply_json(peer, NO_CONTENT, NULL);
}

int api_update_network(struct peer *peer)
{
    struct sandbox *sandbox = peer->request.sandbox;
    json_auto_t *narrowing = NULL;

    if (narrowing_from_update(peer->request.message, &narrowing) < 0)
        return -1;
    if (sandbox->is_updating_network)
        return refuse(peer, CONFLICT, "another update of this sandbox's network is in progress");
    if (sandbox->network_cost >= COST_MAX)
        return refuse(peer, TOO_MANY, "this sandbox's network has been updated too often");

    struct network_update *update = xalloc(sizeof *update);
    *update = (struct network_update){{-1}, json_incref(narrowing)};
    sandbox->network_cost += MAX(json_array_size(json_object_get(narrowing, "deny")), LEAST_COST);
    sandbox->is_updating_network = true;
    peer->request.job = update;
    peer->request.step = await_supervisor;
    peer->request.drop = drop_update;
    peer->request.outlasts_client = true;

    int connection = sandbox_send_narrowing(sandbox, narrowing);
    if (connection < 0 || loop_watch(&update->supervisor, connection, &peer->task) < 0)
        return refuse_as(peer, BROKEN);
    return 0;
}
