/*
 * Orders for a screen, on a socket in the run's folder, which no box can see. An order is a
 * document (state/control.h) with `verb`, `via` and `arguments`. The answer is a message: its type
 * says how it went, its text why not, and with SCREEN_DONE it has a PNG, whose size is in `value`
 * and `extra`. To close the line withdraws an order that has not begun, or waits for a person.
 */
#pragma once

#include "frontends/desktop/input.h"
#include "state/run.h"

#define RUN_SCREEN "screen"

enum screen_outcome { SCREEN_DONE, SCREEN_DENIED, SCREEN_FAILED = -1 };

struct shot {
    char *png;
    size_t size;
    int width, height;
};

/* Unless it is done, there is an error. It gives up once `cancelled`, which may be -1, is readable.
 */
enum screen_outcome remote_order(const struct run *run, enum verb verb, const json_t *arguments,
                                 const char *via, int cancelled, struct shot *shot);

void shot_free(struct shot *shot);
