#pragma once

#include "run/session.h"

/* Blocks the signals that are the command's to handle, and opens session->signals for them. */
int supervise_take_signals(struct session *session);

/* Serves the box until its command has ended. After an error the box must be stopped. */
int supervise(struct session *session);

/* Once the box is empty: takes the warden's last account. */
int supervise_finish(struct session *session);
