/* The part of the supervisor's loop by which a running box gets more, or less. */
#pragma once

#include <poll.h>

struct session;

enum { OVERSIGHT_WAITS = 5 };

/* Before the command starts. */
int oversight_begin(struct session *session);

/* Ends what is due, and puts what waits before whoever decides. */
int oversight_follow(struct session *session);

/* Fills in the waits, and shortens `timeout`, which is as poll takes it. */
void oversight_waits(const struct session *session, struct pollfd *waits, int *timeout);
int oversight_serve(struct session *session, const struct pollfd *waits);

/* As soon as the box has gone, or was never there. */
void oversight_end(struct session *session);
