#include "helpers/gateway/requests/body_summary.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/multipart.h"
#include "lib/http/query.h"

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
    AUTO_QUERY_PAIRS struct query_pairs pairs = query_decode(text);

    if (strstr(text, "%00") || pairs.count > FIELDS_SHOWN_MAX)
        return false;
    FOREACH (pair, &pairs) {
        if (!pair->value)
            return false;
        add_field(fields, pair->name, pair->value);
    }
    return true;
}

/* Takes `prefix`, and returns what follows up to a quote, an escape or a line's end; or NULL. */
static char *take_word(const char **rest, const char *prefix)
{
    const char *word = text_after(*rest, prefix);

    if (!word)
        return NULL;
    *rest = word + strcspn(word, "\"\\\r\n");
    return xstrndup(word, (size_t)(*rest - word));
}

/* Names a part by its field and its file. NULL unless its head is as browsers write it. */
static char *name_part(const char *head)
{
    AUTO_FREE char *name = take_word(&head, "\r\nContent-Disposition: form-data; name=\"");
    AUTO_FREE char *file = take_word(&head, "\"; filename=\"");

    if (!name || *head++ != '"')
        return NULL;
    /* Only a file may have a type. A field's could name a charset in which it reads otherwise. */
    if (file)
        free(take_word(&head, "\r\nContent-Type: "));
    return *head ? NULL : file ? xformat("%s, the file \"%s\"", name, file) : take(&name);
}

/* A part's name also says what is left out of it, and *is_whole is then cleared. */
static bool read_multipart(json_t *fields, const char *type, struct span body, bool *is_whole)
{
    AUTO_MULTIPART struct multipart form = {0};
    struct span content;
    int step;

    if (!multipart_open_strict(&form, type, &body))
        return false;
    while ((step = multipart_next_strict(&form, &body, &content)) != MULTIPART_END) {
        AUTO_FREE char *part = step < 0 ? NULL : name_part(form.head);

        if (!part)
            return false;

        AUTO_FREE char *value = xstrndup(content.data, content.length);
        bool is_cut = step == MULTIPART_DATA, is_shown = strlen(value) == content.length;
        AUTO_FREE char *name =
            is_cut      ? xformat("%s (CUT OFF, with all that follows)", part)
            : !is_shown ? xformat("%s (%s, NOT SHOWN)", part, text_size(content.length).text)
                        : take(&part);

        add_field(fields, name, is_shown ? value : "");
        *is_whole &= !is_cut && is_shown;
        if (is_cut)
            break;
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
        read_multipart(fields, type, start, &is_whole) &&
        json_array_size(fields) <= FIELDS_SHOWN_MAX)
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

json_t *body_summary(const struct http *request, struct span start)
{
    struct span shown = {start.data, MIN(start.length, BODY_SUMMARY_MAX)};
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
