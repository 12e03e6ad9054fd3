/*
 * Reads the keys in the body of S3's DeleteObjects. It takes only the plain XML that SDKs write,
 * so that no server finds a key that it does not. Pure.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/strv.h"

/* False if it has no key, or anything unusual. */
bool delete_list_read(struct span body, struct strv *keys);
