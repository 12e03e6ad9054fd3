#include "client/connector.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <poll.h>

enum { ARRIVING_NAME_MAX = 64 };

/* The confined side */

static int exchange(const struct client *client, struct message *message, const char *argument,
                    int *fds)
{
    snprintf(message->text, sizeof message->text, "%s%.4000s", client->run.id, argument);
    if (channel_send(client->connector, message, NULL, 0) < 0 ||
        channel_receive(client->connector, message, fds) <= 0) {
        errno = EPIPE;
        return fail("the process that connects this one to the box has gone");
    }
    errno = message->type;
    return message->type ? fail("%s", message->text) : 0;
}

int connector_ask(const struct client *client, int type, int value, const char *argument,
                  struct message *reply)
{
    struct message message = {type, value};
    int result = exchange(client, &message, argument, NULL);

    if (reply)
        *reply = message;
    return result;
}

int connector_open(const struct client *client, int type, const char *argument,
                   struct message *reply)
{
    struct message message = {type};
    int fds[MESSAGE_FDS_MAX];

    if (exchange(client, &message, argument, fds) < 0)
        return -1;
    if (reply)
        *reply = message;
    errno = EMFILE; /* the kernel drops a descriptor for which this process has no room */
    return *fds < 0 ? fail_errno("cannot receive a descriptor") : *fds;
}

/*
 * The connector's side. The client may have been taken over, so nothing that it sends is trusted.
 */

static int refuse(const char *what)
{
    errno = EACCES;
    return fail("a client of the box may not %s", what);
}

/* Returns the client for the run that a request names, which may be `opened`; or NULL. */
static struct client *find_client(const struct connector *connector, const char *text,
                                  struct client *opened)
{
    char id[RUN_ID_LENGTH + 1];

    snprintf(id, sizeof id, "%.*s", RUN_ID_LENGTH, text);
    if (connector->client && text_is(id, connector->client->run.id))
        return connector->client;
    if (!connector->client && run_open(connector->state, id, &opened->run) < 0)
        return NULL;
    if (!connector->client && text_after(json_word(opened->run.info, "box"), connector->box_prefix))
        return opened;
    refuse("use another run");
    return NULL;
}

/* An action's id, a dot and a word. */
static bool is_arriving_name(const char *name)
{
    size_t length = strlen(name);

    return length <= ARRIVING_NAME_MAX && strspn(name, "0123456789abcdef") == RUN_ID_LENGTH &&
           name[RUN_ID_LENGTH] == '.' &&
           strspn(name, "0123456789abcdefghijklmnopqrstuvwxyz.") == length;
}

static int open_arriving(const struct client *client, const char *name, struct message *reply,
                         int *fd)
{
    struct arriving_public key;

    if (!is_arriving_name(name))
        return refuse("name a file so");
    if ((*fd = client_open_arriving(client, name, &key)) < 0)
        return fail_errno("cannot make the file");
    memcpy(reply->text, key.hex, sizeof key.hex);
    return 0;
}

static int carry_out(const struct connector *connector, struct message *request,
                     struct message *reply, int *fd)
{
    AUTO_CLIENT struct client opened = CLIENT_CLOSED;
    struct client *client = find_client(connector, request->text, &opened);
    struct box_end end;

    if (!client)
        return -1;
    memmove(request->text, request->text + RUN_ID_LENGTH, sizeof request->text - RUN_ID_LENGTH);
    switch (request->type) {
    case CONNECTOR_CALLS:
    case CONNECTOR_SUPERVISOR:
        *fd = client_connect(client,
                             request->type == CONNECTOR_CALLS ? SOCKET_CALLS : SOCKET_SUPERVISOR);
        return *fd < 0 ? fail_errno("cannot connect") : 0;
    case CONNECTOR_ARRIVING:
        return open_arriving(client, request->text, reply, fd);
    case CONNECTOR_END:
        end = connector->client ? client_await_end(client) : client_end_of(&client->run);
        *reply = (struct message){0, end.status, (int)end.reason};
        memcpy(reply->text, end.limit, sizeof end.limit);
        return 0;
    default:
        return request->type >= CONNECTOR_CUSTOM && connector->on_custom
                   ? connector->on_custom(connector->context, &client->run, request, fd)
                   : refuse("ask for that");
    }
}

/* A client waits for each reply, so one that lets them pile up must not block the connector. */
static int answer(const struct connector *connector, struct message *request)
{
    struct message reply = {0};
    AUTO_FD int fd = -1;

    if (carry_out(connector, request, &reply, &fd) < 0) {
        reply.type = errno ?: EIO;
        snprintf(reply.text, sizeof reply.text, "%s", error_text());
    }
    if (poll(&(struct pollfd){connector->channel, POLLOUT}, 1, 0) == 0)
        return -1;
    if (channel_send(connector->channel, &reply, &fd, fd >= 0) == 0)
        return 0;
    return channel_send_value(connector->channel, errno,
                              0); /* too many descriptors may be in flight */
}

enum connector_result connector_serve(const struct connector *connector, int stop, int timeout_ms)
{
    int64_t deadline = clock_ns() + (int64_t)timeout_ms * NS_PER_MS;
    struct pollfd waits[] = {{connector->channel, POLLIN}, {stop, POLLIN}};

    for (struct message request = {0}; request.type < CONNECTOR_CUSTOM || !connector->on_custom;) {
        int left_ms = timeout_ms < 0 ? -1 : (int)((deadline - clock_ns()) / NS_PER_MS);

        if ((timeout_ms >= 0 && left_ms < 0) ||
            TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), left_ms)) <= 0 || waits[1].revents)
            return CONNECTOR_STOPPED;
        if (channel_receive(connector->channel, &request, NULL) <= 0 ||
            answer(connector, &request) < 0)
            return CONNECTOR_CLOSED;
    }
    return CONNECTOR_HANDLED;
}
