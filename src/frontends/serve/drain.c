#include "frontends/serve/drain.h"

#include "frontends/serve/builds/build.h"
#include "frontends/serve/server.h"
#include "lib/base/clock.h"
#include "lib/base/say.h"

enum { RECHECK_MS = 50, ATTEMPTS_MAX = 3 };

static struct task drain_task;
static int64_t waits_until;
static void (*on_drained)(void);

/* Nobody will miss one that an MCP client has opened only to see whether the server is there. */
static bool is_at_work(const struct sandbox *sandbox)
{
    return sandbox->phase <= SANDBOX_READY && !sandbox->is_unused &&
           (!sandbox_is_paused(sandbox) || sandbox_is_changing(sandbox));
}

static bool is_unfinished(const struct sandbox *sandbox)
{
    if (sandbox->phase != SANDBOX_READY)
        return sandbox->phase != SANDBOX_GONE;
    return sandbox_is_changing(sandbox) ||
           (sandbox->state != BOX_IS_SAVED && sandbox->drain_attempts < ATTEMPTS_MAX);
}

static bool is_any(bool (*holds)(const struct sandbox *sandbox))
{
    const struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &sandboxes, in_all)
        if (holds(sandbox))
            return true;
    return false;
}

void drain_step(struct sandbox *sandbox)
{
    if (server.drain != DRAIN_SAVING || !sandbox_is_listed(sandbox) ||
        sandbox_is_changing(sandbox) || !is_unfinished(sandbox))
        return;
    if (sandbox->drain_attempts++ && sandbox->failure)
        say_problem("sandbox %s was not paused: %s", sandbox->id, sandbox->failure);
    sandbox_pause(sandbox, false);
    loop_wake(&sandbox->task);
}

static void run(struct task *task)
{
    task_set_timeout(task, RECHECK_MS);
    if (server.drain == DRAIN_WAITING &&
        (loop_now() >= waits_until || !(is_any(is_at_work) || builds_are_under_way()))) {
        server.drain = DRAIN_SAVING;
        loop_wake_all();
    }
    if (server.is_stopping || (server.drain == DRAIN_SAVING && !is_any(is_unfinished))) {
        loop_remove(task);
        if (!server.is_stopping)
            on_drained();
    }
}

bool drain_advance(void (*when_drained)(void))
{
    if (server.is_stopping || server.drain == DRAIN_SAVING || server.config.drain_s <= 0)
        return false;
    if (server.drain == DRAIN_WAITING) {
        waits_until = 0;
        return true;
    }
    say("draining: it takes no new sandboxes, and pauses those that still run in %.0f s",
        server.config.drain_s);
    server.drain = DRAIN_WAITING;
    on_drained = when_drained;
    waits_until = loop_now() + (int64_t)(server.config.drain_s * NS_PER_S);
    loop_add(&drain_task, run);
    loop_wake_all();
    return true;
}
