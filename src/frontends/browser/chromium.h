/* Chromium, as a call into the box. Each message on its debugging pipe ends in a NUL. */
#pragma once

#include "frontends/browser/devtools.h"

#include <poll.h>

int chromium_start(char *const argv[]);

/* Queues a message, which it takes. */
void chromium_send(json_t *message);

/* A command of the front's own, with the id that it returns. Both may be NULL; takes `params`. */
json_t *chromium_command(const char *session, const char *method, json_t *params);
int chromium_ask(const char *session, const char *method, json_t *params);

/* Whether `message` is the reply to the command that had this id. */
bool chromium_answers(const json_t *message, int id);

size_t chromium_backlog(void);

/* Writes what it can, and says what to wait for. */
struct pollfd chromium_wait(void);

/* Gives `hear` what has come. Returns 1 if the browser was closed or its box has ended, and fails
 * if it died. */
int chromium_read(void (*hear)(struct span text));
