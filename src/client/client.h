/*
 * The one client of running boxes, for the command line and for all frontends.
 *
 *   client.h      opens a box, connects to its sockets, and learns why it ended
 *   owned_box.h   starts a box that lasts as long as this process
 *   call.h        runs a command or a file operation in it, without blocking; call_run.h blocks
 *   action.h      records what a client does
 *   notes.h       reports what the policy denied meanwhile
 *   daemon.h      resets or stops a box
 *   connector.h   gives a confined client its descriptors
 *
 * A client is for one run of a box. It either holds the run's folder, or is confined and asks a
 * connector. Its callers see no difference.
 */
#pragma once

#include "lib/os/confine.h"
#include "record/arriving.h"
#include "record/reader.h"
#include "state/long_lived_box.h"

struct client {
    const char *via; /* its name in the record: "command", "mcp", "serve" */
    struct state state;
    struct long_lived_box box;   /* closed if the run has none, or the box had already ended */
    struct run run;              /* with a connector, only the id is set */
    struct record_reader record; /* at the end that the record had when the client was opened */
    struct strv notices;         /* that notes_next_notice has given */
    off_t noticed;               /* how much of the record that has read, or 0 */
    int connector;               /* the channel to it, or -1 */
    pid_t connector_pid;         /* if client_confine started it */
    int follower;                /* ends the child that tells of a suspension; or -1 */
};

#define AUTO_CLIENT SCOPED(client_close)
#define CLIENT_CLOSED                                                                          \
    {                                                                                          \
        NULL, STATE_CLOSED, LONG_LIVED_BOX_CLOSED, RUN_CLOSED, .connector = -1, .follower = -1 \
    }

/* Opens the current run of the box `name`. The second fails if that box cannot run commands. */
int client_open(struct client *client, const char *name, const char *via);
int client_open_for_commands(struct client *client, const char *name, const char *via);

/*
 * Opens a run that is no long-lived box, and has it start its exec server. It fails at once if the
 * run is suspended. Should that happen later, it is said on stderr.
 */
int client_open_run(struct client *client, const char *run_id, const char *via);

/* Opens the run that `info`, a box.json, names. It may have ended. */
int client_open_info(struct client *client, const json_t *info, const char *via);

/* Whether the client's box is the one that `info` describes, and not a later one of that name. */
bool client_is_of_box(const struct client *client, const json_t *info);

/* A client for a confined process. It owns nothing, so it may be copied and need not be closed. */
struct client client_via_connector(int connector, const char *run_id, const char *via);

/*
 * Moves the client's folders into a new connector process, and then confines this process for good.
 * Children that it already has may then get no signal from it, not even when it dies.
 */
int client_confine(struct client *client, enum profile profile);

void client_close(struct client *client);

/* These two are for call.c, action.c and the connector. Neither blocks on the run. */

enum client_socket { SOCKET_CALLS, SOCKET_SUPERVISOR };

/* Returns a connection. Sets errno, which is ESRCH if the run has ended, and no message. */
int client_connect(const struct client *client, enum client_socket socket);

/* As arriving_open. */
int client_open_arriving(const struct client *client, const char *name,
                         struct arriving_public *key);

/* The end of a run */

struct box_end {
    enum box_end_reason { BOX_RUNNING, BOX_RESET, BOX_STOPPED, BOX_DEADLINE, BOX_LIMIT } reason;
    int status;     /* the run's exit status */
    char limit[32]; /* with the last two reasons, the limit's name */
};

/* False from the moment that the run begins to end, which is before its calls are cut off. */
bool client_is_running(const struct client *client);

/*
 * Tells why a call failed or was cut off. If the run is still running, it says so at once.
 * Otherwise it waits until the run of a long-lived box is complete, or until a reset has made the
 * next run ready. It keeps the pending error.
 */
struct box_end client_await_end(struct client *client);

/* The reason that a run's end.json gives. */
struct box_end client_end_of(const struct run *run);
