/*
 * A node: what motte compares at a path, which is its kind, permissions and content. Like those of
 * lib/base/fs.h, these functions return -1 and set errno on failure, with no message.
 */
#pragma once

#include "lib/base/hash.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Paths beyond either limit are left out. They bound the stack, and the descriptors held open. */
enum { TREE_DEPTH_MAX = 200, TREE_PATH_MAX = 4000 };

enum kind { KIND_NONE, KIND_FILE, KIND_DIR, KIND_LINK, KIND_OTHER };

struct node {
    enum kind kind;
    mode_t mode; /* the nine permission bits, so never setuid; none for a link */
    uint64_t size;
    struct hash hash; /* of a file's bytes or a link's target; empty until they are read */
};

/* The fields of stat(2) of which at least one changes whenever a file does. There is no padding. */
struct signature {
    uint64_t device, inode, size, mode, modified_ns, changed_ns;
};

struct node node_of(const struct stat *status);
struct node node_of_text(enum kind kind, mode_t mode, const char *text);
bool node_equal(const struct node *left, const struct node *right);
const char *kind_name(enum kind kind);

static inline bool node_has_content(const struct node *node)
{
    return node->kind == KIND_FILE || node->kind == KIND_LINK;
}

/* Describes `name`, one part of a path, without following it. If it is absent, all is zero. */
int node_stat(int dir, const char *name, struct node *node, struct stat *status);
int node_read(int dir, const char *name, struct node *node, struct stat *status); /* and hashes */

/* Opens a regular file beneath `dir` to read. It never waits, as opening a FIFO would. */
int open_regular(int dir, const char *path, struct stat *status);
int read_regular(int dir, const char *path, size_t limit, char **text);
int open_folder(int dir, const char *path); /* beneath `dir`, or absolute; through no link */
int open_parent(int dir, const char *path); /* as O_PATH */
char *read_link(int dir, const char *name);

/*
 * Copies at most node->size bytes into the empty file `to`, open to read and write, and stores the
 * size and hash of what `to` then holds. With `to` negative, it only hashes. Returns
 * CONTENT_CLONED in place of 0 if the copy is a reflink.
 */
enum { CONTENT_CLONED = 1 };
int content_copy(int from, int to, struct node *node);

/* Nanoseconds since 1970. A file's modification time is clamped to after 0 and not after now. */
int64_t file_time_now(void);
int64_t file_time_of(const struct stat *status);

struct signature signature_of(const struct stat *status);
bool signature_equal(const struct signature *left, const struct signature *right);

/* What shows later that a path is unchanged, or all zeroes for a file that is too new for that. */
struct signature signature_to_remember(const struct stat *status);

/*
 * What a rename keeps of a file or folder, as a new string; or NULL. It has the birth time, to tell
 * the file from a later one with the same inode. It also gives the change time.
 */
char *file_identity(const char *path, int64_t *changed_ns);

/* Whether the file changed so lately that another change might get the same timestamp. */
bool signature_is_racy(const struct signature *signature);
