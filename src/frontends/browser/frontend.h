/*
 * motte-browser, the front, stands between an agent and Chromium, and trusts neither.
 *
 *   agent.c      admits agents, and gives each a DevTools session of its own with the browser
 *   devtools.c   reads their commands, and says which are refused and which are actions
 *   page.c       holds an action back until it is in the record, with a screenshot
 *   input_record.c      writes it there
 *   chromium.c   is the call into the box, whose stdin and stdout are Chromium's debugging pipe
 *   download.c   gives a download its name and its place
 *
 * `motte browser` starts it with a channel (lib/os/channel.h) that carries these messages. When
 * that is shut, the front completes the record and ends.
 */
#pragma once

#include "state/run.h"

#include <stdint.h>

enum front_message {
    FRONT_BEGIN = 1, /* text: the run's id; the run's folder, and a words_file of the orders */
    FRONT_READY,     /* text: the endpoint */
    FRONT_FAILED,    /* text: why */
};

/* The workspace follows, and then Chromium's command. */
struct front_orders {
    unsigned port; /* 0 for any */
    bool keeps_sandbox;
    bool is_emulated; /* so everything takes longer */
};

/* The rest is for the front's own parts. */
extern struct front {
    struct front_orders orders;
    struct run run;
    char *failure; /* once there is one, the front ends */
} front;

/* When something that should take `ms` is late, on the clock of lib/base/clock.h. */
int64_t front_deadline(int64_t ms);

/* Of two deadlines, where 0 is none. */
static inline int64_t sooner(int64_t one, int64_t other)
{
    return one && (!other || one < other) ? one : other;
}

/*
 * Records an action, or ends the front. Takes `fields`, which gain its `id`: to tell the same
 * action again, pass them again. `png` may be NULL.
 */
void front_record(const char *verb, json_t *fields, const void *png, size_t length);
