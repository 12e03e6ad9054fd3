/* Making a history independent of the mirror, which a run releases when it ends. */
#pragma once

#include "workspace/checkpoint/history.h"

/*
 * Keeps what a capture reads of the mirror besides the changed files: the git folders around those,
 * and the databases whose journals changed. It may be interrupted and repeated.
 */
int history_finish(const struct history *history);
