#include "frontends/serve/pausing.h"

#include "frontends/serve/admission.h"
#include "frontends/serve/creation.h"
#include "frontends/serve/handlers.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/routes.h"
#include "frontends/serve/server.h"
#include "lib/base/clock.h"

#include <sys/param.h>

int sandbox_refuse_gone(struct peer *peer)
{
    enum status status = routes_is_for_api(peer) ? NOT_FOUND : BOX_GONE;

    return peer->request.sandbox->is_leaving
               ? refuse_missing(peer, status, "the sandbox has left this server")
               : refuse(peer, status, BOX_HAS_ENDED);
}

int sandbox_await_settled(struct peer *peer)
{
    const struct sandbox *sandbox = peer->request.sandbox;

    if (sandbox->phase > SANDBOX_READY)
        return sandbox_refuse_gone(peer);
    if (sandbox->startup || sandbox->snapshots || sandbox->launch || sandbox->move.job)
        peer->quiet_ticks = 0;
    return sandbox->phase == SANDBOX_READY && !sandbox_is_changing(sandbox);
}

static int resume(struct peer *peer, int64_t timeout_s)
{
    if (server.is_stopping || server.drain == DRAIN_SAVING)
        return admission_admit(peer, (struct amounts){0});
    peer->request.sandbox->room_held_until = 0;
    if (peer->request.sandbox->state == BOX_IS_SAVED &&
        creation_charge(peer, peer->request.sandbox->template, false) < 0)
        return -1;
    peer->request.has_resumed = true;
    sandbox_resume(peer->request.sandbox, timeout_s);
    return 0;
}

int sandbox_await_running(struct peer *peer)
{
    const struct sandbox *sandbox = peer->request.sandbox;
    int is_settled = sandbox_await_settled(peer);

    if (is_settled <= 0)
        return is_settled;
    if (peer->request.has_resumed && sandbox->failure)
        return refuse(peer, BROKEN, "%s", sandbox->failure);
    if (!sandbox_is_paused(sandbox))
        return 1;
    if (!sandbox->resumes_on_use || sandbox->was_saved_on_request || peer->request.has_resumed)
        return refuse(peer, routes_is_for_api(peer) ? CONFLICT : BOX_GONE,
                      BOX_IS_PAUSED "; connect to it to resume it");
    return resume(peer, MAX(sandbox->timeout_ms / 1000, DEFAULT_TIMEOUT_S));
}

static int await_pause(struct peer *peer)
{
    const struct sandbox *sandbox = peer->request.sandbox;

    peer->quiet_ticks = 0;
    if (sandbox->phase != SANDBOX_READY)
        return refuse(peer, NOT_FOUND, BOX_HAS_ENDED);
    if (sandbox->change.fd >= 0)
        return 0;
    return sandbox->failure ? refuse(peer, BROKEN, "%s", sandbox->failure)
                            : reply_json(peer, NO_CONTENT, NULL);
}

/* A sandbox that is paused with its memory can still give that up. */
int api_pause(struct peer *peer)
{
    struct sandbox *sandbox = peer->request.sandbox;
    const json_t *memory = json_object_get(peer->request.message, "memory");

    if (memory && !json_is_boolean(memory) && !json_is_null(memory))
        return fail("`memory` takes true or false");
    if (sandbox->state == BOX_IS_SAVED || (sandbox_is_paused(sandbox) && !json_is_false(memory)))
        return refuse(peer, CONFLICT, BOX_IS_PAUSED " already");
    sandbox->was_saved_on_request = json_is_false(memory);
    sandbox_pause(sandbox, !json_is_false(memory));
    peer->request.step = await_pause;
    return 0;
}

static int await_resume(struct peer *peer)
{
    int is_running = sandbox_await_running(peer);

    return is_running <= 0 ? is_running : api_reply_with_tokens(peer, CREATED);
}

int api_resume(struct peer *peer)
{
    struct sandbox *sandbox = peer->request.sandbox;
    const json_t *auto_pause = json_object_get(peer->request.message, "autoPause");
    int64_t seconds;

    if (!sandbox_is_paused(sandbox))
        return refuse(peer, CONFLICT, "the sandbox is running already");
    if (api_read_timeout(peer, sandbox->template, &seconds) < 0)
        return -1;
    if (json_is_boolean(auto_pause) &&
        json_is_true(auto_pause) != (sandbox->on_expire != EXPIRE_STOP))
        return fail("autoPause can be set only when a sandbox is created");
    peer->request.step = await_resume;
    return resume(peer, MAX(seconds, 1));
}

/* To connect never shortens the timeout. */
int api_connect(struct peer *peer)
{
    struct sandbox *sandbox = peer->request.sandbox;
    int64_t seconds;

    if (sandbox_is_paused(sandbox))
        return api_resume(peer);
    if (api_read_timeout(peer, sandbox->template, &seconds) < 0)
        return -1;
    if (loop_now() + seconds * NS_PER_S > sandbox->ends)
        sandbox_set_timeout(sandbox, (double)seconds);
    return api_reply_with_tokens(peer, OK);
}
