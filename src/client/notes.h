/*
 * What the policy did to the box since the client was opened, read from the record. A program in
 * the box saw only an error. Each of these reads the events once.
 */
#pragma once

#include "client/client.h"

/* For a person: prints what was denied, and the limits that were hit. */
void notes_print(struct client *client);

/* Whether this process shows the run's notices in a status line. */
bool notes_can_show_notices(void);

/*
 * The next notice, or request that waits, as a new string; or NULL. The box can write to its
 * supervisor's stderr, so only the record can vouch for one. The events remain for the others here.
 */
char *notes_next_notice(struct client *client);

/* Prints those that a status line has shown, and any that have come since. */
void notes_repeat_notices(struct client *client);

/*
 * For a model: adds notes on the same, on what failed outside the box, and on requests that still
 * wait for the user. Returns how many of the last there are.
 */
size_t notes_collect(struct client *client, struct strv *notes);
