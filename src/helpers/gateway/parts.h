/* A multipart form, as far as it has come, for the person who must decide on it. Pure. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/json.h"

/*
 * Adds a [name, value] pair to `fields` for each part. The name tells of a file, and of anything
 * that is left out; then *is_whole is cleared. False unless the body is as browsers write it.
 */
bool parts_show(const char *content_type, struct span body, json_t *fields, bool *is_whole);
