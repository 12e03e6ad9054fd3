/*
 * One run of a desktop, as the confined screen server holds it: two calls into the box, for the
 * driver and for the program, and the sockets on which requests come, from the agent
 * (frontends/desktop/remote.h) and from the console (lib/proto/live_screen.h). That process does
 * one thing at a time, and does all of its waiting here.
 */
#pragma once

#include "client/call.h"
#include "client/live_screen.h"
#include "frontends/desktop/outcomes.h"
#include "frontends/desktop/screenshot.h"
#include "lib/os/poller.h"
#include "policy/desktop.h"

struct screen_call {
    struct call call;
    const char *label;    /* of the lines that it prints; NULL until it has begun */
    struct buffer output; /* what it has printed, and is not yet shown */
    bool is_over;
    int status; /* then, as a shell reports it; or -1 if it was cut off */
};

enum { WAITS_MAX = 16, CONSOLES_MAX = 16 };

/* A request with the verb `wait`. */
struct screen_wait {
    int connection;
    int64_t began_ns;
    double seconds;      /* or 0 */
    bool awaited_person; /* at some time since it began */
    char via[16];
};

struct screen_session {
    const struct desktop *policy;
    const struct strv *placeholders; /* a sentence for the agent about each */
    struct client client;
    int listener, live_listener;
    int stop; /* readable once the desktop is to end */
    struct screen_call driver, program;
    struct buffer answers; /* of the driver */
    bool is_stopped;
    bool is_broken; /* the driver is out of step, and takes no more commands */
    /* What a person is being asked, or NULL. Meanwhile nothing of the box's is printed. */
    const char *question;

    struct picture screen;          /* as last seen */
    struct screen_image screenshot; /* as last recorded; never one with marks */
    struct picture confirmed;       /* as at the last confirmation, or the start */
    struct strv done;               /* the input since then, described */
    size_t done_before;             /* how many more there were, before those */
    bool has_confirmed;

    struct outcomes outcomes;
    struct screen_wait waits[WAITS_MAX];
    size_t wait_count;
    bool has_replied; /* to the agent */
    bool may_hold;    /* the policy can have a request of the program wait for a person */

    struct live_screen live;
    int consoles[CONSOLES_MAX]; /* connections whose request is unread, the oldest first */
    size_t console_count;
    struct screen_image frame; /* as last sent to a console */
    uint64_t frame_id;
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

/* Only ends the wait when `fd` is ready. */
void screen_session_watch(struct poller *poller, int fd, short events);

int64_t deadline_in_ms(int ms);

void screen_session_close(struct screen_session *session);
