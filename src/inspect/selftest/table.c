/* selftest's result for a person: a table, and under it all that is not a plain "holds". */
#include "inspect/format.h"
#include "inspect/selftest/selftest.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"

enum { PROMISE_WIDTH = 32, CELL_WIDTH = 13, PROBES_NAMED = 9 };

static const char *word_for(const json_t *item)
{
    const char *status = json_word(item, "status");

    return text_is(status, "fails") ? "FAILS" : text_is(status, "less") ? "holds less" : status;
}

static void print_cell(FILE *out, const char *text, bool is_last)
{
    fprintf(out, is_last ? "%.*s\n" : "%-*s", CELL_WIDTH, text);
}

static const json_t *cell_at(const json_t *columns, size_t column, size_t row)
{
    return json_array_get(json_object_get(json_array_get(columns, column), "promises"), row);
}

static void print_table(FILE *out, const json_t *columns)
{
    size_t count = json_array_size(columns);

    fprintf(out, "  %-*s", PROMISE_WIDTH, "promise");
    for (size_t i = 0; i < count; i++)
        print_cell(out, json_word(json_array_get(columns, i), "id"), i + 1 == count);
    for (size_t row = 0; cell_at(columns, 0, row); row++) {
        fprintf(out, "%zu %-*s", row + 1, PROMISE_WIDTH,
                json_word(cell_at(columns, 0, row), "promise"));
        for (size_t i = 0; i < count; i++)
            print_cell(out, word_for(cell_at(columns, i, row)), i + 1 == count);
    }
}

/* Probes with the same status for the same reason share a note, but each breach has its own. */
static void gather_notes(json_t *notes, const json_t *cell)
{
    const json_t *probe;
    size_t i;

    json_array_foreach (json_object_get(cell, "probes"), i, probe) {
        const char *detail = json_word(probe, "detail");
        AUTO_FREE char *name = xformat("%s/%s", json_word(cell, "id"), json_word(probe, "id"));
        AUTO_FREE char *key =
            xformat("%s %s", text_after(detail, BREACH) ? name : word_for(probe), detail);

        if (text_is(json_word(probe, "status"), "holds"))
            continue;
        if (!json_object_get(notes, key))
            json_object_set_new(notes, key, json_pack("{sO s[]}", "probe", probe, "names"));
        json_array_append_new(json_object_get(json_object_get(notes, key), "names"),
                              json_string(name));
    }
}

static void print_note(FILE *out, const json_t *note)
{
    const json_t *probe = json_object_get(note, "probe");
    AUTO_STRV struct strv names = {0};

    json_to_strv(json_object_get(note, "names"), &names);

    bool is_one_failure = names.count == 1 && text_is(json_word(probe, "status"), "fails");
    AUTO_FREE char *lead = xformat("  %-*s", CELL_WIDTH, word_for(probe));
    AUTO_FREE char *list = format_list(&names, PROBES_NAMED);
    AUTO_FREE char *text = is_one_failure
                               ? xformat("%s, which checks that a box cannot %s: %s", list,
                                         json_word(probe, "action"), json_word(probe, "detail"))
                               : xformat("%s: %s", list, json_word(probe, "detail"));
    format_wrapped(out, lead, text);
}

static void print_notes(FILE *out, const json_t *column)
{
    json_auto_t *notes = json_object();
    const json_t *item;
    const char *key;
    size_t i;

    json_array_foreach (json_object_get(column, "promises"), i, item)
        gather_notes(notes, item);
    if (json_object_size(notes) || json_object_get(column, "unavailable"))
        fprintf(out, "\n%s\n", json_word(column, "id"));
    if (json_object_get(column, "unavailable"))
        format_wrapped(out, "  unavailable  ", json_word(column, "unavailable"));
    json_object_foreach (notes, key, item)
        print_note(out, item);
}

void selftest_print(FILE *out, const json_t *result)
{
    const json_t *columns = json_object_get(result, "boundaries");

    print_table(out, columns);
    for (size_t i = 0; i < json_array_size(columns); i++)
        print_notes(out, json_array_get(columns, i));
}
