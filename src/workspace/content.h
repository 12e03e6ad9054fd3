/*
 * A run's content store. A file gets into it by a hard link, which costs nothing, and is safe
 * since neither a mirror nor a box that has gone ever writes to it again.
 */
#pragma once

#include "state/run.h"
#include "workspace/node.h"

#define CONTENT_DIR "content"

struct content {
    int fd;
    char *path; /* for helpers, which get no descriptors */
};

#define AUTO_CONTENT SCOPED(content_close)
#define CONTENT_CLOSED \
    {                  \
        .fd = -1       \
    }

int content_open(const struct run *run, struct content *content); /* makes it if need be */
void content_close(struct content *content);

/* Keeps the file `name`, which is open as `fd` and which `node` describes. -1 and errno. */
int content_keep_file(const struct content *content, int dir, const char *name, int fd,
                      const struct node *node);
int content_keep_text(const struct content *content, const char *text);

/* The whole of a small file as a new string; NULL if `node` is anything else. */
char *content_text(const struct content *content, const struct node *node, size_t limit);
