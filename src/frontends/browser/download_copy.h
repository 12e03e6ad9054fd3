/*
 * Playwright expects a download in a temporary folder that it has made, as a file named by the
 * download's id. `motte browser` writes it there for the frontend, which can open no file.
 *
 * An agent names the folder and the browser the id, and neither is trusted. So the folder must be
 * the user's own, be no link, and have a name as Playwright gives it. The file must be new.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define DOWNLOAD_COPIES_MAX (8ULL << 30) /* in a run */

struct download_copy {
    int folder, file, pipe; /* -1 while there is no copy */
    char name[40];
    int error;
    uint64_t total;
};

#define DOWNLOAD_COPY_CLOSED \
    {                        \
        -1, -1, -1           \
    }

/* Whether a path has the form of such a folder. */
bool download_copy_is_folder(const char *path);

/* Makes the file at `path`, and returns the pipe that the frontend writes its contents to. */
int download_copy_begin(struct download_copy *copy, const char *path);

/* Copies until the pipe ends, or `stop` is readable. It does nothing if there is no copy. */
void download_copy_run(struct download_copy *copy, int stop);

/* Fails, and removes the file, unless all of it was sent and written. */
int download_copy_end(struct download_copy *copy, bool was_sent);
