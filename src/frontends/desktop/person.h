/* The desktop's end of the console's live screen (lib/proto/live_screen.h). */
#pragma once

#include "frontends/desktop/screen_session.h"

void person_watch(struct screen_session *session, struct poller *poller);

/*
 * Serves one request if there is any, so that the caller sees every change of mode. The driver must
 * have no command outstanding, and no key or button of the agent's may be down.
 */
void person_serve(struct screen_session *session);
