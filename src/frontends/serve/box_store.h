/*
 * The box store is the process of the server that has the folders of its boxes and snapshots
 * (state/long_lived_box.h). It serves only names with the server's prefix, and never waits for a
 * box, since the frontend waits for its replies.
 *
 * The frontend gives each a note once a client has it. So one without a note was left half made.
 */
#pragma once

#include "client/daemon.h"

/* In the folder of a box that is on its way to or from the shared store, and so is not listed. */
#define BOX_MOVING "moving.json"

/* Returns when the frontend has gone. */
void box_store_main(int channel);

/* The rest is for the frontend. A `name` may be an id (registration.h). */

/* An object with `boxes` and `snapshots`. They map ids, and names, to notes, which may be empty. */
json_t *box_store_list(void);

/*
 * Sets the state, and the run and the expiry if it has any. `follow` gets a connection that has
 * sent DAEMON_FOLLOW, or -1 if no daemon listens.
 */
int box_store_inspect(const char *name, struct daemon_reply *status, int *follow);

/* Returns the connection. `ms` and `on_expire` are for the requests that take them. */
int box_store_request(const char *name, enum daemon_message type, int64_t ms,
                      enum on_expire on_expire);

/* Whether the state folder's disk is near the point at which boxes that write are ended. */
bool box_store_disk_is_full(void);

int box_store_write_note(const char *name, bool is_snapshot, const json_t *note);
