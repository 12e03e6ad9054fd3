/*
 * The two sides of a running box's workspace, as the workspace server (server.h) knows them: the
 * box's copy, and the user's folder. All that takes a `struct sides` needs its history locked and
 * loaded.
 */
#pragma once

#include "workspace/checkpoint/history.h"
#include "workspace/hide.h"
#include "workspace/plan.h"
#include "workspace/sync/server.h"
#include "workspace/sync/watch.h"

struct side_state {
    struct changes snapshot; /* from the latest scan, with signatures */
    struct folder_watch watch;
};

struct sides {
    const struct workspace_server *server;
    struct plan plan;
    struct hide hide;
    struct history history;
    struct side_state box, host;
    json_t *withheld;     /* the identities of hidden and secret files, and their other paths */
    struct strv waiting;  /* in a live run: why each change that could not cross did not */
    struct strv arriving; /* the same, for the user's changes */
    uint64_t stored;      /* roughly the bytes added to the history since it was last thinned */
    bool reads_locked;    /* a scan of the box takes the right to read files whatever their modes */
};

/* Scans the box until it has a state that the files had at one moment, pausing the box if need be.
 */
int sides_scan_box(struct sides *sides, enum scan_extent extent);

/*
 * Makes the box's latest scan a checkpoint, unless it has no name and nothing has changed. Returns
 * the number of the checkpoint that has that state, or -1.
 */
json_int_t sides_checkpoint(struct sides *sides, const char *reason, const char *name);

/* Keeps the history within its bounds. */
int sides_thin(struct sides *sides);

/* Has the next scan of a side look where motte itself writes, whatever inotify says. */
void sides_note_written(const struct sides *sides, struct side_state *side,
                        const struct changes *changes);

/* into_box.c. Both take a checkpoint first. They give the number of changes to files and refs. */

struct sync_options {
    bool force;   /* the user's version wins a conflict */
    bool is_live; /* what conflicts is noted in `arriving`, and the rest crosses */
};
int sides_sync(struct sides *sides, struct sync_options options, size_t *count);
int sides_rewind(struct sides *sides, const char *name, json_int_t *before);

/* live.c: applies what the box's latest scan has, but for what must wait. */
int sides_apply_live(struct sides *sides);
