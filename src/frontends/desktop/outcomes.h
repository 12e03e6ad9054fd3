/*
 * What the agent has yet to learn: which of the program's requests wait for a person, and how those
 * that waited have ended. The supervisor tells of both, on a connection that stays open.
 */
#pragma once

#include "client/client.h"

struct outcomes {
    const struct client *client;
    int follower; /* that connection, or -1 */
    json_t *held; /* each request that waits, in words, by its id; or NULL */
    uint64_t held_ever;
    struct strv untold;
    bool has_denial; /* among those */
    bool is_private; /* a person has the screen, so a new request is theirs and is never told */
};

void outcomes_follow(struct outcomes *outcomes);

/* Takes in what the supervisor has sent, without blocking. */
void outcomes_update(struct outcomes *outcomes);

void outcomes_add(struct outcomes *outcomes, char *text, bool is_denial); /* takes `text` */
void outcomes_mark_told(struct outcomes *outcomes);

void outcomes_close(struct outcomes *outcomes);
