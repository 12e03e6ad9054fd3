/*
 * Makes the browser private for a person, and afterwards fit to be given back.
 *
 * A script that an agent has run may still listen in its document, or in any other of the same
 * origin. So the agents' sessions are detached, every tab is emptied, and service workers are
 * removed. Only then is each tab loaded again, with the contents of its fields.
 *
 * What the person types may be anywhere in a page afterwards: in a field, in the memory of its
 * scripts, or in the site's reply. So if they have typed, all of that is done again before the
 * agents return, and passwords are not put back. Console messages and histories are always cleared.
 */
#pragma once

#include "frontends/browser/page.h"

/* Asks for the browser to be private, or no longer. It takes effect for the agents at once. */
void takeover_set(bool is_wanted);

void takeover_note_typing(void);

bool takeover_admits_person(void);
bool takeover_admits_agents(void);

/* Takes what Chromium sends on the frontend's own session with a page. */
void takeover_on_message(const struct tab *tab, const json_t *message);

/* Returns the next deadline, or 0. */
int64_t takeover_run_due(void);
