/*
 * Memory for a secret that the supervisor must keep. A forked child finds zeroes there, so a string
 * reads as empty, and no core dump holds it. Temporary copies are left to lib/os/wipe_on_free.c.
 */
#pragma once

#include "lib/base/alloc.h"

/* Each takes at least a page. Like xalloc, they give zeroes and cannot fail. */
void *secret_alloc(size_t size) ALLOCATES;
char *secret_strdup(const char *text) ALLOCATES;

/* Takes NULL too. */
void secret_free(void *secret);
