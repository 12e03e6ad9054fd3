#include "client/client.h"

#include "boundary/boundary.h"
#include "boundary/vm/vm.h"
#include "client/connector.h"
#include "client/daemon.h"
#include "client/suspension.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/os/spawn.h"
#include "state/control.h"
#include "supervisor/conclude.h"

#include <sys/file.h>
#include <sys/socket.h>

/* Without the record there are only fewer notes. */
static int open_run(struct client *client, const char *run_id, const char *via)
{
    struct record_reader *record = &client->record;

    client->via = via;
    if (run_open(&client->state, run_id, &client->run) < 0)
        return -1;
    if (reader_open(client->run.fd, record) == 0 && fseeko(record->file, 0, SEEK_END) == 0)
        record->size = ftello(record->file);
    return 0;
}

int client_open(struct client *client, const char *name, const char *via)
{
    if (state_open(&client->state) < 0 ||
        long_lived_box_open(&client->state, name, &client->box) < 0)
        return -1;
    return open_run(client, json_word(client->box.info, "run"), via);
}

int client_open_for_commands(struct client *client, const char *name, const char *via)
{
    if (client_open(client, name, via) < 0)
        return -1;

    const struct boundary *boundary = boundary_named(json_word(client->box.info, "boundary"));
    return boundary && boundary->caps.runs == RUNS_DISK ? vm_refuse_commands() : 0;
}

int client_open_run(struct client *client, const char *run_id, const char *via)
{
    if (state_open(&client->state) < 0 || open_run(client, run_id, via) < 0)
        return -1;

    pid_t supervisor = control_find_supervisor(&client->state, run_id);
    if (suspension_refuse(supervisor, run_id) < 0)
        return -1;

    json_auto_t *reply = control_call(&client->state, run_id, json_pack("{ss}", "do", "open"));
    if (!reply)
        return -1;
    client->follower = suspension_follow(supervisor, run_id);
    return 0;
}

bool client_is_of_box(const struct client *client, const json_t *info)
{
    return json_equal(json_object_get(client->box.info, "started"),
                      json_object_get(info, "started"));
}

int client_open_info(struct client *client, const json_t *info, const char *via)
{
    if (state_open(&client->state) < 0)
        return -1;
    if (long_lived_box_open(&client->state, json_word(info, "name"), &client->box) < 0 ||
        !client_is_of_box(client, info))
        long_lived_box_close(&client->box);
    return open_run(client, json_word(info, "run"), via);
}

struct client client_via_connector(int connector, const char *run_id, const char *via)
{
    struct client client = CLIENT_CLOSED;

    client.via = via;
    client.connector = connector;
    snprintf(client.run.id, sizeof client.run.id, "%.*s", RUN_ID_LENGTH, run_id);
    return client;
}

static int be_connector(void *context)
{
    const struct connector *connector = context;

    connector_serve(connector, -1, -1);
    state_close(&connector->client->state);
    return 0;
}

/* The connector is in a process group of its own, since it is still needed after a Ctrl-C. */
int client_confine(struct client *client, enum profile profile)
{
    AUTO_FD int ours = -1, theirs = -1;

    if (channel_pair(&ours, &theirs) < 0)
        return fail_errno("cannot make a channel to the connector");
    client->connector_pid =
        spawn(&(struct spawn){.function = be_connector,
                              .name = "motte-connector",
                              .context = &(struct connector){theirs, client},
                              .fds = FDS(SPAWN_NULL, SPAWN_NULL, STDERR_FILENO),
                              .keep = FDS(theirs, client->state.fd, client->box.fd, client->run.fd),
                              .group = GROUP_NEW},
              NULL);
    if (client->connector_pid < 0)
        return -1;
    client->connector = take_fd(&ours);
    fd_close(&client->state.fd);
    fd_close(&client->box.fd);
    fd_close(&client->run.fd);
    return confine_self(profile, NULL);
}

void client_close(struct client *client)
{
    if (client->connector_pid > 0) {
        fd_close(&client->connector);
        spawn_wait(client->connector_pid);
    }
    fd_close(&client->follower);
    strv_free(&client->notices);
    reader_close(&client->record);
    run_close(&client->run);
    long_lived_box_close(&client->box);
    state_close(&client->state);
    *client = (struct client)CLIENT_CLOSED;
}

/* A suspended supervisor accepts nothing, so even the connect must not block. */
int client_connect(const struct client *client, enum client_socket socket)
{
    bool is_calls = socket == SOCKET_CALLS;

    if (client->connector >= 0)
        return connector_open(client, is_calls ? CONNECTOR_CALLS : CONNECTOR_SUPERVISOR, "", NULL);

    AUTO_FD int connection =
        socket_connect_at(client->run.fd, is_calls ? RUN_CALLS : RUN_CLIENT,
                          (is_calls ? SOCK_STREAM : SOCK_SEQPACKET) | SOCK_NONBLOCK);
    if (connection < 0 && (errno == ENOENT || errno == ECONNREFUSED))
        errno = ESRCH;
    return connection < 0 || (!is_calls && fcntl(connection, F_SETFL, 0) < 0)
               ? -1
               : take_fd(&connection);
}

int client_open_arriving(const struct client *client, const char *name, struct arriving_public *key)
{
    struct message reply;

    if (client->connector < 0)
        return arriving_open(client->run.fd, name, key);

    int fd = connector_open(client, CONNECTOR_ARRIVING, name, &reply);
    if (fd >= 0)
        snprintf(key->hex, sizeof key->hex, "%.*s", (int)sizeof key->hex - 1, reply.text);
    return fd;
}

static bool is_listening(const struct client *client, enum client_socket socket)
{
    AUTO_FD int connection = client_connect(client, socket);

    return connection >= 0 || errno != ESRCH;
}

/*
 * The daemon closes its socket first if it ends the run, and the supervisor if the run ends itself.
 */
bool client_is_running(const struct client *client)
{
    return is_listening(client, SOCKET_CALLS) && is_listening(client, SOCKET_SUPERVISOR);
}

/* A limit that left the status at 0 was hit earlier, and is not what ended the run. */
struct box_end client_end_of(const struct run *run)
{
    const char *limit = json_word(run->end, "limit");
    struct box_end end = {BOX_STOPPED,
                          (int)json_integer_value(json_object_get(run->end, "status"))};

    if (end.status && *limit) {
        end.reason = end.status == EXIT_TIMEOUT ? BOX_DEADLINE : BOX_LIMIT;
        snprintf(end.limit, sizeof end.limit, "%s", limit);
    }
    return end;
}

static struct box_end ask_connector_for_end(const struct client *client)
{
    struct message reply;

    if (connector_ask(client, CONNECTOR_END, 0, "", &reply) < 0)
        return (struct box_end){BOX_STOPPED};

    struct box_end end = {(enum box_end_reason)reply.extra, reply.value};
    snprintf(end.limit, sizeof end.limit, "%.*s", (int)sizeof end.limit - 1, reply.text);
    return end;
}

static struct box_end await_end(struct client *client)
{
    struct daemon_reply reply;

    if (client->connector >= 0)
        return ask_connector_for_end(client);
    if (client_is_running(client))
        return (struct box_end){BOX_RUNNING};
    /* `motte run` may keep its lock while it asks the user what to apply. */
    if (!json_object_get(client->run.info, "box"))
        return (struct box_end){BOX_STOPPED};

    int connection =
        client->box.fd < 0 ? -1 : daemon_send(&client->box, DAEMON_AWAIT, client->run.id);
    if (connection >= 0 && daemon_await(connection, &reply) == 0 && reply.is_ready)
        return (struct box_end){BOX_RESET};
    /* If the daemon was killed, the supervisor may still be at work, or have been killed too. */
    if (!client->run.end) {
        flock(client->run.fd, LOCK_EX);
        run_recover(&client->state, &client->run);
        flock(client->run.fd, LOCK_UN);
    }
    return client_end_of(&client->run);
}

struct box_end client_await_end(struct client *client)
{
    AUTO_FREE char *error = xstrdup(error_text());
    struct box_end end = await_end(client);

    (void)fail("%s", error);
    return end;
}
