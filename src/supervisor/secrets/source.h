/* The user's variables, files and commands, from which a secret or a decision comes. */
#pragma once

#include "box/mount_plan.h"
#include "policy/policy.h"

#define fail_absent(...) (errno = ENODATA, fail(__VA_ARGS__))

/* One line of printable ASCII. No error quotes it; errno is ENODATA if the source has none. */
int source_read(const struct secret_source *source, char **value);
int source_read_line(const struct secret_source *source, char **value); /* of any characters */
int source_read_text(const struct secret_source *source, size_t limit, char **text); /* any lines */

/*
 * Runs the approver as the leader of a session, with no terminal and no secret. Returns it, or -1.
 */
pid_t source_start(const struct secret_source *source, int input, int output);

/* Kills and reaps the leader of a session, with its group. 0 or less is none. */
void source_stop(pid_t leader);

/*
 * Moves the source's variable, and any other that has just this value, to memory that no fork gets.
 * The second copies the whole environment, for a fork that reads a secret again.
 */
void source_hide_variables(const struct secret_source *source, const char *value);
void source_environment(struct strv *env);

/* For one that is used while the box lives: fails if the box could change it. */
int source_check_reach(const struct secret_source *source, const struct mount_plan *mounts);

/* Adds the files that the value depends on, as far as they are named. */
void source_paths(const struct secret_source *source, struct strv *paths);

/* Whether a real path lies in what a box is granted, or in `workspace`, which may be NULL. */
bool source_is_granted(const struct policy *box, const char *file, const char *workspace);

/* Hides a file, which may be NULL, in the policy of each box of the run that would have it. */
void source_hide_file(const struct policy *run, const char *path, const char *workspace);
