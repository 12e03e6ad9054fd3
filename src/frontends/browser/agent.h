/*
 * Agents' connections. Chromium's pipe is one session, which the frontend keeps. Each agent gets a
 * session with the browser that it takes for the whole connection, and may use only that and those
 * that it attaches. So agents may come and go, and none can touch the frontend's.
 */
#pragma once

#include "frontends/browser/devtools.h"
#include "lib/os/poller.h"

/* Takes `listener`. `version` is Chromium's reply to Browser.getVersion. Returns the endpoint. */
const char *agents_open(int listener, const char *url, const json_t *version);

/* Writes what it can, and drops connections that are done. Returns the next deadline, or 0. */
int64_t agents_flush(void);
void agents_watch(struct poller *poller);

/* Passes on what Chromium sends on the session `real`. False if that is no agent's. */
bool agents_relay(struct span text, struct devtools_id real);

/* Takes what Chromium sends to the frontend itself. */
void agents_on_message(const json_t *message);
