#include "record/request.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/host.h"
#include "record/recorded.h"

char *request_action(const json_t *request)
{
    static const char *const grants[][2] = {
        {"allow", "reach"}, {"read", "read"}, {"write", "change"}, {"publish", "publish port"}};
    const char *method = json_word(request, "method"), *operation = json_word(request, "operation");
    unsigned port = recorded_port(request);

    for (size_t i = 0; i < COUNT(grants); i++) {
        AUTO_FREE char *what = json_to_bytes(json_object_get(request, grants[i][0]));

        if (what)
            return xformat("%s %s%s", grants[i][1], what,
                           json_object_get(request, "lifts")
                               ? " WITH ANY METHOD AND PATH, lifting the limits of its current "
                                 "rules"
                               : "");
    }
    if (json_is_string(json_object_get(request, "what")))
        return json_to_bytes(json_object_get(request, "what"));
    if (!json_object_get(request, "host")) {
        AUTO_FREE char *command = recorded_command(request, "argv");

        return xformat("run %s", command);
    }
    return xformat("%s %s%s%s%s%s%s",
                   json_object_get(request, "websocket") ? "open a WebSocket to"
                   : *method                             ? method
                                                         : "connect to",
                   endpoint_text(json_word(request, "host"), port).text, json_word(request, "path"),
                   json_word(request, "query"), *operation ? " [" : "", operation,
                   *operation ? "]" : "");
}

const char *request_cause(const json_t *request)
{
    static const char *const causes[][2] = {
        {"unlisted", "no rule allows this destination"},
        {"confirm", "a rule requires approval for this"},
        {"after_untrusted",
         "it is a write request with a secret, and the box has read untrusted content"},
        {"login", "the box has logged in, and would continue with that account"},
        {"asked", "the box requested it"},
    };

    if (text_is(json_word(request, "cause"), "after_untrusted") &&
        !json_object_get(request, "host"))
        return "it could write with your ssh keys, after the run has read untrusted content";
    for (size_t i = 0; i < COUNT(causes); i++)
        if (text_is(json_word(request, "cause"), causes[i][0]))
            return causes[i][1];
    return json_word(request, "cause");
}

bool request_is_unreadable(const json_t *request)
{
    const char *operation = json_word(request, "operation");

    return !text_is(json_word(request, "cause"), "unlisted") &&
           (strstr(operation, "an operation that cannot be read") ||
            strstr(operation, " (unclear) "));
}

static void add_scope(const json_t *request, struct strv *lines)
{
    const char *operation = json_word(request, "operation");

    if (text_is(json_word(request, "cause"), "unlisted")) {
        if (json_object_get(request, "method"))
            strv_add(lines,
                     "a lasting approval covers every request to this host, also those that wait");
    } else if (json_object_get(request, "websocket"))
        strv_add(lines, "the box can then send any messages on it, which are NOT SHOWN");
    else if (request_is_unreadable(request))
        strv_add(lines, "any approval covers only this one request");
    else if (text_after(operation, "push "))
        strv_add(lines, "a lasting approval covers the same refs, with any commits");
    else if (text_after(operation, "mutation "))
        strv_add(lines, "a lasting approval covers this operation with any arguments");
    else if (json_object_get(request, "method"))
        strv_add(lines, "a lasting approval covers this method and path, with any query and body");
}

static void add_file(const json_t *file, struct strv *lines)
{
    AUTO_FREE char *name = json_to_bytes(json_object_get(file, "name"));

    strv_take(lines,
              xformat("the file \"%s\" (%s, sha256 %s)", name ?: "",
                      text_size((uint64_t)json_integer_value(json_object_get(file, "bytes"))).text,
                      json_word(file, "hash")));
}

void request_body_lines(const json_t *body, const char *indent, struct strv *lines)
{
    json_int_t left_out = json_integer_value(json_object_get(body, "left_out"));
    AUTO_STRV struct strv empty = {0};
    const json_t *item;
    size_t i;

    json_array_foreach (json_object_get(body, "files"), i, item)
        add_file(item, lines);
    json_array_foreach (json_object_get(body, "fields"), i, item) {
        AUTO_FREE char *name = json_to_bytes(json_array_get(item, 0)),
                       *value = json_to_bytes(json_array_get(item, 1));

        if (name && *name && value && (!*value || text_is(value, "\"\"")))
            strv_add(&empty, name);
        else
            strv_take(lines, xformat("%s%s%s%s", indent, name ?: "", name && *name ? " = " : "",
                                     value ?: ""));
    }

    AUTO_FREE char *names = strv_join(&empty, ", ");
    if (empty.count)
        strv_take(lines, xformat("%sleft empty: %s", indent, names));
    if (left_out > 0)
        strv_take(lines, xformat("%lld more fields or files, which are not recorded", left_out));
    if (*json_word(body, "hash"))
        strv_take(
            lines,
            xformat("a body of %s, sha256 %s",
                    text_size((uint64_t)json_integer_value(json_object_get(body, "bytes"))).text,
                    json_word(body, "hash")));
    if (json_object_get(body, "incomplete"))
        strv_add(lines, "the body was cut off, or could not be read to its end");
}

static void add_body(const json_t *body, struct strv *lines)
{
    const json_t *bytes = json_object_get(body, "bytes");

    strv_take(lines,
              xformat("a body of %s%s",
                      json_is_integer(bytes) ? text_size((uint64_t)json_integer_value(bytes)).text
                                             : "unknown length",
                      json_is_true(json_object_get(body, "whole")) ? ":"
                      : json_array_size(json_object_get(body, "fields"))
                          ? ", of which ONLY A PART is shown:"
                          : ", which is not text and is NOT SHOWN"));
    request_body_lines(body, "  ", lines);
}

void request_details(const json_t *request, struct strv *lines)
{
    AUTO_FREE char *reason = json_to_bytes(json_object_get(request, "reason"));
    AUTO_FREE char *directory = json_to_bytes(json_object_get(request, "directory"));
    AUTO_FREE char *command = recorded_command(request, "argv");
    AUTO_FREE char *caller = recorded_command(request, "caller_argv");
    AUTO_FREE char *screenshot = json_to_bytes(json_object_get(request, "screenshot"));

    if (screenshot)
        strv_take(lines, xformat("the screen %.0f s earlier: %s",
                                 json_number_value(json_object_get(request, "screenshot_age_s")),
                                 screenshot));
    json_to_strv(json_object_get(request, "details"), lines);
    if (directory) {
        strv_add(lines, "its input, and the files that it reads, are NOT SHOWN");
        strv_take(lines, xformat("called by %s, in %s",
                                 *caller ? caller : json_word(request, "caller"), directory));
    } else if (*command)
        strv_take(lines, xformat("from the box of the tool: %s", command));
    if (*json_word(request, "secret"))
        strv_take(lines, xformat("with the secret '%s'", json_word(request, "secret")));
    add_scope(request, lines);
    if (json_object_get(request, "body"))
        add_body(json_object_get(request, "body"), lines);
    if (reason)
        strv_take(lines, xformat("the reason given by the box, which may be false: %s", reason));
}
