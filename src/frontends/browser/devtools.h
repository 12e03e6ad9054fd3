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

/* Whether `text` is a reply, which begins with its id. */
bool devtools_is_reply(struct span text, int *id);

/* Fails unless it has the form of a command. */
int devtools_check_form(const json_t *command);

/* Fails, with the reason, for a command that reaches beyond web pages. */
int devtools_check_reach(const json_t *command);

/* The fields of the action that a command is, with its verb as `action`; or NULL if it is none. */
json_t *devtools_action(const json_t *command);

/* Whether it takes away what a page shows. */
bool devtools_leaves_page(const json_t *command);

enum devtools_kind {
    DEVTOOLS_OTHER,
    DEVTOOLS_NAVIGATION, /* it leaves the page */
    DEVTOOLS_READING,    /* of the page's contents or picture */
    DEVTOOLS_SCRIPT,
    DEVTOOLS_HELPER, /* a script whose result, or failure, a client keeps for the whole document */
    DEVTOOLS_INPUT,
    DEVTOOLS_ACTIVATION, /* the input that completes a click, or presses Enter */
};
enum devtools_kind devtools_kind(const json_t *command);

/* Whether it only lets go of a key or a button. */
bool devtools_only_releases(const json_t *command);

/* Whether it changes a setting of its session, and nothing of the page. */
bool devtools_configures(const char *method);

/* Whether it is a script that resolves a locator of Playwright; and one of Puppeteer. */
bool devtools_looks_for_element(const json_t *command);
bool devtools_is_of_locator(const json_t *command);

enum { DEVTOOLS_INVALID = -32600, DEVTOOLS_REFUSED = -32000, DEVTOOLS_NO_SESSION = -32001 };

/* A whole reply; and the result of a script that has thrown an error. */
json_t *devtools_error(int id, int code, const char *words);
json_t *devtools_exception(const char *words);

/* Text for the record, cut to a length that suits it. */
json_t *devtools_excerpt(const char *text);

/* A plain file name from the one that a site suggests. A `number` above 0 tells it from others. */
char *download_name(const char *suggested, unsigned number);
