/* The variables of a box's command. */
#pragma once

#include "supervisor/plan/plan.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Links to the programs of `filesystem.installed`. */
#define PROGRAMS_PATH "/.motte/programs"

/* Fills plan->env, starting from nothing. */
void environment_build(struct box_plan *plan);

/* Has the record leave out the values of these variables and NAME=VALUEs. `set` may be NULL. */
void environment_redact(struct record *record, const struct strv *passed, const struct strv *set);

/* The box's XDG_RUNTIME_DIR. */
char *runtime_folder(const struct identity *identity);
