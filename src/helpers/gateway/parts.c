#include "helpers/gateway/parts.h"

#include "helpers/gateway/form.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"

static bool skip(struct span *rest, const char *text)
{
    size_t length = strlen(text);

    if (rest->length < length || memcmp(rest->data, text, length) != 0)
        return false;
    *rest = (struct span){rest->data + length, rest->length - length};
    return true;
}

/* Up to `end`, which is skipped. NULL if a quote, an escape or a line's end comes first. */
static char *read_word(struct span *rest, const char *end)
{
    size_t length = 0;

    while (length < rest->length && !strchr("\"\\\r\n", rest->data[length]))
        length++;

    AUTO_FREE char *word = xstrndup(rest->data, length);
    *rest = (struct span){rest->data + length, rest->length - length};
    return skip(rest, end) ? take(&word) : NULL;
}

/* The field's name, and then any file's. */
static char *read_head(struct span *rest)
{
    AUTO_FREE char *name =
        skip(rest, "\r\nContent-Disposition: form-data; name=\"") ? read_word(rest, "\"") : NULL;
    bool is_file = name && skip(rest, "; filename=\"");
    AUTO_FREE char *file = is_file ? read_word(rest, "\"") : NULL;

    if (!name || (is_file && !file) || !skip(rest, "\r\n"))
        return NULL;

    /* A field's type could name a character set in which it says something else. */
    bool has_type = is_file && skip(rest, "Content-Type: ");
    AUTO_FREE char *type = has_type ? read_word(rest, "\r\n") : NULL;
    if ((has_type && !type) || !skip(rest, "\r\n"))
        return NULL;
    return file ? xformat("%s, the file \"%s\"", name, file) : take(&name);
}

bool parts_show(const char *content_type, struct span body, json_t *fields, bool *is_whole)
{
    const char *boundary = form_boundary(content_type);
    AUTO_FREE char *end = xformat("\r\n--%s", boundary ?: "");

    if (!boundary || !skip(&body, end + strlen("\r\n")))
        return false;
    while (!skip(&body, "--")) {
        AUTO_FREE char *head = read_head(&body);

        if (!head)
            return false;

        char *stop = memmem(body.data, body.length, end, strlen(end));
        size_t length = stop ? (size_t)(stop - body.data) : body.length;
        AUTO_FREE char *value = xstrndup(body.data, length);
        bool is_shown = strlen(value) == length;
        AUTO_FREE char *name = !stop ? xformat("%s (CUT OFF, with all that follows)", head)
                               : !is_shown
                                   ? xformat("%s (%s, NOT SHOWN)", head, text_size(length).text)
                                   : take(&head);

        json_array_append_new(
            fields, json_pack("[oo]", json_bytes(name), json_bytes(is_shown ? value : "")));
        *is_whole &= stop && is_shown;
        if (!stop)
            return true;
        body = (struct span){stop + strlen(end), body.length - length - strlen(end)};
    }
    skip(&body, "\r\n");
    return !body.length;
}
