/* The user's login for a registry, where skopeo, podman and docker keep it. */
#pragma once

#include "lib/base/json.h"

/*
 * `repository` is HOST/PATH. Returns a new entry for an auth.json, or NULL if there is no login.
 * It runs a credential helper if the user has one, but none in the folders `untrusted`.
 */
json_t *registry_login(const char *repository, const struct strv *untrusted);

/* The key in `table` that best fits `repository`, or NULL. Pure. */
const char *registry_login_key(json_t *table, const char *repository);

/* `path` in the user's folder of settings for containers, as a new string. */
char *containers_setting(const char *path);
