/* What a gateway gets at its start, besides the secrets: its settings and the run's counters. */
#pragma once

#include "lib/proto/gateway_counters.h"
#include "supervisor/plan/plan.h"

#define GATEWAY_PROGRAM "motte-gateway"

/* Refuses early what would fail at the first connection, such as bad proxy settings. */
int gateway_check(const struct policy *policy);

/* JSON in a file in memory, as the gateway's config.c reads it; or -1 with errno. */
int gateway_config_write(const struct box_plan *plan, int64_t started_ns);

/* Makes the counters, unless `counters` has them already. */
int gateway_counters_open(int *counters);
int gateway_counters_mark_untrusted(int *counters); /* only before any gateway has started */
struct run_totals gateway_counters_read(int counters);
