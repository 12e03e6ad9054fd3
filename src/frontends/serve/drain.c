#include "frontends/serve/drain.h"

#include "frontends/serve/admission.h"
#include "frontends/serve/builds/build.h"
#include "frontends/serve/mcp_relay.h"
#include "frontends/serve/metrics.h"
#include "frontends/serve/sandbox_note.h"
#include "frontends/serve/server.h"
#include "frontends/serve/shared/upkeep.h"
#include "lib/base/clock.h"
#include "lib/base/say.h"

enum { RECHECK_MS = 50, RETRY_MS = 1000, ATTEMPTS_MAX = 3 };

/* A router that polls must see the server empty, or it would take its boxes for lost. */
enum { POLLED_WITHIN_MS = 2000, LINGER_MS = 1200 };

static struct task drain_task;
static int64_t waits_until, retry_due, stop_due;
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
           (sandbox->state == BOX_IS_SAVED ? server.config.is_sharing
                                           : sandbox->drain_attempts < ATTEMPTS_MAX);
}

static bool is_any(bool (*holds)(const struct sandbox *sandbox))
{
    const struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &sandboxes, in_all)
        if (holds(sandbox))
            return true;
    return false;
}

/*
 * The client of an MCP session has no way to resume its sandbox. One that counts on a timeout will
 * never kill it.
 */
static void save(struct sandbox *sandbox)
{
    if (sandbox->drain_attempts++ && sandbox->failure)
        say_problem("sandbox %s was not paused: %s", sandbox->id, sandbox->failure);
    if (json_object_get(sandbox->metadata, MCP_SESSION_KEY))
        sandbox->resumes_on_use = true;
    if (!sandbox_is_paused(sandbox) && sandbox->on_expire == EXPIRE_STOP)
        sandbox->still_ends = sandbox->ends;
    (void)sandbox_write_note(sandbox);
    sandbox_pause(sandbox, false);
    loop_wake(&sandbox->task);
}

static void begin_move(struct sandbox *sandbox)
{
    sandbox->is_leaving = true;
    shared_begin(&sandbox->move, &sandbox->task, SHARED_MOVE, sandbox->id,
                 json_pack("{ss ss}", "tenant", sandbox->tenant->name, "id", sandbox->id));
}

static void follow_move(struct sandbox *sandbox)
{
    int has_ended = shared_poll(&sandbox->move, NULL);

    sandbox->has_move_failed = has_ended < 0;
    metrics.boxes_moved += has_ended > 0;
    if (has_ended)
        (has_ended > 0 ? sandbox_let_go : sandbox_wake_all)(sandbox);
}

void drain_step(struct sandbox *sandbox)
{
    if (sandbox->move.job)
        follow_move(sandbox);
    if (!sandbox_is_listed(sandbox) || sandbox_is_changing(sandbox) || !is_unfinished(sandbox))
        return;
    if (sandbox->state != BOX_IS_SAVED && server.drain == DRAIN_SAVING)
        save(sandbox);
    else if (sandbox->state == BOX_IS_SAVED && !sandbox->has_move_failed)
        begin_move(sandbox);
}

static void retry_moves(void)
{
    struct sandbox *sandbox;

    retry_due = loop_now() + (int64_t)RETRY_MS * NS_PER_MS;
    TAILQ_FOREACH (sandbox, &sandboxes, in_all)
        if (sandbox->has_move_failed) {
            sandbox->has_move_failed = false;
            loop_wake(&sandbox->task);
        }
}

static void run(struct task *task)
{
    bool is_polled = loop_now() - admission_last_polled() < (int64_t)POLLED_WITHIN_MS * NS_PER_MS;

    task_set_timeout(task, RECHECK_MS);
    if (loop_now() >= retry_due)
        retry_moves();
    if (server.drain == DRAIN_WAITING &&
        (loop_now() >= waits_until || !(is_any(is_at_work) || builds_are_under_way()))) {
        server.drain = DRAIN_SAVING;
        loop_wake_all();
    }
    if (server.drain != DRAIN_SAVING || is_any(is_unfinished) || shared_count_claims())
        stop_due = 0; /* a claim may yet bring a box */
    else if (!stop_due)
        stop_due = loop_now() + (is_polled ? (int64_t)LINGER_MS * NS_PER_MS : 0);
    if (server.is_stopping || (stop_due && loop_now() >= stop_due && upkeep_finish())) {
        loop_remove(task);
        if (metrics.boxes_moved)
            say("moved sandboxes (%ju) to the shared store", (uintmax_t)metrics.boxes_moved);
        if (!server.is_stopping)
            on_drained();
    }
}

bool drain_advance(void (*when_drained)(void))
{
    if (server.is_stopping || server.config.drain_s <= 0)
        return false;
    if (server.drain) {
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
