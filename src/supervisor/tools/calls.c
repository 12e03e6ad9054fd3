#include "supervisor/tools/calls.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"
#include "lib/proto/shim.h"
#include "supervisor/tools/protocol.h"
#include "supervisor/tools/runner.h"

enum { RECORDED_BYTES_MAX = 256 << 20 };

#define CALLS_FOREACH(call, list)                                       \
    for (struct running_call * (call) = (list)->items;                  \
         (list)->count && (call) < (list)->items + CALLS_MAX; (call)++) \
        if ((call)->runner)

static struct record *record_of(const struct calls *calls)
{
    return calls->agent->events.record;
}

static void refuse(struct calls *calls, int shim, const char *why)
{
    struct message message = {SHIM_ENDED, EXIT_CANNOT_RUN};

    snprintf(message.text, sizeof message.text, "no tool can be started: %s", why);
    channel_send(shim, &message, NULL, 0);
    calls->omitted++;
}

/* `callers_argv` is that of the tool that calls, or NULL for the agent. */
static void start_call(struct calls *calls, int shim, const json_t *callers_argv)
{
    AUTO_FD int near = -1, far = -1;
    pid_t pid = -1;

    if (calls->count == CALLS_MAX)
        refuse(calls, shim, "too many are running at once");
    else if (calls->bytes > RECORDED_BYTES_MAX)
        refuse(calls, shim, "this run's tools have filled their share of the record");
    else if (channel_pair(&near, &far) < 0 ||
             (pid = runner_start(calls->agent->plan->context, &calls->agent->container,
                                 callers_argv, shim, far)) < 0)
        refuse(calls, shim, strerror(errno));
    if (pid < 0)
        return;

    struct running_call *call = calls->items = calls->items ?: xalloc(CALLS_MAX * sizeof *call);
    while (call->runner)
        call++;
    *call = (struct running_call){calls, pid, take_fd(&near)};
    calls->count++;
}

/* A runner that ends of its own accord has recorded that itself. */
static int end_call(struct running_call *call)
{
    struct calls *calls = call->calls;
    json_auto_t *stamp = take(&call->stamp);

    fd_close(&call->channel);

    int status = spawn_wait(call->runner);
    refresh_stop_all(&call->refreshers);
    call->runner = 0;
    calls->count--;
    if (approvals_withdraw_all(calls->approvals, call) < 0)
        return -1;
    if (!status || !stamp)
        return 0;
    json_object_update_new(stamp, json_pack("{si ss}", "status", EXIT_ERROR, "error",
                                            "the process that ran it ended unexpectedly"));
    return record_add(record_of(calls), SOURCE_SUPERVISOR, "tool", json_incref(stamp));
}

/* What a runner sends. It has read the box's bytes. */

/* Takes `result`, which may be -1. */
static int reply_done(const struct running_call *call, int result)
{
    AUTO_FD int taken = result;

    channel_send(call->channel, &(struct message){.type = RUNNER_DONE}, &taken, taken >= 0);
    return 0;
}

/* A runner's first event is the decision on its call, and fixes which tool it runs. */
static void stamp_call(struct running_call *call, const json_t *fields)
{
    const struct run_context *context = call->calls->agent->plan->context;

    call->stamp = json_pack("{sO* sI}", "tool", json_object_get(fields, "tool"), "call",
                            (json_int_t)++call->calls->numbered);
    PLANS_FOREACH (plan, context)
        if (plan->tool && text_is(json_word(fields, "tool"), plan->tool->tool->name) &&
            text_is(json_word(fields, "decision"), "allow"))
            call->credentials = &plan->credentials;
}

static int take_event(struct running_call *call, const struct message *message, int file)
{
    static const char *const shown[] = {ATTEMPT_TEXTS, "argv", "program", "last_program"};
    struct calls *calls = call->calls;
    json_auto_t *fields = json_from_file(file, RUNNER_DOCUMENT_MAX);

    calls->bytes += (uint64_t)message->extra;
    if (!call->stamp)
        stamp_call(call, fields);
    json_object_update(fields, call->stamp);
    /* The summary of denials shows these, and the runner could not tell a secret in them. */
    for (size_t i = 0; i < COUNT(shown); i++)
        record_hide_secrets_in(record_of(calls), fields, shown[i]);
    if (message->value == SOURCE_GATEWAY || json_object_get(fields, "decision"))
        events_note_attempt(&calls->agent->events, message->text, fields);
    return record_add(record_of(calls), (enum event_source)message->value, message->text,
                      json_incref(fields))
               ?: reply_done(call, -1);
}

static int redact(const struct running_call *call, int file)
{
    json_auto_t *document = json_from_file(file, RUNNER_DOCUMENT_MAX);

    record_hide_secrets_in(record_of(call->calls), document, "word");
    return reply_done(call, json_file(document));
}

static void send_answer(const struct waiter *waiter, struct reply_to_waiter reply)
{
    const struct running_call *call = waiter->asker;
    struct message answer = reply_as_message(RUNNER_ANSWER, waiter->id, reply);

    channel_send(call->channel, &answer, NULL, 0);
}

static int start_nested_call(struct calls *calls, int shim, int file)
{
    json_auto_t *callers_argv = json_from_file(file, RUNNER_DOCUMENT_MAX);

    if (calls->agent->container.pid && json_array_size(callers_argv))
        start_call(calls, shim, callers_argv);
    return 0;
}

static int on_runner(void *context, const struct pollfd *wait __attribute__((unused)))
{
    struct running_call *call = context;
    struct calls *calls = call->calls;
    struct message message;
    AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX];

    if (channel_receive(call->channel, &message, fds) <= 0)
        return end_call(call);
    switch (message.type) {
    case RUNNER_EVENT:
        return take_event(call, &message, take_fd(&fds[0]));
    case RUNNER_REDACT:
        return redact(call, take_fd(&fds[0]));
    case RUNNER_SECRETS:
        return reply_done(
            call, call->credentials
                      ? credentials_open(call->credentials, (enum secrets_reader)message.value)
                      : -1);
    case RUNNER_REFRESH:
        if (call->credentials)
            refresh_start(&call->refreshers, call->credentials, (size_t)message.value,
                          record_of(calls), fds[0]);
        return 0;
    case RUNNER_ASK:
        return approvals_ask(
            calls->approvals,
            question_of_request(json_from_file(take_fd(&fds[0]), RUNNER_DOCUMENT_MAX)),
            (struct waiter){send_answer, call, message.id});
    case RUNNER_WITHDRAW:
        return approvals_withdraw(calls->approvals, call, message.id);
    default:
        return start_nested_call(calls, fds[0], take_fd(&fds[1]));
    }
}

static int on_shim(void *calls, const struct pollfd *wait)
{
    AUTO_FD int shim = accept4(wait->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (shim >= 0)
        start_call(calls, shim, NULL);
    return 0;
}

void calls_watch(struct calls *calls, struct poller *poller)
{
    CALLS_FOREACH (call, calls)
        poller_add(poller, call->channel, POLLIN, on_runner, call);
    if (calls->count < CALLS_BEFORE_WAITING)
        poller_add(poller, calls->agent->fds.tools, POLLIN, on_shim, calls);
}

int calls_finish(struct calls *calls)
{
    int result = 0;

    CALLS_FOREACH (call, calls)
        channel_send_value(call->channel, RUNNER_QUIT, 0);
    CALLS_FOREACH (call, calls) {
        while (call->runner && result == 0)
            result = on_runner(call, NULL);
        if (call->runner) /* it gives up when its channel closes */
            end_call(call);
    }
    free(take(&calls->items));
    if (result < 0 || !calls->omitted)
        return result;
    return record_add(
        record_of(calls), SOURCE_SUPERVISOR, "tool",
        json_pack("{ss sI}", "decision", "deny", "omitted", (json_int_t)calls->omitted));
}
