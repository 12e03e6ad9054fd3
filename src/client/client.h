/* One call into a long-lived box from the command line, and its action in the record. */
#pragma once

#include "client/call.h"
#include "record/action.h"
#include "state/long_lived_box.h"

struct visit {
    struct state state;
    struct long_lived_box box;
    struct run run;
    struct action action;
    off_t record_size; /* when it began */
};

#define AUTO_VISIT SCOPED(visit_close)
#define VISIT_CLOSED                                    \
    {                                                   \
        STATE_CLOSED, LONG_LIVED_BOX_CLOSED, RUN_CLOSED \
    }

int visit_open(struct visit *visit, const char *name);

/* Records the action with `fields`, which it takes, and then returns a line into the box. */
int visit_begin(struct visit *visit, const char *verb, json_t *fields);

/* Runs a file operation on that line, between two descriptors, which may be -1. Fails in its words.
 */
int visit_file_op(int line, char *const argv[], int from, int to);

/* For a call that was cut off: sets the error that says why, and returns the exit status. */
int visit_explain_cut(struct visit *visit);

/* Records how it ended, and after a failure tells what the box was denied meanwhile. */
void visit_end(struct visit *visit, int status);

void visit_close(struct visit *visit);
