/* What motte needs to know of the user's git settings. Where git fails, a setting is absent. */
#pragma once

#include "lib/base/strv.h"

/* Each string may be NULL. */
struct git_settings {
    char *text;  /* those that a box gets (workspace/git/config.h), as a config file */
    char *hooks; /* core.hooksPath, made absolute */
    /* Where the user's own rules would be; never a repository's choice. */
    char *ignores, *attributes, *system_attributes;
    bool signs; /* some setting is about signing */
    bool has_lfs, lfs_skips_smudge;
};

#define AUTO_GIT_SETTINGS SCOPED(git_settings_free)

/* `git_folders` are those that a `.git` file in the workspace leads to. The answer is cached. */
void git_read_settings(const char *workspace, const struct strv *git_folders, int cache_dir,
                       struct git_settings *settings);
void git_settings_free(struct git_settings *settings);

/* A value in a config file, as a new string; or NULL. */
char *git_config_value(const char *file, const char *key);
