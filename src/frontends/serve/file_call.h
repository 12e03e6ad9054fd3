/* Work on a box's files for one request: a call that is a file operation (guest/file_op.h). */
#pragma once

#include "frontends/serve/sandbox_call.h"
#include "lib/proto/file_op.h"

struct file_call {
    struct sandbox_call box;
    struct peer *peer;
    struct task *task; /* if it outlasts its request; `peer` is then NULL once it has started */
    enum status fault;
    bool includes_entry; /* of a watch */
    /* What is done with its output: one of these. */
    int (*take_bytes)(struct file_call *file, const char *bytes, size_t length);
    int (*take_entry)(struct file_call *file, const struct entry *entry);
    struct buffer unparsed, errors;
    struct buffer answer; /* for the taker */
    int status;           /* an errno, once it has ended */
};

/* `path` is as the client gave it. `more` is the file operation's second argument, or NULL. */
int file_call_start(struct file_call *file, const char *verb, const char *path, const char *more);

int file_call_watch(struct file_call *file); /* starts the one that the peer's message describes */

/* 1 when it has succeeded, 0 until then. A failure has the status that its errno means. */
int file_call_step(struct file_call *file);

void file_call_close(struct file_call *file);

/* The path and user in the query of /files. `*path` is a new string, or NULL if there is none. */
int file_call_query(struct peer *peer, char **path);
