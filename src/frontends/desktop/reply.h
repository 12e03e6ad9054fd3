/* The server's side of answering a request (frontends/desktop/remote.h). */
#pragma once

#include "frontends/desktop/remote.h"
#include "frontends/desktop/screen_session.h"

enum {
    REPLY_WITH_SCREENSHOT = 1, /* the session's latest, unless a person has the screen */
    REPLY_WITH_PLACEHOLDERS = 2,
};

/*
 * Unless it is done, the pending error says why. The notes say what waits, and what has become of
 * all that waited. Fails, and keeps those for the next reply, if the client has gone.
 */
int reply_send(struct screen_session *session, int connection, enum screen_outcome outcome,
               unsigned extras);

void reply_send_text(int connection, int type, const char *text);

bool reply_is_unwanted(int connection); /* the client has gone */
