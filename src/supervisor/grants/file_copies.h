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

struct file_copies {
    struct file_copy *items;
    size_t count;
    const struct run *run;
    char *run_folder;
    int events;                   /* inotify, or -1 */
    int64_t pause_end_ns, due_ns; /* the earliest and the latest time to compare again */
};

struct file_copies_request {
    const struct policy *policy;
    const struct state *state;
    const struct run *run;
    const struct home_stubs *home;
    uid_t uid; /* of the box's user, on the host */
    gid_t gid;
};

/* Turns the grants in a settled plan into copies, where that suits the file. It stays settled. */
int file_copies_plan(struct file_copies *copies, struct mount_plan *mounts,
                     const struct file_copies_request *request);

/* Fills the copies, once the box is built. `root` is its root. */
int file_copies_begin(struct file_copies *copies, int root);

void file_copies_watch(struct file_copies *copies, struct poller *poller);

/* Once the box has gone: saves what it wrote last. */
void file_copies_finish(struct file_copies *copies);

void file_copies_free(struct file_copies *copies);
