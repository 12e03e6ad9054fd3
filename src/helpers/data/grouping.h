/* The rules of grouping, which the two databases would else apply differently. */
#pragma once

#include "helpers/data/query.h"

/* With aggregates and no `group`, groups by the other columns. Refuses what has no one value. */
int grouping_settle(struct query *query);
