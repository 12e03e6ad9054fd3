#include "record/verify.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "record/kept.h"

#include <inttypes.h>

char *record_find_damage(const struct record_reader *reader, const struct run *run)
{
    uint64_t count = reader->count;
    uint64_t expected = (uint64_t)json_integer_value(json_object_get(run->end, "events"));

    if (reader->fault)
        return xstrdup(reader->fault);
    if (!run->end)
        return NULL; /* a torn line is only one that is being written */
    if (reader->torn)
        return xformat("line %" PRIu64 " is truncated", count + 1);
    if (!*json_word(run->end, "head"))
        return xstrdup("end.json has no head: the record could not be closed");
    if (count != expected)
        return xformat("it has %" PRIu64 " line%s, and the run ended with %" PRIu64
                       ": from line %" PRIu64 " on, they were %s",
                       count, plural(count), expected, (count < expected ? count : expected) + 1,
                       count < expected ? "cut" : "added");
    if (!text_is(reader->head.hex, json_word(run->end, "head")))
        return xformat("line %" PRIu64 ", the last, does not have the hash that the run ended "
                       "with: it was changed",
                       count);
    if (!text_is(json_word(reader->event, "type"), "run.end"))
        return xformat("line %" PRIu64 ", the last, is not the end of a run", count);
    return NULL;
}

static bool starts_another_run(const json_t *event, const struct run *run)
{
    return text_is(json_word(event, "type"), "run.start") &&
           !text_is(json_word(event, "id"), run->id);
}

static bool asks_for_signature(const json_t *event)
{
    const json_t *sandbox = json_object_get(json_object_get(event, "policy"), "sandbox");

    return *json_word(json_object_get(sandbox, "record"), "sign");
}

/* `head_line` is the line that has the expected head, or 0. */
static char *check_head(uint64_t head_line, uint64_t count)
{
    if (head_line == 0)
        return xstrdup("no line has the head that you gave: the record was rewritten or truncated, "
                       "or that is the head of another run");
    if (head_line < count)
        return xformat("the head that you gave is that of line %" PRIu64
                       ", but the record continues to line %" PRIu64,
                       head_line, count);
    return NULL;
}

int record_verify(const struct run *run, const char *head, struct verification *result)
{
    AUTO_READER struct record_reader reader = {0};
    AUTO_FREE char *lost = NULL;
    uint64_t head_line = 0;
    bool foreign = false, signs = false;
    int more;

    if (reader_open(run->fd, &reader) < 0) {
        if (errno != ENOENT || !run->end)
            return -1;
        *result = (struct verification){.fault = xstrdup(RECORD_FILE " is missing")};
        return 0;
    }
    while ((more = reader_next(&reader)) > 0) {
        lost = lost ?: kept_find_damage(run->fd, reader.event);
        signs |= asks_for_signature(reader.event);
        foreign |= starts_another_run(reader.event, run);
        if (head && strcasecmp(head, reader.head.hex) == 0)
            head_line = reader.count;
    }
    if (more < 0)
        return -1;

    *result = (struct verification){
        .fault = record_find_damage(&reader, run),
        .interrupted = json_is_true(json_object_get(reader.event, "interrupted")) ||
                       json_is_true(json_object_get(run->end, "interrupted")),
        .count = reader.count,
        .head = reader.head,
    };
    result->should_be_signed = signs && run->end && !result->interrupted;
    if (!result->fault && foreign)
        result->fault = xstrdup("line 1 names another run");
    if (!result->fault)
        result->fault = take(&lost);
    if (!result->fault && head)
        result->fault = check_head(head_line, reader.count);
    return 0;
}

void verification_free(struct verification *result)
{
    free(take(&result->fault));
}
