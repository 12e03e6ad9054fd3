/*
 * Asking a person about an input action. The marks are drawn on a copy of the screen, here on the
 * host, and the question goes to the supervisor, so none of it can reach the box or an agent's
 * picture.
 */
#pragma once

#include "frontends/desktop/screen_request.h"

/*
 * Records the beginning of the action, and is done once there is an approval for the screen as it
 * is now.
 */
enum screen_outcome confirm(struct screen_request *request, const char *question);

/* Both keep something that is done to the screen, to show at the next confirmation. */
void confirm_note(struct screen_session *session, const struct screen_input *input);
void confirm_note_text(struct screen_session *session, const char *text);
