#include "record/render.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "record/attempt.h"
#include "record/phrases.h"
#include "record/recorded.h"

#include <inttypes.h>
#include <math.h>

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

void render_set_origin(struct renderer *renderer, const json_t *event)
{
    if (renderer->start == 0)
        renderer->start = event_time(event);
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

static void print_file_sums(struct renderer *renderer)
{
    print_sum(renderer->out, &renderer->ignored, "to files that git ignores");
    print_sum(renderer->out, &renderer->git, "to git's own data");
}

/*
 * A package manager makes thousands of downloads. Within a stretch of network events, those of one
 * kind after the first few are summed up. Nothing else is: no write, no failure and no approval.
 */
enum { DOWNLOADS_LISTED = 10, STRETCH_S = 10, KINDS_MAX = 1000 };

static uint64_t add_to(json_t *sum, const char *key, uint64_t amount)
{
    uint64_t total = (uint64_t)json_integer_value(json_object_get(sum, key)) + amount;

    json_object_set_new(sum, key, json_integer((json_int_t)total));
    return total;
}

static bool is_download(const json_t *event, const json_t *reply)
{
    json_int_t status = json_integer_value(json_object_get(reply, "status"));

    return text_is(json_word(event, "method"), "GET") && status >= 200 && status < 400 &&
           !json_is_true(json_object_get(reply, "incomplete")) &&
           !json_object_get(event, "count") && !json_object_get(event, "approved") &&
           !json_object_get(event, "flagged") && !json_object_get(event, "operation") &&
           !json_object_get(event, "body") && !json_object_get(reply, "request_bytes");
}

/* False if the event needs a line of its own. */
static bool sum_up_download(struct renderer *renderer, const json_t *event)
{
    const json_t *reply = json_array_get(json_object_get(event, "replies"), 0);

    if (renderer->lists_all || !is_download(event, reply) ||
        json_object_size(renderer->downloads) > KINDS_MAX)
        return false;
    if (!renderer->downloads) {
        renderer->downloads = allocated(json_object());
        renderer->stretch_start = event_time(event);
    }

    const char *tool = json_word(event, "tool");
    AUTO_FREE char *outcome = attempt_outcome(event);
    AUTO_FREE char *kind =
        xformat("%s%s%s; %s", endpoint_text(json_word(event, "host"), recorded_port(event)).text,
                *tool ? " for the tool " : "", tool, outcome);
    if (!json_object_get(renderer->downloads, kind))
        json_object_set_new_nocheck(renderer->downloads, kind, json_object());

    json_t *sum = json_object_get(renderer->downloads, kind);
    if (add_to(sum, "count", 1) <= DOWNLOADS_LISTED)
        return false;
    add_to(sum, "bytes", (uint64_t)json_integer_value(json_object_get(reply, "bytes")));
    return true;
}

static void end_stretch(struct renderer *renderer)
{
    json_auto_t *downloads = take(&renderer->downloads);
    const char *kind;
    json_t *sum;

    json_object_foreach (downloads, kind, sum) {
        AUTO_STRV struct strv phrases = {0};
        json_int_t more = json_integer_value(json_object_get(sum, "count")) - DOWNLOADS_LISTED;

        if (more <= 0)
            continue;
        strv_take(&phrases,
                  xformat("%lld more GET request%s to %s", more, plural((uint64_t)more), kind));
        strv_add(&phrases,
                 text_size((uint64_t)json_integer_value(json_object_get(sum, "bytes"))).text);
        strv_add(&phrases, "--all lists each");
        print_entry(renderer->out, "", "http", &phrases);
    }
}

static void print_event(struct renderer *renderer, const json_t *event)
{
    const char *type = json_word(event, "type");
    uint64_t *sum = sum_for(renderer, event);

    if (!text_is(json_word(event, "source"), "gateway") ||
        event_time(event) > renderer->stretch_start + STRETCH_S)
        end_stretch(renderer);
    if (!text_is(type, "file"))
        print_file_sums(renderer);
    if (sum)
        ++*sum;
    else if (text_is(type, "run.start"))
        print_header(renderer->out, event);
    else if (!sum_up_download(renderer, event)) {
        AUTO_STRV struct strv phrases = {0};
        AUTO_FREE char *when = xformat("%+.3fs", event_time(event) - renderer->start);

        phrase_event(&phrases, event);
        print_entry(renderer->out, when, text_is(type, "run.end") ? "end" : type, &phrases);
    }
}

void render_catch_up(struct renderer *renderer, double now)
{
    for (json_t *event; (event = replies_next(&renderer->replies, now - 0.5)); json_decref(event))
        print_event(renderer, event);
    if (now > renderer->stretch_start + STRETCH_S)
        end_stretch(renderer);
}

void render_event(struct renderer *renderer, const json_t *event)
{
    render_set_origin(renderer, event);
    replies_add(&renderer->replies, event);
    render_catch_up(renderer, -INFINITY);
}

void render_finish(struct renderer *renderer)
{
    render_catch_up(renderer, INFINITY);
    print_file_sums(renderer);
    replies_free(&renderer->replies);
}
