#include "supervisor/tools/calls.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/proto/shim.h"
#include "supervisor/session.h"
#include "supervisor/tools/runner.h"

#include <sys/wait.h>

enum { DOCUMENT_MAX = 32 << 20, RECORDED_BYTES_MAX = 256 << 20 };

static void turn_away(struct session *session, int line, const char *why)
{
    struct message message = {SHIM_ENDED, EXIT_CANNOT_RUN};

    snprintf(message.text, sizeof message.text, "no tool can be started: %s", why);
    channel_send(line, &message, NULL, 0);
    session->calls.omitted++;
}

static void start_call(struct session *session, int taken, const json_t *callers_call)
{
    struct calls *calls = &session->calls;
    AUTO_FD int line = taken, near = -1, far = -1;
    pid_t pid = -1;

    if (line < 0)
        return;
    if (calls->count == CALLS_MAX)
        turn_away(session, line, "too many are running at once");
    else if (calls->bytes > RECORDED_BYTES_MAX)
        turn_away(session, line, "this run's tools have filled their share of the record");
    else if (channel_pair(&near, &far) < 0 ||
             (pid = deputy_start(session, callers_call, line, far)) < 0)
        turn_away(session, line, strerror(errno));
    if (pid > 0)
        calls->items[calls->count++] = (struct running_call){pid, take_fd(&near)};
}

static int take_event(struct session *session, struct running_call *call,
                      const struct message *message, int file)
{
    session->calls.bytes += (uint64_t)message->extra;

    json_auto_t *fields = json_from_file(file, DOCUMENT_MAX);
    if (!call->stamp)
        call->stamp = json_pack("{sO* sI}", "tool", json_object_get(fields, "tool"), "call",
                                (json_int_t)++session->calls.numbered);
    json_object_update(fields, call->stamp);
    if (message->value == SOURCE_GATEWAY || json_object_get(fields, "decision"))
        denials_add(&session->gateway.denials, message->text, fields);
    if (record_add(session->record, (enum event_source)message->value, message->text,
                   json_incref(fields)) < 0)
        return -1;
    channel_tell(call->channel, RUNNER_RECORDED, 0);
    return 0;
}

/* A tool runner that ends in order has recorded that itself. */
static int end_call(struct session *session, struct running_call *place)
{
    struct running_call call = *place;
    json_auto_t *stamp = call.stamp;
    int status = 0;

    *place = session->calls.items[--session->calls.count];
    close(call.channel);
    waitpid(call.runner, &status, 0);
    if (approvals_withdraw_all(session, call.runner) < 0)
        return -1;
    if (!status || !stamp)
        return 0;
    json_object_update_new(stamp, json_pack("{si ss}", "status", EXIT_ERROR, "error",
                                            "the process that ran it was lost"));
    return record_add(session->record, SOURCE_SUPERVISOR, "tool", json_incref(stamp));
}

static int pass_on(struct session *session, const int fds[])
{
    json_auto_t *callers_call = json_from_file(fds[1], DOCUMENT_MAX);

    if (session->container.pid && json_array_size(callers_call))
        start_call(session, fds[0], callers_call);
    else
        close(fds[0]);
    return 0;
}

static int hear(struct session *session, struct running_call *call)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    if (channel_receive(call->channel, &message, fds) <= 0)
        return end_call(session, call);

    struct waiter waiter = {message.id, call->runner};
    switch (message.type) {
    case RUNNER_EVENT:
        return take_event(session, call, &message, fds[0]);
    case RUNNER_ASK:
        return approvals_ask(session, json_from_file(fds[0], DOCUMENT_MAX), waiter);
    case RUNNER_WITHDRAW:
        return approvals_withdraw(session, &waiter);
    default:
        return pass_on(session, fds);
    }
}

size_t calls_waits(const struct session *session, struct pollfd waits[CALL_WAITS])
{
    const struct calls *calls = &session->calls;

    waits[0] = (struct pollfd){calls->count < CALLS_BEFORE_WAITING ? session->tools : -1, POLLIN};
    for (size_t i = 0; i < calls->count; i++)
        waits[1 + i] = (struct pollfd){calls->items[i].channel, POLLIN};
    return 1 + calls->count;
}

/* From the last, since one that ends gives its place to that. */
int calls_serve(struct session *session, const struct pollfd waits[CALL_WAITS])
{
    for (size_t i = session->calls.count; i-- > 0;)
        if (waits[1 + i].revents && hear(session, &session->calls.items[i]) < 0)
            return -1;
    if (waits[0].revents)
        start_call(session, accept4(session->tools, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC),
                   NULL);
    return 0;
}

void calls_answer(const struct calls *calls, const struct waiter *waiter, enum reason answer)
{
    for (size_t i = 0; i < calls->count; i++)
        if (calls->items[i].runner == waiter->runner)
            channel_send(calls->items[i].channel,
                         &(struct message){RUNNER_ANSWER, (int)answer, .id = waiter->ticket}, NULL,
                         0);
}

int calls_finish(struct session *session)
{
    struct calls *calls = &session->calls;
    int result = 0;

    fd_close(&session->tools);
    for (size_t i = 0; i < calls->count; i++)
        channel_tell(calls->items[i].channel, RUNNER_QUIT, 0);
    while (calls->count && result == 0)
        result = hear(session, calls->items);
    while (calls->count) /* each gives up when its channel closes */
        end_call(session, calls->items);
    if (result < 0 || !calls->omitted)
        return result;
    return record_add(
        session->record, SOURCE_SUPERVISOR, "tool",
        json_pack("{ss sI}", "decision", "deny", "omitted", (json_int_t)calls->omitted));
}
