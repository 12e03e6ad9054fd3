/*
 * What would otherwise stay for ever: boxes that have been paused for too long, and what a server
 * that is not running has left. This is a job of the retention process.
 */
#pragma once

#include <stdbool.h>

/* With `reports`, it also says what other servers have left. */
void leftovers_sweep(bool reports);
