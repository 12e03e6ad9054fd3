#include "frontends/serve/shared/upkeep.h"

#include "frontends/serve/server.h"
#include "frontends/serve/shared/jobs.h"
#include "lib/base/clock.h"

enum { TICK_MS = 1000, RETRY_S = 3, SWEEP_S = 60 * 60 };

static struct task upkeep_task;
static struct shared_wait sweeping;
static int64_t sweep_due;
static size_t next_tenant; /* to be listed, so that copies of deleted snapshots are removed */

/* A job that is tried until it succeeds. */
static struct upkeep_job {
    enum shared_job_type type;
    bool is_wanted;
    int64_t due;
    struct shared_wait wait;
} settling = {SHARED_SETTLE}, copying = {SHARED_COPY_RECORDS};

static void follow_upkeep(struct upkeep_job *upkeep)
{
    if (shared_poll(&upkeep->wait, NULL) < 0) {
        upkeep->is_wanted = true;
        upkeep->due = loop_now() + (int64_t)RETRY_S * NS_PER_S;
    }
    if (upkeep->wait.job || !upkeep->is_wanted || loop_now() < upkeep->due)
        return;
    upkeep->is_wanted = false;
    upkeep->due = server.drain ? 0 : loop_now() + (int64_t)TICK_MS * NS_PER_MS;
    shared_begin(&upkeep->wait, &upkeep_task, upkeep->type, NULL, json_object());
}

static void sweep_store(void)
{
    if (shared_poll(&sweeping, NULL) == 0 || server.drain)
        return;
    if (loop_now() >= sweep_due) {
        sweep_due = loop_now() + (int64_t)(SWEEP_S / 2 + arc4random_uniform(SWEEP_S)) * NS_PER_S;
        next_tenant = 0;
        shared_begin(&sweeping, &upkeep_task, SHARED_SWEEP, NULL, json_object());
    } else if (next_tenant < server.config.tenant_count) {
        shared_begin(&sweeping, &upkeep_task, SHARED_LIST, "",
                     json_pack("{ss}", "tenant", server.config.tenants[next_tenant++].name));
    }
}

static void run(struct task *task)
{
    task_set_timeout(task, TICK_MS);
    if (server.is_stopping)
        return;
    follow_upkeep(&settling);
    follow_upkeep(&copying);
    sweep_store();
}

void upkeep_begin(void)
{
    if (!server.config.is_sharing)
        return;
    if (!upkeep_task.run)
        loop_add(&upkeep_task, run);
    settling.is_wanted = copying.is_wanted = true;
    sweep_due = 0;
    loop_wake(&upkeep_task);
}

void upkeep_note_ended_run(void)
{
    copying.is_wanted = server.config.is_sharing;
}

void upkeep_note_failed_claim(void)
{
    settling.is_wanted = true;
}

bool upkeep_finish(void)
{
    if (settling.is_wanted || copying.is_wanted)
        loop_wake(&upkeep_task);
    return !settling.is_wanted && !settling.wait.job && !copying.is_wanted && !copying.wait.job;
}
