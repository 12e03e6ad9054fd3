/* Reading the values of a policy's secrets, outside the box, and keeping them out of it. */
#pragma once

#include "box/mount_plan.h"
#include "record/writer.h"
#include "supervisor/databases.h"

struct credential {
    const struct secret *secret;
    char *value, *placeholder;
    int64_t read_ns;
    pid_t refresher; /* or 0 */
};

/* Those that have a value. */
struct credentials_held {
    struct credential *items;
    size_t count;
    struct databases_held databases;
    const struct record *record; /* which is told of each new value */
};

/* Whether a real path lies in what a box is granted, or in `workspace`, which may be NULL. */
bool credentials_within_reach(const struct policy *box, const char *file, const char *workspace);

/* Hides a file, which may be NULL, in the policy of each box of the run that would have it. */
void credentials_hide(const struct policy *run, const char *path, const char *workspace);

/* Hides the files that secrets come from, and makes sensitive what is run outside the agent's box.
 */
void credentials_guard_sources(struct policy *policy, const char *workspace);

int credentials_read(struct credentials_held *held, const struct policy *policy);

/* Fails if the command or a variable would carry one of `held` into a box, whose secrets are `own`.
 */
int credentials_check_unshared(const struct credentials_held *held, const struct policy *policy,
                               const struct credentials_held *own, char *const argv[]);

/* Fails if the box could change a program that is run again while it lives. */
int credentials_check_mounts(const struct credentials_held *held,
                             const struct mount_plan *mount_plan);

/* Reads a source again in a process of its own, which answers the gateway on `channel`. */
void credentials_refresh(struct credentials_held *held, size_t number, int channel);

/* The placeholder of each, by its name; NULL if there is none. */
json_t *credentials_placeholders(const struct credentials_held *held);

/* Settings with which git offers the placeholders to the brokered hosts; a new string. */
char *credentials_for_git(const struct credentials_held *held, bool has_shell);

void credentials_free(struct credentials_held *held);
