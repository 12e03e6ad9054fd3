#include "inspect/checkpoints.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "record/reader.h"
#include "workspace/checkpoint/summary.h"
#include "workspace/pending.h"
#include "workspace/review/describe.h"

#include <time.h>

enum { PROGRAMS_MAX = 20 };

static bool is_listed(const json_t *checkpoint)
{
    const char *reason = json_word(checkpoint, "reason");

    return !summary_is_empty(json_object_get(checkpoint, "summary")) ||
           text_is(reason, "request") || json_object_get(checkpoint, "name") ||
           text_after(reason, "before ");
}

static void add_program(json_t *programs, const json_t *event)
{
    AUTO_FREE char *path = json_to_bytes(json_object_get(event, "path"));
    json_auto_t *name =
        path && !text_after(path, "/.motte/guest") ? json_bytes(path_name(path)) : NULL;
    const json_t *known;
    size_t i;

    json_array_foreach (programs, i, known)
        if (json_equal(known, name))
            return;
    if (json_array_size(programs) < PROGRAMS_MAX)
        json_array_append(programs, name);
}

/* The record does not say who wrote a file, so these are the programs that started in between. */
static void add_programs(const struct run *run, const json_t *list)
{
    AUTO_READER struct record_reader reader = {0};
    size_t next = 0;

    if (reader_open(run->fd, &reader) < 0)
        return;
    while (next < json_array_size(list) && reader_next(&reader) > 0) {
        while (next < json_array_size(list) &&
               strcmp(json_word(reader.event, "time"),
                      json_word(json_array_get(list, next), "time")) > 0)
            next++;
        if (text_is(json_word(reader.event, "type"), "exec"))
            add_program(json_object_get(json_array_get(list, next), "programs"), reader.event);
    }
}

int checkpoints_describe(const struct state *state, const struct run *run, json_t **list)
{
    json_auto_t *all = NULL;
    const json_t *each;
    size_t i;

    if (pending_list_checkpoints(state, run, &all) < 0)
        return -1;
    *list = json_array();
    json_array_foreach (all, i, each) {
        json_auto_t *row =
            json_pack("{sO sO? sO sO s[]}", "number", json_object_get(each, "number"), "name",
                      json_object_get(each, "name"), "time", json_object_get(each, "time"),
                      "reason", json_object_get(each, "reason"), "programs");

        json_object_update(row, json_object_get(each, "summary"));
        if (is_listed(each))
            json_array_append(*list, row);
    }
    add_programs(run, *list);
    return 0;
}

static void add_names(const json_t *row, const char *key, const char *heading, struct strv *parts)
{
    AUTO_STRV struct strv names = {0};

    json_to_strv(json_object_get(row, key), &names);

    AUTO_FREE char *some = name_some(&names);
    if (names.count)
        strv_take(parts, xformat("%s%s", heading, some));
}

static void add_files(const json_t *row, struct strv *parts)
{
    static const char *const kinds[] = {"added", "modified", "deleted"};
    AUTO_STRV struct strv counts = {0}, paths = {0};
    json_int_t total = 0;

    for (size_t i = 0; i < COUNT(kinds); i++) {
        json_int_t count = json_integer_value(json_object_get(row, kinds[i]));

        total += count;
        if (count)
            strv_take(&counts, xformat("%lld %s", count, kinds[i]));
    }
    json_to_strv(json_object_get(row, "paths"), &paths);

    AUTO_FREE char *counted = strv_join(&counts, ", "), *named = strv_join(&paths, ", ");
    if (total)
        strv_take(parts, xformat("%s (%s%s)", counted, named,
                                 total > (json_int_t)paths.count ? ", ..." : ""));
}

static void print_row(FILE *out, const json_t *row)
{
    const char *reason = json_word(row, "reason");
    bool is_mottes = text_is(reason, "sync") || text_is(reason, "rewind");
    AUTO_STRV struct strv parts = {0};
    struct tm fields = {0};
    char time[32];

    strptime(json_word(row, "time"), "%Y-%m-%dT%H:%M:%S", &fields);
    strftime(time, sizeof time, "%Y-%m-%d %H:%M:%S",
             localtime_r(&(time_t){timegm(&fields)}, &fields));
    if (text_after(reason, "before "))
        strv_add(&parts, reason);
    add_files(row, &parts);
    add_names(row, "refs", "moved ", &parts);
    if (is_mottes)
        strv_take(&parts, xformat("by motte %s", reason));
    else
        add_names(row, "programs", "by ", &parts);

    AUTO_FREE char *changes = strv_join(&parts, "; ");
    AUTO_FREE char *line =
        xformat("%6lld  %-16s  %s  %s", json_integer_value(json_object_get(row, "number")),
                json_word(row, "name"), time, *changes ? changes : "none");
    text_print(out, line, strlen(line), "");
    fputc('\n', out);
}

void checkpoints_print(FILE *out, const json_t *list)
{
    fprintf(out, "%6s  %-16s  %-19s  %s\n", "NUMBER", "NAME", "TIME", "CHANGES");
    for (size_t i = 0; i < json_array_size(list); i++)
        print_row(out, json_array_get(list, i));
}
