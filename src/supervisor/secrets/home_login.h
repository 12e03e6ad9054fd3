/*
 * The files in a kept home by which a client knows that it is logged in. Before each start they are
 * made to agree with the kept logins, with placeholders for the tokens.
 */
#pragma once

#include "policy/policy.h"
#include "state/state.h"

/* `path` is the folder of the kept home, or NULL if the box has none. */
int home_login_prepare(const struct state *state, const struct logins *logins, const char *path);
