/* motte log */
#include "cli/commands.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "record/kept.h"
#include "record/recorded.h"
#include "record/render.h"
#include "record/summary.h"
#include "record/verify.h"
#include "supervisor/conclude.h"

#include <poll.h>

enum { FOLLOW_PAUSE_MS = 100 };

struct log_printer {
    bool as_json, only_denied, only_notices, is_summary;
    struct summary summary;
    struct renderer renderer;
    uint64_t shown;
};

static bool is_denial(const json_t *event)
{
    return text_is(json_word(event, "decision"), "deny") ||
           text_is(json_word(event, "type"), "limit");
}

static bool is_wanted(const struct log_printer *printer, const json_t *event)
{
    return (!printer->only_denied && !printer->only_notices) ||
           (printer->only_denied && is_denial(event)) ||
           (printer->only_notices && text_is(json_word(event, "type"), "notice"));
}

static void show(struct log_printer *printer, const struct record_reader *reader)
{
    render_set_origin(&printer->renderer, reader->event);
    if (!reader->event || !is_wanted(printer, reader->event))
        return;
    printer->shown++;
    if (printer->is_summary)
        summary_add(&printer->summary, reader->event);
    else if (printer->as_json) {
        /* This leaves a line that motte wrote as it is. Someone else's is not safe to show. */
        text_print(stdout, reader->line, reader->length, "");
        putchar('\n');
    } else
        render_event(&printer->renderer, reader->event);
}

static int show_new_lines(struct log_printer *printer, struct record_reader *reader)
{
    int more;

    while ((more = reader_next(reader)) > 0)
        show(printer, reader);
    if (more == 0 && fflush(stdout) != 0)
        return fail_errno("cannot write the output");
    return more;
}

/*
 * Opens the run again to learn whether it has ended, or was killed. Each look comes before a read
 * of the record, so the last read has every line.
 */
static int follow(const struct state *state, struct run *run, struct log_printer *printer,
                  struct record_reader *reader)
{
    while (!run->end) {
        AUTO_RUN struct run earlier = *run;

        *run = (struct run)RUN_CLOSED;
        poll(NULL, 0, FOLLOW_PAUSE_MS);
        if (run_open(state, earlier.id, run) < 0 || run_recover(state, run) < 0 ||
            show_new_lines(printer, reader) < 0)
            return -1;
        render_catch_up(&printer->renderer, (double)clock_file_ns() / NS_PER_S);
        fflush(stdout);
    }
    return 0;
}

static void print_list(const json_t *entry, const char *key)
{
    const json_t *line;
    size_t i;

    json_array_foreach (json_object_get(entry, key), i, line)
        printf("              %s\n", json_string_value(line));
}

static void print_entry(const json_t *entry)
{
    json_int_t count = json_integer_value(json_object_get(entry, "count"));
    char clock[sizeof "00:00:00"] = "";

    strftime(clock, sizeof clock, "%T", localtime(&(time_t){recorded_time(entry)}));
    printf("  %s  %s", clock, json_word(entry, "text"));
    printf(count > 1 ? " (%lld times)\n" : "\n", count);
    print_list(entry, "notes");
    print_list(entry, "details");
}

static void print_summary(struct log_printer *printer)
{
    json_auto_t *topics = summary_describe(&printer->summary);
    const json_t *topic, *entry;
    size_t i, j;

    summary_free(&printer->summary);
    if (printer->as_json) {
        json_print(stdout, topics);
        return;
    }
    json_array_foreach (topics, i, topic)
        printf("%-8s  %s\n", json_word(topic, "title"), json_word(topic, "headline"));
    json_array_foreach (topics, i, topic)
        json_array_foreach (json_object_get(topic, "entries"), j, entry) {
            if (!j)
                printf("\n%s\n", json_word(topic, "title"));
            print_entry(entry);
        }
}

static int finish(const struct run *run, const struct log_printer *printer,
                  const struct record_reader *reader, bool recovered)
{
    AUTO_FREE char *fault = record_find_damage(reader, run);

    if (fault) {
        say_problem("the record is damaged, and this is what could be read: %s", fault);
        return EXIT_NOT_INTACT;
    }
    if (!recovered)
        return -1;
    if (printer->only_denied && printer->shown == 0)
        say("the record shows no denials, and no limit was hit");
    if (!run->end)
        say("run %s is still going; -f follows it", run->id);
    return 0;
}

static int print_kept(const struct run *run, const char *prefix)
{
    AUTO_STRV struct strv hashes = {0};
    AUTO_FREE char *bytes = NULL;
    const char *found = NULL;
    size_t length;

    list_dir(run->fd, KEPT_FOLDER, &hashes);
    STRV_FOREACH (hash, &hashes) {
        if (strncasecmp(hash, prefix, strlen(prefix)) != 0)
            continue;
        if (found)
            return fail("'%s' matches more than one hash; give a longer prefix", prefix);
        found = hash;
    }
    if (!found)
        return fail("run %s has no stored file whose hash starts with '%s'", run->id, prefix);
    if (kept_read(run->fd, found, &bytes, &length) < 0)
        return -1;
    if (isatty(STDOUT_FILENO))
        text_print(stdout, bytes, length, "\n\t");
    else
        fwrite(bytes, 1, length, stdout);
    return 0;
}

static int log_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;
    AUTO_READER struct record_reader reader = {0};
    struct log_printer printer = {
        .as_json = flag_value(arguments, "json"),
        .only_denied = flag_value(arguments, "denied"),
        .only_notices = flag_value(arguments, "notices"),
        .is_summary = flag_value(arguments, "summary"),
        .renderer = {stdout, flag_value(arguments, "all")},
    };

    if (printer.is_summary && (printer.only_denied || printer.only_notices))
        return fail(
            "--summary is of the whole run, so it cannot be used with --denied or --notices");

    /* A run that cannot be recovered still has a record worth reading. */
    bool recovered = open_named_run(arguments->words[0], &state, &run) == 0;
    if (run.fd >= 0 && flag_value(arguments, "kept"))
        return print_kept(&run, flag_value(arguments, "kept"));
    if (run.fd < 0 || reader_open(run.fd, &reader) < 0)
        return -1;

    int result = show_new_lines(&printer, &reader);
    if (result == 0 && recovered && flag_value(arguments, "follow"))
        result = follow(&state, &run, &printer, &reader);
    render_finish(&printer.renderer);
    if (printer.is_summary)
        print_summary(&printer);
    fflush(stdout);
    return result ?: finish(&run, &printer, &reader, recovered);
}

const struct command log_command = {
    .name = "log",
    .usage = "RUN [--summary] [--all] [--json] [--denied] [--notices] [-f] [--kept HASH]",
    .summary = "Show the record of a run: what it was granted, what it ran and what it changed.",
    .details =
        "RUN is a run id, a prefix of one, or `last`. If the record is damaged, motte shows\n"
        "what it can read and exits with status 1.\n\n"
        "examples:\n"
        "  motte log last\n"
        "  motte log last --summary\n"
        "  motte log -f last\n"
        "  motte log 3f2a --json | jq 'select(.type == \"exec\") | .argv'\n",
    .flags =
        (const struct flag[]){
            {"summary", 0, NULL, "say what was denied, written to hosts, approved and changed"},
            {"all", 0, NULL, "list each download, where many from one host would be summed up"},
            {"json", 0, NULL, "print the events as they are stored, one JSON object per line"},
            {"denied", 0, NULL, "show only denials and limits that were hit"},
            {"notices", 0, NULL, "show only the notices that motte gave while the box was running"},
            {"follow", 'f', NULL, "keep printing new events until the run ends"},
            {"kept", 0, "HASH", "print the code or output that the record stores under this hash"},
            {0}},
    .min_words = 1,
    .max_words = 1,
    .main = log_main,
};
