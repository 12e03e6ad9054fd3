/*
 * Reading a secret again when a gateway finds it stale. That may take long, so a process of its own
 * does it. It sends the new value to the record and to that gateway, and to nobody else.
 */
#pragma once

#include "supervisor/secrets/credentials.h"

/* For one gateway, by the number of the secret. All zeroes is none. */
struct refreshers {
    pid_t pids[SECRETS_MAX];
};

/* `gateway` is the channel to answer on. Does nothing for a secret that is not refreshed. */
void refresh_start(struct refreshers *refreshers, const struct box_credentials *credentials,
                   size_t number, const struct record *record, int gateway);
void refresh_stop_all(struct refreshers *refreshers);
