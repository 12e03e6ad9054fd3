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
 *
 * A call that begins with FRAME_LABEL is a *lasting call*. Its command is not killed when its
 * connection ends, and its exit status is kept, until the client has sent FRAME_RELEASE. Meanwhile
 * the latest output is kept, and the command is killed at its timeout. A connection that begins
 * with FRAME_REATTACH takes over the next lasting call. It gets the label, FRAME_REATTACHED,
 * FRAME_STARTED, and the output for which no credit had come back. It sends no first credit.
 */
#pragma once

#include <stdint.h>

#define EXEC_SERVER_OPTION "--exec-server"

/* How the error message begins if a call's directory cannot be entered. */
#define EXEC_SERVER_CANNOT_ENTER "cannot enter "

/* The error message if there is no lasting call in that slot or a later one. */
#define EXEC_SERVER_NO_CALL "there is no lasting call"

enum { LASTING_LABEL_MAX = 1 << 20 };

struct lasting_status {
    uint64_t missed;  /* bytes of output that were dropped */
    uint32_t left_ms; /* of its timeout, or 0 */
    uint8_t slot, has_terminal, input_ended, has_timed_out;
};
