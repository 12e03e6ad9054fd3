/*
 * The work on the shared store (layout.h). The launcher starts a process for each job, so that the
 * frontend never waits for the store and never reads from it. A job's request and its result are
 * JSON objects. The request has its `type`, and most have a `tenant`.
 */
#pragma once

#include "lib/base/json.h"

enum shared_job_type {
    /*
     * Gives `templates`, as in a catalog, and `snapshots`, which maps ids to notes. Each built
     * template and each note has the name of its `manifest`.
     */
    SHARED_LIST,
    SHARED_LIST_BOXES, /* gives `boxes`, which maps the ids of those that wait to their notes */
    SHARED_FETCH,      /* the image or the snapshot of a `manifest` */
    /*
     * Makes `changes`. Each has a `name` and a `tag`, and perhaps `is_snapshot`. It sets that to a
     * template that was `built`, or to the snapshot with an `id`; or else it deletes it.
     */
    SHARED_CHANGE,
    SHARED_MOVE,   /* the box with an `id`, to the store */
    SHARED_CLAIM,  /* the box with an `id`, with `reserved` and `other_claims`; see move_in */
    SHARED_SETTLE, /* see moves_settle */
    SHARED_COPY_RECORDS,
    SHARED_SWEEP,
    SHARED_JOB_TYPES
};

/* For the launcher. The job prints its result or an `error`, and ends when `lifetime` is closed. */
int shared_worker_start(json_t *request, int output, int lifetime, int registration);
