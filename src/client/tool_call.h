/* One call of a tool, carried out in the box: an action in the record, and a job behind the
 * boundary.
 */
#pragma once

#include "client/call.h"
#include "client/owned_box.h"
#include "lib/mcp/clip.h"
#include "record/action.h"

struct sortie {
    const struct tool_call *call;
    struct run run;
    struct action action;
    off_t record_start; /* where its events begin */
};

#define AUTO_SORTIE SCOPED(sortie_close)
#define SORTIE_CLOSED     \
    {                     \
        .run = RUN_CLOSED \
    }

struct box_job {
    struct client_order order;
    const char *input; /* all of its stdin */
    size_t input_length;
    double timeout_s;
    /* Takes its stdout in place of the clip, and returns false when it has had enough; or NULL. */
    bool (*take)(void *context, const char *bytes, size_t length);
    void *context;
    bool keeps_output; /* with the record */

    /* What came of it. */
    enum { JOB_EXITED, JOB_NO_PROGRAM, JOB_TIMED_OUT, JOB_CANCELLED, JOB_HAD_ENOUGH } ending;
    int status; /* as a shell has it, once it has exited; or the errno */
    struct clip out, err;
};

int sortie_open(const struct tool_call *call, const char *verb, struct sortie *sortie);
void sortie_close(struct sortie *sortie);

/* Has the action recorded with `fields`, which it takes, and with the file `name`, if not NULL. */
int sortie_begin(struct sortie *sortie, json_t *fields, const char *name, const char *bytes,
                 size_t length);

/* It fails only if the box does. A job that has not exited is killed, with all that it started. */
int sortie_run(struct sortie *sortie, struct box_job *job);

/* Records how the job ended. */
int sortie_end(struct sortie *sortie, const struct box_job *job);
