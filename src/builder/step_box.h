/* Running the box of a step, and showing what it prints. */
#pragma once

#include "builder/internal_box.h"
#include "builder/steps.h"

enum { STEP_WAS_DENIED = 1 }; /* a connection, and succeeded nonetheless */

/*
 * Fails unless the command succeeds. What it prints goes to stderr as text, or when motte is quiet
 * only the end of it, and only after a failure. A box whose `output` is not 0 keeps that as stdout.
 */
int step_box_run(struct builder *builder, struct internal_box box);
