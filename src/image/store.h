/*
 * The image store, in images/2/UID-GID/ in the state folder. UID and GID are those of the box on
 * the host, who owns the files of every layer.
 *
 *   layers/ID/root/    one layer, in overlayfs's own form; it never changes
 *   images/DIGEST      an image: its layers, configuration and origin
 *   names/HASH         a name, which keeps its image until the user removes it
 *   cache/HASH         a key of the build cache, which `motte gc` ages out
 *   sources/HASH       a path that was unpacked, which ages out too
 *   drafts/NAME/       a layer or a download that is not complete, or something being removed
 *
 * All that is outside drafts/ got there by a rename, and so is whole. Whoever uses an image, a
 * layer or a draft holds a shared flock on it. That is taken under the store's shared lock, and
 * what is to be removed is chosen under its exclusive one.
 */
#pragma once

#include "lib/base/json.h"
#include "state/state.h"

#include <stdint.h>
#include <sys/types.h>

#define IMAGE_STORES "images/2"

enum { IMAGE_STORE_FORMAT = 1 };

struct image_store {
    char *path; /* a real one */
    int fd;
    uid_t uid;
    gid_t gid;
};

#define AUTO_IMAGE_STORE SCOPED(image_store_close)
#define IMAGE_STORE_CLOSED \
    {                      \
        .fd = -1           \
    }

/* `uid` and `gid` are host_uid and host_gid of box/identity.h. */
int image_store_open(const struct state *state, uid_t uid, gid_t gid, struct image_store *store);
void image_store_close(struct image_store *store);

/* Waits until no one else is making `key`, which is any text. Close the result when done. */
int image_store_claim(const struct image_store *store, const char *key);

struct image_gc {
    double age; /* in seconds since the last use */
    size_t removed, in_use, named;
    uint64_t bytes_freed;
};

/* Drops the cache keys and paths that are too old, and then all that nothing refers to or holds. */
int images_gc(const struct state *state, struct image_gc *gc);

/* Only the second half of that, for one store. `gc` may be NULL. */
int image_store_sweep(const struct image_store *store, struct image_gc *gc);

/* The rest is for this folder. */

/* `how` is LOCK_SH or LOCK_EX. Close the result to unlock. */
int store_lock(int store, int how);

/* These two set errno to ENOENT if it is missing, or was left empty by a loss of power. */
int store_read(int store, const char *path, json_t **document);
int store_hold(int store, const char *path);

/* Adds the version. */
int store_write(int store, const char *path, json_t *document);

/* A new path in drafts/. */
char *store_draft_name(void);

/* Removes the drafts that no one holds, and adds their size to `bytes_freed`, unless it is NULL. */
int store_remove_drafts(int store, uint64_t *bytes_freed);
