/*
 * Carrying out steps in the user's folders, all or none, under the lock of the workspace store.
 *
 * The steps are written to a journal first, and a separate process does the work, so it goes on if
 * motte is killed. If that process is killed too, or the machine stops, the journal's name says how
 * far it got, and the next command in that workspace finishes the work or rolls it back:
 *
 *   journal-files.json   files are being written; recovery restores the old ones
 *   journal-git.json     the files are in place and git is running; recovery finishes if it can
 *   journal-done.json    all is applied, and only the clean-up is left
 *
 * The journal of an apply then moves into the changeset, for `motte undo`.
 */
#pragma once

#include "workspace/changeset/changeset.h"
#include "workspace/store.h"

#define JOURNAL_DRAFT "journal-draft.json"

struct transaction {
    struct changes steps;
    char *states;    /* for each change of the changeset, its new state, or '.' to leave it */
    bool supersedes; /* it also covers the runs that this one continued */
    size_t undoes;   /* the number of the apply that it takes back, or 0 */
};

#define AUTO_TRANSACTION SCOPED(transaction_free)

void transaction_free(struct transaction *transaction);

/* Opens and locks a workspace's store, and recovers a transaction that was interrupted there. */
int transaction_lock(const struct state *state, const char *workspace,
                     struct workspace_store *store);

/* The same for a workspace store that is locked already. */
int transaction_recover(const struct workspace_store *store);

/* `run` is locked. If this fails, nothing has changed, or else the error says what has. */
int transaction_run(const struct workspace_store *store, const struct run *run,
                    const struct changeset *set, struct transaction *transaction);

/* The number of a run's latest apply that has not been undone, or 0. They count from 1. */
size_t applied_count(const struct run *run);
int64_t applied_time(const struct run *run); /* of that one, or 0 */
int applied_read(const struct run *run, size_t number, struct transaction *transaction);
