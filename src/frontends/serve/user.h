/* The user as whom a request acts in a box, and what its paths mean. */
#pragma once

#include "frontends/serve/sandbox.h"

/*
 * Each sets the request's user, or fails. Only a box with root has more than one. With no name, or
 * no Authorization, the user stays as it is.
 */
int user_choose(struct peer *peer, const char *name);
int user_choose_by_field(struct peer *peer);

/* The one that the request has chosen, or else its sandbox's own. */
const char *user_of(const struct peer *peer);

/*
 * Adds what must come before a command for it to run as that user in `directory`, which may be "".
 * Returns the folder in which to start it, as a new string.
 */
char *user_begin_command(const struct peer *peer, const char *directory, struct strv *argv);

/* The same for the sandbox's own user, where its commands start. */
char *user_begin_own_command(struct sandbox *sandbox, struct strv *argv);

/* A path as a client means it, as a new string; NULL or "" is where commands start. */
char *user_path(const struct peer *peer, const char *path);
