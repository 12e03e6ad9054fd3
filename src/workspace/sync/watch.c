#include "workspace/sync/watch.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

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
    *watch = (struct folder_watch){inotify_init1(IN_NONBLOCK | IN_CLOEXEC), json_object(),
                                   json_object()};
    watch->is_incomplete = watch->fd < 0;
    watch_note_event(watch);
}

void watch_note_event(struct folder_watch *watch)
{
    watch->last_ns = clock_ns();
    watch->first_ns = watch->first_ns ?: watch->last_ns;
}

void watch_note_change(struct folder_watch *watch, const char *folder)
{
    watch_note_event(watch);
    if (json_object_get(watch->changed, folder))
        return;

    AUTO_FREE char *parent = path_parent(folder);
    json_object_set_new_nocheck(watch->changed, folder, json_true());
    if (!text_is(parent, folder))
        watch_note_change(watch, parent);
}

bool watch_folder(struct folder_watch *watch, const char *path, const char *name)
{
    int number = inotify_add_watch(watch->fd, path, EVENTS | IN_ONLYDIR | IN_EXCL_UNLINK);

    watch->is_incomplete |= number < 0 && (errno == ENOSPC || errno == ENOMEM);
    if (number < 0)
        return false;

    AUTO_FREE char *key = xformat("%d", number);
    json_auto_t *value = json_bytes(name);
    if (json_equal(json_object_get(watch->folders, key), value))
        return true;
    json_object_set(watch->folders, key, value);
    watch_note_change(watch, name);
    return false;
}

static void take_event(struct folder_watch *watch, const struct inotify_event *event)
{
    AUTO_FREE char *key = xformat("%d", event->wd);
    AUTO_FREE char *folder = json_to_bytes(json_object_get(watch->folders, key));

    watch->needs_whole |= !folder && !(event->mask & IN_IGNORED);
    if (event->mask & IN_IGNORED)
        json_object_del(watch->folders, key);
    watch->has_news = true;
    watch_note_change(watch, folder ?: "/");
}

bool watch_read(struct folder_watch *watch)
{
    char events[64 << 10] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t got = sizeof events;

    for (int last = 0; got > (ssize_t)sizeof events / 2;) {
        got = read(watch->fd, events, sizeof events);
        for (ssize_t at = 0; at < got;) {
            const struct inotify_event *event = (const void *)(events + at);

            if (event->wd != last || (event->mask & IN_IGNORED))
                take_event(watch, event);
            last = event->wd;
            at += (ssize_t)(sizeof *event + event->len);
        }
    }
    return watch->first_ns;
}

static int on_events(void *watch, const struct pollfd *wait __attribute__((unused)))
{
    watch_read(watch);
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

json_t *watch_begin_scan(struct folder_watch *watch, enum scan_extent extent)
{
    watch_read(watch);

    json_auto_t *changed = watch->changed;
    bool is_whole = extent == SCAN_WHOLE || watch->is_incomplete || watch->needs_whole ||
                    !watch->whole_ns || clock_ns() - watch->whole_ns >= ms_to_ns(IDLE_MS);
    watch->changed = json_object();
    watch->first_ns = 0;
    watch->needs_whole = false;
    if (is_whole)
        watch->whole_ns = clock_ns();
    return is_whole ? NULL : json_incref(changed);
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
