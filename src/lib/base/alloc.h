/* Allocation that cannot fail: without memory, motte exits with its own error status. */
#pragma once

#include "lib/base/scope.h"

#include <stddef.h>

#define ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

void *xalloc(size_t size) ALLOCATES; /* zeroed */
char *xstrdup(const char *text) ALLOCATES;
char *xstrndup(const char *text, size_t length) ALLOCATES;
char *xformat(const char *format, ...) PRINTF(1, 2) ALLOCATES;

/* Makes room for element number `count` in an array that has only ever grown through this call. */
void *xgrow(void *array, size_t count, size_t size) ALLOCATES;

/* Passes on what another allocator returned, or exits if that is NULL. */
void *allocated(void *pointer) __attribute__((returns_nonnull));
