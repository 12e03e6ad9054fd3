/*
 * What a mux server does for a lasting call (lib/proto/exec_server.h). A client's credit shows that
 * it has dealt with output, so all other output is kept. With no client, the transport has no
 * descriptor and drops what is sent, and the oldest output makes room for more.
 */
#pragma once

#include "lib/mux/streams.h"
#include "lib/proto/exec_server.h"

struct lasting_call {
    struct mux *mux;
    int channel;     /* on which the exec server passes a new client's connection; or -1 */
    bool is_lasting; /* until it is released */
    bool has_caller; /* the channel is readable */
    struct buffer label, unconfirmed[STREAM_CONNECTIONS];
    struct lasting_status status;
    int64_t counted_ns; /* up to which time has been taken from its timeout */
};

/* Once the command's streams are open. */
void lasting_call_begin(struct lasting_call *call, bool has_terminal);

/* Sees each frame first. Returns true if it was only for this. */
bool lasting_call_receive(struct lasting_call *call, const struct frame *frame, const char *body);

/* Before each turn, and before the mux's waits. `command` is 0 until it has started. */
void lasting_call_watch(struct lasting_call *call, pid_t command, struct poller *poller);

/* After each turn's frames. Returns true if the call has a new client. */
bool lasting_call_advance(struct lasting_call *call, pid_t command);

/* True once, when the timeout has passed and there is no client to kill the command. */
bool lasting_call_times_out(struct lasting_call *call);

void lasting_call_close(struct lasting_call *call);
