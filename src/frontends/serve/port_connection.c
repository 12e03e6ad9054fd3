#include "frontends/serve/port_connection.h"

#include "frontends/serve/port_traffic.h"
#include "frontends/serve/sandbox_call.h"
#include "lib/base/alloc.h"
#include "lib/mux/transport.h"
#include "state/control.h"

#include <string.h>
#include <sys/param.h>

enum {
    READ_BYTES = 64 << 10,
    KEPT_MS = 1500, /* common servers close an idle connection after 2 s or more */
};

void port_connections_note_room(struct sandbox *sandbox)
{
    struct peer *peer;

    if (!sandbox->awaits_port_room)
        return;
    sandbox->awaits_port_room = false;
    LIST_FOREACH (peer, &sandbox->peers, in_sandbox)
        loop_wake(&peer->task);
}

void port_connection_close(struct port_connection *connection)
{
    if (connection->is_kept)
        loop_remove(&connection->task);
    loop_unwatch(&connection->watch);
    LIST_REMOVE(connection, in_sandbox);
    connection->sandbox->port_connection_count--;
    port_connections_note_room(connection->sandbox);
    buffer_free(&connection->in);
    buffer_free(&connection->out);
    free(connection);
}

void port_connections_close_kept(struct sandbox *sandbox)
{
    for (struct port_connection *connection = LIST_FIRST(&sandbox->port_connections), *next;
         connection; connection = next) {
        next = LIST_NEXT(connection, in_sandbox);
        if (connection->is_kept)
            port_connection_close(connection);
    }
}

/* Whatever comes now answers no request. */
static bool is_quiet(struct port_connection *connection)
{
    return !buffer_length(&connection->in) && port_connection_receive(connection) == STALLED;
}

static void run_kept(struct task *task)
{
    struct port_connection *connection = (struct port_connection *)task;

    if (task_timed_out(task) || !is_quiet(connection))
        port_connection_close(connection);
    else
        buffer_free(&connection->in);
}

void port_connection_keep(struct port_connection *connection)
{
    connection->is_kept = connection->is_reused = true;
    connection->watch.task = &connection->task;
    buffer_free(&connection->out);
    loop_add(&connection->task, run_kept);
    task_set_timeout(&connection->task, KEPT_MS);
    port_connections_note_room(connection->sandbox);
}

static struct port_connection *take_kept(struct sandbox *sandbox, unsigned port)
{
    for (struct port_connection *connection = LIST_FIRST(&sandbox->port_connections), *next;
         connection; connection = next) {
        next = LIST_NEXT(connection, in_sandbox);
        if (!connection->is_kept || connection->port != port)
            continue;
        if (is_quiet(connection)) {
            loop_remove(&connection->task);
            connection->is_kept = false;
            return connection;
        }
        port_connection_close(connection);
    }
    return NULL;
}

static bool has_room(const struct sandbox *sandbox)
{
    return sandbox->port_connection_count < PORT_CONNECTIONS_A_BOX && sandbox_has_room(sandbox);
}

static int watch(struct port_connection *connection, int fd, struct task *task)
{
    return fd < 0                                         ? -1
           : loop_watch(&connection->watch, fd, task) < 0 ? fail_errno("cannot wait for the box")
                                                          : 0;
}

int port_connection_open(struct sandbox *sandbox, unsigned port, struct task *task,
                         struct port_connection **connection)
{
    struct frame dial = {.type = FRAME_DIAL, .value = (int32_t)port};

    if ((*connection = take_kept(sandbox, port))) {
        (*connection)->watch.task = task;
        return 0;
    }
    if (!has_room(sandbox))
        port_connections_close_kept(sandbox);
    if (!has_room(sandbox)) {
        sandbox->awaits_port_room = true;
        return 0;
    }
    *connection = xalloc(sizeof **connection);
    **connection = (struct port_connection){.watch.fd = -1, .sandbox = sandbox, .port = port};
    LIST_INSERT_HEAD(&sandbox->port_connections, *connection, in_sandbox);
    sandbox->port_connection_count++;
    buffer_add(&(*connection)->out, &dial, sizeof dial);

    /* The supervisor answers only after it has recorded what was sent to it before. */
    port_traffic_begin(sandbox, port);
    return watch(*connection,
                 control_send(client_connect(&sandbox->client, SOCKET_SUPERVISOR),
                              sandbox->client.run.id,
                              json_pack("{ss si}", "do", "check_port", "port", (int)port)),
                 task);
}

static int dial(struct port_connection *connection)
{
    const struct client *client = &connection->sandbox->client;
    json_auto_t *answer = sandbox_take_answer(connection->sandbox, &connection->watch);

    if (!answer)
        return -1;

    int fd = client_connect(client, SOCKET_CALLS);
    if (fd < 0)
        return fail_errno("cannot reach the box");
    if (watch(connection, fd, connection->watch.task) < 0)
        return -1;
    connection->is_dialled = connection->watch.writable = true;
    return MOVED;
}

int port_connection_send(struct port_connection *connection)
{
    struct span rest = buffer_span(&connection->out);

    if (!connection->is_dialled)
        return connection->watch.readable ? dial(connection) : STALLED;
    if (!rest.length || !connection->watch.writable)
        return STALLED;

    ssize_t sent = write(connection->watch.fd, rest.data, rest.length);
    if (sent < 0 && errno == EAGAIN) {
        connection->watch.writable = false;
        return STALLED;
    }
    buffer_take(&connection->out, sent < 0 ? SIZE_MAX : (size_t)sent);
    return MOVED;
}

/* If the dial fails, a frame says why. No reply in HTTP begins as that does. */
static int check_for_refusal(struct port_connection *connection)
{
    struct span held = buffer_span(&connection->in);
    struct frame frame;

    if (held.length < sizeof frame)
        return MOVED;
    connection->has_received = true;
    memcpy(&frame, held.data, sizeof frame);
    if (frame.type != FRAME_FAILED || frame.stream)
        return MOVED;
    return fail("%.*s", (int)MIN(MIN(frame.length, held.length - sizeof frame), 200),
                held.data + sizeof frame);
}

int port_connection_receive(struct port_connection *connection)
{
    if (!connection->is_dialled || !connection->watch.readable)
        return STALLED;

    ssize_t got =
        read(connection->watch.fd, buffer_reserve(&connection->in, READ_BYTES), READ_BYTES);
    if (got < 0 && errno == EAGAIN) {
        connection->watch.readable = false;
        return STALLED;
    }
    if (got <= 0)
        return FINISHED;
    connection->in.end += (size_t)got;
    return connection->has_received ? MOVED : check_for_refusal(connection);
}
