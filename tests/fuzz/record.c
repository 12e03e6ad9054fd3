/* A record, to all that reads one. The same bytes are also tried as the gateway's events. */
#include "fuzz.h"
#include "inspect/suggest/suggestion.h"
#include "record/denials.h"
#include "record/reader.h"
#include "record/render.h"
#include "record/summary.h"
#include "record/writer.h"
#include "supervisor/network/body_redaction.h"

/* Whatever is written without jansson must be a line that jansson reads back the same. */
static void try_as_events(struct span input)
{
    static struct record *record;
    static struct record_reader reader;
    struct reader bytes = {(unsigned char *)input.data, input.length};
    struct network_event event;

    if (!record) {
        char path[] = "/tmp/motte-fuzz-XXXXXX";
        AUTO_FD int dir = open(allocated(mkdtemp(path)), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        assert(record_create(dir, &record) == 0 && reader_open(dir, &reader) == 0);
        assert(unlinkat(dir, RECORD_FILE, 0) == 0 && rmdir(path) == 0);
        record_add_secret(record, "TOKEN", "secret");
    }

    json_auto_t *body = json_loadb(input.data, input.length, JSON_DISABLE_EOF_CHECK, NULL);
    json_decref(body_redact(record, body));
    for (int left = 4; left && event_read(&bytes, &event) && record_add_plain(record, &event);
         left--) {
        assert(record_flush(record) == 0 && reader_next(&reader) == 1 && !reader.fault);
        assert(json_object_size(reader.event) == 5 + event.count);
        assert(is_printable(reader.line, reader.length, ""));
        for (const struct member_value *each = event.values; each < event.values + event.count;
             each++)
            assert(!each->text || (text_is(json_word(reader.event, each->name), each->text) &&
                                   !strcasestr(each->text, "secret")));
    }
}

FUZZ(input)
{
    AUTO_READER struct record_reader reader = {.head = record_origin()};
    SCOPED(denials_free) struct denials denials = {0};
    AUTO_DENIED struct denied_summary summary = {0};
    SCOPED(summary_free) struct summary whole = {0};
    AUTO_FREE char *shown = NULL;
    size_t length;
    struct renderer renderer = {allocated(open_memstream(&shown, &length))};

    try_as_events(input);
    reader.file = allocated(fdopen(memory_file(input.data, input.length), "r"));
    while (reader_next(&reader) > 0)
        if (reader.event) {
            render_event(&renderer, reader.event);
            denials_add(&denials, json_word(reader.event, "type"), reader.event);
            summary_add(&whole, reader.event);
            denied_add(&summary, reader.event);
        }
    render_finish(&renderer);
    fclose(renderer.out);
    assert(is_printable(shown, length, "\n"));

    json_auto_t *topics = summary_describe(&whole);
    for (size_t i = 0; i < TOPIC_COUNT; i++) {
        const char *headline = json_word(json_array_get(topics, i), "headline");

        assert(*headline && is_printable(headline, strlen(headline), ""));
    }

    AUTO_SUGGESTION struct suggestion suggestion = suggestion_make(&summary);
    STRV_FOREACH (remark, &suggestion.remarks)
        assert(is_printable(remark, strlen(remark), ""));
}
