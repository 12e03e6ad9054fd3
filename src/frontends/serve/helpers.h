/* Starting the server's processes other than the frontend. server.h lists them. */
#pragma once

#include "lib/os/channel.h"

#include <stdbool.h>

/* The frontend's channels to those that have the configuration, and so are replaced at a reload. */
struct configured_helpers {
    int launcher, template_store, retention;
};

/* Returns the channel. The helper ends when that is closed, once it has finished its work. */
int helpers_start_one(const char *name, void (*helper_main)(int channel));

/* With `as_siblings` they are children of this process's parent. */
int helpers_start_configured(struct configured_helpers *channels, bool as_siblings);
void helpers_close_configured(struct configured_helpers *channels);

int helpers_start_connector(void); /* returns the channel */

/* Has this process killed when the other end of its stdin, a pipe that is never written, closes. */
int helpers_end_with_stdin(void);

/* It may take any of `fds`, and set `answer` to a descriptor that goes with the reply. */
typedef int request_handler(const struct message *request, int fds[], struct message *reply,
                            int *answer);

/* Runs in a helper until the channel closes. A reply's type is 0, or else its text is an error. */
void helpers_answer_requests(int channel, request_handler *handle);
