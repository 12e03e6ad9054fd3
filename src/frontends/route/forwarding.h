/*
 * Carries a client's request to one server, and the response back. Both are parsed and framed anew.
 * A large body is held back until the server has accepted the head, so a refusal costs none of it.
 */
#pragma once

#include "frontends/route/backends.h"
#include "frontends/route/caller.h"
#include "frontends/route/heads.h"

enum forwarding_mode {
    FORWARD_REQUEST,
    FORWARD_IF_EXISTING, /* see ONLY_EXISTING_FIELD */
    FORWARD_AND_COLLECT, /* the client gets no answer yet */
    FORWARD_CLAIM,       /* POST /claim/ID instead of the request; and it collects */
};

enum forwarding_outcome {
    FORWARDING_WAITS = STALLED,
    FORWARDING_MOVED = MOVED,
    FORWARDING_ANSWERED,  /* or else the client has gone */
    FORWARDING_COLLECTED, /* `answer` has the response. A refusal is always collected */
    FORWARDING_UNREACHED, /* with an error. It has had no effect */
    FORWARDING_BROKEN,    /* with an error. It may have had an effect */
};

struct collected_answer {
    struct http head;
    struct buffer body;
};

struct forwarding {
    struct caller *caller;
    const struct route_destination *to;
    struct buffer kept; /* what has come of the request's body */
    bool is_kept;       /* all of that is there, so the request can go to another server */
    bool has_continued; /* the client has been told to send its body */

    /* The try that is under way, if there is a `link`; or else the last one. */
    struct backend *backend;
    enum forwarding_mode mode;
    struct server_link *link;
    bool wants_body, is_sent, is_relaying;
    enum framing framing; /* toward the client */
    bool is_stream;
    struct envelope_position position;
    struct collected_answer answer;
};

int forwarding_open(struct forwarding *forwarding, struct caller *caller,
                    const struct route_destination *to);
void forwarding_close(struct forwarding *forwarding);

enum forwarding_outcome forwarding_start(struct forwarding *forwarding, struct backend *backend,
                                         enum forwarding_mode mode);
enum forwarding_outcome forwarding_step(struct forwarding *forwarding);

/* Gives the client the pending error, or breaks off an answer that cannot carry it. */
void forwarding_fail(struct forwarding *forwarding, unsigned status);

void forwarding_relay(struct forwarding *forwarding, const struct collected_answer *answer);
void collected_answer_free(struct collected_answer *answer);
