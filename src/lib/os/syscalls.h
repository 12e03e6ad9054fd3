/* What each seccomp filter answers, as tables. Only the build and the tests link these. */
#pragma once

#include "lib/os/filter.h"

#include <errno.h>
#include <seccomp.h>
#include <stdbool.h>

#define ALLOW SCMP_ACT_ALLOW
#define REFUSE SCMP_ACT_ERRNO(EPERM)
#define ABSENT SCMP_ACT_ERRNO(ENOSYS)

/* The kernel reads these arguments as int, so the upper half must not take part in a comparison. */
#define INT(argument, value)        \
    {                               \
        argument, UINT32_MAX, value \
    }
#define HAS(argument, bit) \
    {                      \
        argument, bit, bit \
    }
#define LACKS(argument, bits) \
    {                         \
        argument, bits, 0     \
    }

/* Applies to the calls in `names` where (argument & mask) == value; with no mask, always. */
struct syscall_rule {
    uint32_t action;
    const char *names; /* separated by spaces; one that this architecture lacks is passed over */
    struct {
        unsigned argument;
        uint64_t mask, value;
        bool is_not_zero; /* instead of those two */
    } when[2];
};

struct filter_table {
    uint32_t otherwise;
    const struct syscall_rule *parts[6]; /* each ends in a rule with no names */
};

extern const struct syscall_rule sharing_the_host[];
extern const struct filter_table filter_tables[FILTER_COUNT];
