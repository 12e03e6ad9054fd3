/* What the policy did to the box during a sortie, from the record. To a program it was only an
 * error. */
#pragma once

#include "client/tool_call.h"

/*
 * Adds notes on what was denied, what failed outside the box, limits that were hit, and requests
 * that still wait for the user. Returns how many of the last there are.
 */
size_t note_denials(const struct sortie *sortie, struct strv *notes);
