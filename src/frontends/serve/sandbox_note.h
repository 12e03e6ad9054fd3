/*
 * The note that is kept with a sandbox's box (box_store.h), from which a later server knows the
 * sandbox again. The box's daemon has the rest: its state, its run and its deadline.
 */
#pragma once

#include "frontends/serve/sandbox.h"

int sandbox_write_note(const struct sandbox *sandbox);

/* Takes on those of the server's boxes and snapshots that it does not know yet. */
int sandboxes_adopt(void);

/* After a reload, while the old configuration is still in memory. */
void sandboxes_follow_config(void);
