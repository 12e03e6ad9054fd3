/* A template's start command and its ready check, as one command for a box. */
#pragma once

#include "lib/base/strv.h"

#define STARTUP_LOG "/tmp/start-command.log"

enum { STARTUP_MAX_S = 300 };

/*
 * The command ends once the check has passed, and leaves the start command running. It fails, and
 * says why on stderr, if the start command fails first or the time is up. Either text may be "".
 */
void startup_add_command(struct strv *argv, const char *start, const char *ready);
