/*
 * The supervisor's end of a gateway's queue of events (lib/proto/gateway_events.h). The gateway can
 * write all of that memory at any time, so events are copied out before they are read, and the
 * position that counts is kept here.
 */
#pragma once

#include "lib/os/poller.h"
#include "lib/proto/gateway_events.h"
#include "supervisor/events.h"

/* All zeroes is closed. */
struct queue_reader {
    struct event_queue *shared;
    uint32_t recorded;
    int64_t busy_until_ns; /* in the future while events come too fast to wake up for each */
};

/* Returns a descriptor for the gateway, or -1 with errno. */
int queue_open(struct queue_reader *queue);
void queue_close(struct queue_reader *queue);

/* The position after the last event so far. */
uint32_t queue_end(const struct queue_reader *queue);

/* Sees to it that the next event ends the wait: at once, or in a flood within milliseconds. */
void queue_watch(struct queue_reader *queue, struct poller *poller);

/*
 * Records the events before `end`. Returns 1 if some bytes were no event, and fails only if the
 * record does. `upload_mb` is the limit that a denial may say was hit.
 */
int queue_record(struct queue_reader *queue, uint32_t end, struct events *events,
                 uint64_t upload_mb);
