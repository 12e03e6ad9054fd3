/* What each seccomp filter answers, as tables. Only the build and the tests link these. */
#pragma once

#include "confine/filter.h"

#include <seccomp.h>

/* Applies to the calls in `names` where (argument & mask) == value; with no mask, always. */
struct syscall_rule {
    uint32_t action;
    const char *names; /* separated by spaces; one that this architecture lacks is passed over */
    struct {
        unsigned argument;
        uint64_t mask, value;
    } when[2];
};

struct filter_table {
    uint32_t otherwise;
    const struct syscall_rule *parts[4]; /* each ends in a rule with no names */
};

extern const struct filter_table filter_tables[FILTER_COUNT];
