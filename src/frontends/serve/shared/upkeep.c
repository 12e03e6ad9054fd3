#include "frontends/serve/shared/upkeep.h"

#include "frontends/serve/server.h"
#include "frontends/serve/shared/jobs.h"
#include "lib/base/clock.h"

enum { TICK_MS = 1000, RETRY_S = 10, SWEEP_S = 60 * 60 };

static struct task upkeep_task;
static struct shared_wait copying, sweeping;
static bool has_ended_runs;
static int64_t copy_due, sweep_due;
static size_t next_tenant; /* to be listed, so that copies of deleted snapshots are removed */

static void copy_records(void)
{
    if (shared_poll(&copying, NULL) < 0) {
        has_ended_runs = true;
        copy_due = loop_now() + (int64_t)(server.drain ? 1 : RETRY_S) * NS_PER_S;
    }
    if (copying.job || !has_ended_runs || loop_now() < copy_due)
        return;
    has_ended_runs = false;
    copy_due = server.drain ? 0 : loop_now() + (int64_t)TICK_MS * NS_PER_MS;
    shared_begin(&copying, &upkeep_task, SHARED_COPY_RECORDS, NULL, json_object());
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
    copy_records();
    sweep_store();
}

void upkeep_begin(void)
{
    if (!server.config.is_sharing)
        return;
    if (!upkeep_task.run)
        loop_add(&upkeep_task, run);
    has_ended_runs = true;
    sweep_due = 0;
    loop_wake(&upkeep_task);
}

void upkeep_note_ended_run(void)
{
    has_ended_runs = server.config.is_sharing;
}

bool upkeep_finish(void)
{
    if (has_ended_runs)
        loop_wake(&upkeep_task);
    return !has_ended_runs && !copying.job;
}
