/*
 * Questions for the host's git. It runs as a confined helper, and where it is missing or fails,
 * the answer is the cautious one.
 */
#pragma once

#include "base/hash.h"
#include "base/json.h"

/* Each may be NULL. */
struct git_settings {
    char *name, *email;
    char *hooks;   /* core.hooksPath, made absolute */
    char *ignores; /* where the user's own ignore rules would be; never a repository's choice */
};

#define AUTO_GIT_SETTINGS SCOPED(git_settings_free)

/* `git_folders` are those that a `.git` file in the workspace leads to. The answer is cached. */
void git_read_settings(const char *workspace, const struct strv *git_folders, int cache_dir,
                       struct git_settings *settings);
void git_settings_free(struct git_settings *settings);

/* A new object whose keys are those of `paths` that git ignores. A folder's ends in a slash. */
json_t *git_ignored(const char *workspace, const struct strv *paths);

/* A hash of the entries of an index file, without their cached stat. Empty if git cannot tell. */
struct hash git_index_entries(const char *git_folder, const char *index);

/* Adds the paths in the index. */
void git_tracked(const char *workspace, struct strv *paths);

/* Whether the commit `ancestor` is `tip` or in its history. Both are ids. */
bool git_reaches(const char *git_folder, const char *tip, const char *ancestor);

/* A value in a config file, as a new string; or NULL. */
char *git_config_value(const char *file, const char *key);

/* The nearest folder at or above `path` that has a `.git`, as a new string; or NULL. */
char *git_top(const char *path);
