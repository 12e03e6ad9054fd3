/*
 * The answer to a call is text on the stdout of its process: what a command printed, or lines of
 * JSON. Then come a NUL and {"status": N, "said": TEXT}, so the page can tell that it is whole.
 */
#pragma once

#include "lib/base/json.h"

/* Takes `line`, and sends it at once. */
void answer_put(json_t *line);

/* `said` is what the call has printed on stderr. */
void answer_end(int status, const char *said);

/* A PNG or a JPEG as a new data: URL, or NULL for anything else. */
json_t *answer_picture(const char *bytes, size_t length);

/* Waits until `fd` is readable or the time has passed. False if the page has stopped listening. */
bool answer_wait(int fd, int timeout_ms);
