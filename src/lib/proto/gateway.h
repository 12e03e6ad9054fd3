/* The messages between the supervisor and the gateway (lib/os/channel.h). */
#pragma once

#include "lib/os/channel.h"

enum { GATEWAY_CHANNEL = 3, SECRET_BYTES_MIN = 6, SECRET_BYTES_MAX = 16384, REFRESH_S_MAX = 30 };

enum { ASKS_MAX = 64 };

enum gateway_message {
    /* from the supervisor, which shuts its side down when the box has ended */
    GATEWAY_CONFIG = 1, /* descriptors: enum config_file */
    GATEWAY_QUEUE,      /* descriptor: a struct event_queue (lib/proto/gateway_events.h) */
    GATEWAY_LISTENER,   /* descriptor: a socket in the box's network (box/listeners.h) */
    GATEWAY_LOGIN, /* value: the number of a kept login; descriptor: its file (state/login.h) */
    GATEWAY_BEGIN,
    GATEWAY_SECRET,    /* value: its number; descriptor: its new value, or else text: why */
    GATEWAY_INBOUND,   /* value, extra: the box's port and the host's; descriptors: enum
                          inbound_socket */
    GATEWAY_CLIENT,    /* descriptor: a connection; text and value: its host and port, or "" */
    GATEWAY_ANSWER,    /* id: that of a GATEWAY_ASK; value: enum reason; extra: the number of the
                          request that was decided; text: any detail of a denial */
    GATEWAY_NAME,      /* text: a host, whose synthetic address is wanted */
    GATEWAY_RULES,     /* descriptor: JSON, with all of `allow`, a `narrowing` or both */
    GATEWAY_UNPUBLISH, /* value: a port of the host, whose inbound connections must end */
    GATEWAY_CATCH_UP,  /* all that the box has tried so far is to be reported */
    /* from the gateway; `extra` is the position in its queue of events that the message follows */
    GATEWAY_DONE,     /* the reply to each of the last four; text: any address */
    GATEWAY_ASK,      /* id: below ASKS_MAX; descriptor: JSON, the approval request */
    GATEWAY_WITHDRAW, /* id */
    GATEWAY_QUEUED,   /* there are events to record */
    GATEWAY_FINISHED, /* its last message */
    /* from the gateway, in no order with its events */
    GATEWAY_FAILED, /* text: why */
    GATEWAY_STALE,  /* value: the number of a secret to read again */
};

enum config_file {
    CONFIG_SETTINGS,  /* JSON, as the gateway's config.c reads it */
    CONFIG_COUNTERS,  /* lib/proto/gateway_counters.h */
    CONFIG_AUTHORITY, /* a struct authority, with the CA's key */
    CONFIG_SECRETS,   /* the values, each NUL-ended, in the order of the settings' `secrets` */
};

/* A connection from the host, and unconnected sockets of the box to reach its server with. */
enum inbound_socket { INBOUND_CLIENT, INBOUND_V4, INBOUND_V6 /* if any */ };
