/* What the supervisor and the data broker say to each other, in base/channel messages. */
#pragma once

#include "base/channel.h"
#include "box/doors.h"

#define DATA_PROGRAM "motte-data"

enum { DATA_CHANNEL = 3, DATA_EVENT_MAX = 1 << 20, DATA_CONFIG_MAX = 64 << 20 };

enum data_message {
    /* from the supervisor, which shuts its side down when the box has ended */
    DATA_CONFIG =
        1,       /* descriptors: JSON, as data/source.c reads it, and the door if there is one */
    DATA_CLIENT, /* descriptor: a connection */
    /* from the broker */
    DATA_EVENT,  /* descriptors: the fields of a `query`, and a pipe, which gets a byte once they
                    are in the record */
    DATA_FAILED, /* text: why */
};
