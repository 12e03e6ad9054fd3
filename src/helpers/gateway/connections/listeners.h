/* The gateway's sockets in the box's network: listeners, the name server, and raw ones. */
#pragma once

/* Takes `fd`, and finds out from its socket type which of those it is. */
int listeners_add(int fd);

/* Serves what is waiting on each socket now, up to a bound, since the box may keep sending. */
void listeners_catch_up(void);

/* Serves what is still waiting on each socket, and reports the packets that the kernel dropped. */
void listeners_finish(void);
