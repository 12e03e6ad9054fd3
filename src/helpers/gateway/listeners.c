#include "helpers/gateway/listeners.h"

#include "helpers/gateway/connection.h"
#include "helpers/gateway/dns.h"
#include "helpers/gateway/refusals.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"

#include <linux/sock_diag.h>

enum { SERVED_IN_A_TURN = 64, WAITING_MAX = 4096, RETRY_MS = 100 };

struct door {
    struct task task;
    struct watch watch;
    int type, protocol;
    struct door *next;
};

static struct door *doors;

/* False if nothing waits. */
static bool serve(struct door *door)
{
    if (door->type != SOCK_STREAM)
        return door->type == SOCK_RAW ? refusals_read(door->watch.fd, door->protocol)
                                      : dns_serve(door->watch.fd);

    int fd = accept4(door->watch.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    /* With no descriptor to spare, nothing would announce the waiting one again. */
    task_allow(&door->task, fd < 0 && errno != EAGAIN ? RETRY_MS : 0);
    if (fd >= 0)
        connection_accept(fd);
    return fd >= 0;
}

static void run(struct task *task)
{
    for (int served = 0; served < SERVED_IN_A_TURN; served++)
        if (!serve((struct door *)task))
            return;
    loop_wake(task);
}

int doors_add(int fd)
{
    struct door *door = xalloc(sizeof *door);

    door->next = doors;
    doors = door;
    loop_add(&door->task, run);
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &door->type, &(socklen_t){sizeof(int)}) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &door->protocol, &(socklen_t){sizeof(int)}) < 0 ||
        loop_watch(&door->watch, fd, &door->task) < 0)
        return fail_errno("cannot watch the box's network");
    return 0;
}

void doors_catch_up(void)
{
    for (struct door *door = doors; door; door = door->next)
        for (int served = 0; served < WAITING_MAX && serve(door); served++)
            continue;
}

void doors_finish(void)
{
    for (struct door *door = doors; door; door = door->next) {
        uint32_t counts[SK_MEMINFO_VARS] = {0};

        while (serve(door))
            continue;
        getsockopt(door->watch.fd, SOL_SOCKET, SO_MEMINFO, counts, &(socklen_t){sizeof counts});
        if (door->type != SOCK_STREAM) /* a client sends a dropped SYN again */
            report_lost(door->type == SOCK_RAW ? EVENT_CONNECT : EVENT_DNS,
                        counts[SK_MEMINFO_DROPS]);
    }
}
