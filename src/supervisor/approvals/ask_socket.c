#include "supervisor/approvals/ask_socket.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "policy/narrow.h"
#include "record/request.h"

static void send_reply(const struct waiter *waiter, bool is_granted, const char *text)
{
    AUTO_FREE char *whole = xformat("%c%s%s", is_granted ? ASK_GRANTED : ASK_REFUSED,
                                    is_granted ? "you may now " : "no: ", text);

    sendto(*(const int *)waiter->asker, whole, strlen(whole), MSG_DONTWAIT,
           (const struct sockaddr *)&waiter->address, waiter->address_length);
}

static void send_answer(const struct waiter *waiter, struct reply_to_waiter reply)
{
    AUTO_FREE char *text = reply.answer ? reason_explain(reply.answer, reply.detail)
                                        : request_action(reply.question->fields);

    send_reply(waiter, !reply.answer, text);
}

int ask_socket_request(struct approvals *approvals, const struct ask_message *message,
                       struct waiter waiter)
{
    const struct grants *grants = approvals->grants;
    struct access wanted = {access_kind_named(message->question.kind), message->question.what};
    AUTO_FREE char *checked = grants_check(grants, wanted);

    /* To say at once that a path cannot be granted would tell the box what the host has. */
    if (!checked && wanted.kind != ACCESS_READ && wanted.kind != ACCESS_WRITE)
        return 1;
    wanted.target = checked ?: wanted.target;

    AUTO_QUESTION struct question question = question_of_access(
        wanted, message->question.reason, grants_would_widen_rule(grants, wanted));
    if (grants_have(grants, wanted)) {
        waiter.reply(&waiter, (struct reply_to_waiter){&question});
        return 0;
    }
    if (wanted.kind == ACCESS_ALLOW && policy_check_narrowed(grants->policy, wanted.target) < 0)
        return 1;

    const char *tunnel = grants_unasked_tunnel(grants, wanted);
    if (tunnel)
        json_object_set_new(question.fields, "details", json_pack("[s]", tunnel));
    return approvals_ask(approvals, question_copy(&question), waiter);
}

static int take_report(struct events *events, const struct ask_message *message)
{
    static const enum limit limits[GUEST_LIMIT_COUNT] = {LIMIT_MEMORY, LIMIT_PROCESSES, LIMIT_DISK};

    if (message->type == ASK_IS_NO_PROGRAM) {
        events->exec_errno = message->exec_errno;
        return 0;
    }
    if (message->type == ASK_IS_LIMIT)
        return events->limits->of[limits[message->limit]].by
                   ? events_limit(events, limits[message->limit], false, SOURCE_GUEST)
                   : 0;
    if (message->exec.argv.count)
        recent_programs_add(&events->execs.recent, *message->exec.argv.items, 0);
    return events_exec(events,
                       &(struct syscall){.pid = message->exec.pid,
                                         .path = message->exec.path,
                                         .argv = message->exec.argv,
                                         .truncated = message->exec.truncated,
                                         .unreadable = message->exec.unreadable},
                       SOURCE_GUEST);
}

int ask_socket_serve(int *socket, bool has_launcher, struct events *events,
                     const struct box_host *host)
{
    static char bytes[ASK_NOTE_MAX];
    struct waiter waiter = {send_answer, .address_length = sizeof waiter.address};
    ssize_t got = recvfrom(*socket, bytes, sizeof bytes, 0, (struct sockaddr *)&waiter.address,
                           &waiter.address_length);

    /* Only an abstract name is the box's own: a path would be looked up on the host. */
    if (got < 0 || waiter.address_length <= sizeof waiter.address.sun_family ||
        *waiter.address.sun_path)
        return 0;
    waiter.asker = socket;

    AUTO_ASK_MESSAGE struct ask_message message = ask_parse(bytes, (size_t)got, has_launcher);
    if (message.type != ASK_IS_QUESTION) {
        int result = take_report(events, &message);

        send_reply(&waiter, true, "go on");
        return result;
    }

    int result = host->ask_for_access
                     ? host->ask_for_access(host->self, &message, waiter)
                     : fail_softly("a tool's box cannot ask for more than its policy grants");
    if (result > 0)
        send_reply(&waiter, false, error_text());
    return result < 0 ? -1 : 0;
}
