/*
 * The store of unpacked images. Each lies in the state folder, in images/VERSION/SOURCE-PRINT/,
 * where SOURCE is a hash of its path and PRINT is a hash of the stat of its files:
 *
 *   image.json   written last: version, source, kind, digest, env, and for a layout `manifest`
 *   lock         held while unpacking
 *   work/root/   the files; work/ is all that the unpacker may write
 *
 * Whoever uses an image holds a shared flock on its folder.
 */
#pragma once

#include "lib/base/json.h"
#include "state/state.h"

#include <stdint.h>
#include <sys/types.h>

struct image {
    char *root; /* a real path */
    json_t *facts;
    struct strv env;
    int hold;
    pid_t owner_pid;
};

struct image_request {
    const struct state *state;
    const char *source; /* a real path */
    uid_t uid;          /* the box's on the host, who is to own the files */
    gid_t gid;
};

/* Unpacks it, unless that has been done. */
int image_open(const struct image_request *request, struct image **image);
void image_free(struct image **image);

/* The value that the image gives a variable, or NULL. */
const char *image_variable(const struct image *image, const char *name);

/* Sets errno, and no message. */
int image_open_root(const struct image *image);

/* Where `path` leads with the image as the root, if to a regular file; else NULL. */
char *image_find_file(const struct image *image, const char *path);
void image_list(const struct image *image, const char *folder, struct strv *names);

struct image_gc {
    double age; /* in seconds since the last use */
    size_t removed, in_use;
    uint64_t bytes_freed;
};

int images_gc(const struct state *state, struct image_gc *gc);
