/*
 * A run's changes as the user's commands see them, whether its box has ended or is still running.
 * review/ works on one changeset. This module finds that changeset, in a checkpoint if need be, and
 * keeps the run's history in step with what is applied.
 *
 * `run` is not locked. It may be a checkpoint that pending_open_checkpoint has opened.
 */
#pragma once

#include "workspace/review/review.h"

/* Replaces `run` by its checkpoint `name`, or for NULL by the present state of its running box. */
int pending_open_checkpoint(const struct state *state, struct run *run, const char *name);

/* A new array of the run's checkpoints, oldest first (workspace/checkpoint/history.h). */
int pending_list_checkpoints(const struct state *state, const struct run *run, json_t **list);

/* The number of the latest checkpoint that changed a file or a ref, or 0. It never waits. */
json_int_t pending_latest_change(const struct run *run);

int pending_count(const struct state *state, struct run *run, size_t *count);

/* For a live run it first shows what has reached the user's folder. */
int pending_diff(const struct state *state, struct run *run, const struct diff_options *options,
                 FILE *out);

/* Of a running box, it applies the moment that pending_diff showed last, or else the present. */
int pending_apply(const struct state *state, struct run *run, const struct apply_options *options);

/* Applies the changeset of a run that has ended, and that the caller has locked. */
int pending_apply_own(const struct state *state, const struct run *run,
                      const struct apply_options *options);

/* The run's latest apply; or all that a live run has changed, which `keeps_both` is for. */
int pending_undo(const struct state *state, struct run *named, bool keeps_both);

/* Opens the run whose apply was the latest in `workspace`, of those that can be undone. */
int pending_find_applied(const struct state *state, const char *workspace, struct run *run);

/* For a locked run that has ended. Its checkpoints go too, unless an undo needs them. */
int pending_discard(const struct state *state, const struct run *run);

/* For a run that has ended: prints what a live run has changed, and then what is pending. */
int pending_summary(const struct state *state, const struct run *run);

/* When the run's latest apply that has not been undone took place, or 0. */
int64_t pending_applied_time(const struct state *state, const struct run *run);
