/*
 * A run's folder, runs/ID/ in the state folder.
 *
 *   run.json       written before the box starts: id, started, workspace, command, inputs,
 *                  from, box, has_secrets, the patterns that it hides, and the cgroups that it
 *                  will have
 *   end.json       written once all else is complete: ended, status, limit, interrupted, and
 *                  the record's head and number of events
 *   events.jsonl   the record (record/writer.h)
 *   scratch*       the scratch space of its boxes, until it has ended (box/scratch.h)
 *
 * The rest belongs to the workspace module. Whoever writes in the folder holds a flock on it, so a
 * run with no end.json and no lock is one whose motte was killed.
 */
#pragma once

#include "lib/base/json.h"
#include "state/state.h"

enum { RUN_ID_LENGTH = 12, RUN_ID_SIZE = 48, RUN_FORMAT = 1 };

/* In a run's folder, once its box has changed a file: workspace/checkpoint/history.h. */
#define RUN_CHECKPOINTS "checkpoints"

/* In that folder: the derived runs, whose ids are RUN@NAME (workspace/checkpoint/derived.h). */
#define RUN_DERIVED "derived"

/* In a run's folder, until it is finalized: the scratch space of a box without mounts. */
#define RUN_SCRATCH "box"

/* A note for each folder that a box is renaming (supervisor/copy_up.h). */
#define RUN_COPY_UPS "lifts"

/* Only if the box wrote beside its workspace (box/beside.h): that work, by its absolute path. */
#define RUN_BESIDE "beside"

/* Only if some of it could not be kept: the `count`, and the first `paths`, each {path, why}. */
#define RUN_BESIDE_LEFT_OUT "beside-left-out.json"

/* Only while it has published ports: the `ports`, each {host, box}. */
#define RUN_PORTS "ports.json"

struct run {
    char id[RUN_ID_SIZE];
    int fd;
    char *workspace;
    json_t *info; /* run.json */
    json_t *end;  /* end.json, or NULL */
};

#define AUTO_RUN SCOPED(run_close)
#define RUN_CLOSED \
    {              \
        .fd = -1   \
    }

/* What follows the @ in the id of a derived run, or NULL. */
static inline const char *run_derived_name(const struct run *run)
{
    return run->id[RUN_ID_LENGTH] == '@' ? run->id + RUN_ID_LENGTH + 1 : NULL;
}

/* The path of a run's folder beneath the state folder, as a new string. NULL if `id` is no id. */
char *run_folder(const char *id);

/* Makes a run, locked. It cannot be opened until run_describe has written run.json. */
int run_create(const struct state *state, const char *workspace, struct run *run);

/* `info` gains the version, id, start time and workspace. */
int run_describe(struct run *run, json_t *info);

/* Opens a run by its whole id. errno is ENOENT if there is none. */
int run_open(const struct state *state, const char *id, struct run *run);

/*
 * Opens a run as a user names it: an id, a prefix of one, the name of a long-lived box for its
 * latest, or "last", the latest in `workspace`.
 */
int run_find(const struct state *state, const char *name, const char *workspace, struct run *run);

/* The id of the latest other run of the same long-lived box, as a new string; or NULL. */
char *run_other_of_box(const struct state *state, const struct run *run);

/* The nearest folder at or above `folder` that runs have had as their workspace; else `folder`. */
char *run_workspace_around(const struct state *state, const char *folder);

/* Adds the ids of all runs, in no useful order. */
int run_list(const struct state *state, struct strv *ids);

/* Reads end.json, if the run has ended since it was opened. */
int run_read_end(struct run *run);

/* Takes the lock until run_close, and reads end.json again. errno is EWOULDBLOCK if it is held. */
int run_lock(struct run *run);

/*
 * A second lock, held by the watchdog, which outlives a killed motte to end its box. run_hold_box
 * returns a descriptor that holds it, and run_wait_for_box waits until it is released.
 */
int run_hold_box(const struct run *run);
void run_wait_for_box(const struct run *run);

/* Writes end.json. `end` gains its version and end time. */
int run_finish(struct run *run, json_t *end);

/* Deletes the folder of a run that the caller has locked. */
int run_remove(const struct state *state, const struct run *run);

void run_close(struct run *run);
