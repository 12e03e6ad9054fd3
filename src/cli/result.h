/* --result FILE: what became of a run, for a script. */
#pragma once

#include "supervisor/supervisor.h"

struct result_file {
    int fd;     /* its folder; or the thing itself, if that is a pipe or a device */
    char *name; /* NULL in that second case */
};

#define RESULT_CLOSED ((struct result_file){.fd = -1})

/* Call it before the run, because the box may later be able to put links on the way to the file. */
int result_open(const char *path, struct result_file *file);

/* `run` is closed if none started; `error` is NULL unless motte itself failed. */
int result_write(const struct result_file *file, const struct run *run,
                 const struct outcome *outcome, const char *error);
void result_close(struct result_file *file);
