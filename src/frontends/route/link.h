/* A connection to a server, which carries one request at a time and waits in a pool between them.
 */
#pragma once

#include "frontends/route/wire.h"
#include "lib/http/message.h"
#include "lib/net/address.h"

struct link_pool {
    union socket_address address;
    struct task *task;                        /* is woken when an idle link changes */
    TAILQ_HEAD(idle_links, server_link) idle; /* the last used is first */
    size_t idle_count, busy_count;
};

struct server_link {
    struct wire wire;
    struct link_pool *pool;
    struct http response;
    int64_t due; /* to be connected, or to be closed if it is idle */
    bool is_connected, is_reused;
    bool has_sent, has_heard; /* any byte of this request, or of its response */
    bool is_cut;              /* nothing more can be sent */
    TAILQ_ENTRY(server_link) in_pool;
};

/* Or NULL with an error. A new one sets the task's timeout. */
struct server_link *link_open(struct link_pool *pool, struct task *task);

/* `is_whole` says that the request and its response have passed in full. `link` may be NULL. */
void link_release(struct server_link *link, bool is_whole);

/* Closes the idle links that are of no more use, or all of them. */
void link_pool_sweep(struct link_pool *pool, bool closes_all);

/* These return a progress, or fail. The last three say FINISHED once their part is whole. */
int link_send(struct server_link *link);
int link_read_head(struct server_link *link);
int link_read_body(struct server_link *link, struct span *piece);
int link_collect_body(struct server_link *link, struct buffer *body, size_t limit);
