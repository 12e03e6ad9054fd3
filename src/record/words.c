#include "record/words.h"

#include "lib/base/text.h"

enum { SHORT_HASH = 12 };

bool holds(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

char *value_text(const json_t *value)
{
    const size_t flags = JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15);

    return json_to_bytes(value) ?: json_dumps(value, flags) ?: xstrdup("?");
}

void add_member(struct strv *phrases, const char *before, const json_t *object, const char *key,
                const char *after)
{
    const json_t *value = json_object_get(object, key);
    AUTO_FREE char *text = value_text(value);

    if (value && !json_is_null(value))
        add(phrases, "%s%s%s", before, text, after);
}

/* Quoted as for a shell, so that a name cannot pass for the words around it. */
void add_names(struct strv *phrases, const char *before, const json_t *names)
{
    AUTO_STRV struct strv words = {0};

    if (json_is_string(names))
        strv_take(&words, json_to_bytes(names));
    json_to_strv(names, &words);

    AUTO_FREE char *text = text_command(words.items);
    if (words.count)
        add(phrases, "%s%s", before, text);
}

void add_size(struct strv *phrases, const json_t *object, const char *key)
{
    const json_t *size = json_object_get(object, key);

    if (json_is_integer(size))
        strv_add(phrases, text_size((uint64_t)json_integer_value(size)).text);
}

void add_hash(struct strv *phrases, const json_t *event, const char *after)
{
    if (*json_word(event, "hash"))
        add(phrases, "sha256 %.*s%s", SHORT_HASH, json_word(event, "hash"), after);
}
