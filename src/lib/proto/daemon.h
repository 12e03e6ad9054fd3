/* The messages (lib/os/channel.h) between a client and the daemon of a long-lived box. */
#pragma once

/* Stored boxes outlast an upgrade, and so may their daemons: only add to the end of these. */
enum daemon_message {
    /* Requests, one for each connection. */
    DAEMON_RESET = 1,
    DAEMON_STOP,
    DAEMON_LISTEN, /* only to get DAEMON_STDERR */
    DAEMON_AWAIT,  /* text: a run's id; answered when a later run is ready, or the box has ended */
    /* From the daemon. */
    DAEMON_STDERR,  /* text: a piece of the supervisor's stderr */
    DAEMON_READY,   /* text: the run's id; extra: an enum box_state; id: as expires_ms, or 0 */
    DAEMON_ENDED,   /* the same, if there was a run; value: its exit status */
    DAEMON_REFUSED, /* text: why; value: an errno */

    /*
     * More requests, answered by DAEMON_READY when they are done, or by DAEMON_ENDED. In the first
     * three, text is the client's name for the record.
     */
    DAEMON_PAUSE,  /* EALREADY if it is paused */
    DAEMON_SAVE,   /* pauses it without its memory, so the answer is DAEMON_ENDED */
    DAEMON_RESUME, /* EALREADY if it is running; id: unless 0, a new time for DAEMON_EXPIRE */
    DAEMON_EXPIRE, /* id: in so many ms from now, or 0 for never; value: an enum on_expire */
    DAEMON_FOLLOW, /* gets DAEMON_READY now and at each change, and DAEMON_STDERR, until the end */
    /*
     * Keeps the box frozen, and from being stopped, until the connection closes. The answer's value
     * has RUN_IS_IDLE if the client may then send DAEMON_SEAL on the same connection.
     */
    DAEMON_HOLD,
    /*
     * Ends the run, and makes its files the box's top layer (state/saved.h) before it starts
     * another. It is answered once the layer is there. The box is then no longer frozen, but its
     * layers stay as they are until the connection closes.
     */
    DAEMON_SEAL,
};

enum on_expire { EXPIRE_AS_BEFORE, EXPIRE_STOP, EXPIRE_PAUSE, EXPIRE_SAVE };

/* Between the daemon and the supervisor of its run, on that run's lifetime descriptor. */
enum run_message {
    /* From the supervisor. */
    RUN_STARTED,    /* text: the run's id */
    RUN_FROZEN,     /* value: the flags below */
    RUN_NOT_FROZEN, /* text: why */
    /* From the daemon. */
    RUN_FREEZE, /* value: a guest's memory is to be saved, if it can be */
    RUN_THAW,
    RUN_RECORD, /* text: the fields of an action, as JSON */
    RUN_END,    /* while it is frozen: ends it with status 0 */
};

enum {
    RUN_IS_SAVED = 1, /* its files will outlast it */
    RUN_IS_IDLE = 2,  /* a new run on those would have all that this one has */
};

/* On the stdin of an attached box. If that ends right after the first, its owner was killed. */
enum { OWNER_IS_WORKING = 0x02, OWNER_IS_DONE = 0x03 };
