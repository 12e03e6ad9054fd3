/*
 * The exec server is the command of a long-lived box, behind any boundary. Its stdin and stdout are
 * a transport to the box daemon. Each connection on that is a mux of its own, whose server is a
 * child of the exec server. So a call has all the confinement of the box, and no process enters
 * from outside. The exec server sends FRAME_STARTED when it is ready.
 */
#pragma once

#define EXEC_SERVER_OPTION "--exec-server"

/* How the error message begins if a call's directory cannot be entered. */
#define EXEC_SERVER_CANNOT_ENTER "cannot enter "
