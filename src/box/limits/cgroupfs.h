/* The files of a cgroup, whose folder is `dir`. One that cannot be read counts as empty. */
#pragma once

#include "lib/base/strv.h"

#include <stdint.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

enum controller { CONTROLLER_MEMORY, CONTROLLER_PIDS, CONTROLLER_CPU, CONTROLLER_COUNT };

extern const char *const controller_names[CONTROLLER_COUNT];

/* The folders of this process's cgroups. */
struct own_cgroups {
    bool is_v2;
    char *dirs[CONTROLLER_COUNT]; /* NULL for one that is not found; in v2 all the same */
};

#define AUTO_OWN_CGROUPS SCOPED(own_cgroups_free)

struct own_cgroups cgroupfs_own(void);
void own_cgroups_free(struct own_cgroups *own);

void cgroupfs_read_list(const char *dir, const char *file, struct strv *items);
bool cgroupfs_lists(const char *dir, const char *file, const char *item);

/* The number after `key`, or for NULL the file's first. 0 if there is none, or no `dir`. */
uint64_t cgroupfs_number(const char *dir, const char *file, const char *key);

int cgroupfs_make(const char *dir); /* which may be there already */

/* With '+' or '-', for its children: all of motte's controllers that it has. */
int cgroupfs_switch_controllers(const char *dir, char sign);

int cgroupfs_set(const char *dir, const char *file, const char *text);
int cgroupfs_set_number(const char *dir, const char *file, uint64_t number);
