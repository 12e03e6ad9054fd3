/* The words of a summary. */
#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/net/host.h"
#include "record/attempt.h"
#include "record/phrases.h"
#include "record/recorded.h"
#include "record/request.h"
#include "record/summary.h"

#include <inttypes.h>
#include <sys/param.h>

enum { NAMED_MAX = 8, NAME_BYTES_MAX = 180, TEXT_BYTES_MAX = 64 << 10 };

#define add(lines, ...) strv_take(lines, xformat(__VA_ARGS__))

struct entry_text {
    char *text;
    struct strv notes, details;
};

/* What a headline counts and names. */
struct named_count {
    uint64_t count;
    struct strv names;   /* one more than are shown */
    struct strv leading; /* the same for those that come first */
};

enum subject {
    DENIALS,
    LIMITS,
    WRITES,
    UPLOADS,
    FAILED_WRITES,
    TUNNELS,
    APPROVALS,
    GRANTS,
    CHANGES,
    SENSITIVE,
    GIT_CHANGES,
    IGNORED_CHANGES,
    WRITABLE,
    ACTIONS,
    TAKEOVERS,
    READS,
    FAILURES,
    CALLS,
    QUERIES,
    PROGRAMS,
    SUBJECT_COUNT
};

/* The sentences of the headlines, each of which follows its count. */
// clang-format off
static const struct {
    enum topic topic;
    const char *one, *many;
} subjects[SUBJECT_COUNT] = {
    [DENIALS] = {TOPIC_DENIED, "attempt was denied", "attempts were denied"},
    [LIMITS] = {TOPIC_DENIED, "limit was hit", "limits were hit"},
    [WRITES] = {TOPIC_WRITTEN, "write was sent", "writes were sent"},
    [UPLOADS] = {TOPIC_WRITTEN, "file was uploaded", "files were uploaded"},
    [FAILED_WRITES] = {TOPIC_WRITTEN, "write failed or got no reply", "writes failed or got no reply"},
    [TUNNELS] = {TOPIC_WRITTEN, "connection was not inspected", "connections were not inspected"},
    [APPROVALS] = {TOPIC_APPROVED, "request was approved", "requests were approved"},
    [GRANTS] = {TOPIC_APPROVED, "grant was given", "grants were given"},
    [CHANGES] = {TOPIC_CHANGED, "path in the workspace was changed", "paths in the workspace were changed"},
    [SENSITIVE] = {TOPIC_CHANGED, "change is sensitive", "changes are sensitive"},
    [GIT_CHANGES] = {TOPIC_CHANGED, "change was made to git's own data", "changes were made to git's own data"},
    [IGNORED_CHANGES] = {TOPIC_CHANGED, "path that git ignores was changed", "paths that git ignores were changed"},
    [WRITABLE] = {TOPIC_CHANGED, "path outside the workspace could be changed with no record", "paths outside the workspace could be changed with no record"},
    [ACTIONS] = {TOPIC_OTHER, "action was taken", "actions were taken"},
    [TAKEOVERS] = {TOPIC_OTHER, "takeover of the screen took place", "takeovers of the screen took place"},
    [READS] = {TOPIC_OTHER, "request only read", "requests only read"},
    [FAILURES] = {TOPIC_OTHER, "allowed attempt failed", "allowed attempts failed"},
    [CALLS] = {TOPIC_OTHER, "call was made to a tool", "calls were made to tools"},
    [QUERIES] = {TOPIC_OTHER, "query was made", "queries were made"},
    [PROGRAMS] = {TOPIC_OTHER, "program was started", "programs were started"},
};
// clang-format on

static void add_name(struct strv *names, const char *name)
{
    AUTO_FREE char *cut =
        xformat("%.*s%s", NAME_BYTES_MAX, name, strlen(name) > NAME_BYTES_MAX ? "..." : "");

    if (*name && names->count <= NAMED_MAX)
        strv_add_once(names, cut);
}

static void tally_add(struct named_count *tally, uint64_t count, const char *name)
{
    tally->count += count;
    add_name(&tally->names, name);
}

/* Without the port of HTTPS, and with only its path if it goes to the same `place` as the last. */
static char *shorten(const char *name, char **place)
{
    const char *end = name + strcspn(name, "/"), *start = memrchr(name, ' ', (size_t)(end - name));
    AUTO_FREE char *last = take(place);

    start = start ? start + 1 : name;

    const char *port = memrchr(start, ':', (size_t)(end - start));
    if (!port)
        return xstrdup(name);
    *place = xstrndup(start, (size_t)(end - start));

    const char *kept = last && *end && text_is(last, *place)      ? start
                       : text_is(*place + (port - start), ":443") ? port
                                                                  : end;
    return xformat("%.*s%s", (int)(kept - name), name, end);
}

/* "3 files were uploaded: a, b, c." Frees the tally's names. */
static void add_sentence(struct strv *sentences, enum subject subject, struct named_count *tally)
{
    bool has_urls = subject == DENIALS || subject == WRITES || subject == FAILED_WRITES ||
                    subject == APPROVALS || subject == READS;
    AUTO_STRV struct strv names = tally->leading, rest = tally->names, shown = {0};
    AUTO_FREE char *place = NULL;

    STRV_FOREACH (name, &rest)
        strv_add_once(&names, name);
    for (size_t i = 0; i < MIN(names.count, NAMED_MAX); i++)
        strv_take(&shown, has_urls ? shorten(names.items[i], &place) : xstrdup(names.items[i]));

    AUTO_FREE char *list = strv_join(&shown, ", ");
    if (tally->count)
        add(sentences, "%" PRIu64 " %s%s%s%s.", tally->count,
            tally->count == 1 ? subjects[subject].one : subjects[subject].many, *list ? ": " : "",
            list, names.count > NAMED_MAX ? " and more" : "");
}

static uint64_t count_of(const json_t *entry)
{
    const json_t *attempts = json_object_get(json_object_get(entry, "request"), "attempts");

    return (uint64_t)json_integer_value(attempts ?: json_object_get(entry, "count"));
}

static char *phrases_of(phrase_writer *phrase, const json_t *event)
{
    AUTO_STRV struct strv phrases = {0};

    phrase(&phrases, event);
    return strv_join(&phrases, "; ");
}

static void add_answer(struct strv *notes, const json_t *answer)
{
    AUTO_FREE char *how = phrases_of(phrase_answer, answer);

    add(notes, "%s %s", text_is(json_word(answer, "decision"), "allow") ? "approved" : "denied",
        how);
}

/* Returns whether the write may have failed. */
static bool add_result(struct strv *notes, const json_t *write)
{
    const json_t *reply = json_object_get(write, "reply");
    json_int_t status = json_integer_value(json_object_get(reply, "status"));
    json_int_t sent = json_integer_value(json_object_get(reply, "request_bytes"));
    bool has_failed = status >= 400 || json_object_get(reply, "grpc_status");

    if (text_is(json_word(json_object_get(write, "update"), "decision"), "deny"))
        strv_add(notes, "motte denied the rest of its body");
    if (status == 101)
        add(notes, "%s of messages were sent on it, which are not recorded",
            text_size((uint64_t)sent).text);
    else if (status)
        add(notes, "the server %s with status %lld", has_failed ? "REFUSED it" : "answered",
            status);
    else
        strv_add(notes, reply ? "NO REPLY came, so its result is not known"
                              : "no end of its reply is recorded");
    return has_failed || (reply && !status);
}

/* The topics */

static void describe_denial(const json_t *entry, const json_t *event, struct entry_text *out,
                            struct named_count tallies[])
{
    const json_t *asked = json_object_get(json_object_get(entry, "request"), "asked");
    const char *type = json_word(event, "type");

    if (text_is(type, "request")) {
        out->text = request_action(event);
        add_answer(&out->notes, event);
        request_body_lines(json_object_get(asked, "body"), "", &out->details);
    } else if (json_object_get(event, "host") || text_is(type, "tool")) {
        out->text = attempt_text(event);
        strv_take(&out->notes, attempt_outcome(event));
    } else
        out->text =
            phrases_of(text_is(type, "action") ? phrase_action_briefly : phrase_event, event);
    tally_add(&tallies[text_is(type, "limit") ? LIMITS : DENIALS], count_of(entry),
              text_is(type, "limit") ? json_word(event, "limit") : out->text);
}

/* The person may have seen more of the fields than the `body` event has room for. */
static void add_content(const json_t *entry, struct strv *details)
{
    const json_t *body = json_object_get(entry, "body");
    const json_t *shown = json_object_get(json_object_get(entry, "asked"), "body");
    bool is_less = json_object_get(body, "left_out") || !json_object_get(body, "fields");

    request_body_lines(body, "", details);
    if (is_less && !json_object_get(body, "files") &&
        json_array_size(json_object_get(shown, "fields"))) {
        strv_add(details, "as it was shown for approval:");
        request_body_lines(shown, "  ", details);
    }
}

static void add_consent(struct strv *notes, const json_t *write, const json_t *event)
{
    const json_t *answer = json_object_get(write, "answer"),
                 *grant = json_object_get(write, "grant");
    AUTO_FREE char *how = phrases_of(phrase_answer, answer ?: grant);

    if (json_object_get(write, "is_in_takeover"))
        strv_add(notes, "it was sent while a person had the screen");
    if (answer && json_object_get(write, "asked"))
        add_answer(notes, answer);
    else if (answer || grant)
        add(notes, "nobody was shown this one, since an earlier %s covers it: %s",
            answer ? "approval" : "grant of its host", how);
    else
        strv_add(notes, json_object_get(event, "approved")
                            ? "approved"
                            : "a rule allows it, so nobody was asked");
}

static void describe_write(const json_t *entry, const json_t *event, struct entry_text *out,
                           struct named_count tallies[])
{
    struct endpoint_text place = endpoint_text(json_word(event, "host"), recorded_port(event));
    const json_t *body = json_object_get(entry, "body"), *file;
    size_t i;

    if (json_object_get(event, "tunnelled")) {
        out->text = xformat("a tunnel to %s", place.text);
        strv_add(&out->notes, "it was not inspected, so what was sent is not known");
        tally_add(&tallies[TUNNELS], count_of(entry), place.text);
        return;
    }
    out->text = attempt_text(json_object_get(entry, "update") ?: event);
    tally_add(&tallies[WRITES], count_of(entry), out->text);
    if (json_object_get(entry, "answer"))
        add_name(&tallies[WRITES].leading, out->text);
    if (add_result(&out->notes, entry))
        tally_add(&tallies[FAILED_WRITES], count_of(entry), out->text);
    add_consent(&out->notes, entry, event);
    if (*json_word(event, "secret"))
        add(&out->notes, "with the secret '%s'", json_word(event, "secret"));
    add_content(entry, &out->details);
    json_array_foreach (json_object_get(body, "files"), i, file)
        tally_add(&tallies[UPLOADS], 1, json_word(file, "name"));
    if (json_object_get(body, "hash") && text_is(json_word(event, "method"), "PUT"))
        tally_add(&tallies[UPLOADS], 1, path_name(json_word(event, "path")));
}

static void describe_approval(const json_t *entry, const json_t *event, struct entry_text *out,
                              struct named_count tallies[])
{
    const json_t *write = json_object_get(json_object_get(entry, "request"), "write");
    bool is_grant = text_is(json_word(event, "type"), "grant");
    AUTO_FREE char *how = phrases_of(phrase_answer, event);

    out->text = request_action(event);
    add(&out->notes, "%s %s", is_grant ? json_word(event, "change") : "approved", how);
    if (write)
        add_result(&out->notes, write);

    AUTO_FREE char *name = xformat("%.*s (by %s)", NAME_BYTES_MAX * 2 / 3, out->text,
                                   json_word(event, json_object_get(event, "who") ? "who" : "by"));
    if (!is_grant || text_is(json_word(event, "change"), "granted"))
        tally_add(&tallies[is_grant ? GRANTS : APPROVALS], 1, is_grant ? out->text : name);
}

static void describe_change(const json_t *entry __attribute__((unused)), const json_t *event,
                            struct entry_text *out, struct named_count tallies[])
{
    out->text = phrases_of(phrase_event, event);
    tally_add(&tallies[CHANGES], 1, json_word(event, "path"));
    if (*json_word(event, "sensitive"))
        tally_add(&tallies[SENSITIVE], 1, json_word(event, "path"));
}

static void describe_other(const json_t *entry, const json_t *event, struct entry_text *out,
                           struct named_count tallies[])
{
    struct endpoint_text place = endpoint_text(json_word(event, "host"), recorded_port(event));
    const char *type = json_word(event, "type"), *action = json_word(event, "action");

    if (json_object_get(event, "exchange")) {
        out->text = xformat("read from %s", place.text);
        tally_add(&tallies[READS], count_of(entry), place.text);
    } else if (json_object_get(event, "host")) {
        out->text = xformat("failed: %s", place.text);
        strv_take(&out->notes, attempt_outcome(event));
        tally_add(&tallies[FAILURES], count_of(entry), place.text);
    } else if (text_is(type, "action")) {
        AUTO_FREE char *command = recorded_command(event, "argv");
        json_auto_t *both = json_copy((json_t *)event);

        json_object_update(both, json_object_get(entry, "end"));
        if (!json_integer_value(json_object_get(both, "status")))
            json_object_del(both, "status");
        out->text = phrases_of(phrase_action_briefly, both);
        if (text_is(action, "take_over"))
            tally_add(&tallies[TAKEOVERS], 1, "");
        else if (!text_is(json_word(event, "by"), "person"))
            tally_add(&tallies[ACTIONS], 1, *command ? command : action);
    } else {
        out->text = phrases_of(phrase_event, event);
        tally_add(&tallies[text_is(type, "tool") ? CALLS : QUERIES], 1,
                  json_word(event, text_is(type, "tool") ? "tool" : "database"));
    }
}

static const struct {
    const char *title, *nothing;
    void (*describe)(const json_t *entry, const json_t *event, struct entry_text *out,
                     struct named_count tallies[]);
} topics[TOPIC_COUNT] = {
    [TOPIC_DENIED] = {"Denied", "Nothing was denied.", describe_denial},
    [TOPIC_WRITTEN] = {"Written", "Nothing was written to any server.", describe_write},
    [TOPIC_APPROVED] = {"Approved", "Nothing was approved.", describe_approval},
    [TOPIC_CHANGED] = {"Changed", "No file of the workspace was changed.", describe_change},
    [TOPIC_OTHER] = {"Activity", "No program was started.", describe_other},
};

static json_t *escaped(const char *raw)
{
    AUTO_FREE char *cut = xstrndup(raw, TEXT_BYTES_MAX), *text = text_escape(cut);

    return json_bytes(text);
}

static json_t *escaped_list(struct strv *lines)
{
    json_t *list = json_array();

    STRV_FOREACH (line, lines)
        json_array_append_new(list, escaped(line));
    strv_free(lines);
    return list;
}

static char *headline_of(const struct summary *summary, enum topic topic,
                         struct named_count tallies[])
{
    uint64_t left_out = summary->topics[topic].left_out;
    AUTO_STRV struct strv sentences = {0};

    if (topic == TOPIC_CHANGED && !summary->has_ended)
        strv_add(&sentences, "The changed files are recorded when the run ends.");
    for (enum subject subject = 0; subject < SUBJECT_COUNT; subject++)
        if (subjects[subject].topic == topic)
            add_sentence(&sentences, subject, &tallies[subject]);
    if (left_out)
        add(&sentences, "%" PRIu64 " more %s not listed here.", left_out,
            left_out == 1 ? "event is" : "events are");
    return sentences.count ? strv_join(&sentences, " ") : xstrdup(topics[topic].nothing);
}

static json_t *describe_topic(const struct summary *summary, enum topic topic,
                              struct named_count tallies[])
{
    const struct topic_entries *list = &summary->topics[topic];
    json_t *entries = json_array(), *entry;
    const char *key;

    json_object_foreach (list->entries, key, entry) {
        const json_t *event = json_object_get(entry, "event");
        struct entry_text out = {0};

        topics[topic].describe(entry, event, &out, tallies);

        AUTO_FREE char *text = out.text;
        json_array_append_new(
            entries, json_pack("{sO? so sI so so so}", "seq", json_object_get(event, "seq"), "time",
                               escaped(json_word(event, "time")), "count",
                               (json_int_t)count_of(entry), "text", escaped(text), "notes",
                               escaped_list(&out.notes), "details", escaped_list(&out.details)));
    }

    AUTO_FREE char *text = headline_of(summary, topic, tallies);
    return json_pack("{ss so so sI}", "title", topics[topic].title, "headline", escaped(text),
                     "entries", entries, "left_out", (json_int_t)list->left_out);
}

json_t *summary_describe(const struct summary *summary)
{
    const json_t *sandbox = json_object_get(json_object_get(summary->start, "policy"), "sandbox");
    struct named_count tallies[SUBJECT_COUNT] = {[GIT_CHANGES] = {summary->git_changes},
                                                 [IGNORED_CHANGES] = {summary->ignored_changes},
                                                 [PROGRAMS] = {summary->programs}};
    json_t *all = json_array(), *path;
    size_t i;

    json_array_foreach (json_object_get(json_object_get(sandbox, "filesystem"), "write"), i, path)
        tally_add(&tallies[WRITABLE], 1, json_string_value(path) ?: "");
    for (enum topic topic = 0; topic < TOPIC_COUNT; topic++)
        json_array_append_new(all, describe_topic(summary, topic, tallies));
    return all;
}
