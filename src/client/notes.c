#include "client/notes.h"

#include "lib/base/alloc.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/tty/status_line.h"
#include "record/attempt.h"
#include "record/denials.h"
#include "record/request.h"

enum { ROWS_NOTED = 8 };

struct denial_notes {
    struct denials denials;
    json_t *waiting; /* requests, by their ids */
    struct strv limits;
};

static bool next_event(struct client *client)
{
    return client->record.file && reader_next(&client->record) > 0;
}

void notes_print(struct client *client)
{
    SCOPED(denials_free) struct denials denials = {0};

    while (next_event(client)) {
        const json_t *event = client->record.event;

        if (text_is(json_word(event, "type"), "limit"))
            say("the box hit its %s limit", json_word(event, "limit"));
        else if (text_is(json_word(event, "source"), "gateway"))
            denials_add(&denials, json_word(event, "type"), event);
    }
    denials_say(&denials, client->box.name ?: client->run.id);
}

bool notes_can_show_notices(void)
{
    return !say_is_quiet() && status_line_is_possible();
}

static char *notice_of(struct client *client, const json_t *event)
{
    const char *type = json_word(event, "type"), *id = json_word(event, "id");

    if (text_is(type, "request") && *id && !json_object_get(event, "decision")) {
        AUTO_FREE char *action = request_action(event);

        return xformat(
            "waiting for approval to %.200s; see `motte requests`, then `motte approve %s`", action,
            id);
    }

    char *text = text_is(type, "notice") ? json_to_bytes(json_object_get(event, "text")) : NULL;
    if (text)
        strv_add_once(&client->notices, text);
    return text;
}

char *notes_next_notice(struct client *client)
{
    AUTO_READER struct record_reader reader = {0};
    char *text = NULL;

    if (reader_open(client->run.fd, &reader) < 0 ||
        fseeko(reader.file, reader.size = client->noticed ?: client->record.size, SEEK_SET) < 0)
        return NULL;
    while (!text && reader_next(&reader) > 0)
        text = notice_of(client, reader.event);
    client->noticed = reader.size;
    return text;
}

void notes_repeat_notices(struct client *client)
{
    for (char *text; notes_can_show_notices() && (text = notes_next_notice(client));)
        free(text);
    if (client->notices.count)
        say("notices from during the command:");
    STRV_FOREACH (text, &client->notices)
        say_detail("%s", text);
}

static void find_in(const json_t *event, struct denial_notes *found)
{
    const char *type = json_word(event, "type"), *id = json_word(event, "id");

    if (text_is(type, "limit"))
        strv_add_once(&found->limits, json_word(event, "limit"));
    else if (text_is(type, "request") && json_object_get(event, "decision"))
        json_object_del(found->waiting, id);
    else if (text_is(type, "request") && *id)
        json_object_set_new(found->waiting, id, json_true());
    else if (json_object_get(event, "decision") && !text_is(type, "action"))
        denials_add(&found->denials, type, event);
}

static void note_refused(const struct denials *denials, struct strv *notes)
{
    size_t count = 0;
    const char *key;
    const json_t *row;

    json_object_foreach (denials->rows, key, row) {
        AUTO_FREE char *what = attempt_text(row), *why = attempt_outcome(row);

        if (++count <= ROWS_NOTED)
            strv_take(notes, xformat("%s %s: %s",
                                     json_object_get(row, "reason")
                                         ? "during this call, the sandbox's policy denied"
                                         : "the policy allowed this, but it failed:",
                                     what, why));
    }
    if (count > ROWS_NOTED || denials->left_out)
        strv_add(notes, "more was denied than is listed here");
}

size_t notes_collect(struct client *client, struct strv *notes)
{
    json_auto_t *waiting = json_object();
    struct denial_notes found = {.waiting = waiting};
    const char *id;
    const json_t *value;

    while (next_event(client))
        find_in(client->record.event, &found);
    note_refused(&found.denials, notes);
    STRV_FOREACH (limit, &found.limits)
        strv_take(notes, xformat("the sandbox hit its limit of %s", limit));
    json_object_foreach (waiting, id, value)
        strv_take(notes,
                  xformat("a request is waiting for approval; the user can read it with `motte "
                          "requests` and approve it with `motte approve %s` in a terminal",
                          id));
    denials_free(&found.denials);
    strv_free(&found.limits);
    return json_object_size(waiting);
}
