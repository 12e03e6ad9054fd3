/*
 * What motte asks of systemd: the user's, or for root the system's. `own` is the folder of this
 * process's v2 cgroup. Nothing here sets a message, since there need be no systemd.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether that cgroup is no unit's, or a unit's that is delegated. False when in doubt. */
bool systemd_leaves_alone(const char *own);

struct scope_limits {
    uint64_t memory_bytes, tasks, cpu_us_per_s; /* UINT64_MAX for none */
};

/*
 * Asks for this process to be moved to a new, delegated scope. If the unit that it leaves has the
 * same manager, the scope is in that unit's slice and unless it `stands_alone` is stopped with it.
 */
int systemd_request_scope(const char *name, const char *own, struct scope_limits limits,
                          bool stands_alone);
