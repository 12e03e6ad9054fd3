/*
 * What the policy did to the box since the client was opened, read from the record. A program in
 * the box saw only an error. Each of these reads the events once.
 */
#pragma once

#include "client/client.h"

/* For a person: prints what was denied, and the limits that were hit. */
void notes_print(struct client *client);

/*
 * For a model: adds notes on the same, on what failed outside the box, and on requests that still
 * wait for the user. Returns how many of the last there are.
 */
size_t notes_collect(struct client *client, struct strv *notes);
