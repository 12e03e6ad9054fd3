#include "supervisor/control.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "state/control.h"
#include "supervisor/session.h"

#include <sys/socket.h>

enum { ORDER_S = 1 };

int control_open(const struct run *run, const char *name)
{
    int fd = socket_listen_at(run->fd, name, SOCK_SEQPACKET);

    return fd < 0 ? fail_errno("cannot make the socket for `motte approve` and `motte grant`") : fd;
}

void control_close(const struct run *run, const char *name, int *control)
{
    if (*control >= 0)
        unlinkat(run->fd, name, 0);
    fd_close(control);
}

/* Returns as approvals_decide does. */
static int carry_out(struct session *session, const json_t *order, json_t *requests)
{
    const char *verb = json_word(order, "do");
    double for_s = json_number_value(json_object_get(order, "for_s"));
    bool yes = json_is_true(json_object_get(order, "yes"));

    if (text_is(verb, "grant"))
        return grants_give(session, order, for_s, "command")
                   ?: approvals_release_granted(session, order, for_s);
    if (text_is(verb, "act"))
        return actions_take(session, order);
    if (text_is(verb, "revoke"))
        return grants_revoke(session, order, "command");
    if (text_is(verb, "decide"))
        return approvals_decide(
            session, (unsigned)json_integer_value(json_object_get(order, "number")),
            (struct decision){yes ? REASON_NONE : REASON_REFUSED, for_s, "command"});
    for (size_t i = 0; i < session->approvals.count; i++)
        json_array_append_new(requests,
                              approvals_describe(session, &session->approvals.pending[i]));
    return 0;
}

/* What the user may not expect of an order that was carried out; or NULL. */
static const char *remark_on(struct session *session, const json_t *order)
{
    if (text_is(json_word(order, "do"), "grant") && grants_would_lift(session, order))
        return "that lifts the limits on methods and paths that the policy has for it";
    if (text_is(json_word(order, "do"), "revoke") && grants_still_allow(session, order))
        return "another rule still allows it; revoke that too if you mean to";
    return NULL;
}

void control_answer(int line, const char *refusal, bool is_standing)
{
    control_put(line, json_pack("{ss* so*}", "error", refusal, "standing",
                                is_standing ? json_true() : NULL));
    close(line);
}

int control_serve(struct session *session, int listener)
{
    AUTO_FD int line = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    json_auto_t *order = line < 0 ? NULL : control_receive(line, ORDER_S);
    json_auto_t *requests = json_array();

    /* One that has given up waiting has told its user that nothing was done. */
    if (!order || (!text_is(json_word(order, "do"), "act") &&
                   poll(&(struct pollfd){line, POLLRDHUP}, 1, 0) > 0))
        return 0;
    if (listener != session->control && !text_is(json_word(order, "do"), "act") &&
        !text_is(json_word(order, "do"), "ask")) {
        control_answer(take_fd(&line), "a client of the box may not do that", false);
        return 0;
    }
    if (approvals_expire(session) < 0)
        return -1;
    if (text_is(json_word(order, "do"), "ask"))
        return approvals_ask(session, json_deep_copy(json_object_get(order, "question")),
                             (struct waiter){.line = take_fd(&line)});

    int result = carry_out(session, order, requests);
    AUTO_FREE char *error = result ? xstrdup(error_text()) : NULL;
    control_put(line, json_pack("{sO ss* so*}", "requests", requests, "remark",
                                result ? NULL : remark_on(session, order), "error",
                                error ? json_bytes(error) : NULL));
    return result < 0 ? fail("%s", error) : 0;
}
