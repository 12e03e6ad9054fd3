#include "record/render.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "record/phrase.h"

#include <inttypes.h>
#include <time.h>

/* Every line leaves through here, so every line is escaped. */
static void print_line(FILE *out, const char *lead, const struct strv *phrases)
{
    AUTO_FREE char *body = strv_join(phrases, "; "), *line = xformat("%s %s", lead, body);

    text_print(out, line, strlen(line), "");
    fputc('\n', out);
}

static void print_header(FILE *out, const json_t *start)
{
    for (const struct header_row *row = header_rows; row->label; row++) {
        AUTO_STRV struct strv phrases = {0};
        AUTO_FREE char *lead = xformat("%-8s", row->label);

        row->phrase(&phrases, start);
        if (phrases.count)
            print_line(out, lead, &phrases);
    }
    fputc('\n', out);
}

static void print_entry(FILE *out, const char *when, const char *type, const struct strv *phrases)
{
    AUTO_FREE char *lead = xformat("%10s  %-7s", when, type);

    print_line(out, lead, phrases);
}

double render_time_of(const json_t *event)
{
    struct tm parts = {0};
    const char *fraction = strptime(json_word(event, "time"), "%Y-%m-%dT%H:%M:%S", &parts);

    return fraction ? (double)timegm(&parts) + strtod(fraction, NULL) : 0;
}

void render_set_origin(struct renderer *renderer, const json_t *event)
{
    if (renderer->start == 0)
        renderer->start = render_time_of(event);
}

/* The counter for a changed file that is only summed up. A sensitive one never is. */
static uint64_t *sum_for(struct renderer *renderer, const json_t *event)
{
    if (!text_is(json_word(event, "type"), "file") || *json_word(event, "sensitive"))
        return NULL;
    if (json_is_true(json_object_get(event, "git")))
        return &renderer->git;
    return json_is_true(json_object_get(event, "ignored")) ? &renderer->ignored : NULL;
}

static void print_sum(FILE *out, uint64_t *count, const char *where)
{
    AUTO_STRV struct strv phrases = {0};

    if (*count == 0)
        return;
    strv_take(&phrases, xformat("%" PRIu64 " change%s %s", *count, plural(*count), where));
    strv_add(&phrases, "--json lists each");
    print_entry(out, "", "file", &phrases);
    *count = 0;
}

void render_finish(struct renderer *renderer)
{
    print_sum(renderer->out, &renderer->ignored, "to files that git ignores");
    print_sum(renderer->out, &renderer->git, "to git's own data");
}

void render_event(struct renderer *renderer, const json_t *event)
{
    const char *type = json_word(event, "type");
    uint64_t *sum = sum_for(renderer, event);

    render_set_origin(renderer, event);
    if (!text_is(type, "file"))
        render_finish(renderer);
    if (sum)
        ++*sum;
    else if (text_is(type, "run.start"))
        print_header(renderer->out, event);
    else {
        AUTO_STRV struct strv phrases = {0};
        AUTO_FREE char *when = xformat("%+.3fs", render_time_of(event) - renderer->start);

        phrase_event(&phrases, event);
        print_entry(renderer->out, when, text_is(type, "run.end") ? "end" : type, &phrases);
    }
}
