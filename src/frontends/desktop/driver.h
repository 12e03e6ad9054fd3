/*
 * The host's side of lib/proto/screen.h. A driver that answers late or wrongly breaks the screen
 * session.
 */
#pragma once

#include "frontends/desktop/input.h"
#include "frontends/desktop/screen_session.h"

/* Returns once the screen is ready, and has looked at it. */
int driver_start(struct screen_session *session, char *const argv[]);

/* Both renew session->screen; the second once that has stopped changing, or after a moment. */
int driver_look(struct screen_session *session);
int driver_settle(struct screen_session *session);

/* Renews `picture` instead. Returns 1 if that has changed. */
int driver_capture(struct screen_session *session, struct picture *picture);

/* Fails if a point is off the screen as last seen, or the keyboard lacks a key. */
int driver_check(struct screen_session *session, const struct screen_input *input);

/* For an action of the mouse. With no point, it acts where the pointer is. */
int driver_perform(struct screen_session *session, const struct screen_input *input);

int driver_press(struct screen_session *session, struct key_combo key_combo); /* and releases */
int driver_move(struct screen_session *session, struct point to);
int driver_set_button(struct screen_session *session, unsigned button, bool is_down);
