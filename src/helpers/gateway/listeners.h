/* The gateway's sockets in the box's network: listeners, the name server, and raw ones. */
#pragma once

/* Takes `fd`, and asks it which of those it is. */
int listeners_add(int fd);

/* Serves what waits at each now, and not for ever if the box keeps it coming. */
void listeners_catch_up(void);

/* Serves what still waits at each, and reports what the kernel had no room for. */
void listeners_finish(void);
