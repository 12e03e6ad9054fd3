/* A person's input from the console, as DevTools commands on the frontend's own session. */
#pragma once

#include "client/live_screen.h"
#include "frontends/browser/page.h"

/* Carries out a request that has changed the state of the screen from `before` to `after`. */
void person_input_send(const struct tab *tab, const struct live_screen *before,
                       const struct live_screen *after, const struct message *request);
