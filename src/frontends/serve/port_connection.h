/*
 * A connection to a port of a sandbox. The supervisor is asked first whether the port is the box's
 * own, and then the exec server dials it. One that has served a request is kept for a moment, for
 * the next request to that port.
 */
#pragma once

#include "frontends/serve/sandbox.h"

enum { PORT_CONNECTIONS_A_BOX = 64 };

struct port_connection {
    struct task task; /* while it is kept */
    struct watch watch;
    struct sandbox *sandbox;
    unsigned port;
    bool is_dialled; /* until then, `watch` is of the supervisor */
    bool is_kept, is_reused, has_received;
    struct buffer in, out;
    LIST_ENTRY(port_connection) in_sandbox;
};

/*
 * Sets `connection` to one that wakes `task`. It stays NULL if the sandbox has no room, and then
 * its peers are woken when it has.
 */
int port_connection_open(struct sandbox *sandbox, unsigned port, struct task *task,
                         struct port_connection **connection);

/* Both return a progress, or fail. What the box no longer takes is dropped. */
int port_connection_send(struct port_connection *connection);
int port_connection_receive(struct port_connection *connection);

void port_connection_keep(struct port_connection *connection);
void port_connection_close(struct port_connection *connection);

void port_connections_close_kept(struct sandbox *sandbox);
void port_connections_note_room(struct sandbox *sandbox); /* wakes those that wait for it */
