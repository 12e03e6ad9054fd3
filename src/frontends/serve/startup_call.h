/* Running a template's start command in a box that has a new run (builds/startup.h). */
#pragma once

#include "frontends/serve/sandbox.h"

/*
 * For the sandbox's task. Returns 1 when the ready check has passed, or if the run has the memory
 * of an earlier one, and 0 until then. startup_call_drop frees its state.
 */
int startup_call_step(struct sandbox *sandbox);
void startup_call_drop(struct sandbox *sandbox);

bool sandbox_has_startup(const struct sandbox *sandbox);
