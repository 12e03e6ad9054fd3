/*
 * The exec server runs the calls of clients in a box, behind any boundary. It is the command of a
 * long-lived box. In any other run, the process that started the command starts it on first use.
 *
 * Its stdin and stdout are a transport to a relay (supervisor/daemon/relay.h). Each connection on
 * that is a mux of its own, whose server is a child of the exec server. So a call has all the
 * confinement of the box, and no process enters from outside. The exec server sends FRAME_STARTED
 * when it is ready. If it cannot start, FRAME_FAILED comes instead.
 *
 * A connection that begins with FRAME_DIAL is no mux. Its other bytes go to that port of the box's
 * loopback, and what comes from there comes back. If nothing listens, a FRAME_FAILED comes instead.
 */
#pragma once

#define EXEC_SERVER_OPTION "--exec-server"

/* How the error message begins if a call's directory cannot be entered. */
#define EXEC_SERVER_CANNOT_ENTER "cannot enter "
