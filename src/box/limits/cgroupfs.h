/* The files of a cgroup, whose folder is `dir`. One that cannot be read counts as empty. */
#pragma once

#include "lib/base/strv.h"

#include <stdint.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

/* The folder of this process's cgroup: in the v1 hierarchy of `controller`, or for NULL in v2. */
char *cgroupfs_own(const char *controller);

void cgroupfs_read_list(const char *dir, const char *file, struct strv *items);
bool cgroupfs_lists(const char *dir, const char *file, const char *item);

/* The number after `key`, or for NULL the file's first. 0 if there is none, or no `dir`. */
uint64_t cgroupfs_number(const char *dir, const char *file, const char *key);

int cgroupfs_set(const char *dir, const char *file, const char *text);
int cgroupfs_set_number(const char *dir, const char *file, uint64_t number);
