/*
 * Reads what a git push over HTTP would change. Its body starts with a list of commands in
 * pkt-lines, which gitprotocol-pack(5) describes. The pack follows, and is not read. Pure.
 */
#pragma once

#include "lib/http/message.h"
#include "lib/net/meaning.h"

#define PUSH_RESULT_TYPE "application/x-git-receive-pack-result"

enum { PUSH_LIST_MAX = 1 << 20, PUSH_COMMANDS_MAX = 4096, PUSH_REF_MAX = 1024 };

/* How the client wants to be answered. */
struct push_client {
    bool wants_report, has_sideband;
};

/* Whether it is the request for the server's refs with which a push starts. */
bool push_is_discovery(const struct http *request);

/*
 * Adds the operations to `meaning`, or sets its error. Returns false, with the error set, if more
 * of the body could change the answer.
 */
bool push_read(const struct http *request, struct span body, struct meaning *meaning,
               struct push_client *client);

/* The body of a reply that rejects every ref for `reason`. git also prints `message`. */
void push_put_rejection(const struct meaning *meaning, struct push_client client,
                        const char *reason, const char *message, struct buffer *out);
