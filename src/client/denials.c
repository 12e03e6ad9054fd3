#include "client/denials.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "record/attempt.h"
#include "record/denials.h"
#include "record/reader.h"

enum { ROWS_NOTED = 8 };

struct denial_notes {
    struct denials denials;
    json_t *waiting; /* requests, by their ids */
    struct strv limits;
};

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

static void search(const struct sortie *sortie, struct denial_notes *found)
{
    AUTO_READER struct record_reader reader = {0};

    if (reader_open(sortie->run.fd, &reader) < 0 ||
        fseeko(reader.file, reader.size = sortie->record_start, SEEK_SET) < 0)
        return;
    while (reader_next(&reader) > 0)
        find_in(reader.event, found);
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
                                         ? "meanwhile the sandbox's policy denied"
                                         : "the policy allowed this, but it failed:",
                                     what, why));
    }
    if (count > ROWS_NOTED || denials->left_out)
        strv_add(notes, "more was denied than is listed here");
}

size_t note_denials(const struct sortie *sortie, struct strv *notes)
{
    json_auto_t *waiting = json_object();
    struct denial_notes found = {.waiting = waiting};
    const char *id;
    const json_t *value;

    search(sortie, &found);
    note_refused(&found.denials, notes);
    STRV_FOREACH (limit, &found.limits)
        strv_take(notes, xformat("the sandbox hit its limit of %s", limit));
    json_object_foreach (waiting, id, value)
        strv_take(notes, xformat("a request waits for the user, who can read it with `motte "
                                 "requests` and allow it with `motte approve %s` in a terminal",
                                 id));
    denials_free(&found.denials);
    strv_free(&found.limits);
    return json_object_size(waiting);
}
