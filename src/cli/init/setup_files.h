/* Which files of the workspace a shell command plainly needs. */
#pragma once

#include "lib/base/strv.h"

/*
 * Adds patterns for `setup.files`: the files that the command names, and the manifests and lock
 * files of the package managers that it calls, also from a shell script in the workspace. It adds
 * no link, and no file that may hold the user's secrets.
 */
void setup_files_find(const char *workspace, const char *command, struct strv *patterns);
