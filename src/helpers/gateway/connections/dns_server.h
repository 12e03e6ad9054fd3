/* How queries reach the box's name server: over UDP, and over TCP for an answer that is long. */
#pragma once

#include <stdbool.h>

/* Takes one query that waits on the UDP socket. False if none does. */
bool dns_server_receive(int fd);

/* Takes `fd`, a connection. */
void dns_server_accept(int fd);
