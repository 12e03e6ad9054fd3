/* A fork is a snapshot that no client sees, and sandboxes that start from it. */
#include "frontends/serve/admission.h"
#include "frontends/serve/creation.h"
#include "frontends/serve/handlers.h"
#include "frontends/serve/mcp_relay.h"
#include "frontends/serve/message.h"
#include "frontends/serve/reply.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"

enum { FORKS_MAX = 100 };

struct forking {
    struct snapshot *snapshot; /* until the children have it */
    size_t count;
    struct fork_child {
        struct sandbox *sandbox;
        json_t *error;
    } children[FORKS_MAX];
};

static void drop_forking(struct peer *peer)
{
    AUTO_FREE struct forking *forking = peer->request.job;

    snapshot_release(forking->snapshot);
    for (size_t i = 0; i < forking->count; i++) {
        if (forking->children[i].sandbox)
            creation_drop(forking->children[i].sandbox);
        json_decref(forking->children[i].error);
    }
}

static void note_error(struct peer *peer, struct fork_child *child)
{
    AUTO_FREE char *message = text_escape(error_text());

    child->error = json_pack("{s{si so}}", "error", "code", peer->request.fault ?: BAD_REQUEST,
                             "message", json_bytes(message));
    peer->request.fault = 0;
    buffer_free(&peer->request.fields);
}

static struct sandbox *start_child(const struct sandbox *parent, struct snapshot *snapshot)
{
    struct sandbox *child =
        sandbox_make(parent->tenant, parent->template, json_copy(parent->options));

    child->metadata = json_copy(parent->metadata);
    json_object_del(child->metadata, MCP_SESSION_KEY);
    child->network = json_incref(parent->network);
    child->internet = parent->internet;
    child->on_expire = parent->on_expire;
    child->resumes_on_use = parent->resumes_on_use;
    sandbox_start(child, snapshot);
    return child;
}

static void start_children(struct peer *peer, struct forking *forking)
{
    for (struct fork_child *child = forking->children; child < forking->children + forking->count;
         child++) {
        if (creation_charge(peer, peer->request.sandbox->template, true) < 0) {
            note_error(peer, child);
            continue;
        }
        child->sandbox = start_child(peer->request.sandbox, forking->snapshot);
        child->sandbox->creator = &peer->task;
    }
    snapshot_release(take(&forking->snapshot));
}

static int reply_with_children(struct peer *peer, struct forking *forking)
{
    json_t *results = json_array();

    for (struct fork_child *child = forking->children; child < forking->children + forking->count;
         child++) {
        if (!child->error && creation_hand_over(peer, child->sandbox) < 0)
            note_error(peer, child);
        json_array_append_new(
            results,
            json_incref(child->error)
                ?: json_pack("{so}", "sandbox", api_describe_with_tokens(peer, child->sandbox)));
    }
    return reply_json(peer, CREATED, results);
}

static int await_forks(struct peer *peer)
{
    struct forking *forking = peer->request.job;
    bool are_done = true;

    peer->quiet_ticks = 0;
    if (peer->watch.hung_up || (forking->snapshot && forking->snapshot->source))
        return 0;
    if (forking->snapshot && forking->snapshot->failure)
        return peer->request.sandbox->phase == SANDBOX_READY
                   ? refuse(peer, BROKEN, "%s", forking->snapshot->failure)
                   : refuse(peer, NOT_FOUND, BOX_HAS_ENDED);
    if (forking->snapshot)
        start_children(peer, forking);
    for (struct fork_child *child = forking->children; child < forking->children + forking->count;
         child++) {
        int has_started = child->error ? 1 : creation_await(peer, child->sandbox);

        if (has_started < 0)
            note_error(peer, child);
        are_done &= has_started != 0;
    }
    return are_done ? reply_with_children(peer, forking) : 0;
}

int api_fork(struct peer *peer)
{
    int64_t count = 1;

    if (message_number(peer->request.message, "count", FORKS_MAX, &count) < 0 ||
        api_read_timeout(peer, peer->request.sandbox->template, &(int64_t){0}) < 0)
        return -1;
    if (!count)
        return fail("`count` must be at least 1");
    if (admission_admit(peer,
                        amounts_add((struct amounts){0}, peer->request.sandbox->template->needs,
                                    (uint64_t)count)) < 0)
        return -1;

    struct forking *forking = peer->request.job = xalloc(sizeof *forking);
    forking->snapshot = snapshot_begin(peer->request.sandbox);
    forking->count = (size_t)count;
    peer->request.step = await_forks;
    peer->request.drop = drop_forking;
    return 0;
}
