/* Python code as the next cell of the box's code interpreter (lib/proto/interpreter.h). */
#pragma once

#include "frontends/mcp/box_call.h"

/* All zeroes at first. */
struct cell {
    bool has_run;  /* or may have; otherwise the code is still to be run in another way */
    char *refusal; /* why the box has no kernel, or NULL */

    struct box_call *box;
    struct buffer line;
    enum { CELL_STATUS, CELL_EVENTS, CELL_REFUSED, CELL_ENDED, CELL_UNRECORDED } phase;
    bool line_is_too_long;
    int exit_code;
    struct clip results;
    struct answer pictures;
    size_t picture_bytes, dropped;
};

/* Leaves the cell's output and exit code in `box`, as box_call_run does for a program. */
int cell_run(struct cell *cell, struct box_call *box, const char *code);

/* For cell_run: takes the next bytes from the interpreter, as a box_call's `take` does. */
bool cell_take_answer(void *context, const char *bytes, size_t length);

/* Adds its results and pictures to the fields and content of `answer`. */
void cell_answer(const struct cell *cell, struct answer *answer);

void cell_free(struct cell *cell);
