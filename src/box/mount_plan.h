/*
 * The mount plan: a list of every mount, file and link in a box's root. It is decided here, outside
 * the box, and boundary/container/mounts.c only carries it out.
 */
#pragma once

#include "image/image.h"
#include "lib/base/strv.h"

#include <sys/types.h>

/* Where two mounts want the same path, the kind that comes first here wins. */
enum mount_kind {
    MOUNT_MASK,    /* covers what is there with an empty folder or an unreadable file */
    MOUNT_PROGRAM, /* `source`, which is a tool or its shim */
    MOUNT_OVERLAY, /* tree number `tree` of the workspace, as a copy */
    MOUNT_GRANT,   /* the host's own file or folder at this path, by the policy */
    MOUNT_OWN,     /* `source`, which is motte's: a mirror, a kept home, motte-guest, a cgroup */
    MOUNT_IMAGE,   /* `image`, for a build step; if writable, under the kept layer */
    MOUNT_SCRATCH, /* an empty folder that goes with the box (box/scratch.h) */
    MOUNT_SYSTEM,  /* the host's own, which every box sees; if writable, under a scratch layer */
    MOUNT_DEVICE,
    MOUNT_PROC,
    MOUNT_PTYS,
    MOUNT_FOLDER,
    MOUNT_LINK, /* to `source` */
    MOUNT_TEXT, /* a file that holds `source` */
    MOUNT_PIN,  /* what is there, made a mount point so that it cannot be moved */
};

struct mount {
    enum mount_kind kind;
    char *path;
    char *source;
    bool writable;
    bool is_explicit; /* the policy names it, so a granted folder above it does not displace it */
    bool is_idmapped; /* root's box gets it id-mapped, with the rights of its owner */
    bool socket;      /* a socket that the policy names */
    bool shared;      /* a tool gets it from the agent's box, with all the mounts beneath it */
    bool is_copy;     /* a file of the box's own that stands for a granted one, or the link to it */
    bool is_watched;  /* scratch space that holds such a copy, so the supervisor must see into it */
    bool is_done;     /* image_root.c or whiteouts.c has carried it out */
    bool replaces;    /* a link that hides what an image has at its path */
    bool is_on_image; /* scratch space that starts with the image's folder `source` in it */
    bool is_script;   /* a text on an image that can be executed */
    bool is_hidden;   /* a mask on something of the user's */
    size_t overlay_length; /* if that is a whiteout: how much of `path` is its overlay's folder */
    size_t parent;         /* and the index of the mount that has that folder */
    bool withholds;        /* a copy that lacks something of the host's folder at this path */
    mode_t mode;           /* of a scratch folder or a copy */
    size_t tree;
    const struct image *image;
    int fd; /* a detached mount of it, between mounts_open and mounts_build */
};

/* Masks and pinned folders cover something that is there already. */
static inline bool mount_is_cover(const struct mount *mount)
{
    return mount->kind == MOUNT_MASK || mount->kind == MOUNT_PIN;
}

struct mount_plan {
    struct mount *items; /* once settled, each comes after those above it */
    size_t count;
    bool writable_root;
    bool has_sudo, is_build_step; /* as in the policy */
    struct image *image; /* what lies under all mounts, in place of the host's system; or NULL */
    const struct layer
        *kept_layer; /* a draft that gets what the box writes to the image; or NULL */
    char *scratch;   /* the host's folder for its scratch space, or NULL if all that is in memory */
    bool is_lasting; /* that is a long-lived box's own folder, which a later run may have too */
    bool goes_on;    /* an earlier run has had it, or has left the layers that follow */
    struct strv saved;    /* the folders of those layers (state/saved.h), from the top down */
    int *saved_fds;       /* the same, opened by mounts_build */
    struct strv programs; /* if any, all that the box can execute: real paths in it */
    char *libraries;      /* then, the folder from which those may load more */
};

/*
 * Whether it is a file or a link that each run makes anew, such as the run's certificate, in place
 * of what a saved box has there.
 */
bool mount_is_renewed(const struct mount *mount);

/* Copies its strings. The mount is valid until the next call. */
struct mount *mount_plan_add(struct mount_plan *mounts, enum mount_kind kind, const char *path,
                             const char *source);

/*
 * Sorts the mounts, drops those that another hides, and pins the folders that must not be renamed.
 * The plan is then "settled".
 */
int mount_plan_settle(struct mount_plan *mounts);

/* In a settled mount plan, the innermost mount at or above `path`, or NULL. */
const struct mount *mount_plan_find(const struct mount_plan *mounts, const char *path);

/* Whether the box has the host's `path`, a real path, or a copy of it. */
bool mount_plan_shows(const struct mount_plan *mounts, const char *path);

/* Whether the box can change the host's `path`, a real path, directly. */
bool mount_plan_writes(const struct mount_plan *mounts, const char *path);

/* Whether the box can change any of the host's files directly. */
bool mount_plan_writes_host(const struct mount_plan *mounts);

void mount_plan_free(struct mount_plan *mounts);
