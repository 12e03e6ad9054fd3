#include "lib/net/meaning.h"

#include "lib/base/alloc.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "lib/net/url_path.h"

enum { TEXT_SHOWN = 1000 };

void meaning_add(struct meaning *meaning, enum operation_kind kind, char *name)
{
    meaning->items = xgrow(meaning->items, meaning->count, sizeof *meaning->items);
    meaning->items[meaning->count++] = (struct operation){kind, name};
}

void meaning_fail(struct meaning *meaning, const char *error)
{
    while (meaning->count)
        free(meaning->items[--meaning->count].name);
    free(take(&meaning->items));
    meaning->error = error;
}

void meaning_free(struct meaning *meaning)
{
    meaning_fail(meaning, NULL);
    strv_free(&meaning->methods);
    meaning->method_error = NULL;
}

bool method_reads(const char *method)
{
    return text_is(method, "GET") || text_is(method, "HEAD") || text_is(method, "OPTIONS");
}

bool meaning_writes(const struct meaning *meaning)
{
    STRV_FOREACH (method, &meaning->methods)
        if (!method_reads(method))
            return true;
    FOREACH (operation, meaning)
        if (!operation_reads(operation))
            return true;
    return meaning->error || meaning->method_error;
}

char *meaning_join(const struct strv *parts)
{
    AUTO_FREE char *text = strv_join(parts, ", ");

    if (strlen(text) <= TEXT_SHOWN)
        return take(&text);
    return xformat("%.*s... AND MORE (%.32s)", TEXT_SHOWN, text,
                   hash_bytes(text, strlen(text)).hex);
}

char *meaning_text(const struct meaning *meaning)
{
    AUTO_STRV struct strv parts = {0};

    STRV_FOREACH (method, &meaning->methods)
        strv_take(&parts, xformat("_method=%s", method));
    if (meaning->method_error)
        strv_add(&parts, "perhaps with a _method that cannot be read");
    if (meaning->error)
        strv_add(&parts, "an operation that cannot be read");
    FOREACH (operation, meaning)
        if (operation->kind != OPERATION_PREPARE)
            strv_take(&parts, xformat("%s%s%s", operation_word(operation->kind),
                                      *operation->name ? " " : "", operation->name));

    return parts.count ? meaning_join(&parts) : NULL;
}

const char *operation_word(enum operation_kind kind)
{
    static const char *const words[] = {"query",           "mutation",      "subscription",
                                        "push to",         "push deleting", "push option",
                                        "push preparation"};

    return words[kind];
}

bool operation_reads(const struct operation *operation)
{
    return operation->kind == OPERATION_QUERY || operation->kind == OPERATION_PREPARE;
}

bool operation_is_git(const struct operation *operation)
{
    return operation->kind >= OPERATION_PUSH;
}

bool ref_is_valid(const char *name)
{
    static const char *const forbidden[] = {"..", "//", "/.", "@{", ".lock/"};
    AUTO_FREE char *enclosed = xformat("/%s/", name);

    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        if (*c <= ' ' || strchr("\177~^:?*[\\", *c))
            return false;
    for (size_t i = 0; i < COUNT(forbidden); i++)
        if (strstr(enclosed, forbidden[i]))
            return false;
    return name[strlen(name) - 1] != '.';
}

/* As for a path, except that two stars at the end stand for at least one part. */
bool branch_matches(const struct strv *patterns, const char *ref, bool exactly)
{
    AUTO_FREE char *encoded = url_encode(ref, "/"), *path = xformat("/%s", encoded);

    STRV_FOREACH (pattern, patterns) {
        AUTO_FREE char *escaped = url_encode(pattern, "/*");
        AUTO_FREE char *wanted = xformat("/refs/heads/%s/*", escaped);
        char *last = strrchr(wanted, '/');

        if (!text_after(last - strlen("/**"), "/**"))
            *last = '\0';
        if ((exactly ? url_path_surely_matches : url_path_may_match)(wanted, path))
            return true;
    }
    return false;
}
