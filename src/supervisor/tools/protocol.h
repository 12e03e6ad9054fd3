/* What the supervisor and a tool runner send each other, in lib/os/channel.h messages. */
#pragma once

enum runner_message {
    /* from a runner; those with a * get a RUNNER_DONE */
    RUNNER_EVENT = 1, /* * text: its type; value: its source; descriptor: its fields, in JSON */
    RUNNER_REDACT,    /* * descriptor: JSON with a `word`, which comes back with no secret in it */
    RUNNER_SECRETS,   /* * value: enum secrets_reader; the file comes back */
    RUNNER_REFRESH,   /* value: the number of a secret; descriptor: the channel of its gateway */
    RUNNER_ASK,       /* id: the runner's own; descriptor: the question, in JSON */
    RUNNER_WITHDRAW,  /* id */
    RUNNER_CALL, /* descriptors: a connection from a shim in its box, and its own argv, in JSON */
    /* to it */
    RUNNER_DONE,   /* descriptor: the result, if there is one */
    RUNNER_ANSWER, /* as a GATEWAY_ANSWER */
    RUNNER_QUIT,
};

enum { RUNNER_DOCUMENT_MAX = 32 << 20 };
