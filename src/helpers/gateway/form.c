#include "helpers/gateway/form.h"

#include "lib/base/alloc.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/net/token.h"
#include "lib/net/url_path.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

struct form_body {
    const char *content_type;
    const char *name;
};

const char *form_type(const struct http *request)
{
    const char *type, *coding;

    return http_find(request, "Content-Type", &type) == 1 &&
                   !http_find(request, "Content-Encoding", &coding)
               ? type
               : "";
}

/* URL-encoded */

/* With a quote or a semicolon, it might be read as JSON or be split elsewhere. */
static bool is_plainly_encoded(const char *body)
{
    return !body[strspn(body, ALPHANUMERIC "%&=+-._~*!'()[]@,/:$")];
}

static char *decode(char *text)
{
    for (char *plus = text; (plus = strchr(plus, '+'));)
        *plus = ' ';
    return url_decode(text);
}

static bool encoded_values(const struct form_body *form, const char *body, struct strv *values)
{
    AUTO_STRV struct strv pairs = {0};

    strv_split(&pairs, body, "&");
    STRV_FOREACH (pair, &pairs) {
        char *rest = pair;
        AUTO_FREE char *name = decode(strsep(&rest, "="));

        if (rest && text_is(name, form->name))
            strv_take(values, decode(rest));
    }
    return is_plainly_encoded(body);
}

static json_t *encoded_members(const char *body)
{
    json_auto_t *members = json_object();
    AUTO_STRV struct strv pairs = {0};

    strv_split(&pairs, body, "&");
    STRV_FOREACH (pair, &pairs) {
        char *rest = pair;
        AUTO_FREE char *name = decode(strsep(&rest, "=")), *value = rest ? decode(rest) : NULL;

        if (json_object_get(members, name) ||
            json_object_set_new(members, name, json_string(value)) < 0)
            return NULL;
    }
    return is_plainly_encoded(body) ? json_incref(members) : NULL;
}

static char *encoded_value(const char *value)
{
    return url_encode(value, "");
}

char *form_encode(const json_t *members)
{
    AUTO_STRV struct strv pairs = {0};
    const char *key;
    json_t *member;

    json_object_foreach ((json_t *)members, key, member) {
        AUTO_FREE char *name = encoded_value(key);
        AUTO_FREE char *value = encoded_value(json_string_value(member) ?: "");

        strv_take(&pairs, xformat("%s=%s", name, value));
    }
    return strv_join(&pairs, "&");
}

/* JSON */

static json_t *json_members(const char *body)
{
    return json_loads(body, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
}

static bool json_values(const struct form_body *form, const char *body, struct strv *values)
{
    json_auto_t *document = json_members(body);
    const json_t *value = token_member(document, form->name);

    if (json_is_string(value))
        strv_add(values, json_string_value(value));
    return document;
}

char *form_json_text(const char *value)
{
    json_auto_t *string = json_bytes(value);
    AUTO_FREE char *quoted = allocated(json_dumps(string, JSON_ENCODE_ANY));

    return xstrndup(quoted + 1, strlen(quoted) - 2);
}

/* Multipart, and only as browsers write it */

const char *form_boundary(const char *content_type)
{
    static const char lead[] = "multipart/form-data; boundary=";
    const char *boundary =
        strncasecmp(content_type, lead, strlen(lead)) == 0 ? content_type + strlen(lead) : "";

    return *boundary && !boundary[strspn(boundary, ALPHANUMERIC "-_")] ? boundary : NULL;
}

static bool part_values(const struct form_body *form, const char *body, struct strv *values)
{
    const char *boundary = form_boundary(form->content_type);

    if (!boundary)
        return false;

    AUTO_FREE char *whole = xformat("\r\n%s", body), *end = xformat("\r\n--%s", boundary);
    AUTO_FREE char *head =
        xformat("%s\r\nContent-Disposition: form-data; name=\"%s\"\r\n\r\n", end, form->name);
    for (const char *at = whole, *stop;
         (at = strstr(at, head)) && (stop = strstr(at += strlen(head), end));) {
        const char *after = stop + strlen(end);

        if (!text_after(after, "\r\n") && !text_after(after, "--"))
            return false;
        strv_take(values, xstrndup(at, (size_t)(stop - at)));
    }
    return text_after(whole, end);
}

static const struct form_kind {
    const char *type;
    /* Adds the field's values. False if the body is not beyond doubt. */
    bool (*values)(const struct form_body *form, const char *body, struct strv *values);
    char *(*spell)(const char *value);
    json_t *(*members)(const char *body);
} kinds[] = {
    {FORM_ENCODED, encoded_values, encoded_value, encoded_members},
    {FORM_JSON, json_values, form_json_text, json_members},
    {"multipart/form-data", part_values, xstrdup},
};

static const struct form_kind *kind_of(const char *content_type)
{
    size_t length = strcspn(content_type, "; \t");

    for (const struct form_kind *kind = kinds; kind < kinds + COUNT(kinds); kind++)
        if (strlen(kind->type) == length && strncasecmp(content_type, kind->type, length) == 0)
            return kind;
    return NULL;
}

static bool read_values(const char *content_type, struct span body, const char *name,
                        struct strv *values)
{
    const struct form_kind *kind = kind_of(content_type);
    AUTO_FREE char *text = xstrndup(body.data, body.length);

    return kind && kind->values(&(struct form_body){content_type, name}, text, values) &&
           strlen(text) == body.length;
}

json_t *form_members(const char *content_type, struct span body)
{
    const struct form_kind *kind = kind_of(content_type);
    AUTO_FREE char *text = xstrndup(body.data, body.length);
    json_auto_t *members =
        kind && kind->members && strlen(text) == body.length ? kind->members(text) : NULL;

    return json_is_object(members) ? json_incref(members) : NULL;
}

bool form_has_other(const char *content_type, struct span body, const char *name,
                    const char *expected)
{
    AUTO_STRV struct strv values = {0};

    read_values(content_type, body, name, &values);
    STRV_FOREACH (value, &values)
        if (*value && !text_is(value, expected))
            return true;
    return false;
}

static bool is_just(const char *content_type, struct span body, const char *name, const char *value)
{
    AUTO_STRV struct strv values = {0};

    return read_values(content_type, body, name, &values) && values.count == 1 &&
           text_is(*values.items, value);
}

/* Read again afterwards: the field could spell the placeholder with escapes, and another have it.
 */
bool form_replace(const char *content_type, struct span body, const char *name,
                  const char *placeholder, const char *value, struct buffer *out)
{
    size_t length = strlen(placeholder);
    const char *at = memmem(body.data, body.length, placeholder, length);
    size_t before = at ? (size_t)(at - body.data) : 0, after = body.length - before - length;

    if (!at || memmem(at + 1, after + length - 1, placeholder, length) ||
        !is_just(content_type, body, name, placeholder))
        return false;

    AUTO_FREE char *spelled = kind_of(content_type)->spell(value);
    buffer_add(out, body.data, before);
    buffer_add_text(out, spelled);
    buffer_add(out, at + length, after);
    return is_just(content_type, buffer_span(out), name, value);
}

bool form_fill(const char *content_type, struct buffer *body, const char *name,
               const char *placeholder, const char *value)
{
    AUTO_BUFFER struct buffer old = *body;

    *body = (struct buffer){0};
    return form_replace(content_type, buffer_span(&old), name, placeholder, value, body);
}
