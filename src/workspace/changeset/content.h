/*
 * A content store: files, the targets of links and git's values, each named by its hash. A file
 * that a box left gets into it by a hard link, which costs nothing, and is safe since that box has
 * gone. Anything else is copied. These give -1 and errno, and no message.
 */
#pragma once

#include "lib/base/json.h"
#include "workspace/changeset/node.h"

enum { CONTENT_SHOWN_MAX = 32 << 20 }; /* the text of a larger file is never shown */

struct git_listing;

struct content {
    int fd;
    char *path;                   /* for helpers, which get no descriptors */
    bool copies;                  /* its sources may still be written to */
    bool is_running;              /* their box is still running */
    const struct content *shared; /* a store from which it links what it lacks; or NULL */
};

#define CONTENT_CLOSED ((struct content){.fd = -1})

int content_open(int dir, struct content *content); /* content/ in `dir`; makes it if need be */
void content_close(struct content *content);

/*
 * Keeps the file `name`, which is open as `fd` and which `node` describes. If it had to be copied,
 * `node` then describes the copy.
 */
int content_keep_file(const struct content *content, int dir, const char *name, int fd,
                      struct node *node);
int content_keep_copy(const struct content *content, int fd, struct node *node);

/* Whether the disk has room to spare for a copy that could be done without. */
bool content_has_room(const struct content *content, uint64_t bytes);

/* For a file of a mirror. Other boxes would see a link to it, and gzip refuses such a file. */
int content_keep_mirrored(const struct content *content, int dir, const char *name, int fd,
                          struct node *node);

/* Gives `node` their size and hash. */
int content_keep_bytes(const struct content *content, const char *bytes, size_t length,
                       struct node *node);

bool content_has(const struct content *content, const struct node *node);
int content_open_file(const struct content *content, const struct node *node);
char *content_path(const struct content *content, const struct node *node); /* or /dev/null */

/* A new NUL-ended buffer, which is empty if `node` has no content. `length` may be NULL. */
int content_read(const struct content *content, const struct node *node, size_t limit, char **bytes,
                 size_t *length);

/* The value of a ref, which is NULL for an absent one, as a node; and back as a new string. */
int content_keep_value(const struct content *content, const char *value, struct node *node);
char *content_value(const struct content *content, const struct node *node);

/* The same for a listing and for the entries of a stash. These four set an error message. */
int content_keep_listing(const struct content *content, struct git_listing *listing,
                         struct node *node);
int content_listing(const struct content *content, const struct node *node,
                    struct git_listing **listing);
int content_keep_lines(const struct content *content, const struct strv *lines, struct node *node);
int content_lines(const struct content *content, const struct node *node, struct strv *lines);
