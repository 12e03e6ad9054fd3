/* Which files git tracks, read from its index so that a start need not wait for git. */
#pragma once

#include "lib/base/json.h"
#include "workspace/hide.h"

#include <stdint.h>

/*
 * Calls `visit` with each path in the bytes of an index whose ids have `id_size` bytes. Pure.
 * Returns false, perhaps after some calls, if it is no such index or has its entries elsewhere.
 */
bool tracked_parse(const uint8_t *bytes, size_t length, size_t id_size,
                   void (*visit)(void *context, const char *path), void *context);

/*
 * Whether the nearest repository above tracks the absolute `path`, which must be a file that
 * secret_file_of knows. If that cannot be told, it does not. `known` is an object, and a cache.
 */
bool tracked_has(json_t *known, const char *path);

/* Warns of hidden files that git tracks: to the box's git they look deleted. After the scan. */
void tracked_warn(const struct hide *hide, const char *workspace, const char *git_folder);
