/*
 * The verb `wait`. It is answered when all that waited for a person has ended, when something is
 * denied, or when its time is up. Other requests are served meanwhile.
 */
#pragma once

#include "frontends/desktop/screen_session.h"

/* Takes `*connection`, unless it fails. `seconds` is 0 for the default. */
int waits_add(struct screen_session *session, int *connection, const char *via, double seconds);

void waits_watch(struct screen_session *session, struct poller *poller);
void waits_answer(struct screen_session *session); /* those that are due */
