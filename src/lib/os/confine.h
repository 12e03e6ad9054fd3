/*
 * The one way for a process to confine itself. Each kind of process has a row in the table in
 * confine.c, from which the manual's table is made too. A box's own isolation is not here.
 */
#pragma once

#include "lib/os/landlock.h"

#include <stdio.h>

enum profile {
    PROFILE_GATEWAY,
    PROFILE_DATA_FILES,
    PROFILE_DATA_IP,
    PROFILE_DATA_UNIX,
    PROFILE_SERVE,
    PROFILE_CONSOLE,
    PROFILE_ROUTE,
    PROFILE_BROWSER,
    PROFILE_SCREEN_SERVER,
    PROFILE_RELAY,
    PROFILE_CLIENT,
    PROFILE_EXEC,
    PROFILE_SSH_AGENT,
    PROFILE_PNG,
    PROFILE_IMAGE_UNPACKER,
    PROFILE_LAYER_CHECKER,
    PROFILE_KERNEL_UNPACKER,
    PROFILE_COPY_OUT,
    PROFILE_COPY_BESIDE,
    PROFILE_LAYER_COPIER,
    PROFILE_CAPTURE,
    PROFILE_ALTERNATES,
    PROFILE_TOOLCHAIN,
    PROFILE_GIT_READER,
    PROFILE_GIT_WRITER,
    PROFILE_GIT_FILTERS,
    PROFILE_MICROVM_QEMU,
    PROFILE_VM_QEMU,
    PROFILE_WASMER,
    PROFILE_COUNT
};

/* Beside Landlock's rights: pass over a path that cannot be opened; do not follow a last link. */
enum { PATH_OPTIONAL = 1 << 16, PATH_NO_FOLLOW = 1 << 17 };

/* Rights on a path, on a NULL-ended list of paths or on a descriptor. With none it is no rule. */
struct path_rule {
    unsigned rights;
    const char *path;
    char *const *paths;
    const int *fd;
};

#define PATH_RULES(...) ((const struct path_rule[]){__VA_ARGS__, {0}})

/*
 * Binds this process and its children for good. `extra` is NULL, or PATH_RULES for the files that
 * are known only at run time. Change user first. After a failure the caller must not go on.
 */
int confine_self(enum profile profile, const struct path_rule *extra);

/* Empties the environment, whose variables may hold secrets. Some profiles do this too. */
void environment_wipe(void);

/* The profiles as a table in Markdown. */
void confine_print_table(FILE *out);
