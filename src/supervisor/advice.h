/* Hints for the user before and after a run, such as which --read a missing program needs. */
#pragma once

#include "supervisor/events.h"
#include "supervisor/plan/plan.h"

/* `sockets` are as mounts_list_sockets gives them. */
void advise_before(const struct box_plan *plan, const struct strv *sockets);
void advise_after(const struct box_plan *plan, const struct events *events);
