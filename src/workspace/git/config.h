/*
 * Which of the user's git settings a box gets, as pure functions: those that change what git stores
 * or sees, and none that names a program or may hold a secret.
 */
#pragma once

#include "lib/base/json.h"

/* For `git config --get-regexp`: every key that config_digest looks at. A new string. */
char *config_keys(void);

/* Whether the text of a config file may set one of those. */
bool config_may_matter(const char *text);

/*
 * `fields` are those of `git config -z --show-scope`, for the repository at `top`. The result has
 *   text                          a config file for the box
 *   signs, lfs, lfs_skips_smudge  true, or absent
 *   core.hookspath, core.excludesfile, core.attributesfile  as they were set, or absent
 */
json_t *config_digest(const struct strv *fields, const char *top, const char *home);

/* Prints one setting as a section of its own. A value ends at its first newline. */
void config_print(FILE *out, const char *key, const char *value);
