/*
 * Asking a person about a gesture. The marks are drawn on a copy of the screen, here on the host,
 * and the question goes to the supervisor, so none of it can reach the box or an agent's picture.
 */
#pragma once

#include "frontends/desktop/act.h"

/* Records the beginning of the act, and is done once there is a yes to the screen as it is now. */
enum screen_outcome confirm(struct act *act, const char *question);

/* Keeps a gesture that is carried out, to tell at the next confirmation. */
void confirm_note(struct screen_session *session, const struct gesture *gesture);
