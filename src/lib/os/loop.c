#include "lib/os/loop.h"

#include "lib/base/clock.h"
#include "lib/base/scope.h"

#include <sys/epoll.h>
#include <sys/param.h>

/* So work that passes from task to task needs no system call at each step. */
enum { ROUNDS_IN_A_TURN = 3 };

TAILQ_HEAD(tasks, task);

static struct tasks all = TAILQ_HEAD_INITIALIZER(all), queue = TAILQ_HEAD_INITIALIZER(queue);
static size_t queued;
static int epoll;
static int64_t now, next_deadline = INT64_MAX; /* a lower bound on the tasks' deadlines */
static int64_t shutdown_deadline = INT64_MAX;

int loop_open(void)
{
    now = clock_ns();
    return epoll = epoll_create1(EPOLL_CLOEXEC);
}

int64_t loop_now(void)
{
    return now;
}

void loop_wake(struct task *task)
{
    if (task->queued)
        return;
    task->queued = true;
    queued++;
    TAILQ_INSERT_TAIL(&queue, task, in_queue);
}

static void unqueue(struct task *task)
{
    if (!task->queued)
        return;
    task->queued = false;
    queued--;
    TAILQ_REMOVE(&queue, task, in_queue);
}

void loop_wake_all(void)
{
    struct task *task;

    TAILQ_FOREACH (task, &all, in_all)
        loop_wake(task);
}

void loop_add(struct task *task, void (*run)(struct task *task))
{
    task->run = run;
    TAILQ_INSERT_TAIL(&all, task, in_all);
    loop_wake(task);
}

void loop_remove(struct task *task)
{
    unqueue(task);
    TAILQ_REMOVE(&all, task, in_all);
}

int loop_watch(struct watch *watch, int fd, struct task *task)
{
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {.ptr = watch}};

    *watch = (struct watch){fd, task};
    return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
}

/* Closing is not enough: events keep coming while the process that sent the socket has a copy. */
void loop_unwatch(struct watch *watch)
{
    if (watch->fd >= 0)
        epoll_ctl(epoll, EPOLL_CTL_DEL, watch->fd, NULL);
    fd_close(&watch->fd);
}

void task_set_timeout(struct task *task, int64_t milliseconds)
{
    task->deadline = milliseconds ? now + milliseconds * NS_PER_MS : 0;
    if (milliseconds)
        next_deadline = MIN(next_deadline, task->deadline);
}

bool task_timed_out(const struct task *task)
{
    return (task->deadline && task->deadline <= now) || shutdown_deadline <= now;
}

void loop_set_shutdown_deadline(int64_t milliseconds)
{
    shutdown_deadline = now + milliseconds * NS_PER_MS;
    next_deadline = MIN(next_deadline, shutdown_deadline);
}

static void wake_expired(void)
{
    struct task *task;

    next_deadline = shutdown_deadline;
    TAILQ_FOREACH (task, &all, in_all)
        if (task_timed_out(task))
            loop_wake(task);
        else if (task->deadline)
            next_deadline = MIN(next_deadline, task->deadline);
}

void loop_turn(void)
{
    struct epoll_event events[128];
    int timeout = queued                       ? 0
                  : next_deadline == INT64_MAX ? -1
                                               : (int)(MAX(next_deadline - now, 0) / NS_PER_MS) + 1;
    int count = epoll_wait(epoll, events, COUNT(events), timeout);

    now = clock_ns();
    for (int i = 0; i < count; i++) {
        struct watch *watch = events[i].data.ptr;

        watch->hung_up |= (events[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
        watch->readable |= (events[i].events & EPOLLIN) || watch->hung_up;
        watch->writable |= (events[i].events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) != 0;
        loop_wake(watch->task);
    }
    if (next_deadline <= now)
        wake_expired();
    /* A task that is woken meanwhile waits for the next round, so none can starve the others. */
    for (int round = 0; round < ROUNDS_IN_A_TURN; round++)
        for (size_t left = queued; left && queued; left--) {
            struct task *task = TAILQ_FIRST(&queue);

            unqueue(task);
            task->run(task);
        }
}
