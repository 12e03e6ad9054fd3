/*
 * The mount plan: every file and mount of a box's root, as a plan. It is decided here, outside the
 * box, and boundary/container/mounts.c only carries it out.
 */
#pragma once

#include "image/image.h"
#include "lib/base/strv.h"

#include <sys/types.h>

/* Where two nodes want the same path, the kind that comes first here wins. */
enum mount_kind {
    NODE_MASK,    /* covers what is there with an empty folder or an unreadable file */
    NODE_PROGRAM, /* `source`, which is a tool or its shim */
    NODE_OVERLAY, /* tree number `tree` of the workspace, as a copy */
    NODE_GRANT,   /* the host's own file or folder at this path, by the policy */
    NODE_OWN,     /* `source`, which is motte's: a mirror, a kept home, the guest, a cgroup */
    NODE_FROZEN,  /* what is there, made read-only */
    NODE_SCRATCH, /* an empty folder in memory */
    NODE_SYSTEM,  /* the host's own, which every box sees; if writable, under a scratch layer */
    NODE_DEVICE,
    NODE_PROC,
    NODE_PTYS,
    NODE_FOLDER,
    NODE_LINK, /* to `source` */
    NODE_TEXT, /* a file that holds `source` */
    NODE_PIN,  /* what is there, made a mount point so that it cannot be moved */
};

struct mount {
    enum mount_kind kind;
    char *path;
    char *source;
    bool writable;
    bool asked;  /* the policy names it, so it is no default that a grant may displace */
    bool lent;   /* root's box gets it with the rights of its owner */
    bool socket; /* a socket that the policy names */
    bool
        shared; /* a tool gets it from the agent's box, with all that is mounted beneath it there */
    bool
        laid; /* boundary/container/image_root.c or boundary/container/whiteouts.c has seen to it */
    bool is_hidden;  /* a mask on something of the user's */
    size_t overlaid; /* if that is a whiteout: how much of `path` is its overlay's folder */
    size_t holder;   /* and the number of the node that has that folder */
    bool withholds;  /* a copy that lacks something of the host's folder at this path */
    mode_t mode;     /* of a scratch folder */
    size_t tree;
    int fd; /* a detached mount of it, between mounts_open and mounts_build */
};

/* Masks, frozen paths and pins cover something that is there already. */
static inline bool node_is_guard(const struct mount *node)
{
    return node->kind == NODE_MASK || node->kind == NODE_FROZEN || node->kind == NODE_PIN;
}

struct mount_plan {
    struct mount *nodes; /* once settled, each after all that holds it */
    size_t count;
    bool writable_root;
    struct image *image;  /* what is beneath all nodes, in place of the host's system; or NULL */
    struct strv programs; /* if any, all that the box can execute: real paths in it */
    char *libraries;      /* then, the folder from which those may load more */
};

/* Copies its strings. The node is valid until the next call. */
struct mount *mount_plan_add(struct mount_plan *mount_plan, enum mount_kind kind, const char *path,
                             const char *source);

/* Sorts the nodes, drops those that another hides, and pins what must stay in its place. */
int mount_plan_settle(struct mount_plan *mount_plan);

/* In a settled mount plan, the innermost node at or above `path`, or NULL. */
const struct mount *mount_plan_find(const struct mount_plan *mount_plan, const char *path);

/* Whether the box has the host's `path`, a real path, or a copy of it. */
bool mount_plan_shows(const struct mount_plan *mount_plan, const char *path);

/* Whether the box can change the host's `path`, a real path, directly. */
bool mount_plan_writes(const struct mount_plan *mount_plan, const char *path);

/* Whether the box can change any of the host's files directly. */
bool mount_plan_writes_host(const struct mount_plan *mount_plan);

void mount_plan_free(struct mount_plan *mount_plan);

/* The folder in the box's tmpfs that serves a scratch node, or with NULL the box's root. */
char *mount_plan_stage_name(const struct mount_plan *mount_plan, const struct mount *node);
