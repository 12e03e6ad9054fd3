/* Kept homes: private home folders that last between the runs of one workspace. */
#pragma once

#include "workspace/workspace.h"

struct workspace_store;

/* Claims the policy's home for a run, makes it if it is new, and gives its path. */
int home_take(const struct workspace_store *store, const struct workspace_request *request,
              char **path);

/*
 * Each run marks its home as current before its box starts. An unmarked home that holds anything
 * was therefore left by motte 0.1.0, which let real logins into the box. For an unmarked home this
 * returns 1, and sets `lock` to a descriptor that keeps other runs waiting until it is closed.
 */
int home_lock_if_old(const char *path, int *lock);
int home_mark_current(const char *path);

/* The file that lists what motte has put in the home at `path`. See box/home_stubs.h. */
char *home_stubs_path(const char *path);

/* As make_beneath. What root makes belongs to the owner of `home`, who is the box's user. */
int home_make_folder(int home, const char *path);

/* Whether a run has used the home since it was last reset. */
bool home_exists(const struct state *state, const char *workspace, const char *name);

/* A new array with a row for each home of `workspace`: id, path, bytes and in_use. */
int home_list(const struct state *state, const char *workspace, json_t **rows);

/* Deletes a home, unless a run is using it. */
int home_reset(const struct state *state, const char *workspace, const char *name);
