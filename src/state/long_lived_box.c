#include "state/long_lived_box.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <sys/file.h>

static bool is_name(const char *name)
{
    size_t length = 0;

    while (isalnum((unsigned char)name[length]) ||
           (length && name[length] && strchr("._-", name[length])))
        length++;
    return length && length <= BOX_NAME_MAX && !name[length] && !text_is(name, "last");
}

/* Whoever makes or removes a box holds this lock, so that neither sees the other half done. */
static int lock_all(const struct state *state)
{
    AUTO_FD int made = make_beneath(state->fd, "boxes", 0700);
    AUTO_FD int fd = made < 0 ? -1 : open_beneath(made, "", O_RDONLY | O_DIRECTORY, 0);

    return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 ? -1 : take_fd(&fd);
}

/* Asks without taking the lock. */
static bool is_held(int dir, const char *name)
{
    AUTO_FREE char *path = xformat("%s/lock", name);
    AUTO_FD int fd = open_beneath(dir, path, O_RDONLY, 0);
    struct flock lock = {F_WRLCK};

    return fd < 0 ? errno != ENOENT : fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

int long_lived_box_claim(const struct state *state, const char *name, struct long_lived_box *box)
{
    AUTO_FD int boxes = lock_all(state);

    box->name = name ? xstrdup(name) : xformat("box-%08x", arc4random());
    if (!is_name(box->name))
        return fail("'%.80s' cannot be a box's name; use up to %d letters, digits and ._- that "
                    "start with a letter or a digit, other than `last`",
                    box->name, BOX_NAME_MAX);
    if (boxes >= 0 && is_held(boxes, box->name))
        return fail("there is a box '%s' already; choose another name, or `motte stop %s`",
                    box->name, box->name);
    if (boxes < 0 || remove_tree(boxes, box->name) < 0 ||
        (box->fd = make_beneath(boxes, box->name, 0700)) < 0 ||
        (box->lock = open_beneath(box->fd, "lock", O_RDWR | O_CREAT, 0600)) < 0 ||
        fcntl(box->lock, F_OFD_SETLK, &(struct flock){F_WRLCK}) < 0)
        return fail_errno("cannot make a box in %s", state->path);
    return 0;
}

void long_lived_box_remove(const struct state *state, const struct long_lived_box *box)
{
    AUTO_FD int boxes = lock_all(state);

    remove_tree(boxes, box->name);
}

static void explain_absence(const struct state *state, const char *name)
{
    AUTO_RUN struct run run = RUN_CLOSED;

    if (run_find(state, name, "", &run) == 0 && !run.end && !json_object_get(run.info, "box")) {
        (void)fail("run %s is not a long-lived box; it ends when its command does", run.id);
        return;
    }
    if (!run.info || !text_is(json_word(run.info, "box"), name)) {
        (void)fail("no box '%.80s' is running; `motte ps` lists those that are", name);
        return;
    }

    const char *limit = json_word(run.end, "limit");
    bool was_fatal = *limit && json_integer_value(json_object_get(run.end, "status"));
    (void)fail("box '%s' has ended%s%s%s; see `motte diff %s`, and continue with `motte start "
               "--name %s --from %s`",
               name, was_fatal ? " at its " : "", was_fatal ? limit : "", was_fatal ? " limit" : "",
               name, name, run.id);
}

int long_lived_box_open(const struct state *state, const char *name, struct long_lived_box *box)
{
    AUTO_FREE char *path = xformat("boxes/%s", name);

    box->name = xstrdup(name);
    if (!is_name(name) || !is_held(state->fd, path) ||
        (box->fd = open_beneath(state->fd, path, O_PATH | O_DIRECTORY, 0)) < 0) {
        explain_absence(state, name);
        errno = ENOENT;
        return -1;
    }
    if (json_read_at(box->fd, BOX_INFO, BOX_FORMAT, &box->info) == 0)
        return 0;
    return errno == ENOENT ? fail("box '%s' is still starting", name)
                           : fail_context("box '%s'", name);
}

void long_lived_box_close(struct long_lived_box *box)
{
    free(box->name);
    fd_close(&box->fd);
    fd_close(&box->lock);
    json_decref(box->info);
    *box = (struct long_lived_box)LONG_LIVED_BOX_CLOSED;
}

int long_lived_box_list(const struct state *state, struct strv *names)
{
    AUTO_FD int boxes = lock_all(state);
    AUTO_STRV struct strv all = {0};

    if (boxes < 0 || list_dir(boxes, "", &all) < 0)
        return fail_errno("cannot list the boxes in %s", state->path);
    STRV_FOREACH (name, &all)
        if (is_held(boxes, name))
            strv_add(names, name);
        else
            remove_tree(boxes, name);
    return 0;
}
