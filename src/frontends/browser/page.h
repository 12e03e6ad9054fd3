/*
 * What is recorded of each page. The frontend has a session of its own with each page, out of any
 * agent's reach. A page has a queue of steps, each with an action to record, a command to pass on,
 * or both in that order. A step waits for its screenshot, and an agent's commands to that page wait
 * behind it.
 */
#pragma once

#include "frontends/browser/devtools.h"

/* For scripts. A site that lets a password be shown changes the type of its field. */
#define PAGE_IS_PASSWORD                                                               \
    "const isPassword = it => /passw|passphrase|passcode|one-time-code/i.test("        \
    "[it.type, it.name, it.id, it.autocomplete].join()) || /disc|circle|square/.test(" \
    "getComputedStyle(it).webkitTextSecurity);"

/* What others may know of a page. */
struct tab {
    struct devtools_id session, target; /* the first is the frontend's own */
    char *url;                          /* NULL until it is known */
    json_t *dialog;                     /* the message of one that is open */
};

/* By either of its ids. */
const struct tab *pages_find(struct devtools_id id);

/* With NULL, the one that was opened or given input last. */
const struct tab *pages_next(const struct tab *tab);

/* While a person has the screen, what pages do is theirs, and has no screenshot and no query. */
void pages_set_private(bool is_private);

/* Has Chromium report every page. */
void pages_watch(void);

/* Takes what Chromium sends to the frontend itself, on `session`. */
void pages_on_message(const json_t *message, struct devtools_id session);

/*
 * Passes on an agent's command of `size` bytes, which is for `target` or, with "", for the browser.
 * Fails for input to anything but a page, since that could not be shown.
 */
int pages_pass(json_t *command, size_t size, struct devtools_id target);

/* Sends a command, which it takes, once every page has been shown as it is now. */
void pages_defer(json_t *command);

/* For when no agent is there to answer them. */
void pages_dismiss_dialogs(void);

/* Does what is due, or with `is_ending` all that is left. Returns the next deadline, or 0. */
int64_t pages_run_due(bool is_ending);

size_t pages_backlog(void);
