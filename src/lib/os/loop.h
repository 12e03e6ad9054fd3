/*
 * The event loop of a single-threaded server. A task is run when one of its sockets changes, its
 * deadline passes or something wakes it. It does what it can without blocking, and must tolerate
 * being run with nothing to do. Events only set flags, and tasks run afterwards, so a task may free
 * itself.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct task {
    void (*run)(struct task *task);
    int64_t deadline; /* or 0 */
    bool queued;
    TAILQ_ENTRY(task) in_all, in_queue;
};

/* The loop sets the flags, and whoever meets EAGAIN clears one. */
struct watch {
    int fd;
    struct task *task;
    bool readable, writable;
    bool hung_up; /* if set, a short read is followed by EOF with no new event */
};

/* The result of one step of a task. */
enum progress { STALLED, MOVED, FINISHED };

int loop_open(void);
void loop_turn(void); /* waits for something to do, and does it */
int64_t loop_now(void);

void loop_add(struct task *task, void (*run)(struct task *task));
void loop_remove(struct task *task);
int loop_watch(struct watch *watch, int fd, struct task *task);
void loop_unwatch(struct watch *watch); /* and closes its descriptor */

void loop_wake(struct task *task);
void loop_wake_all(void);

void task_set_timeout(struct task *task, int64_t milliseconds); /* from now; 0 for no deadline */
bool task_timed_out(const struct task *task);

/* Once that time has passed, every task is past its deadline. */
void loop_set_shutdown_deadline(int64_t milliseconds);
