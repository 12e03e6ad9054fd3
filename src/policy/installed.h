/* Finding the programs that the user installed, never those that a repository or box planted. */
#pragma once

#include "policy/policy.h"

/* Adds the workspace and the repositories around it, but none that holds the user's home. */
void installed_list_untrusted(const char *workspace, const char *home, struct strv *untrusted);

/* The same, and what any box of the run may write. */
void installed_list_foreign(const struct policy *policy, const char *workspace,
                            struct strv *untrusted);

/* Whether `path` exists, and no step on the way to it leads through `untrusted`. */
bool installed_is_trusted(const char *path, const struct strv *untrusted);

/* PATH, less the folders that are reached through `untrusted`. */
char *installed_search_path(const struct strv *untrusted);

/* The first program of that name on PATH to which no step leads through `untrusted`; or NULL. */
char *installed_find(const char *name, const struct strv *untrusted, bool shims);

bool installed_is_program(const char *path);

/* The least that the program at `real` can run from: its npm package, or else itself. */
char *installed_package_of(const char *real);

/* The NAME of "#!/usr/bin/env [-S] NAME", or NULL. */
char *installed_interpreter_name(const char *script);

/* For every box: turns `installed`, `execute` and a tool's own name into what is granted. */
void finalize_installed(struct policy *policy, const struct policy_request *request);
