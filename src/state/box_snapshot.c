#include "state/box_snapshot.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "state/long_lived_box.h"

#include <stdio.h>
#include <sys/file.h>

static char *new_draft_name(void)
{
    return xformat(".%08x%08x", arc4random(), arc4random());
}

static int fail_as_taken(const char *name)
{
    errno = EEXIST;
    return fail("there is a snapshot '%s' already; choose another name, or `motte snapshots rm %s`",
                name, name);
}

static int fail_as_missing(const char *name)
{
    errno = ENOENT;
    return fail("there is no snapshot '%.80s'; `motte snapshots` lists them", name);
}

int box_snapshot_check_name(const struct state *state, const char *name)
{
    AUTO_FREE char *path = path_join(BOX_SNAPSHOTS, name);

    if (long_lived_box_check_name(name, "snapshot") < 0)
        return -1;
    return faccessat(state->fd, path, F_OK, 0) == 0 ? fail_as_taken(name) : 0;
}

/* A draft is made an instant before it is held, under the shared lock of all. */
int box_snapshot_begin(const struct state *state, struct box_snapshot *draft)
{
    AUTO_FD int made = make_beneath(state->fd, BOX_SNAPSHOTS, 0700);
    AUTO_FD int all = made < 0 ? -1 : lock_folder(made, "", LOCK_SH);

    draft->name = new_draft_name();
    if (all < 0 || mkdirat(all, draft->name, 0700) < 0 ||
        (draft->fd = lock_folder(all, draft->name, LOCK_SH)) < 0)
        return fail_errno("cannot make a snapshot in %s", state->path);
    return 0;
}

int box_snapshot_publish(const struct state *state, struct box_snapshot *draft, const char *name)
{
    AUTO_FD int all = open_beneath(state->fd, BOX_SNAPSHOTS, O_PATH | O_DIRECTORY, 0);

    if (box_snapshot_check_name(state, name) < 0)
        return -1;
    if (renameat(all, draft->name, all, name) < 0) /* which replaces no folder that has files */
        return errno == ENOTEMPTY || errno == EEXIST ? fail_as_taken(name)
                                                     : fail_errno("cannot store the snapshot");
    free(draft->name);
    draft->name = xstrdup(name);
    return 0;
}

static int open_named(const struct state *state, const char *name, int how)
{
    AUTO_FREE char *path = path_join(BOX_SNAPSHOTS, name);
    AUTO_FD int fd =
        long_lived_box_check_name(name, "snapshot") < 0 ? -1 : lock_folder(state->fd, path, how);

    return fd < 0 || !saved_exists(fd) ? fail_as_missing(name) : take_fd(&fd);
}

int box_snapshot_open(const struct state *state, const char *name, struct box_snapshot *snapshot)
{
    snapshot->name = xstrdup(name);
    if ((snapshot->fd = open_named(state, name, LOCK_SH)) < 0)
        return -1;
    return json_read_at(snapshot->fd, SAVED_INFO, SAVED_FORMAT, &snapshot->saved) < 0
               ? fail_context("snapshot '%s'", name)
               : 0;
}

void box_snapshot_close(struct box_snapshot *snapshot)
{
    free(take(&snapshot->name));
    fd_close(&snapshot->fd);
    json_decref(take(&snapshot->saved));
}

int box_snapshot_list(const struct state *state, struct strv *names)
{
    AUTO_STRV struct strv all = {0};

    if (list_dir(state->fd, BOX_SNAPSHOTS, &all) < 0 && errno != ENOENT)
        return fail_errno("cannot list the snapshots in %s", state->path);
    STRV_FOREACH (name, &all)
        if (*name != '.')
            strv_add(names, name);
    return 0;
}

int box_snapshot_remove(const struct state *state, const char *name)
{
    AUTO_FD int all = open_beneath(state->fd, BOX_SNAPSHOTS, O_PATH | O_DIRECTORY, 0);
    AUTO_FD int fd = open_named(state, name, LOCK_EX);
    AUTO_FREE char *draft = new_draft_name();

    if (fd < 0)
        return -1;
    if (renameat(all, name, all, draft) < 0 || remove_tree(all, draft) < 0)
        return fail_errno("cannot remove the snapshot '%s'", name);
    saved_sweep(state, NULL);
    return 0;
}

void box_snapshot_remove_drafts(const struct state *state)
{
    AUTO_FD int all = lock_folder(state->fd, BOX_SNAPSHOTS, LOCK_EX);
    AUTO_STRV struct strv names = {0};

    list_dir(all, "", &names);
    flock(all, LOCK_UN);
    STRV_FOREACH (name, &names) {
        AUTO_FD int unheld = *name == '.' ? lock_folder(all, name, LOCK_EX | LOCK_NB) : -1;

        if (unheld >= 0)
            remove_tree(all, name);
    }
}
