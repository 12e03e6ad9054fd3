/* What an agent is told about the secrets that it can have a program use. */
#pragma once

#include "policy/secrets.h"
#include "state/run.h"

/* Adds a sentence for each secret whose placeholder can be typed. */
void placeholders_describe(const struct secrets *secrets, const struct run *run,
                           struct strv *sentences);
