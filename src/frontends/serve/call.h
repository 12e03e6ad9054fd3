/*
 * One call into a box, and the action that records it. The record is told first, and only then is
 * the box dialled; and it is told the outcome before the client is.
 */
#pragma once

#include "client/call.h"
#include "frontends/serve/sandbox.h"
#include "record/action.h"

struct call {
    enum { CALL_CLOSED, CALL_ANNOUNCED, CALL_RUNNING, CALL_CONCLUDED } phase;
    struct sandbox *sandbox;
    struct task *task; /* is woken for it */
    struct action action;
    struct watch telling, line;
    struct client client;
    struct client_order order;
    struct strv argv, env;
    char *directory;
    unsigned news_count;
    unsigned resets; /* the sandbox's, when the call began */
    bool is_cut_off;
};

/* The caller then fills in the order, through `argv`, `env` and `directory`. */
int call_open(struct call *call, struct peer *peer, struct task *task, const char *verb);

/* Both take `fields`. The second hangs up, and so kills what is still running. */
int call_announce(struct call *call, json_t *fields);
void call_conclude(struct call *call, json_t *fields);
void call_hang_up(struct call *call);     /* instead of the second, with nothing more to tell */
bool call_is_recorded(struct call *call); /* after either of those */

/* False if there is no news for now. What goes wrong is NEWS_FAILED. */
bool call_next(struct call *call, struct news *news);
void call_flush(struct call *call);

/* Keeps bytes with the record. */
int call_keep(struct call *call, const char *name, const void *bytes, size_t length);

/* The status for the pending error of NEWS_FAILED. */
enum status call_fault(const struct call *call);

void call_close(struct call *call);
size_t calls_count(void);
