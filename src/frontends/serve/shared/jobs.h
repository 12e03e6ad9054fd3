/*
 * The frontend's queue of jobs for the shared store (worker.h). Only a few of each kind run at
 * once. Those who want the same thing share a job that has not started, so each sees the store as
 * it was after they asked. A job that has started goes on without them.
 */
#pragma once

#include "frontends/serve/shared/worker.h"
#include "lib/os/loop.h"

/* All zeroes waits for nothing. */
struct shared_wait {
    struct shared_job *job;
    struct task *task; /* is woken when the job has ended */
    LIST_ENTRY(shared_wait) in_job;
};

/* Takes `request`. Jobs of one type, tenant and `subject` are the same; with NULL, none is. */
void shared_begin(struct shared_wait *wait, struct task *task, enum shared_job_type type,
                  const char *subject, json_t *request);

/* Returns 0 until the job has ended. Then it stops waiting, and returns 1 or fails. `result` may be
 * NULL. */
int shared_poll(struct shared_wait *wait, json_t **result);
void shared_cancel(struct shared_wait *wait);

size_t shared_count_claims(void); /* that are running, and may take a box */
size_t shared_count_queued(enum shared_job_type type);

void shared_jobs_end_all(void);
