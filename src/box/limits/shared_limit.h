/*
 * The memory limit of a cgroup that a box shares with motte and with other boxes, because it has no
 * cgroup of its own. That is the usual case in a container. The kernel would kill for that limit
 * without regard to whose fault it is, so each box's watchdog keeps an eye on it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct shared_limit {
    int stat; /* that cgroup's memory.stat, or -1 if there is no such limit */
    bool is_v2;
    bool kills_all;         /* at the limit the kernel kills all processes, and not just one */
    uint64_t bytes, margin; /* memory is short when less than the margin is left */
    uint64_t used;          /* what the kernel cannot reclaim, at the last measurement */
    uint64_t rank;          /* as last published */
};

void shared_limit_open(struct shared_limit *shared);

/* Updates `used`. It costs one read. */
void shared_limit_measure(struct shared_limit *shared);

/* Whether less than that many margins are left. */
bool shared_limit_is_within(const struct shared_limit *shared, unsigned margins);

/* How long a box on `cores` needs at least to come within two margins of the limit. */
int64_t shared_limit_safe_ns(const struct shared_limit *shared, double cores);

/*
 * The watchdogs of a cgroup agree on which of them has to act: the one with the highest rank. A
 * rank is a box's bytes of memory, or one of these.
 */
#define RANK_NONE 0
#define RANK_FIRST (1ULL << 56)

void shared_limit_publish(struct shared_limit *shared, uint64_t rank);
bool shared_limit_is_first(const struct shared_limit *shared);
