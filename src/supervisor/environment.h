#pragma once

#include "supervisor/session.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Links to the programs of `filesystem.installed`. */
#define PROGRAMS_PATH "/.motte/programs"

/* Fills session->env, starting from nothing. */
void environment_build(struct session *session);

/* Tells the record the values that the policy gave, so that it leaves them out. */
int environment_redact(struct session *session);

/* The box's XDG_RUNTIME_DIR. */
char *runtime_folder(const struct identity *identity);
