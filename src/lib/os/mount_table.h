/* A process's table of mounts, /proc/PID/mountinfo. */
#pragma once

#include "lib/base/strv.h"

/*
 * Adds the mount point of each mount, or with a `type` of each of that type, and its device as
 * MAJOR:MINOR unless `devices` is NULL. Sets errno, and no message.
 */
int mount_table_read(int dir, const char *path, const char *type, struct strv *points,
                     struct strv *devices);
