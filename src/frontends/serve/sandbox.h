/*
 * A box as its tenant knows it. Each is a long-lived box, whose daemon keeps its deadline and tells
 * the server of each change. So it needs no server to go on. The structure lasts until the box has
 * ended or been let go, and no request or process refers to it.
 */
#pragma once

#include "client/client.h"
#include "frontends/serve/launcher.h"
#include "frontends/serve/peer.h"
#include "lib/proto/daemon.h"

#define BOX_HAS_ENDED "the sandbox has ended"
#define BOX_IS_PAUSED "the sandbox is paused"

enum { DEFAULT_TIMEOUT_S = 300 };

struct sandbox {
    struct task task;
    enum sandbox_phase {
        SANDBOX_QUEUED,
        SANDBOX_STARTING,
        SANDBOX_READY, /* whatever its `state` */
        SANDBOX_ENDING,
        SANDBOX_GONE
    } phase;
    enum box_state state;
    struct tenant *tenant, former_tenant; /* the second, if a reload has removed it */
    const struct box_template *template;
    struct amounts needs;                  /* its template's, when it last started */
    int64_t room_held_until;               /* once it is claimed, for its resume */
    json_t *options;                       /* as in launcher.h */
    json_t *metadata, *network, *internet; /* as the client gave them */
    char id[SANDBOX_ID_LENGTH + 1];
    struct token seed;
    struct sandbox_tokens {
        struct token access, traffic;
    } tokens[KEYS_MAX];                /* for each of its tenant's keys */
    bool is_handed_over, is_abandoned; /* a client has been given it, or has left before that */
    bool is_unused;  /* an MCP session has made it, and nobody has done anything in it */
    bool is_leaving; /* from its first attempt to move, after which the store may have it */
    bool has_move_failed;
    uint8_t drain_attempts;  /* to pause it */
    struct shared_wait move; /* to the shared store */
    struct task *creator;    /* is woken as a peer is, and keeps the structure */

    /* Time */
    uint64_t serial;                    /* when it was created, in microseconds since 1970 */
    int64_t began, running_since, ends; /* on the loop's clock */
    int64_t still_ends;                 /* its deadline, if only a drain has paused it; or 0 */
    int64_t clock_offset;               /* from that clock to nanoseconds since 1970 */
    int64_t timeout_ms;                 /* as last given */
    enum on_expire on_expire;
    bool starts_with_timeout; /* its daemon has that from the start */
    bool resumes_on_use, was_saved_on_request;

    /* The launcher's commands for it */
    enum launch_kind launch; /* that is to start, or is running if there is an `output` */
    struct watch output;
    struct buffer printed;
    struct snapshot *origin; /* which it holds until it has started */
    size_t snapshots;        /* that are being taken of it */

    /* Its daemon */
    struct watch follow, change, expiry; /* the last two until their requests are answered */
    struct buffer notices;   /* the latest that it has printed, for the operator if it fails */
    int64_t retry_due;       /* of a launch, or of another look at its folder */
    char *failure;           /* of its last start, pause or resume; or NULL */
    struct watch end_record; /* the box is kept until the record says why it ends */
    int64_t end_record_due;
    bool is_told_to_end;
    struct box_end end; /* if it ended by itself */

    /* Its current run */
    struct client client; /* the id is empty until it has one */
    char prepared_run[RUN_ID_LENGTH + 1];
    bool is_prepared; /* its start command has run, and its commands have been found */
    bool is_sealed;   /* its next run lacks nothing of this one */
    bool awaits_timeout;
    struct startup_call *startup;
    struct {
        bool is_wanted, is_asking;
        int slot;
    } reconnection; /* for process.c */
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

/* Takes `options`. One of the next three must follow. */
struct sandbox *sandbox_make(struct tenant *tenant, const struct box_template *template,
                             json_t *options);
void sandbox_start(struct sandbox *sandbox, struct snapshot *origin); /* which may be NULL */
void sandbox_adopt(struct sandbox *sandbox);                          /* its box exists */
void sandbox_discard(struct sandbox *sandbox);

/* They depend on the tenant's keys, so that they end with those. */
void sandbox_make_tokens(struct sandbox *sandbox);

/* Those for a client that has shown this key. */
struct sandbox_tokens sandbox_tokens_for(const struct sandbox *sandbox, const struct hash *key);

/* The key from which one of these tokens comes, or NULL. */
const struct hash *sandbox_key_of(const struct sandbox *sandbox, const char *access,
                                  const char *traffic);

/* Among those that their clients have. */
struct sandbox *sandbox_find(const char *id);

static inline bool sandbox_is_listed(const struct sandbox *sandbox)
{
    return sandbox->phase == SANDBOX_READY && sandbox->is_handed_over;
}

static inline bool sandbox_is_paused(const struct sandbox *sandbox)
{
    return sandbox->state == BOX_IS_FROZEN || sandbox->state == BOX_IS_SAVED;
}

/* Whether it is on its way to another state, for which requests wait. */
bool sandbox_is_changing(const struct sandbox *sandbox);

/* Takes in what has happened to the box. A saved one has no daemon to say that it was removed. */
void sandbox_catch_up(struct sandbox *sandbox);

/* From now, but no further than its lifetime goes. A paused box has no deadline. */
void sandbox_set_timeout(struct sandbox *sandbox, double seconds);

/* These two are for a sandbox that is not changing. When it no longer is, look at `failure`. */
void sandbox_pause(struct sandbox *sandbox, bool keeps_memory);
void sandbox_resume(struct sandbox *sandbox, int64_t timeout_s);

/* `why` is the action that the record gets: "kill", "expire" or "shutdown". */
void sandbox_end(struct sandbox *sandbox, const char *why);

/* The server forgets it, and the box goes on. */
void sandbox_let_go(struct sandbox *sandbox);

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

/* An attached peer is woken at each change. */
void sandbox_attach(struct sandbox *sandbox, struct peer *peer);
void sandbox_detach(struct peer *peer);
void sandbox_wake_all(struct sandbox *sandbox);

/* Its built template (builds/catalog.h), or NULL if it has only the operator's. */
static inline json_t *sandbox_built(const struct sandbox *sandbox)
{
    return json_object_get(sandbox->options, "built");
}

/* The name of its snapshot, of its built template, or of the operator's. */
const char *sandbox_template_name(const struct sandbox *sandbox);

/* Sets the variables that all of its commands get, in a list of NAME=VALUE. */
void sandbox_add_variables(const struct sandbox *sandbox, struct strv *env);

size_t sandboxes_count(void);
uint64_t serial_next(void);
