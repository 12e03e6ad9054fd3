/* The browser's end of the console's live screen (lib/proto/live_screen.h). */
#pragma once

#include "frontends/browser/session.h"
#include "lib/os/poller.h"

/* Takes `listener`. */
void live_open(int listener);
void live_watch(struct poller *poller);

/* Takes what Chromium sends to the frontend itself. */
void live_on_message(const json_t *message);

/* Keeps a screenshot that was taken anyway, for when the page can give no other. */
void live_keep_frame(const void *image, size_t length);

/* Returns the next deadline, or 0. */
int64_t live_run_due(void);

/* Records what the person was last doing. */
int live_finish(void);

/* Why agents cannot go on now; or NULL. The other two are for when there is such a reason. */
const char *live_obstacle(void);
char *live_words(const char *advice);
void live_announce(struct agent_session *session);
