#include "helpers/gateway/excerpt.h"

#include "helpers/gateway/parts.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/url_path.h"

#include <sys/param.h>

/* Past these, the body is shown as the text that it is. */
enum { FIELDS_SHOWN_MAX = 500, NAME_SHOWN_MAX = 200 };

static void add_field(json_t *fields, const char *name, const char *value)
{
    json_array_append_new(fields, json_pack("[oo]", json_bytes(name), json_bytes(value)));
}

static bool flatten(json_t *fields, const char *name, json_t *value)
{
    const char *key;
    json_t *inner;
    size_t i;

    if (strlen(name) > NAME_SHOWN_MAX || json_array_size(fields) == FIELDS_SHOWN_MAX)
        return false;
    if (!json_object_size(value) && !json_array_size(value)) {
        AUTO_FREE char *text =
            allocated(json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)));

        add_field(fields, name, text);
    }
    json_object_foreach (value, key, inner) {
        AUTO_FREE char *deeper = xformat("%s%s%s", name, *name ? "." : "", key);

        if (!flatten(fields, deeper, inner))
            return false;
    }
    json_array_foreach (value, i, inner) {
        AUTO_FREE char *deeper = xformat("%s[%zu]", name, i);

        if (!flatten(fields, deeper, inner))
            return false;
    }
    return true;
}

static bool read_form(json_t *fields, const char *text)
{
    AUTO_STRV struct strv pairs = {0};

    strv_split(&pairs, text, "&");
    STRV_FOREACH (pair, &pairs) {
        char *equals = strchr(pair, '=');

        if (!equals || strstr(pair, "%00") || pairs.count > FIELDS_SHOWN_MAX)
            return false;
        for (char *plus = pair; (plus = strchr(plus, '+'));)
            *plus = ' ';
        *equals = '\0';

        AUTO_FREE char *name = url_decode(pair), *value = url_decode(equals + 1);
        add_field(fields, name, value);
    }
    return true;
}

/* Parsers differ on a repeated key, so JSON that has one is not taken apart. */
static bool take_apart(json_t *fields, const struct http *request, const char *text)
{
    json_auto_t *document = json_loads(text, JSON_REJECT_DUPLICATES, NULL);

    if (http_lists(request, "Content-Type", "application/x-www-form-urlencoded") && !document)
        return read_form(fields, text);
    return document && flatten(fields, "", document);
}

/* A push starts with a line "OLD NEW REF" for each ref, after its length in four hex digits. */
static void read_push(json_t *fields, struct span rest)
{
    for (size_t length; rest.length >= 4;
         rest = (struct span){rest.data + length, rest.length - length}) {
        AUTO_FREE char *digits = xstrndup(rest.data, 4);

        length = strtoul(digits, NULL, 16);
        if (length <= 4 || length > rest.length)
            return;

        AUTO_FREE char *line = xstrndup(rest.data + 4, length - 4);
        char *name = line, *old = strsep(&name, " "), *new = strsep(&name, " ");
        AUTO_FREE char *change = !name                    ? NULL
                                 : !new[strspn(new, "0")] ? xstrdup("DELETED")
                                 : !old[strspn(old, "0")]
                                     ? xformat("new, at %.12s", new)
                                     : xformat("from %.12s to %.12s", old, new);
        if (change)
            add_field(fields, name, change);
    }
}

/* Returns whether all of `start` is shown. */
static bool show(json_t *fields, const struct http *request, struct span start, bool is_all)
{
    AUTO_FREE char *text = xstrndup(start.data, start.length);
    bool is_text = strlen(text) == start.length, is_whole = true;
    const char *type;

    if (http_find(request, "Content-Type", &type) == 1 &&
        parts_show(type, start, fields, &is_whole) && json_array_size(fields) <= FIELDS_SHOWN_MAX)
        return is_whole;
    json_array_clear(fields);
    if (!is_text && http_lists(request, "Content-Type", "application/x-git-receive-pack-request"))
        read_push(fields, start);
    if (is_text && !(is_all && take_apart(fields, request, text))) {
        json_array_clear(fields);
        add_field(fields, "", text);
    }
    return is_text;
}

json_t *excerpt_of(const struct http *request, struct span start)
{
    struct span shown = {start.data, MIN(start.length, EXCERPT_MAX)};
    bool is_all = request->complete && shown.length == start.length;
    json_t *fields = json_array();
    const char *coding;
    bool is_whole = !http_find(request, "Content-Encoding", &coding) &&
                    show(fields, request, shown, is_all) && is_all;

    return json_pack("{so? sb so}", "bytes",
                     request->framing == BODY_SIZED ? json_integer((json_int_t)request->length)
                     : request->complete            ? json_integer((json_int_t)start.length)
                                                    : NULL,
                     "whole", is_whole, "fields", fields);
}
