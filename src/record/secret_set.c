#include "record/secret_set.h"

#include "lib/base/alloc.h"
#include "lib/base/spellings.h"
#include "lib/base/text.h"
#include "lib/os/secret_memory.h"

#include <ctype.h>
#include <sys/param.h>

/* The last bucket has the secrets that a program may write with escapes. */
enum { BUCKET_BITS = 9, PUNCTUATED = 1 << BUCKET_BITS, BUCKETS };

struct spelling {
    char *name, *text;
    size_t length;
    struct spelling *next;
};

/* The bit that tells a letter's case is set in every byte, so both cases share a bucket. */
static struct spelling **bucket_of(const struct secret_set *secrets, const char *bytes)
{
    uint32_t first;
    uint16_t second;

    _Static_assert(sizeof first + sizeof second == SECRET_LENGTH_MIN, "every spelling has these");
    memcpy(&first, bytes, sizeof first);
    memcpy(&second, bytes + sizeof first, sizeof second);

    uint64_t start = (uint64_t)second << 32 | first | 0x202020202020;
    return &secrets->buckets[start * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS)];
}

/* The longest spelling that `bytes` start with. Its length is 0 if there is none. */
static struct spelling spelling_at(const struct secret_set *secrets, const char *bytes,
                                   size_t length)
{
    struct spelling found = {0};

    if (length < SECRET_LENGTH_MIN || !secrets->buckets)
        return found;
    for (const struct spelling *each = *bucket_of(secrets, bytes); each; each = each->next)
        if (each->length <= length && each->length > found.length &&
            strncasecmp(bytes, each->text, each->length) == 0)
            found = *each;
    for (const struct spelling *each = secrets->buckets[PUNCTUATED]; each; each = each->next) {
        size_t escaped = *bytes == *each->text || !isalnum((unsigned char)*each->text)
                             ? spelling_escaped(each->text, bytes, length)
                             : 0;

        if (escaped > found.length)
            found = (struct spelling){each->name, each->text, escaped};
    }
    return found;
}

static void add_spelling(struct spelling **bucket, const char *name, const char *text)
{
    struct spelling *fresh = xalloc(sizeof *fresh);

    *fresh = (struct spelling){xstrdup(name), secret_strdup(text), strlen(text), *bucket};
    *bucket = fresh;
}

void secret_set_add(struct secret_set *secrets, const char *name, const char *value)
{
    AUTO_STRV struct strv texts = {0};

    if (strlen(value) < SECRET_LENGTH_MIN ||
        spelling_at(secrets, value, strlen(value)).length == strlen(value))
        return;
    secrets->buckets = secrets->buckets ?: xalloc(sizeof(struct spelling *[BUCKETS]));
    if (value[strspn(value, UNESCAPED)])
        add_spelling(&secrets->buckets[PUNCTUATED], name, value);
    spellings_add(&texts, value);
    STRV_FOREACH (text, &texts)
        add_spelling(bucket_of(secrets, text), name, text);
}

void secret_set_free(struct secret_set *secrets)
{
    for (size_t i = 0; secrets->buckets && i < BUCKETS; i++)
        for (struct spelling *first; (first = secrets->buckets[i]); free(first)) {
            secrets->buckets[i] = first->next;
            free(first->name);
            secret_free(first->text);
        }
    free(take(&secrets->buckets));
}

bool secret_set_finds(const struct secret_set *secrets, const char *bytes, size_t length)
{
    for (size_t at = 0; secrets->buckets && at < length; at++)
        if (spelling_at(secrets, bytes + at, length - at).length)
            return true;
    return false;
}

/* The search goes on inside a secret, since another may begin there and end after it. */
struct redacted secret_set_redact(const struct secret_set *secrets, const char *bytes,
                                  size_t length, size_t start)
{
    struct redacted result = {0};
    FILE *out = allocated(open_memstream(&result.bytes, &result.length));
    const char *previous = NULL;
    size_t done = start;

    for (size_t at = 0; secrets->buckets && at < length; at++) {
        struct spelling found = spelling_at(secrets, bytes + at, length - at);

        if (!found.length || at + found.length <= done)
            continue;
        fwrite(bytes + done, 1, at - MIN(at, done), out);
        if (at >= done || found.text != previous) {
            fprintf(out, "${%s}", found.name);
            result.count++;
        }
        previous = found.text;
        done = at + found.length;
    }
    fwrite(bytes + done, 1, length - done, out);
    allocated(fclose(out) == 0 ? result.bytes : NULL);
    return result;
}

/* Secrets and their names are ASCII, so the text stays the UTF-8 that it was. */
static json_t *redact_text(const struct secret_set *secrets, const char *text, size_t length)
{
    if (!secret_set_finds(secrets, text, length))
        return NULL;

    struct redacted result = secret_set_redact(secrets, text, length, 0);
    AUTO_FREE char *bytes = result.bytes;
    return allocated(json_stringn_nocheck(bytes, result.length));
}

// NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth of what it parses
json_t *secret_set_redact_json(const struct secret_set *secrets, const json_t *value)
{
    json_t *copy = NULL, *item;
    const char *key;
    size_t i;

    if (json_is_string(value))
        return redact_text(secrets, json_string_value(value), json_string_length(value));
    json_array_foreach (value, i, item) {
        json_t *redacted = secret_set_redact_json(secrets, item);

        if (!redacted)
            continue;
        copy = copy ?: allocated(json_copy((json_t *)value));
        json_array_set_new(copy, i, redacted);
    }
    json_object_foreach ((json_t *)value, key, item) {
        json_auto_t *name = redact_text(secrets, key, strlen(key));
        json_auto_t *redacted = secret_set_redact_json(secrets, item);

        if (!name && !redacted)
            continue;
        copy = copy ?: allocated(json_copy((json_t *)value));
        if (name)
            json_object_del(copy, key);
        json_object_set_nocheck(copy, json_string_value(name) ?: key, redacted ?: item);
    }
    return copy;
}
