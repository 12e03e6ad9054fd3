/* Making what a microvm starts from. boundary/microvm/store.h says what that is. */
#pragma once

#include "boundary/microvm/store.h"

enum { GUEST_MEMORY_LEAST_MB = 256 };

struct kernel_source {
    const char *kernel;  /* a kernel or its Debian package, or NULL for the distribution's */
    const char *modules; /* its folder of modules or their package, or NULL */
};

struct microvm_preparation {
    struct machine machine; /* a size of 0 is that of the last snapshot, or else the default */
    struct kernel_source source;
    bool updates; /* fetch the distribution's kernel again */
};

/* Says what it is doing, and does nothing if all is up to date. */
int microvm_prepare(const struct state *state, const struct microvm_preparation *wanted);

/* Its parts. Whoever calls them holds the lock of `store`. */
int kernel_fetch(int store, const struct kernel_source *source);
int snapshot_take(int store, const struct machine *machine);
