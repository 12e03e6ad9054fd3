/*
 * Every string is escaped as for a terminal, so that none can hide or reorder the text around it.
 */
#include "inspect/explain/profile.h"
#include "inspect/report/report.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "record/kept.h"
#include "record/phrases.h"
#include "record/recorded.h"
#include "record/replies.h"
#include "record/request.h"
#include "record/signature.h"
#include "record/summary.h"
#include "record/verify.h"
#include "workspace/pending.h"

#include <math.h>
#include <nettle/base64.h>
#include <sys/param.h>

enum {
    EVENTS_MAX = 500000,
    EVENT_TEXT_MAX = 4096,
    CODE_SHOWN_MAX = 100,
    FILE_TEXT_MAX = 64 << 10,
    TEXTS_MAX = 16 << 20,
    PICTURES_MAX = 128 << 20,
    DIFF_MAX = 8 << 20,
};

struct report_data {
    const struct run *run;
    json_t *start, *events, *files;
    bool has_screenshots;
    char *screen; /* in words, if the box is a browser or a desktop */
    struct summary summary;
    uint64_t left_out, text_bytes, picture_bytes;
    bool has_changed_secret, may_have_commits;
};

static json_t *phrase_text(phrase_writer *phrase, const json_t *event, size_t most)
{
    AUTO_STRV struct strv phrases = {0};

    phrase(&phrases, event);

    AUTO_FREE char *text = strv_join(&phrases, "; ");
    return json_excerpt(text, strlen(text), most, "");
}

/* Kept files */

static json_t *picture_of(const char *bytes, size_t length)
{
    AUTO_FREE char *encoded = xalloc(BASE64_ENCODE_RAW_LENGTH(length) + 1);

    base64_encode_raw(encoded, length, (const uint8_t *)bytes);
    return json_pack("{ss}", "png", encoded);
}

static json_t *describe_file(struct report_data *all, const char *hash)
{
    AUTO_FREE char *bytes = NULL;
    size_t length;

    if (kept_read(all->run->fd, hash, &bytes, &length) < 0)
        return json_pack("{ss}", "note", "This content was not stored, or has been changed.");

    bool is_picture = text_after(bytes, PNG_SIGNATURE);
    if (is_picture && !all->has_screenshots)
        return json_pack("{ss}", "note", "Screenshots were left out of this report.");
    if (is_picture ? (all->picture_bytes += length) > PICTURES_MAX
                   : (all->text_bytes += MIN(length, FILE_TEXT_MAX)) > TEXTS_MAX)
        return json_pack("{ss}", "note",
                         "This content is too large for the page; see `motte log --kept`.");
    return is_picture
               ? picture_of(bytes, length)
               : json_pack("{so}", "text", json_excerpt(bytes, length, FILE_TEXT_MAX, "\n\t"));
}

/* By name, the hashes. */
static json_t *add_files(struct report_data *all, const json_t *event)
{
    json_t *hashes = NULL, *about;
    const char *name;

    json_object_foreach (json_object_get(event, "kept"), name, about) {
        const char *hash = json_word(about, "hash");

        hashes = hashes ?: json_object();
        json_object_set_new(hashes, name, json_string(hash));
        if (!json_object_get(all->files, hash))
            json_object_set_new(
                all->files, hash,
                json_object_get(about, "dropped")
                    ? json_pack("{ss}", "note", "The record does not store this content.")
                    : describe_file(all, hash));
    }
    return hashes;
}

/* Events */

static bool is_denial(const json_t *event)
{
    return text_is(json_word(event, "decision"), "deny") ||
           text_is(json_word(event, "type"), "limit");
}

/* So that a row says what was run, and can be found by that. */
static void add_code(const struct report_data *all, json_t *row)
{
    const char *hash = json_word(json_object_get(row, "kept"), "code");
    const char *code = json_word(json_object_get(all->files, hash), "text");
    AUTO_FREE char *text = xformat("%.*s  (%s)", CODE_SHOWN_MAX, code, json_word(row, "text"));

    if (*code)
        json_object_set_new(row, "text", json_excerpt(text, strlen(text), EVENT_TEXT_MAX, ""));
}

/* A few words, to stand beneath a screenshot. */
static void phrase_caption(struct strv *phrases, const json_t *event)
{
    const char *url = json_word(event, "url"), *host = strstr(url, "://");
    AUTO_FREE char *asked = request_action(event);

    if (text_is(json_word(event, "type"), "request"))
        strv_take(phrases, xformat("you are asked: %s", asked));
    else
        strv_take(phrases, xformat("%s %s%s%s%s", json_word(event, "action"), host ? host + 3 : url,
                                   json_word(event, "label"), json_word(event, "key"),
                                   json_word(event, "text")));
}

static void add_event(struct report_data *all, const json_t *event)
{
    const char *type = json_word(event, "type");
    bool is_denied = is_denial(event);

    /* A flood of what was allowed must not push a denial, or the end, off the page. */
    if (json_array_size(all->events) >= (is_denied ? 2 * EVENTS_MAX : EVENTS_MAX) &&
        !text_is(type, "run.end")) {
        all->left_out++;
        return;
    }

    json_t *row = json_pack(
        "{sO sf so so so* so* so* sO* sO*}", "seq", json_object_get(event, "seq"), "at",
        event_time(event), "type", json_excerpt(type, strlen(type), EVENT_TEXT_MAX, ""), "text",
        phrase_text(phrase_event, event, EVENT_TEXT_MAX), "denied", is_denied ? json_true() : NULL,
        "guest", text_is(json_word(event, "source"), "guest") ? json_true() : NULL, "kept",
        add_files(all, event), "point", json_object_get(event, "point"), "to",
        json_object_get(event, "to"));
    add_code(all, row);
    if (json_object_get(json_object_get(row, "kept"), "screenshot"))
        json_object_set_new(row, "caption", phrase_text(phrase_caption, event, CODE_SHOWN_MAX));
    if (text_is(type, "exec"))
        json_object_set_new(row, "process",
                            json_pack("[O?O?O?]", json_object_get(event, "call"),
                                      json_object_get(event, "pid"),
                                      json_object_get(event, "parent")));
    json_array_append_new(all->events, row);
}

static void add_joined(struct report_data *all, struct replies *replies, double since)
{
    for (json_t *event; (event = replies_next(replies, since)); json_decref(event))
        add_event(all, event);
}

static void note_screen(struct report_data *all, const json_t *event)
{
    static const char browser[] = "an agent's use of a browser";
    const char *via = json_word(event, "via"), *url = json_word(event, "url");
    AUTO_FREE char *program = text_is(via, "desktop") ? recorded_command(event, "argv") : NULL;

    if (!all->screen && program)
        all->screen = xformat("an agent's use of a desktop%s%s", *program ? " with " : "", program);
    else if (!all->screen && text_is(via, "browser"))
        all->screen = xstrdup(browser);
    else if (all->screen && text_is(all->screen, browser) && text_after(url, "http")) {
        free(all->screen);
        all->screen = xformat("%s, starting at %s", browser, url);
    }
}

static int read_events(struct report_data *all)
{
    SCOPED(replies_free) struct replies replies = {0};
    AUTO_READER struct record_reader reader = {0};
    int more;

    if (reader_open(all->run->fd, &reader) < 0)
        return errno == ENOENT ? 0 : -1;
    while ((more = reader_next(&reader)) > 0) {
        summary_add(&all->summary, reader.event);
        note_screen(all, reader.event);
        all->has_changed_secret |= !!json_object_get(reader.event, "has_secret");
        all->may_have_commits |=
            json_object_get(reader.event, "git") || json_object_get(reader.event, "sensitive");
        if (!all->start && text_is(json_word(reader.event, "type"), "run.start"))
            all->start = json_incref(reader.event);
        else if (reader.event)
            replies_add(&replies, reader.event);
        add_joined(all, &replies, -INFINITY);
    }
    add_joined(all, &replies, INFINITY);
    return more;
}

/* The rest */

static json_t *describe_header(const json_t *start, const char *screen)
{
    json_t *rows = json_array();

    for (const struct header_row *row = header_rows; row->label; row++)
        json_array_append_new(
            rows, json_pack("[so]", row->label,
                            screen && text_is(row->label, "command")
                                ? json_excerpt(screen, strlen(screen), EVENT_TEXT_MAX, "")
                                : phrase_text(row->phrase, start, FILE_TEXT_MAX)));
    return rows;
}

static json_t *describe_policy(const json_t *start)
{
    AUTO_FREE char *text = json_dumps(json_object_get(start, "policy"), JSON_INDENT(2));

    return text ? json_excerpt(text, strlen(text), TEXTS_MAX, "\n") : json_string("");
}

static json_t *error_note(void)
{
    return json_pack("{so}", "note",
                     json_excerpt(error_text(), strlen(error_text()), ERROR_MAX, ""));
}

static bool was_emulated(const json_t *start)
{
    const json_t *layers = json_object_get(start, "layers");
    const json_t *machine = json_object_get(layers, "microvm") ?: json_object_get(layers, "vm");

    return json_is_false(json_object_get(machine, "hardware_boundary"));
}

/*
 * The profile of the recorded policy, as this machine would give it now. The record has the policy
 * in the shape of a policy file, and loading it reads no secret.
 */
static json_t *describe_profile(const struct run *run, const json_t *start)
{
    const json_t *recorded = json_object_get(start, "policy");
    AUTO_FD int file = recorded ? json_file(recorded) : -1;
    AUTO_STRV struct strv files = {0};
    AUTO_POLICY struct policy policy = {0};
    AUTO_FACTS struct machine_facts machine = {0};

    if (file < 0) {
        (void)fail("the record has no policy");
        return NULL;
    }
    strv_add(&files, fd_path(file).text);
    if (!user_home() ||
        policy_load(&(struct policy_request){run->workspace, user_home(), &files}, &policy) < 0 ||
        machine_survey(&machine, &policy, run->workspace, was_emulated(start)) < 0)
        return NULL;
    machine.workspace_is_named = true;
    return profile_make(&machine, &policy, THREAT_NONE);
}

struct cut_text {
    char *bytes;
    size_t length;
    bool drops_comments; /* the lines of a patch that start with #, such as a commit's subject */
    char line_start;     /* the first byte of the current line, or 0 before that */
};

static ssize_t keep_start(void *cookie, const char *bytes, size_t length)
{
    struct cut_text *text = cookie;

    for (const char *at = bytes; at < bytes + length; at++) {
        if (!text->line_start)
            text->line_start = *at;
        if (!(text->drops_comments && text->line_start == '#') && text->length++ < DIFF_MAX)
            text->bytes[text->length - 1] = *at;
        if (*at == '\n')
            text->line_start = 0;
    }
    return (ssize_t)length;
}

/* Why the page must not have the diff, or NULL. Whoever writes it knows no secret of the run. */
static const char *why_no_diff(const struct report_data *all, const struct verification *verdict)
{
    const json_t *sandbox = json_object_get(json_object_get(all->start, "policy"), "sandbox");

    if (json_is_false(json_object_get(json_object_get(sandbox, "record"), "content")))
        return "the policy does not record content";
    if (all->has_changed_secret)
        return "a changed file contains a secret of the run";
    if (json_object_get(all->run->info, "has_secrets") &&
        (!all->run->end || verdict->interrupted || verdict->fault))
        return "it may contain the run's secrets";
    return NULL;
}

static json_t *describe_diff(const struct state *state, const struct report_data *all,
                             const struct verification *verdict)
{
    const char *reason = why_no_diff(all, verdict);
    /* Files were searched for secrets when the run ended, but not what is in git's objects. */
    bool only_files = all->may_have_commits && json_object_get(all->run->info, "has_secrets");

    if (reason)
        return json_pack("{ss++}", "note", "The diff is left out, since ", reason,
                         ". `motte diff` shows it.");

    AUTO_FREE char *bytes = xalloc(DIFF_MAX);
    struct cut_text text = {bytes, .drops_comments = only_files};
    FILE *out = allocated(fopencookie(&text, "w", (cookie_io_functions_t){.write = keep_start}));

    if (only_files)
        fputs("The run had secrets, so git's own data is left out. `motte diff` shows it.\n", out);

    AUTO_RUN struct run run = RUN_CLOSED;
    int result =
        run_open(state, all->run->id, &run)
            ?: pending_diff(state, &run,
                            &(struct diff_options){.raw = only_files, .is_unread = true}, out);
    fclose(out);
    return result < 0
               ? error_note()
               : json_pack("{so}", "text", json_excerpt(bytes, text.length, DIFF_MAX, "\n\t"));
}

json_t *report_gather(const struct state *state, const struct run *run, bool has_screenshots)
{
    json_auto_t *events = json_array(), *files = json_object();
    struct report_data all = {run, NULL, events, files, has_screenshots};
    AUTO_VERIFICATION struct verification verdict = {0};
    bool failed = record_verify(run, NULL, &verdict) < 0 || read_events(&all) < 0;
    json_auto_t *start = all.start, *summary = summary_describe(&all.summary);
    AUTO_FREE char *screen = all.screen;

    summary_free(&all.summary);
    if (failed)
        return NULL;

    AUTO_FREE char *signer = NULL;
    if (!verdict.fault && signature_verify(run, verdict.head.hex, NULL, verdict.should_be_signed,
                                           &verdict.fault, &signer) < 0)
        say_error();
    return json_pack(
        "{ss sb sf sO? s{so? sb ss ss* sI} so so sO sO sO sI sf so so sO*}", "id", run->id,
        "running", !run->end, "applied", (double)pending_applied_time(state, run) / NS_PER_S,
        "status", json_object_get(run->end, "status"), "record", "fault",
        verdict.fault ? json_excerpt(verdict.fault, strlen(verdict.fault), ERROR_MAX, "") : NULL,
        "interrupted", verdict.interrupted, "head", verdict.head.hex, "signer", signer, "count",
        (json_int_t)verdict.count, "header", describe_header(start, screen), "policy",
        describe_policy(start), "events", events, "summary", summary, "files", files, "left_out",
        (json_int_t)all.left_out, "started", event_time(start), "diff",
        describe_diff(state, &all, &verdict), "profile",
        describe_profile(run, start) ?: error_note(), "placeholders",
        json_object_get(run->info, "placeholders"));
}
