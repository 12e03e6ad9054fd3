/* A call (client/call.h) into a sandbox. It counts toward the quotas, and ends with the sandbox. */
#pragma once

#include "client/call.h"
#include "frontends/serve/sandbox.h"

/* All zeroes is closed. */
struct sandbox_call {
    struct call call;
    struct sandbox *sandbox;
    struct client client; /* for the run in which the call began */
    bool awaits_end;      /* of that run, which has cut the call off */
};

/* These are as the call_ functions of the same names. CALL_CUT_OFF comes as CALL_FAILED. */
int sandbox_call_open(struct sandbox_call *box, struct peer *peer, struct task *task,
                      const char *verb);
int sandbox_call_open_own(struct sandbox_call *box, struct sandbox *sandbox, struct task *task,
                          const char *verb); /* for no request */
int sandbox_call_begin(struct sandbox_call *box, json_t *fields, const struct call_spec *spec);
bool sandbox_call_next(struct sandbox_call *box, struct call_event *event);
void sandbox_call_finish(struct sandbox_call *box, json_t *fields);
void sandbox_call_close(struct sandbox_call *box);

/* Keeps bytes with the record. */
int sandbox_call_keep(struct sandbox_call *box, const char *name, const void *bytes, size_t length);

/* The HTTP status for the pending error of CALL_FAILED. */
enum status sandbox_call_fault(const struct sandbox_call *box);

bool sandbox_has_room(const struct sandbox *sandbox); /* for a call, or a connection to a port */
size_t sandbox_calls_count(void);
