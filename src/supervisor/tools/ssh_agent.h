/*
 * Lending the user's ssh agent to a tool. The tool gets a socket of motte's, through which it can
 * list the keys and sign with them. It cannot add or remove keys or lock the agent; nor have it
 * load a library, which would run outside any box.
 */
#pragma once

#include <sys/types.h>

/* The user's socket, or NULL. */
const char *ssh_agent_path(void);

/* Takes a listening socket, and serves it in a process of its own. */
pid_t ssh_agent_lend(int listener);
void ssh_agent_stop(pid_t *relay);

/* Serves one connection until either side ends it. */
void ssh_agent_relay(int client, int agent);
