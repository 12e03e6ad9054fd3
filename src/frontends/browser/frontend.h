/*
 * motte-browser, the frontend, stands between an agent and Chromium, and trusts neither.
 *
 *   agent.c          admits agents, and gives each a DevTools session of its own with the browser
 *   devtools.c       reads their commands, and says which are refused and which are actions
 *   page.c           holds an action back until it is in the record, with a screenshot
 *   input_record.c   writes it there
 *   chromium.c       is the call into the box, whose stdin and stdout are Chromium's debugging pipe
 *   download.c       gives a download its name and its place
 *
 * It is confined. `motte browser` starts it with a channel, sends FRONTEND_BEGIN on that, and is
 * its connector (client/connector.h) from then on.
 */
#pragma once

#include "client/connector.h"

enum frontend_message {
    /* text: the run's id; a strings_file of the options, and a pipe whose end asks it to finish */
    FRONTEND_BEGIN = CONNECTOR_CUSTOM,
    /* These two are requests to the connector. */
    FRONTEND_READY,  /* argument: the endpoint */
    FRONTEND_FAILED, /* argument: why */
};

/* The workspace follows, and then Chromium's command. */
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
    char *failure; /* once there is one, the frontend ends */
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
