#pragma once

#include "lib/os/seccomp_listener.h"
#include "supervisor/session.h"

/* Passes a signal on to the command, if it is one of those. */
void supervise_signal(struct session *session, int number);

/* Serves the box until its command has ended. After an error the box must be stopped. */
int supervise(struct session *session);

/* Records the attempts and the limits that the gateway and the watchdog have yet to report. */
int supervise_catch_up(struct session *session);

/* Once the box is empty: takes the watchdog's last account. */
int supervise_finish(struct session *session);

/* Writes down an exec, or past the bounds only counts it. */
int supervise_record_exec(struct session *session, const struct syscall *call,
                          enum event_source source);

/* Writes down that a guest's own kernel has held the box to a limit. */
int supervise_note_limit(struct session *session, enum limit limit);
