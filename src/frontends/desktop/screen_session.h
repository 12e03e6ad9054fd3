/*
 * One run of a desktop, as the confined screen server holds it: two calls into the box, for the
 * driver and for the program, and the socket on which requests come (frontends/desktop/remote.h).
 * That process does one thing at a time, and does all of its waiting here.
 */
#pragma once

#include "client/call.h"
#include "frontends/desktop/screenshot.h"
#include "lib/os/poller.h"
#include "policy/desktop.h"

struct screen_call {
    struct call call;
    const char *label;    /* of the lines that it prints; NULL until it has begun */
    struct buffer output; /* what it has printed, and is not yet shown */
    bool is_ready, is_over;
    int status; /* then, as a shell reports it; or -1 if it was cut off */
};

struct screen_session {
    const struct desktop *policy;
    struct client client;
    int listener;
    int stop; /* readable once the desktop is to end */
    struct screen_call driver, program;
    struct buffer answers; /* of the driver */
    bool is_stopped;
    bool is_broken; /* the driver is out of step, and takes no more commands */
    bool is_asking; /* a person is being asked; meanwhile nothing of the box's is printed */

    struct picture screen;          /* as last seen */
    struct screen_image screenshot; /* as last recorded; never one with marks */
    struct picture confirmed;       /* as at the last confirmation, or the start */
    struct strv done;               /* the input since then, described */
    size_t done_before;             /* how many more there were, before those */
    bool has_confirmed;
};

#define AUTO_SCREEN_SESSION SCOPED(screen_session_close)

/* Begins a call. `fields` are as for call_begin. */
int screen_session_call(struct screen_session *session, struct screen_call *call, const char *label,
                        json_t *fields, char *const argv[]);

/*
 * Serves both calls until one of them has an event, something that the caller has put in `poller`
 * is ready, or its deadline has come. Fails once the desktop is to end, or the driver has ended.
 */
int screen_session_wait(struct screen_session *session, struct poller *poller);
int screen_session_wait_until(struct screen_session *session, int64_t deadline_ns);
int screen_session_pause(struct screen_session *session, int ms);

/* A poller's handler that sets the bool that is its context. */
poller_handler screen_session_set_flag;

int64_t deadline_in_ms(int ms);

void screen_session_close(struct screen_session *session);
