/*
 * The state folder: all that motte keeps between runs. No box ever sees it.
 *
 *   runs/ID/           one run (state/run.h)
 *   boxes/NAME/        a long-lived box, while it lasts (state/long_lived_box.h)
 *   snapshots/NAME/    a stored snapshot of one (state/box_snapshot.h)
 *   layers/ID/         files that those two share (state/saved.h)
 *   logins/NAME        a kept login (state/login.h)
 *   reserve/           space that is released when the disk is full (state/space.h)
 *   workspaces/KEY/    what is kept for one workspace; KEY is a hash of its path
 */
#pragma once

#include "lib/base/scope.h"

#include <stdbool.h>

struct state {
    char *path; /* absolute, with no link in it */
    int fd;
};

#define AUTO_STATE SCOPED(state_close)
#define STATE_CLOSED \
    {                \
        .fd = -1     \
    }

/*
 * Opens $MOTTE_STATE_DIR, else $XDG_STATE_HOME/motte, and makes it if it is missing. On a full disk
 * the reserve is released, until state_close.
 */
int state_open(struct state *state);
void state_close(struct state *state);
bool state_exists(void);

/* "workspaces/KEY", relative to the state folder. It need not exist. */
char *state_workspace_dir(const char *workspace);

/* The user's home folder: $HOME, else the account's. NULL, with an error, if there is none. */
const char *user_home(void);
