/* Chromium, as a call into the box. Each message on its debugging pipe ends in a NUL. */
#pragma once

#include "frontends/browser/devtools.h"
#include "lib/os/poller.h"

/* Records the launch first. `handler` will get each message. */
int chromium_start(char *const argv[], void (*handler)(struct span text));

/* Queues a message, which it takes. */
void chromium_send(json_t *message);

/*
 * A command of the frontend's own, with the id that it returns. Both may be NULL; takes `params`.
 */
json_t *chromium_command(const char *session, const char *method, json_t *params);
int chromium_ask(const char *session, const char *method, json_t *params);

/* Whether `message` is the reply to the command that had this id. */
bool chromium_answers(const json_t *message, int id);

size_t chromium_backlog(void);

/*
 * Writes what it can, and has the poller read. That returns 1 if the browser was closed or its box
 * has ended, and fails if it died.
 */
void chromium_watch(struct poller *poller);
