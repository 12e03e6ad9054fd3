/*
 * The watchdog is a second process outside the box, in a session of its own. It enforces the limits
 * that the kernel does not, also while the supervisor is suspended or stuck on a full pipe. And it
 * cleans up when the supervisor has gone, in the same way whether that one finished or was killed:
 * it ends the box, keeps what that wrote beside the workspace, removes the cgroups and the scratch
 * space, and restores the terminal.
 */
#pragma once

#include "box/beside.h"
#include "box/limits/limit_set.h"
#include "box/limits/usage.h"
#include "lib/tty/terminal.h"

struct watchdog {
    pid_t pid;
    int channel;
};

enum watchdog_message {
    WATCHDOG_BOX =
        1, /* to it; descriptor: a pidfd of the box's init; value: as in struct usage_sources */
    WATCHDOG_WATCH,        /* to it; descriptors: the box's /proc and its tmpfs */
    WATCHDOG_MEASURE,      /* to it; descriptor: a client (state/control.h), to be told the usage */
    WATCHDOG_PLACED,       /* to it; text: the path of a new grant in the box; value: is_copy */
    WATCHDOG_FROZEN,       /* to it; value: whether the box now is */
    WATCHDOG_FINISH,       /* to it: the box has ended */
    WATCHDOG_HIT,          /* from it; value: an enum limit; extra: it has ended the box for that */
    WATCHDOG_KILLED,       /* from it, for memory; value: the process's id; text: its name */
    WATCHDOG_DISK_RESERVE, /* from it; as a hit of the disk limit; id: the minimum of free bytes */
    WATCHDOG_SHARED_LIMIT, /* from it; as a hit of the memory limit; id: the shared limit's bytes */
    WATCHDOG_USED,         /* from it, last; id: the most memory that the box was seen to hold */
};

struct watchdog_spec {
    const struct limit_set *limits;
    const struct terminal *terminal;
    struct strv folders;   /* as in struct usage_sources */
    int hold;              /* a descriptor to keep open until all is cleaned up */
    int run;               /* the run's folder */
    struct beside *beside; /* or NULL */
    const char *scratch;   /* the path of the box's scratch space, or NULL */
    bool is_nested;        /* as in struct usage_sources */
    int box; /* the folder of a long-lived box that has that space, or -1 if the run's has it */
    bool kills_largest; /* past the memory limit it kills one process, and not the whole box */
};

/* Call it before creating anything that the watchdog must clean up. */
int watchdog_start(struct watchdog *watchdog, const struct watchdog_spec *spec);

/* Lets it clean up, once the caller has no more use for the box's scratch space. */
void watchdog_release(struct watchdog *watchdog);

/* Waits until it has cleaned up. Returns false if it was killed, and so has not. */
bool watchdog_wait(struct watchdog *watchdog);
