#include "supervisor/tools/channel.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/proto/shim.h"
#include "supervisor/tools/protocol.h"

#include <sys/stat.h>

/* The gateway's questions have the ids below it. */
enum { ID_OF_THE_CALL = ASKS_MAX };

/* The supervisor */

/* Takes `document`. */
static int send_document(const struct tool_channel *channel, struct message *message,
                         json_t *document)
{
    json_auto_t *whole = json_pack("{so}", "tool", json_bytes(channel->name));
    struct stat status;

    json_object_update_new(whole, document);

    AUTO_FD int file = json_file(whole);
    if (file < 0 || fstat(file, &status) < 0)
        return fail_errno("cannot write to the supervisor");
    message->extra = (int)status.st_size;
    return channel_send(channel->supervisor, message, &file, 1) < 0
               ? fail_errno("cannot reach the supervisor")
               : 0;
}

/* `fds` may be NULL. */
static int receive(struct tool_channel *channel, struct message *message, int *fds)
{
    int got = channel_receive(channel->supervisor, message, fds);

    channel->is_abandoned |= got <= 0 || message->type == RUNNER_QUIT;
    if (got > 0 && message->type == RUNNER_ANSWER && message->id != ID_OF_THE_CALL)
        gateway_answer(&channel->box->gateway, *message);
    return got > 0 ? 0 : fail("the supervisor has exited");
}

/* Waits for the supervisor to carry out what was last sent. `result` is its file, or -1. */
static int await_done(struct tool_channel *channel, int *result)
{
    struct message message = {0};
    int fds[MESSAGE_FDS_MAX] = {-1};

    while (message.type != RUNNER_DONE)
        if (receive(channel, &message, fds) < 0)
            return -1;
    *result = fds[0];
    return 0;
}

static void note_request(struct tool_channel *channel, const char *type, const json_t *fields)
{
    enum { HOSTS_KEPT = 64 };

    if (text_is(type, "http") && channel->hosts.count < HOSTS_KEPT)
        strv_add_once(&channel->hosts, json_word(fields, "host"));
    channel->was_turned_away |=
        text_is(type, "reply") && json_integer_value(json_object_get(fields, "status")) / 100 == 4;
}

static int send_event(void *channel, enum event_source source, const char *type, json_t *fields)
{
    struct message message = {RUNNER_EVENT, (int)source};
    AUTO_FD int none = -1;

    note_request(channel, type, fields);
    snprintf(message.text, sizeof message.text, "%s", type);
    return send_document(channel, &message, fields) ?: await_done(channel, &none);
}

static char *hide_secrets(void *channel, const char *word)
{
    int file = -1;

    if (send_document(channel, &(struct message){.type = RUNNER_REDACT},
                      json_pack("{so}", "word", json_bytes(word))) == 0)
        await_done(channel, &file);

    json_auto_t *document = json_from_file(file, RUNNER_DOCUMENT_MAX);
    return json_to_bytes(json_object_get(document, "word"));
}

void tool_channel_divert(struct tool_channel *channel, struct record *record)
{
    record_divert(record, (struct record_sink){channel, send_event, hide_secrets});
}

static int ask(void *self, uint64_t id, json_t *question)
{
    const struct tool_channel *channel = self;

    json_object_update_new(
        question, json_pack("{so ss sO*}", "argv", json_bytes_list(channel->argv.items), "caller",
                            channel->caller, "caller_argv", channel->callers_argv));
    return send_document(channel, &(struct message){RUNNER_ASK, .id = id}, question);
}

static int withdraw(void *self, uint64_t id)
{
    const struct tool_channel *channel = self;

    channel_send(channel->supervisor, &(struct message){RUNNER_WITHDRAW, .id = id}, NULL, 0);
    return 0;
}

static int open_secrets(void *self, enum secrets_reader reader)
{
    struct tool_channel *channel = self;
    int file = -1;

    if (channel_send_value(channel->supervisor, RUNNER_SECRETS, (int)reader) == 0)
        await_done(channel, &file);
    errno = EIO;
    return file;
}

static void refresh_secret(void *self, size_t number, int gateway)
{
    const struct tool_channel *channel = self;

    channel_send(channel->supervisor, &(struct message){RUNNER_REFRESH, (int)number}, &gateway, 1);
}

/* Only the shim is in the caller's session, and can take part in its jobs. */
static void suspend(void *self)
{
    channel_send_value(((struct tool_channel *)self)->shim, SHIM_STOPPED, 0);
}

struct box_host tool_channel_host(struct tool_channel *channel)
{
    return (struct box_host){.self = channel,
                             .ask = ask,
                             .withdraw = withdraw,
                             .open_secrets = open_secrets,
                             .refresh_secret = refresh_secret,
                             .suspend = suspend};
}

/* Before the box */

/* Returns true if the shim has `events`, and else fills in what the supervisor has sent. */
static bool await_either(struct tool_channel *channel, short events, struct message *message)
{
    struct pollfd waits[] = {{channel->shim, events}, {channel->supervisor, POLLIN}};

    message->type = 0;
    poll(waits, COUNT(waits), -1);
    if (!waits[0].revents && waits[1].revents)
        receive(channel, message, NULL);
    return waits[0].revents;
}

enum reason tool_channel_confirm(struct tool_channel *channel, const char *cause)
{
    struct message message = {0};

    if (ask(channel, ID_OF_THE_CALL,
            json_pack("{ss so}", "cause", cause, "directory", json_bytes(channel->directory))) < 0)
        return REASON_UNANSWERED;
    while (message.type != RUNNER_ANSWER)
        if (channel->is_abandoned || await_either(channel, POLLRDHUP, &message)) {
            withdraw(channel, ID_OF_THE_CALL);
            return REASON_UNANSWERED;
        }
    channel->detail = xstrdup(message.text);
    return (enum reason)message.value;
}

int tool_channel_expect(struct tool_channel *channel, int type, struct message *message, int *fds)
{
    while (!channel->is_abandoned && !await_either(channel, POLLIN, message))
        continue;
    if (channel->is_abandoned || channel_receive(channel->shim, message, fds) <= 0 ||
        message->type != type)
        return fail("its caller has exited");
    return 0;
}

/* While the box runs */

static int on_shim(void *context, const struct pollfd *wait)
{
    struct tool_channel *channel = context;
    struct message message;

    if (channel_receive(wait->fd, &message, NULL) <= 0)
        channel->is_abandoned = true;
    else if (message.type == SHIM_SIGNAL)
        box_signal(channel->box, message.value);
    return 0;
}

/* The tool calls another, which gets a runner of its own from the supervisor. */
static int on_nested_call(void *context, const struct pollfd *wait)
{
    const struct tool_channel *channel = context;
    AUTO_FD int shim = accept4(wait->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    json_auto_t *argv = json_bytes_list(channel->argv.items);
    AUTO_FD int own_argv = json_file(argv);

    if (shim >= 0 && own_argv >= 0)
        channel_send(channel->supervisor, &(struct message){.type = RUNNER_CALL},
                     (int[]){shim, own_argv}, 2);
    return 0;
}

/* An event that was recorded since the wait may have taken what the supervisor had sent. */
static int on_supervisor(void *channel, const struct pollfd *wait)
{
    struct message message;

    return poll(&(struct pollfd){wait->fd, POLLIN}, 1, 0) > 0 ? receive(channel, &message, NULL)
                                                              : 0;
}

void tool_channel_watch(struct tool_channel *channel, struct poller *poller)
{
    poller_add(poller, channel->shim, POLLIN, on_shim, channel);
    poller_add(poller, channel->box->fds.tools, POLLIN, on_nested_call, channel);
    poller_add(poller, channel->supervisor, POLLIN, on_supervisor, channel);
}
