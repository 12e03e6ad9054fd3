#include "supervisor/approvals/ask_socket.h"

#include "boundary/boundary.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/proto/ask.h"
#include "policy/narrow.h"
#include "record/request.h"
#include "supervisor/session.h"
#include "supervisor/supervise.h"

enum { REASON_BYTES_MAX = 500, NOTE_WORDS_MAX = 4096 };

void ask_socket_reply(const struct session *session, const struct waiter *waiter, bool granted,
                      const char *words)
{
    AUTO_FREE char *text = xformat("%c%s%s", granted ? ASK_GRANTED : ASK_REFUSED,
                                   granted ? "you may now " : "no: ", words);

    sendto(session->ask_socket, text, strlen(text), MSG_DONTWAIT,
           (const struct sockaddr *)&waiter->address, waiter->address_length);
}

/* In any other box the command itself could send one, and would have the record take its word. */
static bool has_launcher(const struct session *session)
{
    return caps_of(session->policy)->has_launcher;
}

static int take_note(struct session *session, const char *text, size_t length)
{
    AUTO_SYSCALL struct syscall call = {SYSCALL_EXEC};
    struct launcher_note note;
    const char *word = text + sizeof note;

    memcpy(&note, text, sizeof note);
    if (note.kind == NOTE_NO_PROGRAM) {
        session->exec_errno = note.value;
        return 0;
    }
    if (note.kind == NOTE_LIMIT) {
        static const enum limit limits[GUESTS_LIMITS] = {LIMIT_MEMORY, LIMIT_PROCESSES, LIMIT_DISK};
        enum limit limit = limits[(unsigned)note.value % GUESTS_LIMITS];

        return session->quota.of[limit].by ? supervise_note_limit(session, limit) : 0;
    }
    call.pid = note.value;
    call.truncated = note.truncated;
    call.path = *word ? xstrdup(word) : NULL;
    while ((word += strlen(word) + 1) < text + length && call.argv.count < NOTE_WORDS_MAX)
        strv_add(&call.argv, word);
    call.truncated |= word < text + length;
    call.unreadable = !call.path && !call.argv.count;
    return supervise_record_exec(session, &call, SOURCE_GUEST);
}

static int take_question(struct session *session, char *rest, struct waiter waiter)
{
    if (session->runner) {
        ask_socket_reply(session, &waiter, false,
                         "a tool's box has what its policy gives, and no more");
        return 0;
    }

    const char *kind = strsep(&rest, "\n"), *what = strsep(&rest, "\n") ?: "";
    AUTO_FREE char *reason = xstrndup(rest ?: "", REASON_BYTES_MAX);
    json_t *question = grants_check(session, kind, what);
    if (!question && !text_is(kind, "read") && !text_is(kind, "write")) {
        ask_socket_reply(session, &waiter, false, error_text());
        return 0;
    }
    /* To say at once that a path cannot be granted would tell the box what the host has. */
    question = question ?: json_pack("{so}", kind, json_bytes(what));
    json_object_update_new(question,
                           json_pack("{ss so}", "cause", "asked", "reason", json_bytes(reason)));
    if (grants_would_lift(session, question))
        json_object_set_new(question, "lifts", json_true());
    if (grants_have(&session->grants, question)) {
        AUTO_FREE char *action = request_action(question);

        ask_socket_reply(session, &waiter, true, action);
        json_decref(question);
        return 0;
    }
    if (text_is(kind, "allow") &&
        policy_check_narrowed(session->policy, json_word(question, kind)) < 0) {
        ask_socket_reply(session, &waiter, false, error_text());
        json_decref(question);
        return 0;
    }
    return approvals_ask(session, question, waiter);
}

int ask_socket_serve(struct session *session)
{
    static char text[ASK_NOTE_MAX + 1];
    struct waiter waiter = {.address_length = sizeof waiter.address};
    ssize_t got = recvfrom(session->ask_socket, text, ASK_NOTE_MAX, 0,
                           (struct sockaddr *)&waiter.address, &waiter.address_length);

    /* Only an abstract name is the box's own: a path would be looked up on the host. */
    if (got < 0 || waiter.address_length <= sizeof waiter.address.sun_family ||
        *waiter.address.sun_path)
        return 0;
    text[got] = '\0';
    if (!has_launcher(session) || (size_t)got < sizeof(struct launcher_note) || *text < NOTE_EXEC ||
        *text > NOTE_LIMIT) {
        text[ASK_MESSAGE_MAX - 1] = '\0';
        return take_question(session, text, waiter);
    }

    int result = take_note(session, text, (size_t)got);
    ask_socket_reply(session, &waiter, true, "go on");
    return result;
}
