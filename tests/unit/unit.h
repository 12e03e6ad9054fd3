/* cmocka, and what most tests want beside it. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/fs.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#undef fail /* cmocka has one of its own */
#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Compares a new string, and frees it. */
#define assert_made(made, expected)             \
    do {                                        \
        AUTO_FREE char *made_ = (made);         \
        assert_string_equal(made_, (expected)); \
    } while (0)

#define assert_error_has(part)                                 \
    do {                                                       \
        if (!strstr(error_text(), (part)))                     \
            fail_msg("'%s' lacks '%s'", error_text(), (part)); \
    } while (0)

/* The same cases each time, unless $SEED says otherwise. */
static inline void seed_randomness(void)
{
    srand48(strtol(getenv("SEED") ?: "1", NULL, 10));
}

static inline size_t below(size_t bound)
{
    return (size_t)lrand48() % bound;
}

#define ONE_OF(list) ((list)[below(COUNT(list))])

/* An empty folder that is removed at the end of the scope. */
struct scratch {
    char path[32];
    int fd;
};

#define AUTO_SCRATCH SCOPED(scratch_remove)

static inline struct scratch scratch_make(void)
{
    struct scratch scratch = {"/tmp/motte-unit-XXXXXX", -1};

    assert_non_null(mkdtemp(scratch.path));
    scratch.fd = open(scratch.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return scratch;
}

static inline void scratch_remove(struct scratch *scratch)
{
    AUTO_FD int tmp = open("/tmp", O_PATH | O_CLOEXEC);

    fd_close(&scratch->fd);
    assert_int_equal(remove_tree(tmp, scratch->path + strlen("/tmp/")), 0);
}
