/*
 * A box as its tenant knows it. Each is one `motte start --attached`, which ends its box when the
 * lifetime descriptor is closed, and so also when the server is killed. The structure lasts until
 * that has exited and no request or process refers to it.
 */
#pragma once

#include "client/client.h"
#include "frontends/serve/config.h"
#include "frontends/serve/peer.h"

#include <time.h>

#define BOX_HAS_ENDED "the sandbox has ended"

struct sandbox {
    struct task task;
    enum sandbox_phase {
        SANDBOX_QUEUED,
        SANDBOX_STARTING,
        SANDBOX_READY,
        SANDBOX_ENDING,
        SANDBOX_GONE
    } phase;
    char id[SANDBOX_ID_LENGTH + 1];
    struct token token, traffic_token;
    struct tenant *tenant;
    const struct box_template *template;
    json_t *options;                       /* as in launcher.h */
    json_t *metadata, *network, *internet; /* as the client gave them */
    uint64_t serial;
    int64_t began, ends; /* on the loop's clock */
    struct timespec began_at;
    int lifetime_fd;
    struct watch output;     /* of its `motte start` */
    struct watch end_record; /* the box is kept until the record says why it ends */
    struct box_end end;      /* if it ended by itself */
    struct buffer printed;   /* on `output`; once it is gone, why it never started */
    struct client client;    /* for its current run; the id is empty until it has one */
    size_t calls;
    size_t port_requests, port_connection_count;
    bool awaits_port_room;
    json_t *ports_dialled, *traffic; /* for port_traffic.c */
    int64_t traffic_due;
    bool is_network_updated, is_updating_network; /* for network.c */
    size_t network_cost;
    json_t *samples; /* for usage.c */
    int64_t measured, processor_ms;
    LIST_HEAD(, polled_watcher) watchers;
    LIST_HEAD(, port_connection) port_connections;
    LIST_HEAD(, peer) peers;
    LIST_HEAD(, process) processes;
    TAILQ_ENTRY(sandbox) in_all;
};

TAILQ_HEAD(sandboxes, sandbox);
extern struct sandboxes sandboxes; /* oldest first */

/* Takes `options`. */
struct sandbox *sandbox_start(struct tenant *tenant, const struct box_template *template,
                              json_t *options);

struct sandbox *sandbox_find(const char *id); /* among those that are ready */

/* From now, but no further than its lifetime goes. */
void sandbox_set_timeout(struct sandbox *sandbox, double seconds);

/* `why` is the action that the record gets: "kill", "expire" or "shutdown". */
void sandbox_end(struct sandbox *sandbox, const char *why);

/* Takes `fields`. Nobody waits: the supervisor takes requests in the order in which they were sent.
 */
void sandbox_record(const struct sandbox *sandbox, const char *verb, json_t *fields);

/* Has the supervisor record and apply a new narrowing. Returns a connection for its answer. */
int sandbox_send_narrowing(const struct sandbox *sandbox, json_t *narrowing);

/* The supervisor's answer on a connection that is readable, which it closes; or NULL with an error.
 */
json_t *sandbox_take_answer(const struct sandbox *sandbox, struct watch *connection);

/* Fails with BOX_HAS_ENDED, and with the limit that it hit if it ended by itself. */
int sandbox_fail_ended(const struct sandbox *sandbox);

/* An attached peer is woken when the phase changes. */
void sandbox_attach(struct sandbox *sandbox, struct peer *peer);
void sandbox_detach(struct peer *peer);

/* Its built template (builds/catalog.h), or NULL if it has only the operator's. */
static inline json_t *sandbox_built(const struct sandbox *sandbox)
{
    return json_object_get(sandbox->options, "built");
}

/* The name of the one or of the other. */
const char *sandbox_template_name(const struct sandbox *sandbox);

size_t sandboxes_count(void);
void sandboxes_end_all(void); /* for a shutdown */
