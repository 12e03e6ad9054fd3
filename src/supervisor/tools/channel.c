#include "supervisor/tools/channel.h"

#include "lib/proto/shim.h"
#include "supervisor/supervise.h"

#include <sys/stat.h>

enum { TICKET_OF_THE_CALL = ASKS_MAX };
enum { SUPERVISOR, STAND_IN, TOOLS };

static int send_document(const struct tool_runner *runner, struct message *message,
                         json_t *document)
{
    json_auto_t *whole = json_pack("{so}", "tool", json_bytes(runner->name));
    struct stat status;

    json_object_update_new(whole, document);

    AUTO_FD int file = json_file(whole);
    if (file < 0 || fstat(file, &status) < 0)
        return fail_errno("cannot write to the supervisor");
    message->extra = (int)status.st_size;
    return channel_send(runner->channel, message, &file, 1) < 0
               ? fail_errno("cannot reach the supervisor")
               : 0;
}

static int hear_supervisor(struct tool_runner *runner, struct message *message)
{
    int heard = channel_receive(runner->channel, message, NULL);

    runner->is_abandoned |= heard <= 0 || message->type == RUNNER_QUIT;
    if (message->type == RUNNER_ANSWER && message->id != TICKET_OF_THE_CALL)
        gateway_answer(&runner->session->gateway, message->id, (enum reason)message->value);
    return heard > 0 ? 0 : fail("the supervisor has gone");
}

int tool_channel_record(void *runner, enum event_source source, const char *type, json_t *fields)
{
    struct message message = {RUNNER_EVENT, (int)source};

    snprintf(message.text, sizeof message.text, "%s", type);
    if (send_document(runner, &message, fields) < 0)
        return -1;
    while (message.type != RUNNER_RECORDED)
        if (hear_supervisor(runner, &message) < 0)
            return -1;
    return 0;
}

int tool_channel_ask(struct tool_runner *runner, uint64_t ticket, json_t *question)
{
    json_object_update_new(
        question, json_pack("{so ss sO*}", "argv", json_bytes_list(runner->argv.items), "caller",
                            runner->caller, "caller_argv", runner->callers_call));
    return send_document(runner, &(struct message){RUNNER_ASK, .id = ticket}, question);
}

int tool_channel_withdraw(const struct tool_runner *runner, uint64_t ticket)
{
    channel_send(runner->channel, &(struct message){RUNNER_WITHDRAW, .id = ticket}, NULL, 0);
    return 0;
}

/* Returns true if the line has `events`, and else fills in what the supervisor has said. */
static bool await_either(struct tool_runner *runner, short events, struct message *message)
{
    struct pollfd waits[] = {{runner->channel, POLLIN}, {runner->line, events}};

    message->type = 0;
    poll(waits, COUNT(waits), -1);
    if (!waits[STAND_IN].revents && waits[SUPERVISOR].revents)
        hear_supervisor(runner, message);
    return waits[STAND_IN].revents;
}

enum reason tool_channel_confirm(struct tool_runner *runner, const char *cause)
{
    struct message message = {0};

    if (tool_channel_ask(
            runner, TICKET_OF_THE_CALL,
            json_pack("{ss so}", "cause", cause, "directory", json_bytes(runner->directory))) < 0)
        return REASON_UNANSWERED;
    while (message.type != RUNNER_ANSWER)
        if (runner->is_abandoned || await_either(runner, POLLRDHUP, &message)) {
            tool_channel_withdraw(runner, TICKET_OF_THE_CALL);
            return REASON_UNANSWERED;
        }
    return (enum reason)message.value;
}

int tool_channel_expect(struct tool_runner *runner, int type, struct message *message, int *fds)
{
    while (!runner->is_abandoned && !await_either(runner, POLLIN, message))
        continue;
    if (runner->is_abandoned || channel_receive(runner->line, message, fds) <= 0 ||
        message->type != type)
        return fail("its caller has gone");
    return 0;
}

size_t tool_channel_waits(const struct tool_runner *runner, struct pollfd waits[TOOL_CHANNEL_WAITS])
{
    waits[SUPERVISOR] = (struct pollfd){runner->channel, POLLIN};
    waits[STAND_IN] = (struct pollfd){runner->line, POLLIN};
    waits[TOOLS] = (struct pollfd){runner->session->tools, POLLIN};
    return TOOL_CHANNEL_WAITS;
}

static void hear_stand_in(struct tool_runner *runner)
{
    struct message message;

    if (channel_receive(runner->line, &message, NULL) <= 0)
        runner->is_abandoned = true;
    else if (message.type == SHIM_SIGNAL)
        supervise_signal(runner->session, message.value);
}

static void pass_call_on(const struct tool_runner *runner)
{
    AUTO_FD int line = accept4(runner->session->tools, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    json_auto_t *argv = json_bytes_list(runner->argv.items);
    AUTO_FD int own_call = json_file(argv);

    if (line >= 0 && own_call >= 0)
        channel_send(runner->channel, &(struct message){.type = RUNNER_CALL},
                     (int[]){line, own_call}, 2);
}

/* An event that was recorded since the poll may have taken what the supervisor had to say. */
int tool_channel_serve(struct tool_runner *runner, const struct pollfd waits[TOOL_CHANNEL_WAITS])
{
    struct message message;

    if (waits[STAND_IN].revents)
        hear_stand_in(runner);
    if (waits[TOOLS].revents)
        pass_call_on(runner);
    if (waits[SUPERVISOR].revents && poll(&(struct pollfd){runner->channel, POLLIN}, 1, 0) > 0)
        return hear_supervisor(runner, &message);
    return 0;
}
