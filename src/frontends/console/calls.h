/* All that the console's server can have the broker do. calls.c has the table. */
#pragma once

#include "state/run.h"

/* A call whose fields have been checked. */
struct console_call {
    const char *name;
    struct strv fields; /* NAME=VALUE */
    struct state state;
    struct run run; /* if it has the field `run` */
};

/* The process of the call `name`, with the fields on stdin and the answer's pipe as stdout. */
int console_call_main(void *name);

/* Fails unless the table has such a call, with these fields and such values. Pure. */
int console_call_check(const char *name, const struct strv *fields);

/* Of a field that is a number; 0 if it is absent. */
long long console_call_number(const struct console_call *call, const char *field);

/* Each of these carries out calls, and returns an exit status or -1 with an error. */
typedef int console_call_handler(struct console_call *call);

console_call_handler console_watch_runs;                                /* run_feed.c */
console_call_handler console_follow_record, console_show_kept;          /* record_feed.c */
console_call_handler console_decide, console_grant, console_screenshot; /* approvals.c */
console_call_handler console_use_screen;                                /* screen.c */

/* The next two give up after this, so that one busy run cannot hold up news of the others. */
enum { CONSOLE_PATIENCE_MS = 300 };

/* A new array of the requests that wait in a run, as the page shows them; or NULL. */
json_t *console_list_requests(const struct run *run);

/* The live_mode of a run's screen, or -1 if it does not say. NULL if the run has no screen. */
json_t *console_screen_mode(const struct run *run);
