#include "supervisor/network/body_redaction.h"

#include "dotfiles/redaction.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/query.h"
#include "policy/types.h"
#include "record/redact.h"

/* As the gateway names the part of a form that is a file. */
#define FILE_PART ", the file \""

bool body_is_placeholder(const char *value)
{
    const char *rest = text_after(value + (*value == '"'), PLACEHOLDER_PREFIX);

    return rest && strspn(rest, LETTERS DIGITS "\"") == strlen(rest);
}

/* Text with no fields may be XML or the like, in which a password is not told from the rest. */
static bool mentions_password(const char *text)
{
    for (size_t length; *text; text += length ?: 1)
        if ((length = strspn(text, LETTERS)) && key_kind_of(text, length) == KEY_PASSWORD)
            return true;
    return false;
}

static bool is_secret_by_name(const char *name, const char *value)
{
    enum key_kind kind = key_kind_of(name, strlen(name));

    if (body_is_placeholder(value))
        return false;
    return !*name                 ? mentions_password(value)
           : kind == KEY_PASSWORD ? *value
                                  : is_secret_value(kind, value, strlen(value));
}

static char *redact_text(const struct record *record, const char *text, enum suspicion suspicion)
{
    json_auto_t *words = record_argv(record, (char *[]){(char *)text, NULL});
    AUTO_FREE char *known = json_to_bytes(json_array_get(words, 0));

    return redaction_replace(known, suspicion, &(struct known_secrets){0}, REDACTED);
}

static char *part_of(const json_t *pair, size_t index)
{
    return json_to_bytes(json_array_get(pair, index)) ?: xstrdup("");
}

/* A form often has a password twice, and the second under any name. */
static void list_secrets(const json_t *fields, struct strv *secrets)
{
    const json_t *pair;
    size_t i;

    json_array_foreach (fields, i, pair) {
        AUTO_FREE char *name = part_of(pair, 0), *value = part_of(pair, 1);

        if (is_secret_by_name(name, value))
            strv_add(secrets, value);
    }
}

static char *redact_value(const struct record *record, const char *name, const char *value,
                          const struct strv *secrets)
{
    if (strstr(name, FILE_PART))
        return xstrdup("");
    if (strv_has(secrets, value) || !record_keeps_values(record) ||
        (record_is_password_field(record, name + (*name == '?')) && !body_is_placeholder(value)))
        return xstrdup(REDACTED);
    return redact_text(record, value,
                       key_kind_of(name, strlen(name)) == KEY_PUBLIC ? SUSPECT_TOKENS
                                                                     : SUSPECT_ANYTHING);
}

/* Returns whether a text with no name has lost anything. */
static bool redact_fields(const struct record *record, json_t *fields)
{
    AUTO_STRV struct strv secrets = {0};
    bool has_changed_text = false;
    json_t *pair;
    size_t i;

    list_secrets(fields, &secrets);
    json_array_foreach (fields, i, pair) {
        AUTO_FREE char *name = part_of(pair, 0), *value = part_of(pair, 1);
        AUTO_FREE char *kept_name = redact_text(record, name, SUSPECT_ANYTHING),
                       *kept = redact_value(record, name, value, &secrets);

        has_changed_text |= !*name && !text_is(kept, value);
        json_array_set_new(fields, i, json_pack("[oo]", json_bytes(kept_name), json_bytes(kept)));
    }
    return has_changed_text;
}

json_t *body_redact(const struct record *record, const json_t *body)
{
    static const char *const members[] = {"bytes", "hash",     "whole",     "fields",
                                          "files", "left_out", "incomplete"};
    json_t *kept = allocated(json_object()), *file;
    size_t i;

    for (i = 0; i < COUNT(members); i++)
        json_object_set_new(kept, members[i], json_deep_copy(json_object_get(body, members[i])));
    if (redact_fields(record, json_object_get(kept, "fields")))
        json_object_del(kept, "hash"); /* or what was taken out could be guessed */
    json_array_foreach (json_object_get(kept, "files"), i, file) {
        record_redact_member(record, file, "field");
        record_redact_member(record, file, "name");
    }
    return kept;
}

json_t *body_redact_request(const struct record *record, const json_t *request)
{
    AUTO_FREE char *query = json_to_bytes(json_object_get(request, "query"));
    AUTO_QUERY_PAIRS struct query_pairs pairs = query_decode(query && *query ? query + 1 : "");
    json_auto_t *body = json_deep_copy(json_object_get(request, "body"));

    if (!body && !pairs.count)
        return NULL;
    body = body ?: json_pack("{si sb s[]}", "bytes", 0, "whole", true, "fields");
    FOREACH (pair, &pairs) {
        AUTO_FREE char *name = xformat("?%s", pair->name);

        json_array_append_new(json_object_get(body, "fields"),
                              json_pack("[oo]", json_bytes(name), json_bytes(pair->value ?: "")));
    }
    return body_redact(record, body);
}

void body_mask_secrets(json_t *body)
{
    json_t *fields = json_object_get(body, "fields"), *pair;
    AUTO_STRV struct strv secrets = {0};
    size_t i;

    list_secrets(fields, &secrets);
    json_array_foreach (fields, i, pair) {
        AUTO_FREE char *value = part_of(pair, 1);

        if (strv_has(&secrets, value))
            json_array_set_new(pair, 1,
                               json_string("[not shown, since a person may have typed it]"));
    }
}
