/*
 * What the browser and the desktop share of serving lib/proto/live_screen.h: checking a request,
 * the mode, and the record of what the person does. Each carries out the input itself.
 */
#pragma once

#include "client/action.h"
#include "lib/base/buffer.h"
#include "lib/os/channel.h"
#include "lib/proto/live_screen.h"

/* It starts with `client`, and otherwise all zeroes. */
struct live_screen {
    const struct client *client;
    enum live_mode mode;
    int x, y;         /* of the person's pointer */
    unsigned buttons; /* the live_buttons that they hold */
    int press_x, press_y;

    /* Keys that follow each other are one action, and so are the notches of a scroll. */
    struct action series;
    const char *direction; /* of that scroll */
    json_int_t count;      /* 0 if no series is open */
};

/*
 * Fails if the request is invalid, is not allowed in this mode, or cannot be recorded. Otherwise
 * `live` is as the request leaves it, and the caller carries it out. To learn which buttons to
 * press or release, compare `buttons` before and after, also for LIVE_SET_MODE. It waits for the
 * supervisor.
 */
int live_screen_admit(struct live_screen *live, const struct message *request);

/* Refuses with the pending error if `result` is negative. */
void live_screen_reply(const struct live_screen *live, int connection, int result);

/* Answers LIVE_FRAME. `image` is sent only if the console lacks the frame `id`. */
void live_screen_reply_frame(const struct live_screen *live, int connection,
                             const struct message *request, uint64_t id, struct span image,
                             const char *address);

/* Records the end of the person's typing or scrolling. Call it before the frontend ends. */
int live_screen_finish(struct live_screen *live);

/* Why the agent cannot act now, as "the user has paused the screen"; or NULL. */
const char *live_screen_obstacle(const struct live_screen *live);
