/*
 * The note that is kept with a sandbox's box (box_store.h), from which a later server knows the
 * sandbox again. The box's daemon has the rest: its state, its run and its deadline.
 */
#pragma once

#include "frontends/serve/sandbox.h"

int sandbox_write_note(const struct sandbox *sandbox);

/* Takes on those of the server's boxes and snapshots that it does not know yet. */
int sandboxes_adopt(void);

/* The same for one box, which has come from the shared store. Returns false if it knows it. */
bool sandbox_adopt_new(const char *id, json_t *note);

/* One that waits in the shared store, to be described and discarded; or NULL if it is hidden. */
struct sandbox *sandbox_of_waiting(struct tenant *tenant, const char *id, json_t *note);

/* After a reload, while the old configuration is still in memory. */
void sandboxes_follow_config(void);

/* Whether a drain has paused that sandbox, and its timeout has passed since. */
bool sandbox_note_has_expired(const json_t *note);
