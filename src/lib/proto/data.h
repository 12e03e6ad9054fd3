/* The messages between the supervisor and the data broker (lib/os/channel.h). */
#pragma once

#include "lib/os/channel.h"

#define DATA_PROGRAM "motte-data"

/* The data broker listens in BOX_RANGE, below a microvm's own addresses, on a rare port. */
#define DATA_ADDRESS "198.19.254.1"
enum { DATA_PORT = 19432 };

enum { DATA_CHANNEL = 3, DATA_EVENT_MAX = 1 << 20, DATA_CONFIG_MAX = 64 << 20 };

enum data_message {
    /* from the supervisor, which shuts its side down when the box has ended */
    DATA_CONFIG = 1, /* descriptors: the JSON that helpers/data/source.c reads; any listener */
    DATA_CLIENT,     /* descriptor: a connection */
    /* from the broker */
    DATA_EVENT,  /* descriptors: the fields of a `query`, and a pipe, which gets a byte once they
                    are in the record */
    DATA_FAILED, /* text: why */
};
