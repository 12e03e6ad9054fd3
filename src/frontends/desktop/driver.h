/* The host's side of lib/proto/screen.h. A driver that answers late or wrongly breaks the station.
 */
#pragma once

#include "frontends/desktop/input.h"
#include "frontends/desktop/screen_session.h"

/* Returns once the screen is ready, and has looked at it. */
int driver_start(struct station *station, char *const argv[]);

/* Both renew station->screen; the second once that has stopped changing, or after a moment. */
int driver_look(struct station *station);
int driver_settle(struct station *station);

/* Fails if a point is off the screen as last seen, or the keyboard lacks a key. */
int driver_check(struct station *station, const struct gesture *gesture);
int driver_perform(struct station *station, const struct gesture *gesture);
