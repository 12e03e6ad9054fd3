/*
 * Questions for the host's git. It runs as a confined helper, and where it is missing or fails,
 * the answer is the cautious one.
 */
#pragma once

#include "base/hash.h"
#include "base/json.h"
#include "git/program.h"

/* A new object whose keys are those of `paths` that git ignores. A folder's ends in a slash. */
json_t *git_ignored(const char *workspace, const struct strv *paths);

/* A hash of the entries of an index file, without their cached stat. Empty if git cannot tell. */
struct hash git_index_entries(const char *git_folder, const char *index);

/* Whether the commit `ancestor` is `tip` or in its history. Both are ids. */
bool git_reaches(const char *git_folder, const char *tip, const char *ancestor);
