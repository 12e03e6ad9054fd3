/* Preserving a file's owner, ACL and other extended attributes when apply replaces it. */
#pragma once

#include "lib/base/json.h"

/* Those of `name` in `dir`, and its time, as a new object; or NULL and errno. */
json_t *attributes_read(int dir, const char *name);

int64_t attributes_time(const json_t *attributes);

/*
 * Gives them to a new file, which is open as `fd` unless it is a link. Its mode comes afterwards.
 * With NULL, what root makes belongs to whoever owns `dir`. -1 and errno.
 */
int attributes_write(int dir, const char *name, int fd, const json_t *attributes);
