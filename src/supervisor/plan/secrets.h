/* The secrets of all the boxes of a run, and the checks that keep each out of every box. */
#pragma once

#include "supervisor/plan/plan.h"
#include "workspace/workspace.h"

/* Reads every secret and database. Fails if any box would be handed one of the values. */
int secrets_read(struct run_context *context);

/* The same for secrets that the run has only to search for, and to leave out of its record. */
int secrets_read_withheld(const struct withheld_secrets *withheld, const char *workspace,
                          struct withheld_values *values);

/* Tells the record which values to leave out: the secrets, and variables that boxes are given. */
int secrets_add_to_record(const struct run_context *context);

/* What to search the workspace for. The caller frees `items`. */
struct known_secrets secrets_list(const struct run_context *context);

/*
 * Once the agent's mounts are settled: fails if a box could change what runs outside it later, or
 * if its image would give it a secret in a variable.
 */
int secrets_check_sources(const struct run_context *context);

/* Hides the files of all databases from the agent, so that no later grant can show one. */
void secrets_hide_from_grants(const struct run_context *context);
