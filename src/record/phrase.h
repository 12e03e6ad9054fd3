/* The parts of an event in words, for the renderer. They are raw bytes, and not yet escaped. */
#pragma once

#include "lib/base/json.h"

/* Adds what there is to say about an event, a phrase at a time. */
typedef void phraser(struct strv *phrases, const json_t *event);

/* The lines of the header, each from a run.start. */
phraser phrase_run, phrase_command, phrase_folder, phrase_policy, phrase_layers, phrase_limits,
    phrase_sockets;

/* Any other event, known or not. */
phraser phrase_event;
