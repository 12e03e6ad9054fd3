#include "record/reader.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "record/writer.h"

#include <inttypes.h>

struct hash record_origin(void)
{
    struct hash origin = {{0}};

    memset(origin.hex, '0', sizeof origin.hex - 1);
    return origin;
}

int reader_open(int run_dir, struct record_reader *reader)
{
    AUTO_FD int fd = open_beneath(run_dir, RECORD_FILE, O_RDONLY, 0);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

    if (!file)
        return fail_errno("cannot open " RECORD_FILE);
    take_fd(&fd);
    *reader = (struct record_reader){.file = file, .head = record_origin()};
    return 0;
}

/* Not getline, which has no limit. Returns the whole line's length, or -1 if it has no end yet. */
static off_t read_line(struct record_reader *reader)
{
    off_t whole = 0;
    int byte;

    for (reader->length = 0; (byte = getc_unlocked(reader->file)) != EOF && byte != '\n'; whole++) {
        if (reader->length == RECORD_LINE_MAX)
            continue;
        if (reader->length == reader->capacity) {
            reader->capacity = reader->capacity ? 2 * reader->capacity : BUFSIZ;
            reader->line = allocated(realloc(reader->line, reader->capacity));
        }
        reader->line[reader->length++] = (char)byte;
    }
    reader->torn = byte == EOF && whole > 0;
    return byte == EOF ? -1 : whole;
}

static json_t *parse_event(const char *line, size_t length)
{
    json_auto_t *event = json_loadb(line, length, JSON_REJECT_DUPLICATES, NULL);

    if (!json_is_integer(json_object_get(event, "seq")) || !*json_word(event, "type"))
        return NULL;
    return json_incref(event);
}

/* What is wrong with the current line, given those before it; or NULL. */
static char *check_chain(const struct record_reader *reader)
{
    uint64_t line = reader->count + 1;
    json_int_t seq = json_integer_value(json_object_get(reader->event, "seq"));

    if (!reader->event)
        return xformat("line %" PRIu64 " is not an event", line);
    if ((uint64_t)seq != reader->count)
        return xformat("line %" PRIu64 " holds event %lld where event %" PRIu64
                       " belongs: lines were removed, added or moved",
                       line, seq, reader->count);
    if (text_is(json_word(reader->event, "prev"), reader->head.hex))
        return NULL;
    if (line == 1)
        return xstrdup("line 1 does not start a chain: it was changed");
    return xformat("line %" PRIu64 " does not have the hash that line %" PRIu64
                   " gives for it: one of them was changed",
                   line - 1, line);
}

static int check_format(const struct record_reader *reader)
{
    json_int_t format = json_integer_value(json_object_get(reader->event, "format"));

    if (reader->count == 0 && format > RECORD_FORMAT)
        return fail("the record has format %lld, from a newer motte; upgrade to read it", format);
    return 0;
}

int reader_next(struct record_reader *reader)
{
    off_t whole = read_line(reader);

    if (whole < 0) {
        /* Back to the start of a torn line: it will be finished, or recovery will replace it. */
        if (ferror(reader->file) || fseeko(reader->file, reader->size, SEEK_SET) < 0)
            return fail_errno("cannot read " RECORD_FILE);
        return 0;
    }
    json_decref(reader->event);
    reader->event = whole < RECORD_LINE_MAX ? parse_event(reader->line, reader->length) : NULL;
    if (check_format(reader) < 0)
        return -1;
    if (!reader->fault)
        reader->fault = check_chain(reader);
    reader->head = hash_bytes(reader->line ?: "", reader->length);
    reader->size += whole + 1;
    reader->count++;
    return 1;
}

int reader_skip_to_end(struct record_reader *reader)
{
    int more;

    while ((more = reader_next(reader)) > 0)
        continue;
    return more;
}

void reader_close(struct record_reader *reader)
{
    if (reader->file)
        fclose(reader->file);
    free(reader->line);
    free(reader->fault);
    json_decref(reader->event);
    *reader = (struct record_reader){0};
}
