/*
 * The folder of a long-lived box, boxes/NAME/ in the state folder. It lasts as long as its daemon
 * (supervisor/daemon/daemon.h) does, or as long as it has a saved.json. Each start or reset of the
 * box begins a new run, and so does a resume from its files.
 *
 *   lock         held by the daemon
 *   orders       the daemon's socket
 *   box.json     once the box is ready: name, run, workspace, boundary, started, pid, asks, state,
 *                deadline_ns (on the clock of lib/base/clock.h) or while it is paused left_s, and
 *                if it expires on_expire and, unless it is paused, expires_ms (since 1970)
 *   note.json    whatever its starter keeps with it
 *   start.json   how it was started (cli/start.h)
 *   files/       its scratch space (box/scratch.h), unless it is attached
 *   saved.json   while it is frozen or saved; this and the rest are as in state/saved.h
 *
 * A box is *saved* if it has a saved.json and no daemon. Each run holds a shared flock on the
 * folder until it is cleaned up, and whoever acts on a box with no daemon holds an exclusive one.
 */
#pragma once

#include "state/run.h"
#include "state/saved.h"

#define BOX_INFO "box.json"
#define BOX_DAEMON_SOCKET "orders"

enum { BOX_FORMAT = 1, BOX_NAME_MAX = 64, BOX_NOTE_MAX = 1 << 20 };

enum box_state { BOX_IS_ABSENT, BOX_IS_STARTING, BOX_IS_RUNNING, BOX_IS_FROZEN, BOX_IS_SAVED };

struct long_lived_box {
    char *name;
    int fd;
    int lock;     /* only in its daemon, or from long_lived_box_take */
    json_t *info; /* box.json */
    enum box_state state;
};

#define AUTO_LONG_LIVED_BOX SCOPED(long_lived_box_close)
#define LONG_LIVED_BOX_CLOSED \
    {                         \
        NULL, -1, -1          \
    }

/* As box.json and `motte ps` have it. A frozen box and a saved one are both "paused". */
const char *box_state_name(enum box_state state);

/* `what` is "box" or "snapshot". */
int long_lived_box_check_name(const char *name, const char *what);

/* For the daemon. With no name, it makes one up. */
int long_lived_box_claim(const struct state *state, const char *name, struct long_lived_box *box);

/* For the daemon too. Removes the folder, and the saved layers that only this box used. */
void long_lived_box_remove(const struct state *state, const struct long_lived_box *box);

/* Removes only its files, and all that is saved of it. */
int long_lived_box_empty(const struct state *state, const struct long_lived_box *box);

/*
 * Succeeds if the box is running or frozen. Otherwise `state` says what it is, and unless that is
 * BOX_IS_ABSENT it has its `fd`, and its `info` if there is any. errno is then ENOENT.
 */
int long_lived_box_open(const struct state *state, const char *name, struct long_lived_box *box);
void long_lived_box_close(struct long_lived_box *box);

/*
 * For a box that was opened as saved: waits until this process alone has it, and reads its
 * saved.json. errno is EBUSY if it has been resumed or stopped meanwhile.
 */
int long_lived_box_take(struct long_lived_box *box, json_t **saved);

/* After that, to resume or to remove it: makes this process its daemon. */
int long_lived_box_reclaim(struct long_lived_box *box);

/* Adds the names, in order, and clears away those whose daemons were killed. */
int long_lived_box_list(const struct state *state, struct strv *names);

/*
 * The note of a box or of a snapshot, given its folder: a JSON object of up to BOX_NOTE_MAX bytes,
 * which motte never interprets. It is replaced all or nothing. errno is ENOENT if there is none.
 */
int box_note_write(int folder, const json_t *note);
int box_note_read(int folder, json_t **note);
