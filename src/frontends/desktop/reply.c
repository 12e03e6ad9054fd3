#include "frontends/desktop/reply.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"

void reply_send_text(int connection, int type, const char *text)
{
    struct message message = {type};

    snprintf(message.text, sizeof message.text, "%s", text);
    channel_send(connection, &message, NULL, 0);
}

bool reply_is_unwanted(int connection)
{
    return poll(&(struct pollfd){connection, POLLRDHUP}, 1, 0) > 0;
}

static void send_notes(const struct screen_session *session, int connection, unsigned extras)
{
    const char *id;
    const json_t *request;

    if (extras & REPLY_WITH_PLACEHOLDERS || !session->has_replied)
        STRV_FOREACH (sentence, session->placeholders)
            reply_send_text(connection, SCREEN_NOTE, sentence);
    STRV_FOREACH (outcome, &session->outcomes.untold)
        reply_send_text(connection, SCREEN_NOTE, outcome);
    json_object_foreach (session->outcomes.held, id, request) {
        AUTO_FREE char *note = xformat("waiting: the program's %s needs the user's approval. Do "
                                       "not send it again; use `wait` to learn the outcome",
                                       json_string_value(request));

        reply_send_text(connection, SCREEN_NOTE, note);
    }
}

int reply_send(struct screen_session *session, int connection, enum screen_outcome outcome,
               unsigned extras)
{
    const struct screen_image *screenshot = &session->screenshot;
    struct message reply = {outcome, screenshot->picture.width, screenshot->picture.height};
    bool shows = extras & REPLY_WITH_SCREENSHOT && session->live.mode != LIVE_PERSON;
    AUTO_FD int png = shows ? memory_file(screenshot->png, screenshot->size) : -1;

    snprintf(reply.text, sizeof reply.text, "%s", outcome ? error_text() : "");
    outcomes_update(&session->outcomes);
    send_notes(session, connection, extras);
    if (channel_send(connection, &reply, &png, png >= 0) < 0)
        return fail("withdrawn: its client has disconnected");
    outcomes_mark_told(&session->outcomes);
    session->has_replied = true;
    return 0;
}
