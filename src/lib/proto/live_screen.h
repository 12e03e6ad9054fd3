/*
 * How `motte console` shows the screen of a browser or a desktop, and lets a person take it over.
 *
 * The frontend that owns the screen serves RUN_LIVE_SCREEN, a SOCK_SEQPACKET socket in the run's
 * folder, which no box sees and no agent's endpoint leads to. A connection carries one request and
 * one reply, each a `struct message` (lib/os/channel.h). The console waits for the reply to one
 * input before it sends the next, and gives up on any reply after LIVE_REPLY_S.
 *
 * The mode belongs to the frontend, and only LIVE_SET_MODE changes it. So if the console goes away,
 * the agent stays shut out until a person hands the screen back from another one.
 *
 * Each change of mode is recorded before it takes effect, as the action "pause", "take_over" or
 * "hand_back". The person's input is recorded as "click", "drag", "scroll" and "type". All of these
 * have `"by": "person"`. "type" has the number of `keys`, and neither the keys nor their text. No
 * screenshot is kept in LIVE_PERSON, since it would show that text.
 */
#pragma once

#define RUN_LIVE_SCREEN "live-screen"

enum { LIVE_REPLY_S = 5, LIVE_FRAME_MAX = 16 << 20 };

enum live_mode {
    LIVE_AGENT,  /* the agent drives, and the person watches */
    LIVE_PAUSED, /* the agent's actions wait, or are refused with the reason */
    /*
     * The person drives. The agent can neither act nor look, and nothing that would tell it what
     * was typed is saved up for it. Leaving this mode releases any button that is held.
     */
    LIVE_PERSON,
};

/* A request's type. Those from LIVE_POINTER on are refused unless the mode is LIVE_PERSON. */
enum live_request {
    LIVE_STATE = 1, /* only asks for the mode */
    /*
     * id: that of the frame which the console has, or 0. The reply has the id of the current frame,
     * which may be a count or a hash and is never 0. If the two differ, it also has a file (a
     * memfd) with the picture, a PNG or a JPEG. Its text is the page's address, if there is one.
     */
    LIVE_FRAME,
    LIVE_SET_MODE, /* value: enum live_mode */
    LIVE_POINTER,  /* value, extra: x and y in the frame's pixels; id: the live_buttons now held */
    LIVE_SCROLL,   /* value, extra: notches to the right and down, at the pointer, -20 to 20 */
    LIVE_KEY,      /* presses and releases. value: an X keysym; extra: the live_modifiers held */
    LIVE_TEXT,     /* types text, which is UTF-8 with no control character but tab and newline */
};

enum live_buttons { LIVE_LEFT = 1, LIVE_RIGHT = 2, LIVE_MIDDLE = 4 };
enum live_modifiers { LIVE_ALT = 1, LIVE_CONTROL = 2, LIVE_META = 4, LIVE_SHIFT = 8 };

/* A reply's type. In both, value is the mode after the request. */
enum live_reply {
    LIVE_DONE = 1,
    LIVE_REFUSED, /* text: why. If it ends in "try again in a moment", the page does that */
};
