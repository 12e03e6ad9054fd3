/*
 * One life of a desktop, as the process that owns its screen holds it: two calls into the box, for
 * the driver and for the program, and the socket on which orders come (frontends/desktop/remote.h).
 * That process does one thing at a time, and all of its waiting here.
 */
#pragma once

#include "client/call.h"
#include "frontends/desktop/screenshot.h"
#include "policy/desktop.h"
#include "record/action.h"

enum { SAID_MAX = 1000 };

struct box_call {
    struct client client;
    const char *label; /* of the lines that it prints; NULL until it is made */
    struct bytes said; /* what it has printed, and is not yet shown */
    int status;        /* as a shell has it, once it is over; or -1 if it was cut off */
};

struct screen_session {
    const struct desktop *policy;
    struct run run;
    struct box_call driver, program;
    struct action launch; /* of the program */
    struct bytes answers; /* of the driver */
    int orders;
    int stop; /* not owned; readable once the desktop is to end */
    bool is_stopped;
    bool is_broken; /* the driver is out of step, and takes no more orders */
    bool is_asking; /* a person; meanwhile nothing of the box's is printed */

    struct picture screen;          /* as last seen */
    struct screen_image screenshot; /* as last recorded; never one with marks */
    struct picture confirmed;       /* as at the last confirmation, or the start */
    struct strv done;               /* since then, in words */
    size_t done_before;             /* how many more there were, before those */
    bool has_confirmed;
};

#define AUTO_SCREEN_SESSION SCOPED(screen_session_close)

int screen_session_call(struct screen_session *session, struct box_call *call, const char *label,
                        char *const argv[]);

/*
 * Carries both calls until one of them has news, one of up to SCREEN_SESSION_WAITS in `waits` is
 * ready, or the time on lib/base/clock.h has come; 0 is never. Fails once the desktop is to end or
 * the driver has.
 */
enum { SCREEN_SESSION_WAITS = 3 };
int screen_session_wait(struct screen_session *session, struct pollfd *waits, size_t count,
                        int64_t until_ns);
int screen_session_pause(struct screen_session *session, int ms);

int64_t in_ms(int ms);

void screen_session_close(struct screen_session *session);
