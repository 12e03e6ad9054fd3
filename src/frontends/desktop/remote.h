/*
 * Requests for a screen, on a socket in the run's folder, which no box can see. A request is a
 * document (state/control.h) with `verb`, `via` and `arguments`. The answer is a message: its type
 * says how it went, its text why not, and with SCREEN_DONE it has a PNG, whose size is in `value`
 * and `extra`. To close the connection withdraws a request that has not begun, or waits for a
 * person.
 */
#pragma once

#include "frontends/desktop/input.h"
#include "state/run.h"

#define RUN_SCREEN "screen"

enum screen_outcome { SCREEN_DONE, SCREEN_DENIED, SCREEN_FAILED = -1 };

struct remote_screenshot {
    char *png;
    size_t size;
    int width, height;
};

int remote_connect(const struct run *run);

/* Sets an error unless it is done. It gives up once `cancelled`, which may be -1, is readable. */
enum screen_outcome remote_request(int connection, enum verb verb, const json_t *arguments,
                                   const char *via, int cancelled,
                                   struct remote_screenshot *screenshot);

void remote_screenshot_free(struct remote_screenshot *screenshot);
