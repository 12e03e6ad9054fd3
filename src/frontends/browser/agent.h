/*
 * Agents' connections. Chromium's pipe is one session, which the front keeps. Each agent gets a
 * session with the browser that it takes for the whole connection, and may use only that and those
 * that it attaches. So agents may come and go, and none can touch the front's.
 */
#pragma once

#include "frontends/browser/devtools.h"

#include <poll.h>

enum { AGENTS_MAX = 32, AGENTS_WAITS = AGENTS_MAX + 1 };

/* Takes `listener`. `version` is Chromium's reply to Browser.getVersion. Returns the endpoint. */
const char *agents_open(int listener, const char *url, const json_t *version);

/* Writes what it can, and says what to wait for. Returns the next deadline, or 0. */
int64_t agents_waits(struct pollfd waits[AGENTS_WAITS]);
void agents_serve(const struct pollfd waits[AGENTS_WAITS]);

/* Passes on what Chromium says on `session`. False if that is no agent's. */
bool agents_relay(struct span text, struct tag session);

/* Takes what Chromium says to the front itself. */
void agents_hear(const json_t *message);
