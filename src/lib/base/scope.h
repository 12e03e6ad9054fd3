/* Variables that release what they hold when they go out of scope. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Points `item` at each element of a list that has the members `items` and `count`. */
#define FOREACH(item, list)                                  \
    for (__typeof__(*(list)->items) *(item) = (list)->items; \
         (item) && (item) < (list)->items + (list)->count; (item)++)

#define PRINTF(text, first) __attribute__((format(printf, text, first)))
#define SCOPED(release) __attribute__((cleanup(release), unused))
#define AUTO_FD SCOPED(fd_close)
#define AUTO_FREE SCOPED(pointer_free)

/* Closes *fd if it is open, and leaves errno alone. */
static inline void fd_close(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline void pointer_free(void *pointer)
{
    free(*(void **)pointer);
}

/* These two move ownership out of a scoped variable. */
static inline int take_fd(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

static inline void *take(void *pointer)
{
    void *taken = *(void **)pointer;

    *(void **)pointer = NULL;
    return taken;
}
