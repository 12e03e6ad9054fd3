/* The file operation `watch`, on inotify. */
#include "guest/file_op.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/copy_stream.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

static const struct {
    uint32_t mask;
    enum entry_change change;
} changes[] = {
    {IN_CREATE | IN_MOVED_TO, CHANGE_CREATED},
    {IN_MODIFY, CHANGE_WRITTEN},
    {IN_DELETE, CHANGE_REMOVED},
    {IN_MOVED_FROM, CHANGE_MOVED_AWAY},
    {IN_ATTRIB, CHANGE_ATTRIBUTES},
};

struct watcher {
    const char *top;
    bool is_recursive, is_started;
    int fd;
    char **folders; /* by the number of the watch */
    size_t count;
};

static int write_change(const struct watcher *watcher, const char *path, enum entry_change change)
{
    struct stat status = {0};
    const char *name = change == CHANGE_WATCHING ? path : path_within(path, watcher->top) ?: "";

    lstat(path, &status);
    return entry_describe(STDOUT_FILENO, name, path, &status, change);
}

/* What was made in a new folder before that could be watched is reported here. */
static int watch_one(FTS *tree, FTSENT *file, void *context)
{
    struct watcher *watcher = context;
    uint32_t mask = IN_ONLYDIR;

    if (watcher->is_started && file->fts_level &&
        write_change(watcher, file->fts_path, CHANGE_CREATED) < 0)
        return -1;
    if (file->fts_info != FTS_D && (file->fts_level || watcher->is_started))
        return 0;
    if (!watcher->is_recursive)
        fts_set(tree, file, FTS_SKIP);
    for (size_t i = 0; i < COUNT(changes); i++)
        mask |= changes[i].mask;

    int number = inotify_add_watch(watcher->fd, file->fts_path, mask);
    if (number < 0)
        return errno != ENOSPC && watcher->count ? 0
                                                 : fail_errno("cannot watch %s", file->fts_path);
    for (; watcher->count <= (size_t)number; watcher->folders[watcher->count++] = NULL)
        watcher->folders = xgrow(watcher->folders, watcher->count, sizeof *watcher->folders);
    free(watcher->folders[number]);
    watcher->folders[number] = xstrdup(file->fts_path);
    return 0;
}

static int on_event(struct watcher *watcher, const struct inotify_event *event)
{
    errno = EOVERFLOW;
    if (event->mask & IN_Q_OVERFLOW)
        return fail("%s changes faster than it can be watched", watcher->top);
    if ((size_t)event->wd >= watcher->count || !watcher->folders[event->wd])
        return 0;
    errno = ENOENT;
    if (event->mask & IN_IGNORED && text_is(watcher->folders[event->wd], watcher->top))
        return fail("%s was removed, which ends its watch", watcher->top);
    if (!event->len)
        return 0;

    AUTO_FREE char *path = path_join(watcher->folders[event->wd], event->name);
    for (size_t i = 0; i < COUNT(changes); i++)
        if (event->mask & changes[i].mask && write_change(watcher, path, changes[i].change) < 0)
            return -1;
    if (watcher->is_recursive && event->mask & IN_ISDIR && event->mask & changes->mask)
        return walk_paths(path, watch_one, watcher);
    return 0;
}

/* Only those that wait now, so that it ends even while changes keep coming. */
static int take_events(struct watcher *watcher)
{
    static char events[16 << 10] __attribute__((aligned(__alignof__(struct inotify_event))));
    int waiting = 0;

    ioctl(watcher->fd, FIONREAD, &waiting);
    do {
        ssize_t got = read(watcher->fd, events, sizeof events);

        if (got <= 0)
            return errno == EAGAIN ? 0 : fail_errno("cannot watch %s", watcher->top);
        for (const char *at = events; at < events + got;) {
            const struct inotify_event *event = (const void *)at;

            if (on_event(watcher, event) < 0)
                return -1;
            at += sizeof *event + event->len;
        }
        waiting -= (int)got;
    } while (waiting > 0);
    return 0;
}

int file_watch(const char *path, const char *recursive)
{
    static struct watcher watcher;

    watcher = (struct watcher){path, text_is(recursive, "1"),
                               .fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)};
    if (watcher.fd < 0)
        return fail_errno("cannot watch %s", path);
    if (walk_paths(path, watch_one, &watcher) < 0 ||
        write_change(&watcher, path, CHANGE_WATCHING) < 0)
        return -1;
    watcher.is_started = true;
    for (struct pollfd waits[] = {{STDIN_FILENO, POLLIN}, {watcher.fd, POLLIN}};;) {
        if (TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), -1)) < 0)
            return fail_errno("cannot watch %s", path);

        bool is_asked = waits->revents && read(STDIN_FILENO, &(char){0}, 1) > 0;
        if (waits->revents && !is_asked)
            waits->fd = -1;
        if (take_events(&watcher) < 0 ||
            (is_asked && write_change(&watcher, path, CHANGE_CAUGHT_UP) < 0))
            return -1;
    }
}
