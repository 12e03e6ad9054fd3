/* Making a git folder with no objects, refs or index, and reading a repository's format. */
#pragma once

#include <stdbool.h>

struct git_format {
    bool is_sha256, is_reftable;
};

/* From a repository's config file, which may be absent. */
struct git_format git_format_read(const char *config);

/* Whether a config file sets only what `git init` does, none of which names a program or a path. */
bool git_config_is_plain(const char *config);

/* Whether two config files differ at most in which of the first one's remotes each branch follows.
 */
bool git_configs_differ_in_upstreams(const char *before, const char *after);

/* Makes `path` beneath `dir`. A linked worktree's belongs at worktrees/NAME. -1 and errno. */
int git_folder_make(int dir, const char *path, struct git_format format, bool is_linked);

/* The same with a config, for a repository of motte's own. */
int git_folder_make_own(int dir, const char *path, struct git_format format);
