/* Finding the files from which the guest's kernel and modules are taken. Nothing is installed. */
#pragma once

#include "boundary/microvm/prepare.h"

enum { KERNEL_FILES_MAX = 8 };

struct kernel_files {
    char *origin;              /* for a message */
    int fds[KERNEL_FILES_MAX]; /* as lib/proto/kernel_unpack.h has them */
    size_t count;
};

/* A download uses a folder in `store`. Close `files` even if this fails. */
int kernel_files_open(struct kernel_files *files, int store, const struct kernel_source *source);
void kernel_files_close(struct kernel_files *files);
