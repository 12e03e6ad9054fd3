#include "supervisor/network/data.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"
#include "lib/proto/data.h"

#include <signal.h>
#include <sys/stat.h>

enum { TIMEOUT_MS = 10000, EVENTS_MAX = 1000000, EVENT_BYTES_MAX = 256 << 20 };

_Static_assert((int)DATA_CHANNEL == HELPER_CHANNEL, "where it is put");

static struct in6_addr own_address(void)
{
    struct in6_addr address = {0};

    address_parse(DATA_ADDRESS, &address);
    return address;
}

bool data_is_at(const union socket_address *place)
{
    return socket_address_port(place) == DATA_PORT &&
           address_within(socket_address_host(place), DATA_ADDRESS);
}

int data_plan(struct listeners *listeners)
{
    size_t before = listeners->count;

    listeners_add_place(listeners, own_address(), DATA_PORT);
    if (listeners->count == before)
        return fail("port %d is reserved for the data broker; a wildcard rule cannot use it",
                    DATA_PORT);
    return 0;
}

/* It stays in the plan, so that no later grant opens another in its place. */
void data_stand_by(struct data_broker *broker, struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++)
        if (data_is_at(&listeners->items[i].place))
            broker->listener = take_fd(&listeners->items[i].fd);
}

static void stop(struct data_broker *broker)
{
    fd_close(&broker->listener);
    fd_close(&broker->channel);
    spawn_kill(broker->pid, SIGKILL);
    broker->pid = 0;
}

/* The run goes on with no data. */
static int give_up(struct data_broker *broker, const char *why)
{
    char *error = xformat("the data broker has stopped: %s", why);

    stop(broker);
    free(broker->problem);
    broker->problem = error;
    return record_add(broker->events->record, SOURCE_SUPERVISOR, "query",
                      json_pack("{ss ss so}", "decision", "deny", "reason", "no_broker", "error",
                                json_bytes(error)));
}

static int start(struct data_broker *broker)
{
    AUTO_FD int file = broker->host->open_secrets(broker->host->self, SECRETS_FOR_DATA_BROKER);
    AUTO_FD int listener = take_fd(&broker->listener);

    broker->has_started = true;
    if (own_program_start(DATA_PROGRAM, &broker->pid, &broker->channel) < 0)
        return give_up(broker, error_text());
    if (channel_send(broker->channel, &(struct message){.type = DATA_CONFIG},
                     (int[]){file, listener}, listener < 0 ? 1 : 2) < 0)
        return give_up(broker, "it cannot be reached");
    return 0;
}

static void redact(const struct record *record, json_t *fields)
{
    static const char *const texts[] = {"database", "view", "error", "detail"};
    AUTO_STRV struct strv parameters = {0};

    for (size_t i = 0; i < COUNT(texts); i++)
        record_redact_member(record, fields, texts[i]);
    json_to_strv(json_object_get(fields, "parameters"), &parameters);
    if (parameters.count)
        json_object_set_new(fields, "parameters", record_argv(record, parameters.items));
}

/* A query that gets no receipt gets no rows. */
static int record_query(struct data_broker *broker, int fds[])
{
    int file = fds[0], receipt = fds[1];
    struct stat status;

    /* Only a file in memory has seals. To read any other might never end. */
    if (fcntl(file, F_GET_SEALS) < 0 || fstat(file, &status) < 0 ||
        fcntl(receipt, F_SETFL, O_NONBLOCK) < 0)
        return give_up(broker, "it sent an invalid message");
    if (++broker->queries > EVENTS_MAX || broker->query_bytes > EVENT_BYTES_MAX) {
        broker->omitted++;
        return 0;
    }
    broker->query_bytes += (uint64_t)status.st_size;

    json_auto_t *fields = json_from_file(take_fd(&fds[0]), DATA_EVENT_MAX);
    if (!json_is_object(fields) || json_object_get(fields, "tool"))
        return give_up(broker, "it sent an invalid message");
    redact(broker->events->record, fields);
    if (!broker->problem && text_is(json_word(fields, "reason"), "unavailable"))
        broker->problem =
            xformat("database '%s': %s", json_word(fields, "database"),
                    json_word(fields, json_object_get(fields, "detail") ? "detail" : "error"));
    if (record_add(broker->events->record, SOURCE_GATEWAY, "query", json_incref(fields)) < 0)
        return -1;
    write_all(receipt, "", 1);
    return 0;
}

static int receive(struct data_broker *broker, bool may_end)
{
    struct message message;
    AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX];

    if (channel_receive(broker->channel, &message, fds) > 0)
        return message.type == DATA_EVENT ? record_query(broker, fds)
                                          : give_up(broker, message.text);
    stop(broker);
    return may_end ? 0 : give_up(broker, "it died, or could not be loaded");
}

static int on_ready(void *context, const struct pollfd *wait __attribute__((unused)))
{
    struct data_broker *broker = context;

    return broker->has_started ? receive(broker, false) : start(broker);
}

void data_watch(struct data_broker *broker, struct poller *poller)
{
    poller_add(poller, broker->has_started ? broker->channel : broker->listener, POLLIN, on_ready,
               broker);
}

/* The broker may be waiting for this process, so this one must not wait for it. */
int data_take_connection(struct data_broker *broker, int client)
{
    if (!broker->has_started && start(broker) < 0)
        return -1;

    struct pollfd room = {broker->channel, POLLOUT};
    if (poll(&room, 1, 0) > 0)
        channel_send(broker->channel, &(struct message){.type = DATA_CLIENT}, &client, 1);
    return 0;
}

int data_finish(struct data_broker *broker)
{
    if (!broker->has_started)
        return 0;
    shutdown(broker->channel, SHUT_WR);
    while (broker->channel >= 0)
        if ((poll(&(struct pollfd){broker->channel, POLLIN}, 1, TIMEOUT_MS)
                 ? receive(broker, true)
                 : give_up(broker, "it did not answer")) < 0)
            return -1;
    if (broker->problem) {
        /* A tool runner's stderr is its caller's, and it has not redacted this yet. */
        AUTO_FREE char *shown = record_hide_secrets(broker->events->record, broker->problem);

        say("%s", shown);
    }
    if (!broker->omitted)
        return 0;
    return record_add(
        broker->events->record, SOURCE_SUPERVISOR, "query",
        json_pack("{ss sI}", "decision", "deny", "omitted", (json_int_t)broker->omitted));
}

void data_close(struct data_broker *broker)
{
    stop(broker);
    free(take(&broker->problem));
}
