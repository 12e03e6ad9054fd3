/*
 * A few threads that share out small tasks, for work on many files. They start only once there have
 * been enough tasks to pay for them. The owner runs tasks too whenever it waits, so all is done
 * even if no thread can be started. Only the owner may call these functions, and it must close the
 * pool before it forks.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

enum { POOL_THREADS_MAX = 3 };

/* The first member of a struct that has the task's data. `run` must not set an error message. */
struct pool_task {
    void (*run)(struct pool_task *task);
    struct pool_task *next;
    bool is_pending;
};

struct thread_pool {
    pthread_mutex_t lock;
    pthread_cond_t added, done;
    struct pool_task *first, *last; /* those that nobody has begun */
    size_t task_count, thread_count;
    pthread_t threads[POOL_THREADS_MAX];
    bool is_closing;
};

#define POOL_EMPTY                                                             \
    ((struct thread_pool){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, \
                          PTHREAD_COND_INITIALIZER})

/* The task's data is the pool's until pool_wait has returned for it. */
void pool_add(struct thread_pool *pool, struct pool_task *task);
void pool_wait(struct thread_pool *pool,
               struct pool_task *task); /* at once if it was never added */

/* Ends the threads. Every task must have been waited for. */
void pool_close(struct thread_pool *pool);
