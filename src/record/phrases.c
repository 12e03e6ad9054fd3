#include "record/phrases.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "record/attempt.h"
#include "record/request.h"

#include <inttypes.h>
#include <time.h>

/* Building blocks */

enum { SHORT_HASH = 12 };

#define add(phrases, ...) strv_take(phrases, xformat(__VA_ARGS__))

static bool is_true(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

double event_time(const json_t *event)
{
    struct tm parts = {0};
    const char *fraction = strptime(json_word(event, "time"), "%Y-%m-%dT%H:%M:%S", &parts);

    return fraction ? (double)timegm(&parts) + strtod(fraction, NULL) : 0;
}

/* A string's bytes, or any other value as JSON. */
static char *value_text(const json_t *value)
{
    const size_t flags = JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15);

    return json_to_bytes(value) ?: json_dumps(value, flags) ?: xstrdup("?");
}

/* This and the next three add nothing if the member is absent or empty. */
static void add_member(struct strv *phrases, const char *before, const json_t *object,
                       const char *key, const char *after)
{
    const json_t *value = json_object_get(object, key);
    AUTO_FREE char *text = value_text(value);

    if (value && !json_is_null(value))
        add(phrases, "%s%s%s", before, text, after);
}

/* Quoted as for a shell, so that a name cannot pass for the words around it. */
static void add_names(struct strv *phrases, const char *before, const json_t *names)
{
    AUTO_STRV struct strv words = {0};

    if (json_is_string(names))
        strv_take(&words, json_to_bytes(names));
    json_to_strv(names, &words);

    AUTO_FREE char *text = text_command(words.items);
    if (words.count)
        add(phrases, "%s%s", before, text);
}

static void add_size(struct strv *phrases, const json_t *object, const char *key)
{
    const json_t *size = json_object_get(object, key);

    if (json_is_integer(size))
        strv_add(phrases, text_size((uint64_t)json_integer_value(size)).text);
}

static void add_hash(struct strv *phrases, const json_t *event, const char *after)
{
    if (*json_word(event, "hash"))
        add(phrases, "sha256 %.*s%s", SHORT_HASH, json_word(event, "hash"), after);
}

/* The header of a log, from its run.start */

static void add_parent(struct strv *phrases, const json_t *parent)
{
    if (!parent)
        return;
    add(phrases, "%s run %s of the box %s, with its files %s",
        text_is(json_word(parent, "how"), "resume") ? "resuming" : "copied from",
        json_word(parent, "run"), json_word(parent, "box"),
        is_true(parent, "memory") ? "and its memory" : "but not its memory");
    add_member(phrases, "by way of the snapshot ", parent, "snapshot", "");
    if (is_true(parent, "untrusted"))
        strv_add(phrases, "it had read untrusted content");
}

static void phrase_run(struct strv *phrases, const json_t *event)
{
    const char *time = json_word(event, "time"), *clock = strchr(time, 'T');

    add_member(phrases, "", event, "id", "");
    if (clock)
        add(phrases, "started %.10s %.8s UTC", time, clock + 1);
    add_member(phrases, "continuing from ", event, "from", "");
    add_parent(phrases, json_object_get(event, "parent"));
    add_member(phrases, "motte ", event, "motte", "");
}

static void phrase_command(struct strv *phrases, const json_t *event)
{
    if (json_object_get(event, "box"))
        add_member(phrases, "those sent to the long-lived box ", event, "box", "");
    else
        add_names(phrases, "", json_object_get(event, "command"));
}

static void phrase_folder(struct strv *phrases, const json_t *event)
{
    add_member(phrases, "", event, "workspace", "");
}

static void add_variables(struct strv *phrases, const json_t *env)
{
    json_auto_t *names = json_array();
    const char *name;
    json_t *value;

    json_array_extend(names, json_object_get(env, "pass"));
    json_object_foreach (json_object_get(env, "set"), name, value)
        json_array_append_new(names, json_string(name));
    add_names(phrases, "env ", names);
}

static void add_rules(struct strv *phrases, const char *before, const json_t *rules)
{
    AUTO_STRV struct strv words = {0};
    const json_t *rule;
    size_t i;

    json_array_foreach (rules, i, rule) {
        bool narrowed = json_object_get(rule, "methods") || json_object_get(rule, "paths") ||
                        json_object_get(rule, "push");
        bool asks = json_array_size(json_object_get(rule, "confirm")) ||
                    text_is(json_word(rule, "otherwise"), "confirm");
        AUTO_FREE char *host = json_to_bytes(rule) ?: attempt_text(rule);

        add(&words, "%s%s%s", host, narrowed ? " (some requests)" : "",
            asks ? " (with approvals)" : "");
    }

    AUTO_FREE char *text = strv_join(&words, ", ");
    if (words.count)
        add(phrases, "%s%s", before, text);
}

static void phrase_policy(struct strv *phrases, const json_t *event)
{
    const json_t *sandbox = json_object_get(json_object_get(event, "policy"), "sandbox");
    const json_t *files = json_object_get(sandbox, "filesystem");
    const json_t *network = json_object_get(sandbox, "network");
    const char *name;
    json_t *secret, *login, *database, *tool;

    add_member(phrases, "inputs ", files, "inputs", "");
    if (!text_is(json_word(files, "rootfs"), "read_only"))
        add_member(phrases, "rootfs ", files, "rootfs", "");
    add_names(phrases, "read ", json_object_get(files, "read"));
    add_names(phrases, "write ", json_object_get(files, "write"));
    add_names(phrases, "writable ", json_object_get(files, "writable"));
    add_names(phrases, "hide ", json_object_get(files, "hide"));
    add_member(phrases, "home ", files, "home", "");
    add_variables(phrases, json_object_get(sandbox, "env"));
    add_member(phrases, "egress ", network, "egress", "");
    add_rules(phrases, "allow ", json_object_get(network, "allow"));
    add_rules(phrases, "deny ", json_object_get(network, "deny"));
    if (json_array_size(json_object_get(network, "publish")))
        add_member(phrases, "publish ", network, "publish", "");
    json_object_foreach (json_object_get(json_object_get(sandbox, "credentials"), "secrets"), name,
                         secret) {
        AUTO_FREE char *lead = xformat("secret %s for ", name);

        add_rules(phrases, lead, json_object_get(secret, "hosts"));
    }
    json_object_foreach (json_object_get(json_object_get(sandbox, "credentials"), "logins"), name,
                         login) {
        AUTO_FREE char *lead =
            xformat("%slogin %s for ", is_true(login, "keep") ? "kept " : "", name);

        add_rules(phrases, lead, json_object_get(login, "hosts"));
    }
    json_object_foreach (json_object_get(sandbox, "data"), name, database) {
        AUTO_FREE char *lead = xformat("data %s: ", name);

        add_names(phrases, lead, json_object_get(database, "views"));
    }
    json_object_foreach (json_object_get(sandbox, "tools"), name, tool)
        add(phrases, "tool %s in %s", name,
            json_word(json_object_get(tool, "sandbox"), "boundary"));
}

static void phrase_layers(struct strv *phrases, const json_t *event)
{
    const json_t *layers = json_object_get(event, "layers");
    const json_t *machine = json_object_get(layers, "microvm");

    add_member(phrases, "", layers, "boundary", "");
    if (machine)
        strv_add(phrases, is_true(machine, "hardware_boundary")
                              ? "under KVM"
                              : "EMULATED, which gives no hardware isolation");
    add_member(phrases, "a guest of ", machine, "memory_mb", " MiB");
    add_member(phrases, "image ", json_object_get(layers, "image"), "source", "");
    add_member(phrases, "set up on ", json_object_get(json_object_get(layers, "image"), "base"),
               "source", "");
    add_member(phrases, "", json_object_get(layers, "image"), "digest", "");
    add_member(phrases, "sudo gives a ", layers, "root", " root");
    add_names(phrases, "namespaces ", json_object_get(layers, "namespaces"));
    strv_add(phrases, is_true(layers, "seccomp") ? "seccomp" : "no seccomp");
    if (json_integer_value(json_object_get(layers, "landlock")) > 0)
        add_member(phrases, "Landlock ABI ", layers, "landlock", "");
    else
        strv_add(phrases, "no Landlock");
}

static void phrase_limits(struct strv *phrases, const json_t *event)
{
    const char *name;
    json_t *limit;

    json_object_foreach (json_object_get(json_object_get(event, "layers"), "limits"), name, limit) {
        AUTO_FREE char *value = value_text(json_object_get(limit, "value"));

        add(phrases, "%s %s by %s%s", name, value, json_word(limit, "by"),
            is_true(limit, "soft") ? " (soft)" : "");
    }
}

static void phrase_sockets(struct strv *phrases, const json_t *event)
{
    add_names(phrases, "the box can reach ", json_object_get(event, "sockets"));
}

const struct header_row header_rows[] = {
    {"run", phrase_run},         {"command", phrase_command},
    {"folder", phrase_folder},   {"policy", phrase_policy},
    {"layers", phrase_layers},   {"limits", phrase_limits},
    {"sockets", phrase_sockets}, {0},
};

/* Events */

static void phrase_inputs(struct strv *phrases, const json_t *event)
{
    uint64_t files = (uint64_t)json_integer_value(json_object_get(event, "files"));

    add_member(phrases, "", event, "mode", "");
    add_member(phrases, "", event, "files", files == 1 ? " file" : " files");
    add_size(phrases, event, "bytes");
    if (json_integer_value(json_object_get(event, "hidden")))
        add_member(phrases, "", event, "hidden", " hidden");
    add_member(phrases, "with the changes of ", event, "from", "");
    add_hash(phrases, event,
             text_is(json_word(event, "basis"), "stat") ? " of names, sizes and times" : "");
}

/* The path leads, because a program's first argument is whatever its caller claims. */
static void phrase_exec(struct strv *phrases, const json_t *event)
{
    const json_t *argv = json_object_get(event, "argv");
    const char *path = json_word(event, "path"), *name = json_string_value(json_array_get(argv, 0));
    json_auto_t *words = json_array();
    AUTO_FREE char *pid =
        xformat("[%s%lld] ", text_is(json_word(event, "source"), "guest") ? "guest " : "",
                json_integer_value(json_object_get(event, "pid")));

    json_array_append_new(words, json_string(*path ? path : "?"));
    for (size_t i = 1; i < json_array_size(argv); i++)
        json_array_append(words, json_array_get(argv, i));
    add_names(phrases, pid, words);
    if (name && !text_is(path_name(name), path_name(path)))
        add_names(phrases, "under the name ", json_array_get(argv, 0));
    if (is_true(event, "truncated"))
        strv_add(phrases, "with more arguments than were recorded");
    if (is_true(event, "unreadable"))
        strv_add(phrases, "motte could not read all of this call");
}

static void phrase_file(struct strv *phrases, const json_t *event)
{
    const char *change = json_word(event, "change");
    AUTO_FREE char *lead = xformat("%s %s", text_is(change, "mode") ? "new mode for" : change,
                                   text_is(json_word(event, "kind"), "dir") ? "folder " : "");
    const json_t *mode = json_object_get(event, "mode");

    add_names(phrases, lead, json_object_get(event, "path"));
    add_names(phrases, "was ", json_object_get(event, "from"));
    add_names(phrases, "a link to ", json_object_get(event, "target"));
    if (text_is(change, "mode") && json_is_integer(mode))
        add(phrases, "%04llo", (unsigned long long)json_integer_value(mode));
    else if (text_is(change, "mode"))
        add_member(phrases, "", event, "mode", "");
    add_size(phrases, event, "size");
    add_hash(phrases, event, "");
    if (is_true(event, "has_secret"))
        strv_add(phrases, "CONTAINS A SECRET of the run");
    add_member(phrases, "SENSITIVE: ", event, "sensitive", "");
    if (is_true(event, "applied"))
        strv_add(phrases, "applied during the run");
}

static void phrase_workspace(struct strv *phrases, const json_t *event)
{
    json_int_t count = json_integer_value(json_object_get(event, "changes"));

    if (text_is(json_word(event, "action"), "sync"))
        add(phrases, "synced %lld change%s from your folder into the box", count,
            plural((size_t)count));
    add_member(phrases, "rewound the box to checkpoint ", event, "checkpoint", "");
    add_member(phrases, "checkpoint ", event, "before", " has the state before that");
}

static void add_grpc_status(struct strv *phrases, const json_t *reply)
{
    // clang-format off
    static const char *const names[] = {
        "OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND",
        "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
        "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS",
        "UNAUTHENTICATED"};
    // clang-format on
    uint64_t status = (uint64_t)json_integer_value(json_object_get(reply, "grpc_status"));

    if (status)
        add(phrases, "failed with gRPC status %" PRIu64 " (%s)", status,
            status < COUNT(names) ? names[status] : "unknown");
}

static void add_reply(struct strv *phrases, const json_t *reply, const json_t *request)
{
    enum { LONG_S = 2 };
    AUTO_STRV struct strv parts = {0};
    double took = request ? event_time(reply) - event_time(request) : 0;
    bool has_status = json_object_get(reply, "status");
    uint64_t sent = (uint64_t)json_integer_value(json_object_get(reply, "request_bytes"));

    add_member(&parts, "", reply, "count", " times");
    add_member(&parts, "status ", reply, "status", "");
    add_grpc_status(&parts, reply);
    if (has_status)
        add_size(&parts, reply, "bytes");
    if (is_true(reply, "incomplete"))
        strv_add(&parts, has_status ? "cut off" : "no reply");
    if (took >= LONG_S && !json_object_get(reply, "count"))
        add(&parts, "ended after %.0f s", took);
    strv_take(phrases, strv_join(&parts, ", "));
    if (sent)
        add(phrases, "%s sent", text_size(sent).text);
}

static char *attempt_without_tool(const json_t *event)
{
    json_auto_t *bare = json_copy((json_t *)event);

    json_object_del(bare, "tool"); /* the line starts with that */
    return attempt_text(bare);
}

static void phrase_reply(struct strv *phrases, const json_t *event)
{
    const json_t *request = json_object_get(event, "request");
    AUTO_FREE char *what = request ? attempt_without_tool(request) : xstrdup("an earlier request");

    add(phrases, "to %s", what);
    add_reply(phrases, event, request);
}

/* The start of each of the first few lines. The summary has them whole. */
static void add_body(struct strv *phrases, const json_t *body)
{
    enum { LINES_SHOWN = 8, BYTES_SHOWN = 120 };
    AUTO_STRV struct strv lines = {0};

    request_body_lines(body, "", &lines);
    for (size_t i = 0; i < lines.count && i < LINES_SHOWN; i++)
        add(phrases, "%.*s%s", BYTES_SHOWN, lines.items[i],
            strlen(lines.items[i]) > BYTES_SHOWN ? "..." : "");
    if (lines.count > LINES_SHOWN)
        add(phrases, "and %zu more", lines.count - LINES_SHOWN);
}

static void phrase_body(struct strv *phrases, const json_t *event)
{
    const json_t *request = json_object_get(event, "request");
    AUTO_FREE char *what = request ? attempt_without_tool(request) : xstrdup("an earlier request");

    add(phrases, "of %s", what);
    add_body(phrases, event);
}

static void phrase_attempt(struct strv *phrases, const json_t *event)
{
    AUTO_FREE char *what = attempt_without_tool(event);
    const json_t *reply;
    size_t i;
    bool denied = text_is(json_word(event, "decision"), "deny");

    add(phrases, "%s%s",
        denied                            ? "DENIED "
        : json_object_get(event, "error") ? "failed: "
                                          : "",
        what);
    strv_take(phrases, attempt_outcome(event));
    add_member(phrases, "", event, "count", " more times");
    json_array_foreach (json_object_get(event, "replies"), i, reply)
        add_reply(phrases, reply, event);
    add_body(phrases, json_object_get(event, "body"));
}

static void add_decider(struct strv *phrases, const json_t *event)
{
    static const char *const means[][2] = {{"command", "a motte command"},
                                           {"terminal", "the terminal"},
                                           {"console", "the console"},
                                           {"approver", "the approver"}};
    const char *by = json_word(event, "by"), *who = json_word(event, "who");

    for (size_t i = 0; i < COUNT(means); i++)
        if (text_is(by, means[i][0]))
            by = means[i][1];
    if (text_is(by, "withdrawn"))
        strv_add(phrases, "as it was withdrawn");
    else if (*by)
        add(phrases, "by %s%s%s", who, *who ? " through " : "", by);
    add_member(phrases, "the reason given: ", event, "why", "");
    add_member(phrases, "", event, "detail", "");
}

void phrase_answer(struct strv *phrases, const json_t *event)
{
    if (json_is_number(json_object_get(event, "for_s")))
        add_member(phrases, "for ", event, "for_s", " s");
    else
        add_member(phrases, text_is(json_word(event, "for_s"), "run") ? "for the " : "", event,
                   "for_s", "");
    add_decider(phrases, event);
}

static void phrase_request(struct strv *phrases, const json_t *event)
{
    const char *decision = json_word(event, "decision");
    AUTO_FREE char *action = request_action(event);

    add(phrases, "%s %s %s", json_word(event, "id"),
        !*decision                   ? "waits to"
        : text_is(decision, "allow") ? "may"
                                     : "may NOT",
        action);
    if (!*decision) {
        strv_add(phrases, request_cause(event));
        request_details(event, phrases);
    }
    phrase_answer(phrases, event);
}

static void phrase_grant(struct strv *phrases, const json_t *event)
{
    AUTO_FREE char *action = request_action(event);

    add(phrases, "%s: %s%s", json_word(event, "change"), action,
        json_object_get(event, "tunnel") ? " through a tunnel" : "");
    phrase_answer(phrases, event);
}

static void phrase_limit(struct strv *phrases, const json_t *event)
{
    static const char *const units[][2] = {
        {"memory", " MiB"}, {"disk", " MiB"}, {"upload", " MiB"}, {"wall_clock", " s"}};
    const char *limit = json_word(event, "limit"), *unit = "";
    AUTO_FREE char *value = value_text(json_object_get(event, "value"));

    for (size_t i = 0; i < COUNT(units); i++)
        if (text_is(limit, units[i][0]))
            unit = units[i][1];
    if (json_is_true(json_object_get(event, "floor")))
        add(phrases, "the state folder's disk fell below its free-space reserve of %s%s", value,
            unit);
    else
        add(phrases, "%s reached its limit of %s%s", limit, value, unit);
    add_member(phrases, "enforced by ", event, "by", "");
    add_names(phrases, "killed ", json_object_get(event, "killed"));
}

static void add_amount(struct strv *phrases, const json_t *amount, int decimals, const char *unit)
{
    if (json_is_number(amount))
        add(phrases, "%.*f %s", decimals, json_number_value(amount), unit);
}

static void phrase_end(struct strv *phrases, const json_t *event)
{
    const json_t *used = json_object_get(event, "resources");

    if (is_true(event, "interrupted"))
        strv_add(phrases, "interrupted: motte did not see this run end, and closed it later");
    add_member(phrases, "exit status ", event, "status", "");
    add_member(phrases, "signal ", event, "signal", "");
    add_member(phrases, "hit the ", event, "limit", " limit");
    add_member(phrases, "error: ", event, "error", "");
    add_amount(phrases, json_object_get(used, "wall_s"), 2, "s");
    add_amount(phrases, json_object_get(used, "cpu_s"), 2, "s of CPU");
    add_amount(phrases, json_object_get(used, "memory_peak_mb"), 0, "MiB at peak");
    if (json_integer_value(json_object_get(used, "upload_bytes")))
        add(phrases, "%s sent, %s received",
            text_size((uint64_t)json_integer_value(json_object_get(used, "upload_bytes"))).text,
            text_size((uint64_t)json_integer_value(json_object_get(used, "download_bytes"))).text);
}

static void phrase_tool(struct strv *phrases, const json_t *event)
{
    if (!json_object_get(event, "decision")) {
        phrase_end(phrases, event);
        return;
    }
    add_names(phrases, json_object_get(event, "reason") ? "DENIED " : "",
              json_object_get(event, "argv"));
    add_member(phrases, "called by ", event, "caller", "");
    strv_take(phrases, attempt_outcome(event));
    if (is_true(event, "unboxed"))
        strv_add(phrases, "in the caller's box");
}

static void phrase_query(struct strv *phrases, const json_t *event)
{
    const char *view = json_word(event, "view");
    const json_t *rows = json_object_get(event, "rows");
    bool failed = json_object_get(event, "error");
    json_auto_t *words =
        json_pack("[s++++]", "/", json_word(event, "database"), *view ? "/" : "", view,
                  *view && !json_object_get(event, "parameters") && !failed ? "/columns" : "");

    json_array_extend(words, json_object_get(event, "parameters"));
    add_names(phrases,
              text_is(json_word(event, "decision"), "deny") ? "DENIED "
              : failed                                      ? "failed: "
                                                            : "",
              words);
    add_member(phrases, "", event, "rows", json_integer_value(rows) == 1 ? " row" : " rows");
    add_size(phrases, event, "bytes");
    add_member(phrases, "TRUNCATED by ", event, "truncated", "");
    add_member(phrases, "", event, json_object_get(event, "detail") ? "detail" : "error", "");
}

static void add_kept(struct strv *phrases, const json_t *event)
{
    const char *name;
    json_t *file;

    json_object_foreach (json_object_get(event, "kept"), name, file) {
        AUTO_STRV struct strv parts = {0};

        add_size(&parts, file, "size");
        add_hash(&parts, file, "");
        if (json_integer_value(json_object_get(file, "omitted")))
            add_member(&parts, "", file, "omitted", " more bytes not kept");
        add_member(&parts, "secrets redacted: ", file, "redacted", "");

        AUTO_FREE char *text = strv_join(&parts, ", ");
        if (parts.count)
            add(phrases, "%s %s (%s)", is_true(file, "dropped") ? "hashed" : "kept", name, text);
        else
            add(phrases, "its %s was lost when motte was killed", name);
    }
}

static void add_typed(struct strv *phrases, const json_t *event)
{
    const json_t *size = json_object_get(event, "text_size");

    add_names(phrases, "into the field ", json_object_get(event, "field"));
    if (is_true(event, "password") && !json_object_get(event, "text") &&
        !is_true(event, "text_follows"))
        strv_add(phrases, "a text that is not recorded, since it may be a password");
    add_names(phrases, is_true(event, "joined") ? "in all, the text " : "the text ",
              json_object_get(event, "text"));
    if (size)
        add(phrases, "in all, a text of %s (hmac %.12s)",
            text_size((uint64_t)json_integer_value(size)).text, json_word(event, "text_hmac"));
    if (is_true(event, "text_follows"))
        strv_add(phrases, "the text follows when the typing ends");
}

static void add_no_screenshot_reason(struct strv *phrases, const json_t *event)
{
    static const char *const reasons[][2] = {{"typing", "text is being typed"},
                                             {"secret", "a secret may be on the screen"}};

    for (size_t i = 0; i < COUNT(reasons); i++)
        if (text_is(json_word(event, "no_screenshot"), reasons[i][0]))
            add(phrases, "no screenshot, since %s", reasons[i][1]);
}

static void add_action_details(struct strv *phrases, const json_t *event)
{
    if (text_is(json_word(event, "by"), "person"))
        strv_add(phrases, "by a person");
    add_names(phrases, "for the tenant ", json_object_get(event, "tenant"));
    add_names(phrases, "from the template ", json_object_get(event, "template"));
    if (json_object_size(json_object_get(event, "metadata")))
        add_member(phrases, "metadata ", event, "metadata", "");
    add_member(phrases, "to ", event, "narrowing", "");
    add_names(phrases, "", json_object_get(event, "snapshot"));
    if (json_object_get(event, "memory"))
        strv_add(phrases, is_true(event, "memory") ? "with memory" : "files only");
    add_member(phrases, "port ", event, "port", "");
    add_member(phrases, "ports ", event, "ports", "");
    add_names(phrases, "", json_object_get(event, "argv"));
    add_names(phrases, "", json_object_get(event, "path"));
    add_names(phrases, "outside the box at ", json_object_get(event, "host_path"));
    add_names(phrases, "", json_object_get(event, "url"));
    add_names(phrases, "the checkpoint ", json_object_get(event, "checkpoint"));
    add_member(phrases, "", event, "button", " button");
    add_member(phrases, "", event, "direction", "");
    add_names(phrases, "on ", json_object_get(event, "label"));
    add_member(phrases, "at ", event, "point", "");
    add_member(phrases, "to ", event, "to", "");
    add_member(phrases, "", event, "key", "");
    add_member(phrases, "holding ", event, "hold", "");
    add_member(phrases, "", event, "keys", " keys, which are not recorded");
    add_typed(phrases, event);
    add_names(phrases, "the dialog ", json_object_get(event, "message"));
    add_member(phrases, "", event, "times", " times");
    if (text_is(json_word(event, "decision"), "deny"))
        strv_add(phrases, "DENIED");
    add_member(phrases, "exit status ", event, "status", "");
    add_member(phrases, "signal ", event, "signal", "");
    add_member(phrases, "error: ", event, "error", "");
}

void phrase_action_briefly(struct strv *phrases, const json_t *event)
{
    add_member(phrases, "", event, "action", "");
    add_action_details(phrases, event);
}

static void phrase_action(struct strv *phrases, const json_t *event)
{
    if (is_true(event, "unfinished"))
        add(phrases, "%s was left unfinished", json_word(event, "id"));
    else
        add(phrases, "%s %s via %s", json_word(event, "id"), json_word(event, "action"),
            json_word(event, "via"));
    add_action_details(phrases, event);
    add_kept(phrases, event);
    add_no_screenshot_reason(phrases, event);
}

static void phrase_notice(struct strv *phrases, const json_t *event)
{
    add_member(phrases, "", event, "text", "");
}

static void phrase_unknown(struct strv *phrases, const json_t *event)
{
    json_auto_t *fields = json_deep_copy(event);
    const char *name;
    json_t *value;

    for (const char *const *shown = (const char *const[]){"seq", "time", "type", "prev", NULL};
         *shown; shown++)
        json_object_del(fields, *shown);
    json_object_foreach (fields, name, value) {
        AUTO_FREE char *text = value_text(value);

        add(phrases, "%s=%s", name, text);
    }
}

void phrase_event(struct strv *phrases, const json_t *event)
{
    static const struct {
        const char *type;
        phrase_writer *phrase;
    } known[] = {
        {"inputs", phrase_inputs},   {"exec", phrase_exec},     {"file", phrase_file},
        {"limit", phrase_limit},     {"run.end", phrase_end},   {"dns", phrase_attempt},
        {"connect", phrase_attempt}, {"http", phrase_attempt},  {"request", phrase_request},
        {"grant", phrase_grant},     {"tool", phrase_tool},     {"query", phrase_query},
        {"action", phrase_action},   {"notice", phrase_notice}, {"workspace", phrase_workspace},
        {"reply", phrase_reply},     {"body", phrase_body},
    };
    phrase_writer *phrase = phrase_unknown;

    for (size_t i = 0; i < COUNT(known); i++)
        if (text_is(json_word(event, "type"), known[i].type))
            phrase = known[i].phrase;
    if (json_object_get(event, "call"))
        add(phrases, "%s #%lld", json_word(event, "tool"),
            json_integer_value(json_object_get(event, "call")));
    if (json_object_get(event, "omitted"))
        add_member(phrases, "", event, "omitted", " more, counted and not recorded");
    else
        phrase(phrases, event);
}
