#include "supervisor/tools/channel.h"

#include "lib/proto/shim.h"
#include "supervisor/supervise.h"

#include <sys/stat.h>

enum { TICKET_OF_THE_CALL = ASKS_MAX };
enum { SUPERVISOR, STAND_IN, TOOLS };

static int send_document(const struct deputy *deputy, struct message *message, json_t *document)
{
    json_auto_t *whole = json_pack("{so}", "tool", json_bytes(deputy->name));
    struct stat status;

    json_object_update_new(whole, document);

    AUTO_FD int file = json_file(whole);
    if (file < 0 || fstat(file, &status) < 0)
        return fail_errno("cannot write to the supervisor");
    message->extra = (int)status.st_size;
    return channel_send(deputy->channel, message, &file, 1) < 0
               ? fail_errno("cannot reach the supervisor")
               : 0;
}

static int hear_supervisor(struct deputy *deputy, struct message *message)
{
    int heard = channel_receive(deputy->channel, message, NULL);

    deputy->is_abandoned |= heard <= 0 || message->type == DEPUTY_QUIT;
    if (message->type == DEPUTY_ANSWER && message->id != TICKET_OF_THE_CALL)
        gateway_answer(&deputy->session->gateway, message->id, (enum reason)message->value);
    return heard > 0 ? 0 : fail("the supervisor has gone");
}

int liaison_record(void *deputy, enum event_source source, const char *type, json_t *fields)
{
    struct message message = {DEPUTY_EVENT, (int)source};

    snprintf(message.text, sizeof message.text, "%s", type);
    if (send_document(deputy, &message, fields) < 0)
        return -1;
    while (message.type != DEPUTY_RECORDED)
        if (hear_supervisor(deputy, &message) < 0)
            return -1;
    return 0;
}

int liaison_ask(struct deputy *deputy, uint64_t ticket, json_t *question)
{
    json_object_update_new(
        question, json_pack("{so ss sO*}", "argv", json_bytes_list(deputy->argv.items), "caller",
                            deputy->caller, "caller_argv", deputy->callers_call));
    return send_document(deputy, &(struct message){DEPUTY_ASK, .id = ticket}, question);
}

int liaison_withdraw(const struct deputy *deputy, uint64_t ticket)
{
    channel_send(deputy->channel, &(struct message){DEPUTY_WITHDRAW, .id = ticket}, NULL, 0);
    return 0;
}

/* Returns true if the line has `events`, and else fills in what the supervisor has said. */
static bool await_either(struct deputy *deputy, short events, struct message *message)
{
    struct pollfd waits[] = {{deputy->channel, POLLIN}, {deputy->line, events}};

    message->type = 0;
    poll(waits, COUNT(waits), -1);
    if (!waits[STAND_IN].revents && waits[SUPERVISOR].revents)
        hear_supervisor(deputy, message);
    return waits[STAND_IN].revents;
}

enum reason liaison_confirm(struct deputy *deputy, const char *cause)
{
    struct message message = {0};

    if (liaison_ask(
            deputy, TICKET_OF_THE_CALL,
            json_pack("{ss so}", "cause", cause, "directory", json_bytes(deputy->directory))) < 0)
        return REASON_UNANSWERED;
    while (message.type != DEPUTY_ANSWER)
        if (deputy->is_abandoned || await_either(deputy, POLLRDHUP, &message)) {
            liaison_withdraw(deputy, TICKET_OF_THE_CALL);
            return REASON_UNANSWERED;
        }
    return (enum reason)message.value;
}

int liaison_expect(struct deputy *deputy, int type, struct message *message, int *fds)
{
    while (!deputy->is_abandoned && !await_either(deputy, POLLIN, message))
        continue;
    if (deputy->is_abandoned || channel_receive(deputy->line, message, fds) <= 0 ||
        message->type != type)
        return fail("its caller has gone");
    return 0;
}

size_t liaison_waits(const struct deputy *deputy, struct pollfd waits[LIAISON_WAITS])
{
    waits[SUPERVISOR] = (struct pollfd){deputy->channel, POLLIN};
    waits[STAND_IN] = (struct pollfd){deputy->line, POLLIN};
    waits[TOOLS] = (struct pollfd){deputy->session->tools, POLLIN};
    return LIAISON_WAITS;
}

static void hear_stand_in(struct deputy *deputy)
{
    struct message message;

    if (channel_receive(deputy->line, &message, NULL) <= 0)
        deputy->is_abandoned = true;
    else if (message.type == SHIM_SIGNAL)
        supervise_signal(deputy->session, message.value);
}

static void pass_call_on(const struct deputy *deputy)
{
    AUTO_FD int line = accept4(deputy->session->tools, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    json_auto_t *argv = json_bytes_list(deputy->argv.items);
    AUTO_FD int own_call = json_file(argv);

    if (line >= 0 && own_call >= 0)
        channel_send(deputy->channel, &(struct message){.type = DEPUTY_CALL},
                     (int[]){line, own_call}, 2);
}

/* An event that was recorded since the poll may have taken what the supervisor had to say. */
int liaison_serve(struct deputy *deputy, const struct pollfd waits[LIAISON_WAITS])
{
    struct message message;

    if (waits[STAND_IN].revents)
        hear_stand_in(deputy);
    if (waits[TOOLS].revents)
        pass_call_on(deputy);
    if (waits[SUPERVISOR].revents && poll(&(struct pollfd){deputy->channel, POLLIN}, 1, 0) > 0)
        return hear_supervisor(deputy, &message);
    return 0;
}
