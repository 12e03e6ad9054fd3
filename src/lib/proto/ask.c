#include "lib/proto/ask.h"

#include "lib/base/alloc.h"

#include <string.h>
#include <sys/param.h>

static struct ask_message parse_question(const char *bytes, size_t length)
{
    AUTO_FREE char *text = xstrndup(bytes, MIN(length, ASK_MESSAGE_MAX - 1));
    struct ask_message message = {ASK_IS_QUESTION};
    char *rest = text;

    message.question.kind = xstrdup(strsep(&rest, "\n"));
    message.question.what = xstrdup(strsep(&rest, "\n") ?: "");
    message.question.reason = xstrndup(rest ?: "", ASK_REASON_MAX);
    return message;
}

/* The last string need not have its NUL. */
static struct ask_message parse_exec(const struct launcher_note *note, const char *strings,
                                     size_t length)
{
    struct ask_message message = {ASK_IS_EXEC, .exec.pid = note->value};
    size_t at = strnlen(strings, length);

    message.exec.path = at ? xstrndup(strings, at) : NULL;
    for (at++; at < length && message.exec.argv.count < ASK_ARGUMENTS_MAX;) {
        strv_take(&message.exec.argv, xstrndup(strings + at, length - at));
        at += strnlen(strings + at, length - at) + 1;
    }
    message.exec.truncated = note->truncated || at < length;
    message.exec.unreadable = !message.exec.path && !message.exec.argv.count;
    return message;
}

struct ask_message ask_parse(const char *bytes, size_t length, bool has_launcher)
{
    struct launcher_note note;

    if (!has_launcher || length < sizeof note || *bytes < NOTE_EXEC || *bytes > NOTE_LIMIT)
        return parse_question(bytes, length);
    memcpy(&note, bytes, sizeof note);
    if (note.kind == NOTE_NO_PROGRAM)
        return (struct ask_message){ASK_IS_NO_PROGRAM, .exec_errno = note.value};
    if (note.kind == NOTE_LIMIT)
        return (struct ask_message){ASK_IS_LIMIT,
                                    .limit = (unsigned)note.value % GUEST_LIMIT_COUNT};
    return parse_exec(&note, bytes + sizeof note, MIN(length, ASK_NOTE_MAX) - sizeof note);
}

void ask_message_free(struct ask_message *message)
{
    free(message->question.kind);
    free(message->question.what);
    free(message->question.reason);
    free(message->exec.path);
    strv_free(&message->exec.argv);
}
