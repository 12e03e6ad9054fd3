#include "workspace/sync/watch.h"

#include "lib/base/clock.h"

#include <errno.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    EVENTS = IN_ATTRIB | IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MODIFY | IN_MOVE,
    READ_EVERY_MS = 10, /* a build sends thousands of events in that time */
    /* A write through a memory map sends no event. This rest keeps an idle box under 0.1% of a
       core. */
    IDLE_MS = 30 * 1000,
    IDLE_REST = 1000,
    UNWATCHED_MS = 500,
    UNWATCHED_REST = 20,
};

static int64_t ms_to_ns(int ms)
{
    return (int64_t)ms * NS_PER_MS;
}

void watch_open(struct folder_watch *watch)
{
    *watch = (struct folder_watch){inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    watch->is_incomplete = watch->fd < 0;
    watch_note_event(watch);
}

void watch_note_event(struct folder_watch *watch)
{
    watch->last_ns = clock_ns();
    watch->first_ns = watch->first_ns ?: watch->last_ns;
}

void watch_folder(struct folder_watch *watch, const char *path)
{
    int number = inotify_add_watch(watch->fd, path, EVENTS | IN_ONLYDIR | IN_EXCL_UNLINK);

    watch->is_incomplete |= number < 0 && (errno == ENOSPC || errno == ENOMEM);
    if (number <= watch->highest)
        return;
    watch->highest = number;
    watch_note_event(watch);
}

static bool drain(const struct folder_watch *watch)
{
    char events[64 << 10];
    bool any = false;

    for (ssize_t got = sizeof events; got > (ssize_t)sizeof events / 2; any |= got > 0)
        got = read(watch->fd, events, sizeof events);
    return any;
}

static int on_events(void *watch, const struct pollfd *wait __attribute__((unused)))
{
    if (drain(watch))
        watch_note_event(watch);
    return 0;
}

void watch_poll(struct folder_watch *watch, struct poller *poller)
{
    int64_t next_ns = watch->last_ns + ms_to_ns(READ_EVERY_MS);

    if (clock_ns() < next_ns)
        poller_deadline(poller, next_ns);
    else
        poller_add(poller, watch->fd, POLLIN, on_events, watch);
}

int64_t watch_begin_scan(struct folder_watch *watch)
{
    drain(watch);
    watch->first_ns = 0;
    return clock_ns();
}

void watch_end_scan(struct folder_watch *watch, int64_t began_ns)
{
    watch->scanned_ns = clock_ns();
    watch->cost_ns = watch->scanned_ns - began_ns;
}

int64_t watch_due_ns(const struct folder_watch *watch, struct pace pace)
{
    int64_t longest_ns = ms_to_ns(pace.longest_ms);

    if (!watch->first_ns && watch->is_incomplete)
        return watch->scanned_ns +
               MAX(ms_to_ns(MAX(UNWATCHED_MS, pace.quiet_ms)), UNWATCHED_REST * watch->cost_ns);
    if (!watch->first_ns)
        return watch->scanned_ns + MAX(ms_to_ns(IDLE_MS), IDLE_REST * watch->cost_ns);
    return MIN(watch->first_ns + longest_ns, MAX(watch->last_ns + ms_to_ns(pace.quiet_ms),
                                                 watch->scanned_ns + pace.rest * watch->cost_ns));
}
