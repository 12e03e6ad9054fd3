/* Messages of the Chrome DevTools Protocol, and what the frontend makes of them. All are pure. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/json.h"

/* An object, whose numbers are all reals; or NULL with an error. It may change `text`. */
json_t *devtools_parse(struct span text);

/* A session's or a target's id. */
struct devtools_id {
    char text[48];
};
struct devtools_id devtools_id_of(const json_t *object, const char *key); /* "" if that is none */

/*
 * Most of what Chromium sends is passed on unparsed, since it writes the method first and the
 * session last. The second gives "" for none; the third takes the session off.
 */
bool devtools_is_event(struct span text, const char *start_of_method);
struct devtools_id devtools_session(struct span text);
struct span devtools_drop_session(struct span text);

/* Fails unless it has the form of a command. */
int devtools_check_form(const json_t *command);

/* Fails, with the reason, for a command that reaches beyond web pages. */
int devtools_check_reach(const json_t *command);

/* The fields of the action that a command is, with its verb as `action`; or NULL if it is none. */
json_t *devtools_action(const json_t *command);

/* Whether it takes away what a page shows. */
bool devtools_leaves_page(const json_t *command);

/* Text for the record, cut to a length that suits it. */
json_t *devtools_excerpt(const char *text);

/* A plain file name from the one that a site suggests. A `number` above 0 tells it from others. */
char *download_name(const char *suggested, unsigned number);
