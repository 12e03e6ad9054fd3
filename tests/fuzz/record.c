/* A record, to all that reads one. */
#include "fuzz.h"
#include "inspect/suggest/suggestion.h"
#include "record/denials.h"
#include "record/reader.h"
#include "record/render.h"

FUZZ(input)
{
    AUTO_READER struct record_reader reader = {.head = record_origin()};
    SCOPED(denials_free) struct denials denials = {0};
    AUTO_DENIED struct denied_summary summary = {0};
    AUTO_FREE char *shown = NULL;
    size_t length;
    struct renderer renderer = {allocated(open_memstream(&shown, &length))};

    reader.file = allocated(fdopen(memory_file(input.data, input.length), "r"));
    while (reader_next(&reader) > 0)
        if (reader.event) {
            render_event(&renderer, reader.event);
            denials_add(&denials, json_word(reader.event, "type"), reader.event);
            denied_add(&summary, reader.event);
        }
    render_finish(&renderer);
    fclose(renderer.out);
    assert(is_printable(shown, length, "\n"));

    AUTO_SUGGESTION struct suggestion suggestion = suggestion_make(&summary);
    STRV_FOREACH (remark, &suggestion.remarks)
        assert(is_printable(remark, strlen(remark), ""));
}
