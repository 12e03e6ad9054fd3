/*
 * Grants of single files. A mount of the file itself would go on showing the old text after the
 * host saved a new one by rename, and nothing can be renamed onto a mount point. So the box gets a
 * copy, which the supervisor keeps equal to the host's file.
 *
 * A copy that the box may write is an ordinary file in its scratch space or kept home, if its place
 * is there. Any other copy lies in the run's folder, and is mounted.
 */
#pragma once

#include "box/home_stubs.h"
#include "lib/os/poller.h"
#include "policy/policy.h"
#include "state/run.h"

struct file_copies_request {
    const struct policy *policy;
    const struct state *state;
    const struct run *run;
    const struct home_stubs *home;
    struct mount_plan *mounts; /* the box's, which is settled and stays so */
    uid_t uid;                 /* of the box's user, on the host */
    gid_t gid;
};

struct file_copies {
    struct file_copies_request request;
    struct file_copy *items;
    size_t count;
    char *run_folder;
    int events;                   /* inotify, or -1 */
    int64_t pause_end_ns, due_ns; /* the earliest and the latest time to compare again */
};

/* Turns the plan's grants into copies, where that suits the file. */
int file_copies_plan(struct file_copies *copies, struct file_copies_request request);

/* Fills the copies, once the box is built. `root` is its root. */
int file_copies_begin(struct file_copies *copies, int root);

/*
 * The same two steps for a grant to a running box. The first returns 1 if the grant becomes a copy.
 * The second follows once that is in the box, with the descriptor that stands for the grant.
 */
int file_copies_plan_late(struct file_copies *copies, struct mount *grant, int root);
int file_copies_begin_late(struct file_copies *copies, int root, int handle);

/* Ends the copy of such a grant, if it has one. Returns whether a mount is left to remove. */
bool file_copies_revoke(struct file_copies *copies, int handle);

void file_copies_watch(struct file_copies *copies, struct poller *poller);

/* Once the box has gone: saves what it wrote last. */
void file_copies_finish(struct file_copies *copies);

void file_copies_free(struct file_copies *copies);
