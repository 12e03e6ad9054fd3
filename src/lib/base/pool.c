#include "lib/base/pool.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/param.h>

enum { TASKS_WITHOUT_THREADS = 64 };

/* With the lock held: runs the first task, or else waits for `change`. */
static void run_or_wait(struct thread_pool *pool, pthread_cond_t *change)
{
    struct pool_task *task = pool->first;

    if (!task) {
        pthread_cond_wait(change, &pool->lock);
        return;
    }
    pool->first = task->next;
    pthread_mutex_unlock(&pool->lock);
    task->run(task);
    pthread_mutex_lock(&pool->lock);
    task->is_pending = false;
    pthread_cond_signal(&pool->done);
}

static void *run_tasks(void *context)
{
    struct thread_pool *pool = context;

    pthread_mutex_lock(&pool->lock);
    while (!pool->is_closing)
        run_or_wait(pool, &pool->added);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* The threads block all signals, so that those reach the owner as before. */
static void start_threads(struct thread_pool *pool)
{
    cpu_set_t cores;
    sigset_t all, earlier;
    int wanted = sched_getaffinity(0, sizeof cores, &cores) < 0 ? 0 : CPU_COUNT(&cores) - 1;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &earlier);
    for (int i = 0; i < MIN(wanted, POOL_THREADS_MAX); i++)
        if (pthread_create(&pool->threads[pool->thread_count], NULL, run_tasks, pool) == 0)
            pool->thread_count++;
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
}

void pool_add(struct thread_pool *pool, struct pool_task *task)
{
    task->next = NULL;
    task->is_pending = true;
    pthread_mutex_lock(&pool->lock);
    *(pool->first ? &pool->last->next : &pool->first) = task;
    pool->last = task;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->added);
    if (++pool->task_count == TASKS_WITHOUT_THREADS)
        start_threads(pool);
}

void pool_wait(struct thread_pool *pool, struct pool_task *task)
{
    int saved = errno;

    pthread_mutex_lock(&pool->lock);
    while (task->is_pending)
        run_or_wait(pool, &pool->done);
    pthread_mutex_unlock(&pool->lock);
    errno = saved;
}

void pool_close(struct thread_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->is_closing = true;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->added);
    while (pool->thread_count)
        pthread_join(pool->threads[--pool->thread_count], NULL);
}
