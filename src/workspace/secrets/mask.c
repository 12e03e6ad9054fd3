#include "workspace/secrets/mask.h"

#include "lib/base/alloc.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"

#include <ctype.h>

/* A text in which some stretches are being replaced, from first to last. */
struct mask_rewrite {
    const char *text;
    size_t done, written; /* how far it has come in the old text and in the new */
    struct strv pieces;
};

static void replace(struct mask_rewrite *job, size_t start, size_t length, char *with)
{
    strv_take(&job->pieces, xstrndup(job->text + job->done, start - job->done));
    strv_take(&job->pieces, with);
    job->written += start - job->done + strlen(with);
    job->done = start + length;
}

static char *finish(struct mask_rewrite *job)
{
    AUTO_STRV struct strv pieces = job->pieces;

    strv_add(&pieces, job->text + job->done);
    return strv_join(&pieces, "");
}

static char *value_of(const char *text, const struct value_span *span)
{
    return xstrndup(text + span->start, span->length);
}

/* The place, and how many spans that `counts` has seen had it before. */
static char *next_id(json_t *counts, const struct value_span *span)
{
    AUTO_FREE char *key = xformat("%d %s", span->is_comment, span->place);
    json_int_t number = json_integer_value(json_object_get(counts, key));

    json_object_set_new_nocheck(counts, key, json_integer(number + 1));
    return xformat("%lld %s", number, key);
}

/* An ordinary word counts only under a secret's key: the user may be "postgres" too. */
static const struct known_secret *find_brokered(const struct known_secrets *list,
                                                const struct value_span *span, const char *value)
{
    FOREACH (each, list)
        if (span->is_optional ? strstr(value, each->value) != NULL : text_is(value, each->value))
            if (span->is_secret || !is_ordinary_word(each->value))
                return each;
    return NULL;
}

/* git is left with no credential, or with one that works. */
static char *mask_optional(const char *value, const struct known_secret *brokered)
{
    if (!brokered || !brokered->placeholder)
        return xstrdup("");

    const char *found = strstr(value, brokered->value), *rest = found + strlen(brokered->value);
    if (text_is(rest, "@") || !*rest)
        return xformat("%.*s%s%s", (int)(found - value), value, brokered->placeholder, rest);
    return xstrdup("");
}

char *mask_text(enum secret_file syntax, const char *path, const char *text,
                const struct known_secrets *list)
{
    AUTO_SPANS struct value_spans spans = {0};
    json_auto_t *counts = allocated(json_object());
    struct mask_rewrite job = {text};

    spans_read(syntax, text, &spans);
    FOREACH (span, &spans) {
        AUTO_FREE char *value = value_of(text, span);
        const struct known_secret *brokered = find_brokered(list, span, value);

        if (span->start < job.done || !(brokered || span->is_secret) ||
            (text_after(value, PLACEHOLDER_PREFIX) && !brokered))
            continue;

        AUTO_FREE char *id = next_id(counts, span), *seed = xformat("%s\n%s", path, id);
        replace(&job, span->start, span->length,
                span->is_optional ? mask_optional(value, brokered)
                : brokered && brokered->placeholder
                    ? xstrdup(brokered->placeholder)
                    : xformat(PLACEHOLDER_PREFIX "%.*s", PLACEHOLDER_DIGITS,
                              hash_bytes(seed, strlen(seed)).hex));
    }
    return job.pieces.count ? finish(&job) : NULL;
}

bool mask_would_lose(enum secret_file syntax, const char *yours, const char *text)
{
    AUTO_FREE char *masked = mask_text(syntax, "", yours, &(struct known_secrets){0});
    AUTO_FREE char *again = mask_text(syntax, "", text, &(struct known_secrets){0});

    return masked && !text_is(yours, text) &&
           (strstr(text, PLACEHOLDER_PREFIX) || (syntax == SECRET_FILE_GIT && !again));
}

static bool is_placeholder(const struct unmasking *file, const struct value_span *span,
                           const char *value)
{
    const char *digits = text_after(value, PLACEHOLDER_PREFIX);

    if (span->is_optional)
        return file->was_masked && (!*value || strstr(value, PLACEHOLDER_PREFIX));
    return (digits && !digits[strspn(digits, "0123456789abcdef")]) ||
           strv_has(file->placeholders, value);
}

/* Your file, and which of its spans each placeholder that the box was given stands for. */
struct pairing {
    struct value_spans yours;
    json_t *numbers; /* of those spans, by "PLACEHOLDER\nID" and by "PLACEHOLDER\nPLACE" */
};

static void pairing_free(struct pairing *pairing)
{
    spans_free(&pairing->yours);
    json_decref(pairing->numbers);
}

static void note_first(json_t *numbers, const char *value, const char *where, json_t *number)
{
    AUTO_FREE char *key = xformat("%s\n%s", value, where);

    if (!json_object_get(numbers, key))
        json_object_set_nocheck(numbers, key, number);
}

static void pair(const struct unmasking *file, struct pairing *pairing)
{
    AUTO_SPANS struct value_spans given = {0};
    json_auto_t *by_id = json_object(), *counts = json_object();
    size_t done = 0;

    pairing->numbers = allocated(json_object());
    spans_read(file->syntax, file->yours, &pairing->yours);
    FOREACH (span, &pairing->yours) {
        AUTO_FREE char *id = next_id(counts, span);

        json_object_set_new_nocheck(by_id, id, json_integer(span - pairing->yours.items));
    }
    json_object_clear(counts);
    spans_read(file->syntax, file->given, &given);
    FOREACH (span, &given) {
        AUTO_FREE char *id = next_id(counts, span), *value = value_of(file->given, span);
        json_t *number = json_object_get(by_id, id);

        if (!number || span->start < done || !is_placeholder(file, span, value))
            continue;
        note_first(pairing->numbers, value, id, number);
        note_first(pairing->numbers, value, span->place, number);
        done = span->start + span->length;
    }
}

static const struct value_span *find_paired(const struct pairing *pairing, const char *value,
                                            const char *where)
{
    AUTO_FREE char *key = xformat("%s\n%s", value, where);
    const json_t *number = json_object_get(pairing->numbers, key);

    return number ? &pairing->yours.items[json_integer_value(number)] : NULL;
}

static bool means_the_same_in_any_quotes(const char *value, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (!isalnum((uint8_t)value[i]) && !strchr("_-.+/=:@", value[i]))
            return false;
    return true;
}

/*
 * The box chose its quotes for a placeholder, so a value that needs its own gets them back. Returns
 * where the value is in the new text.
 */
static struct value_span restore(struct mask_rewrite *job, const struct value_span *span,
                                 const char *yours, const struct value_span *real)
{
    bool requotes = span->quote != real->quote &&
                    !means_the_same_in_any_quotes(yours + real->start, real->length);
    size_t dropped = requotes && span->quote, added = requotes && real->quote;

    replace(job, span->start - dropped, span->length + 2 * dropped,
            xstrndup(yours + real->start - added, real->length + 2 * added));
    return (struct value_span){job->written - added - real->length, real->length};
}

/* Otherwise a box could edit the text around a placeholder so that the next box gets the value. */
static bool would_be_masked(enum secret_file syntax, const char *text,
                            const struct value_spans *restored)
{
    AUTO_SPANS struct value_spans spans = {0};
    size_t covered = 0;

    spans_read(syntax, text, &spans);
    FOREACH (span, &spans)
        while (covered < restored->count && span->is_secret &&
               span->start <= restored->items[covered].start &&
               restored->items[covered].start + restored->items[covered].length <=
                   span->start + span->length)
            covered++;
    return covered == restored->count;
}

char *unmask_text(const struct unmasking *file, const char *text)
{
    SCOPED(pairing_free) struct pairing pairing = {0};
    AUTO_SPANS struct value_spans spans = {0}, restored = {0};
    json_auto_t *counts = json_object();
    struct mask_rewrite job = {text};

    pair(file, &pairing);
    spans_read(file->syntax, text, &spans);
    FOREACH (span, &spans) {
        AUTO_FREE char *id = next_id(counts, span), *value = value_of(text, span);
        const struct value_span *real =
            find_paired(&pairing, value, id) ?: find_paired(&pairing, value, span->place);

        if (!real || span->start < job.done + (span->quote != '\0'))
            continue;
        restored.items = xgrow(restored.items, restored.count, sizeof *span);
        restored.items[restored.count] = restore(&job, span, file->yours, real);
        restored.count += real->is_secret;
    }

    AUTO_FREE char *result = finish(&job);
    return would_be_masked(file->syntax, result, &restored) ? take(&result) : xstrdup(text);
}

/* A place starts with its key, and then its section. */
static char *name_of(const struct value_span *span)
{
    const char *section = strchr(span->place, '\n') + 1;
    int key_length = (int)(section - 1 - span->place), length = (int)strcspn(section, "\n");

    return xformat("%.*s%s%.*s", length, section, length && key_length ? " " : "", key_length,
                   span->place);
}

/* The keys of the result are "NAME\nVALUE", one for each span. */
static json_t *list_values(const struct unmasking *file, const char *text)
{
    AUTO_SPANS struct value_spans spans = {0};
    json_t *values = allocated(json_object());

    spans_read(file->syntax, text, &spans);
    FOREACH (span, &spans) {
        AUTO_FREE char *name = name_of(span), *value = value_of(text, span);
        AUTO_FREE char *both = xformat("%s\n%s", name, value);

        json_object_set_new_nocheck(values, both, json_true());
    }
    return values;
}

static bool has_placeholder(const struct unmasking *file, const char *value)
{
    return strstr(value, PLACEHOLDER_PREFIX) || strv_has(file->placeholders, value);
}

/* Adds the keys that have a placeholder in `result`, and did not have that one in your file. */
static void find_stray(const struct unmasking *file, const char *result, json_t *names,
                       json_t *placeholders)
{
    json_auto_t *yours = list_values(file, file->yours);
    AUTO_SPANS struct value_spans spans = {0};

    spans_read(file->syntax, result, &spans);
    FOREACH (span, &spans) {
        AUTO_FREE char *name = name_of(span), *value = value_of(result, span);
        AUTO_FREE char *both = xformat("%s\n%s", name, value);

        if (has_placeholder(file, value) && !json_object_get(yours, both)) {
            json_object_set_new_nocheck(names, name, json_true());
            json_object_set_new_nocheck(placeholders, value, json_true());
        }
    }
}

/* Marks your spans that were masked, with 2 if the placeholder has strayed and else with 1. */
static void mark_masked(const struct pairing *pairing, const json_t *strays, uint8_t *marks)
{
    const char *key;
    json_t *number;

    json_object_foreach (pairing->numbers, key, number) {
        AUTO_FREE char *placeholder = xstrndup(key, strcspn(key, "\n"));

        marks[json_integer_value(number)] = json_object_get(strays, placeholder) ? 2 : 1;
    }
}

static json_t *list_placeholders(const char *text)
{
    json_t *found = allocated(json_object());

    for (const char *at = text; (at = strstr(at, PLACEHOLDER_PREFIX)); at++) {
        AUTO_FREE char *placeholder = xstrndup(at, PLACEHOLDER_LENGTH);

        json_object_set_new_nocheck(found, placeholder, json_true());
    }
    return found;
}

/* Whether `result` has a placeholder whose value was not found, and so may be anywhere. */
static bool has_unpaired(const struct unmasking *file, const char *result)
{
    AUTO_FREE char *before = unmask_text(file, file->given);
    json_auto_t *unpaired = list_placeholders(before), *yours = list_placeholders(file->yours);
    json_auto_t *left = list_placeholders(result);
    const char *key;
    json_t *unused;

    json_object_foreach (unpaired, key, unused)
        if (json_object_get(left, key) && !json_object_get(yours, key))
            return true;
    return false;
}

void unmask_check(const struct unmasking *file, const char *result, struct unmask_losses *losses)
{
    SCOPED(pairing_free) struct pairing pairing = {0};
    json_auto_t *kept = list_values(file, result), *names = json_object(), *strays = json_object();
    const char *key;
    json_t *unused;

    pair(file, &pairing);
    find_stray(file, result, names, strays);

    AUTO_FREE uint8_t *marks = xalloc(pairing.yours.count + 1);
    mark_masked(&pairing, strays, marks);
    FOREACH (span, &pairing.yours) {
        AUTO_FREE char *name = name_of(span), *value = value_of(file->yours, span);
        AUTO_FREE char *both = xformat("%s\n%s", name, value);
        uint8_t mark = marks[span - pairing.yours.items];

        losses->kept += mark && json_object_get(kept, both);
        if (!(mark || span->is_secret) || !*value || has_placeholder(file, value) ||
            json_object_get(kept, both))
            continue;
        if (mark == 2 || json_object_get(names, name))
            strv_add_once(&losses->misplaced, *name ? name : "a comment");
        else if (mark)
            strv_add_once(&losses->replaced, *name ? name : "a comment");
    }
    if (!losses->misplaced.count && has_unpaired(file, result))
        strv_add(&losses->misplaced, "a value that you have changed too");
    json_object_foreach (names, key, unused)
        strv_add(&losses->stray, *key ? key : "a comment");
}

void unmask_losses_free(struct unmask_losses *losses)
{
    strv_free(&losses->misplaced);
    strv_free(&losses->replaced);
    strv_free(&losses->stray);
}
