#include "run/desk.h"

#include "base/alloc.h"
#include "base/text.h"
#include "run/session.h"

enum { REASON_BYTES_MAX = 500 };

void desk_reply(const struct session *session, const struct waiter *waiter, bool granted,
                const char *words)
{
    AUTO_FREE char *text = xformat("%c%s%s", granted ? DESK_GRANTED : DESK_REFUSED,
                                   granted ? "you may now " : "no: ", words);

    sendto(session->desk, text, strlen(text), MSG_DONTWAIT,
           (const struct sockaddr *)&waiter->address, waiter->address_length);
}

int desk_serve(struct session *session)
{
    char text[DESK_MESSAGE_MAX] = "", *rest = text;
    struct waiter waiter = {.address_length = sizeof waiter.address};

    /* Only an abstract name is the box's own: a path would be looked up on the host. */
    if (recvfrom(session->desk, text, sizeof text - 1, 0, (struct sockaddr *)&waiter.address,
                 &waiter.address_length) < 0 ||
        waiter.address_length <= sizeof waiter.address.sun_family || *waiter.address.sun_path)
        return 0;

    if (session->deputy) {
        desk_reply(session, &waiter, false, "a tool's box has what its policy gives, and no more");
        return 0;
    }

    const char *kind = strsep(&rest, "\n"), *what = strsep(&rest, "\n") ?: "";
    AUTO_FREE char *reason = xstrndup(rest ?: "", REASON_BYTES_MAX);
    json_t *question = grants_check(session, kind, what);
    if (!question && !text_is(kind, "read") && !text_is(kind, "write")) {
        desk_reply(session, &waiter, false, error_text());
        return 0;
    }
    /* To say at once that a path cannot be granted would tell the box what the host has. */
    question = question ?: json_pack("{so}", kind, json_bytes(what));
    json_object_update_new(question,
                           json_pack("{ss so}", "cause", "asked", "reason", json_bytes(reason)));
    if (grants_would_lift(session, question))
        json_object_set_new(question, "lifts", json_true());
    return approvals_ask(session, question, waiter);
}
