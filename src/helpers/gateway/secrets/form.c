#include "helpers/gateway/secrets/form.h"

#include "lib/base/alloc.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/http/multipart.h"
#include "lib/http/query.h"
#include "lib/net/token.h"
#include "lib/net/url_path.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

struct form_body {
    const char *content_type;
    struct span bytes;
    const char *text; /* the bytes up to the first NUL */
    const char *name; /* of the field that is sought */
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

static bool encoded_values(const struct form_body *form, struct strv *values)
{
    AUTO_QUERY_PAIRS struct query_pairs pairs = query_decode(form->text);

    FOREACH (pair, &pairs)
        if (pair->value && text_is(pair->name, form->name))
            strv_add(values, pair->value);
    return is_plainly_encoded(form->text);
}

static json_t *encoded_members(const char *body)
{
    AUTO_QUERY_PAIRS struct query_pairs pairs = query_decode(body);
    json_auto_t *members = json_object();

    FOREACH (pair, &pairs)
        if (json_object_get(members, pair->name) ||
            json_object_set_new(members, pair->name, json_string(pair->value)) < 0)
            return NULL;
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

static bool json_values(const struct form_body *form, struct strv *values)
{
    json_auto_t *document = json_members(form->text);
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

/* Multipart */

static bool part_values(const struct form_body *form, struct strv *values)
{
    AUTO_FREE char *head = xformat("\r\nContent-Disposition: form-data; name=\"%s\"", form->name);
    AUTO_MULTIPART struct multipart reader = {0};
    struct span rest = form->bytes, content;
    int step = -1;

    if (!multipart_type_is_strict(form->content_type))
        return false;
    if (multipart_open_strict(&reader, form->content_type, &rest))
        while ((step = multipart_next_strict(&reader, &rest, &content)) == MULTIPART_PART_END)
            if (text_is(reader.head, head))
                strv_take(values, xstrndup(content.data, content.length));
    /* A more lenient server may find the field where this reader gave up, with any value. */
    if (step != MULTIPART_END && memmem(form->bytes.data, form->bytes.length, head, strlen(head)))
        strv_add(values, "(unreadable)");
    return step == MULTIPART_END;
}

static const struct form_kind {
    const char *type;
    /* Adds the field's values. False if the body is not beyond doubt. */
    bool (*values)(const struct form_body *form, struct strv *values);
    char *(*encode)(const char *value);
    json_t *(*members)(const char *body);
} kinds[] = {
    {FORM_ENCODED, encoded_values, encoded_value, encoded_members},
    {FORM_JSON, json_values, form_json_text, json_members},
    {MULTIPART_TYPE, part_values, xstrdup},
};

static const struct form_kind *kind_of(const char *content_type)
{
    for (const struct form_kind *kind = kinds; kind < kinds + COUNT(kinds); kind++)
        if (field_has_type(content_type, kind->type))
            return kind;
    return NULL;
}

static bool read_values(const char *content_type, struct span body, const char *name,
                        struct strv *values)
{
    const struct form_kind *kind = kind_of(content_type);
    AUTO_FREE char *text = xstrndup(body.data, body.length);

    return kind && kind->values(&(struct form_body){content_type, body, text, name}, values) &&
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

/*
 * The result is parsed again, because the field could spell the placeholder with escapes while
 * another field has it literally.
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

    AUTO_FREE char *encoded = kind_of(content_type)->encode(value);
    buffer_add(out, body.data, before);
    buffer_add_text(out, encoded);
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
