/*
 * The routes by which a client builds a template: it asks for a build, uploads its files, sends
 * the steps, and polls for the log and the result. Only a finished template outlasts the server.
 */
#pragma once

#include "frontends/serve/peer.h"
#include "frontends/serve/room.h"

int builds_request(struct peer *peer);
int builds_offer_upload(struct peer *peer);
int builds_start(struct peer *peer);
int builds_show_status(struct peer *peer);

/* After a reload, while the old configuration is still in memory. */
void builds_follow_config(void);

struct amounts builds_reserved(void);
bool builds_are_under_way(void); /* or a client has yet to learn how one has ended */

void builds_end_all(void);
