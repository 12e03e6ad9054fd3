/*
 * A run's content store. A file gets into it by a hard link, which costs nothing, and is safe
 * since neither a mirror nor a box that has gone ever writes to it again. The store of a
 * glimpse (glimpse.h) takes copies instead.
 */
#pragma once

#include "state/run.h"
#include "workspace/node.h"

#define CONTENT_DIR "content"

enum { CONTENT_SHOWN_MAX = 32 << 20 }; /* the text of a larger file is never shown */

struct content {
    int fd;
    char *path; /* for helpers, which get no descriptors */
    bool is_glimpse;
};

#define AUTO_CONTENT SCOPED(content_close)
#define CONTENT_CLOSED \
    {                  \
        .fd = -1       \
    }

int content_open(const struct run *run, struct content *content); /* makes it if need be */
void content_close(struct content *content);

/*
 * Keeps the file `name`, which is open as `fd` and which `node` describes. If it had to be copied,
 * `node` then describes the copy. -1 and errno.
 */
int content_keep_file(const struct content *content, int dir, const char *name, int fd,
                      struct node *node);
int content_keep_text(const struct content *content, const char *text);

/* The whole of a small file as a new string; NULL if `node` is anything else. */
char *content_text(const struct content *content, const struct node *node, size_t limit);
