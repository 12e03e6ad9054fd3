/*
 * Attempts that the box's own kernel refuses, because nothing listens there: TCP to a port that no
 * rule has, and all UDP. Raw sockets see the refusals go by, so that they can be recorded.
 */
#pragma once

#include <stdbool.h>

/* Reports one refusal that waits on a raw socket of this protocol. False if none does. */
bool refusals_read(int fd, int protocol);
