#include "state/long_lived_box.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <sys/file.h>

#define NOTE "note.json"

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

    return made < 0 ? -1 : lock_folder(made, "", LOCK_EX);
}

/* Asks without taking the lock. */
static bool is_held(int dir, const char *name)
{
    AUTO_FREE char *path = xformat("%s/lock", name);
    AUTO_FD int fd = open_beneath(dir, path, O_RDONLY, 0);
    struct flock lock = {F_WRLCK};

    return fd < 0 ? errno != ENOENT : fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

static bool is_saved(int boxes, const char *name)
{
    AUTO_FD int fd = open_beneath(boxes, name, O_PATH | O_DIRECTORY, 0);

    return fd >= 0 && saved_exists(fd);
}

const char *box_state_name(enum box_state state)
{
    static const char *const names[] = {[BOX_IS_ABSENT] = "ended",
                                        [BOX_IS_STARTING] = "starting",
                                        [BOX_IS_RUNNING] = "running",
                                        [BOX_IS_FROZEN] = "paused",
                                        [BOX_IS_SAVED] = "paused"};

    return names[state];
}

int long_lived_box_check_name(const char *name, const char *what)
{
    errno = EINVAL;
    if (!is_name(name))
        return fail("'%.80s' cannot be a %s's name; use up to %d letters, digits and ._- that "
                    "start with a letter or a digit, other than `last`",
                    name, what, BOX_NAME_MAX);
    return 0;
}

static int hold_as_daemon(struct long_lived_box *box)
{
    box->lock = open_beneath(box->fd, "lock", O_RDWR | O_CREAT, 0600);
    return box->lock < 0 ? -1 : fcntl(box->lock, F_OFD_SETLK, &(struct flock){F_WRLCK});
}

int long_lived_box_claim(const struct state *state, const char *name, struct long_lived_box *box)
{
    AUTO_FD int boxes = lock_all(state);

    box->name = name ? xstrdup(name) : xformat("box-%08x", arc4random());
    if (long_lived_box_check_name(box->name, "box") < 0)
        return -1;

    bool is_taken = boxes >= 0 && (is_held(boxes, box->name) || is_saved(boxes, box->name));
    AUTO_FD int old = is_taken ? -1 : lock_folder(boxes, box->name, LOCK_EX);
    if (is_taken || (old >= 0 && saved_exists(old)))
        return fail("there is a box '%s' already; choose another name, or `motte stop %s`",
                    box->name, box->name);
    if (boxes < 0 || (old >= 0 && remove_tree(boxes, box->name) < 0) ||
        (box->fd = make_beneath(boxes, box->name, 0700)) < 0 || hold_as_daemon(box) < 0)
        return fail_errno("cannot make a box in %s", state->path);
    return 0;
}

/* saved.json goes first, so that a kill cannot leave a saved box that lacks some of its files. */
int long_lived_box_empty(const struct state *state, const struct long_lived_box *box)
{
    static const char *const parts[] = {SAVED_INFO, SAVED_MEMORY, SAVED_FILES, SAVED_CHANGES,
                                        SAVED_LAYERS};
    bool has_layers = faccessat(box->fd, SAVED_LAYERS, F_OK, 0) == 0;

    for (size_t i = 0; i < COUNT(parts); i++)
        if (remove_tree(box->fd, parts[i]) < 0)
            return fail_errno("cannot remove the files of box '%s'", box->name);
    if (has_layers)
        saved_sweep(state, NULL);
    return 0;
}

void long_lived_box_remove(const struct state *state, const struct long_lived_box *box)
{
    (void)long_lived_box_empty(state, box); /* this may take long, so it is not under the lock */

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
    bool has_daemon = is_name(name) && is_held(state->fd, path);

    box->name = xstrdup(name);
    if (!is_name(name) || !(has_daemon || is_saved(state->fd, path)) ||
        (box->fd = open_beneath(state->fd, path, O_PATH | O_DIRECTORY, 0)) < 0) {
        explain_absence(state, name);
        errno = ENOENT;
        return -1;
    }
    box->state = has_daemon ? BOX_IS_STARTING : BOX_IS_SAVED;
    if (json_read_at(box->fd, BOX_INFO, BOX_FORMAT, &box->info) < 0 && errno != ENOENT)
        return fail_context("box '%s'", name);

    const char *word = json_word(box->info, "state");
    errno = ENOENT;
    if (!has_daemon)
        return fail("box '%s' is paused; `motte resume %s` starts it again", name, name);
    if (!box->info || text_is(word, box_state_name(BOX_IS_STARTING)))
        return fail("box '%s' is still starting", name);
    box->state = text_is(word, box_state_name(BOX_IS_FROZEN)) ? BOX_IS_FROZEN : BOX_IS_RUNNING;
    return 0;
}

/* It asks again and again, since a box that is resumed meanwhile holds its folder for good. */
int long_lived_box_take(struct long_lived_box *box, json_t **saved)
{
    enum { RETRY_US = 2000 };

    while ((box->lock = lock_folder(box->fd, "", LOCK_EX | LOCK_NB)) < 0 && errno == EWOULDBLOCK &&
           !is_held(box->fd, "."))
        usleep(RETRY_US);
    if (box->lock >= 0 && !is_held(box->fd, ".") && saved_exists(box->fd))
        return json_read_at(box->fd, SAVED_INFO, SAVED_FORMAT, saved) < 0
                   ? fail_context("box '%s'", box->name)
                   : 0;
    fd_close(&box->lock);
    errno = EBUSY;
    return fail("box '%s' has just been resumed or stopped", box->name);
}

int long_lived_box_reclaim(struct long_lived_box *box)
{
    AUTO_FD int taken = take_fd(&box->lock);

    json_object_set_new(box->info, "state", json_string(box_state_name(BOX_IS_STARTING)));
    if (box->info && json_write_at(box->fd, BOX_INFO, box->info) < 0)
        return -1;
    if (remove_tree(box->fd, BOX_DAEMON_SOCKET) < 0 || hold_as_daemon(box) < 0)
        return fail_errno("cannot resume box '%s'", box->name);
    return 0;
}

void long_lived_box_close(struct long_lived_box *box)
{
    free(box->name);
    fd_close(&box->fd);
    fd_close(&box->lock);
    json_decref(box->info);
    *box = (struct long_lived_box)LONG_LIVED_BOX_CLOSED;
}

static bool clear_away(int boxes, const char *name)
{
    AUTO_FD int fd = lock_folder(boxes, name, LOCK_EX | LOCK_NB);
    bool has_layers = fd >= 0 && faccessat(fd, SAVED_LAYERS, F_OK, 0) == 0;

    if (fd < 0 || saved_exists(fd))
        return false;
    if (faccessat(fd, BOX_INFO, F_OK, 0) == 0)
        say("box %s was killed while it ran, so its files are removed", name);
    return remove_tree(boxes, name) == 0 && has_layers;
}

int long_lived_box_list(const struct state *state, struct strv *names)
{
    AUTO_FD int boxes = lock_all(state);
    AUTO_STRV struct strv all = {0};
    bool has_released = false;

    if (boxes < 0 || list_dir(boxes, "", &all) < 0)
        return fail_errno("cannot list the boxes in %s", state->path);
    /* A saved box gets its daemon before it loses its saved.json, and the other way round. */
    STRV_FOREACH (name, &all)
        if (is_saved(boxes, name) || is_held(boxes, name) || is_saved(boxes, name))
            strv_add(names, name);
        else
            has_released |= clear_away(boxes, name);
    fd_close(&boxes);
    if (has_released)
        saved_sweep(state, NULL);
    return 0;
}

int box_note_write(int folder, const json_t *note)
{
    AUTO_FREE char *text = json_is_object(note) ? json_dumps(note, JSON_COMPACT) : NULL;

    errno = EINVAL;
    if (!text || strlen(text) > BOX_NOTE_MAX)
        return fail("a note must be a JSON object of at most %d bytes", BOX_NOTE_MAX);
    return replace_file(folder, NOTE, text, strlen(text)) < 0 ? fail_errno("cannot store the note")
                                                              : 0;
}

int box_note_read(int folder, json_t **note)
{
    int fd = open_beneath(folder, NOTE, O_RDONLY, 0);

    if (fd < 0)
        return fail_errno("cannot read the note");
    *note = json_from_file(fd, BOX_NOTE_MAX);
    errno = EBADMSG;
    return *note ? 0 : fail("the note is damaged");
}
