/*
 * motte-browser, the frontend, stands between an agent and Chromium, and trusts neither.
 *
 *   agent.c          admits agents, and gives each a DevTools session of its own with the browser
 *   session.c        keeps the sessions of each agent
 *   devtools.c       reads their commands, and says which are refused and which are actions
 *   command.c        follows a command to its reply, and fails one that a person holds up
 *   held.c           follows the requests that wait for approval; page_write.c finds their pages
 *   notice.c         tells an agent of those, and of a pause
 *   page.c           holds an action back until it is in the record, with a screenshot
 *   input_record.c   writes it there
 *   chromium.c       is the call into the box, whose stdin and stdout are Chromium's debugging pipe
 *   download.c       gives a download its name and its place
 *   live.c           serves the console's live screen; person_input.c carries out its input
 *   takeover.c       shuts agents out while a person has the screen; reattach.c lets them back in
 *
 * It is confined. `motte browser` starts it with a channel, sends FRONTEND_BEGIN on that, and is
 * its connector (client/connector.h) from then on.
 */
#pragma once

#include "client/connector.h"

enum frontend_message {
    /*
     * text: the run's id; a strings_file of the options, a pipe whose end asks it to finish, and
     * the listener of the live screen
     */
    FRONTEND_BEGIN = CONNECTOR_CUSTOM,
    /* The rest are requests to the connector. */
    FRONTEND_READY,  /* argument: the endpoint */
    FRONTEND_FAILED, /* argument: why; value: Chromium's exit status, or 0 */
    FRONTEND_COPY,   /* argument: a path for download_copy_begin. The reply has the pipe. */
    FRONTEND_COPIED, /* value: whether all was written to that pipe */
};

/* The workspace follows, the placeholders as JSON, and then Chromium's command. */
struct frontend_options {
    unsigned port; /* 0 for any */
    bool keeps_sandbox;
    bool is_emulated; /* so everything takes longer */
};

/* The rest is for the frontend's own parts. */
extern struct browser_frontend {
    struct frontend_options options;
    struct client client;
    char *workspace;
    json_t *placeholders; /* a list, with `name`, `placeholder`, and a `field` or a `header` */
    bool is_private;      /* a person has the screen */
    int status;           /* with which Chromium has failed, as a shell reports it; or 0 */
    char *failure;        /* once there is one, the frontend ends */
} frontend;

/* When something that should take `ms` is late, on the clock of lib/base/clock.h. */
int64_t frontend_deadline(int64_t ms);

/* The earlier of two deadlines, where 0 is none. */
static inline int64_t sooner(int64_t one, int64_t other)
{
    return one && (!other || one < other) ? one : other;
}

/*
 * Records an action, or ends the frontend. Takes `fields`, which gain its `id`: to record the same
 * action again, pass them again. `png` may be NULL.
 */
void frontend_record(const char *verb, json_t *fields, const void *png, size_t length);
