/* For sandbox.c: starting a sandbox's box, and following it through its daemon. */
#pragma once

#include "frontends/serve/sandbox.h"

/* Does what is due. */
void sandbox_box_step(struct sandbox *sandbox);

void sandbox_box_launch(struct sandbox *sandbox, enum launch_kind kind);

/* Sends a request to its daemon. The sandbox is changing until the answer has come. */
void sandbox_box_change(struct sandbox *sandbox, enum daemon_message type, int64_t ms);

/* Gives the daemon `ends` and `on_expire`. */
void sandbox_box_send_deadline(struct sandbox *sandbox);

/* Keeps the pending error as the `failure`. */
void sandbox_note_failure(struct sandbox *sandbox);
