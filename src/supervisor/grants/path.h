/* Which paths can be added to a box that is running. */
#pragma once

#include "supervisor/session.h"

/* The real path, as a new string; or NULL, with an error that says why not. */
char *path_grant_check(const struct session *session, const char *path, bool writable);

/* For a real path that has passed. Returns the mount. */
int path_grant_mount(const struct session *session, const char *path, bool writable);
