#include "lib/base/strv.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"

#include <string.h>

void strv_take(struct strv *list, char *text)
{
    list->items = xgrow(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strv_add(struct strv *list, const char *text)
{
    strv_take(list, xstrdup(text));
}

void strv_add_once(struct strv *list, const char *text)
{
    if (!strv_has(list, text))
        strv_add(list, text);
}

bool strv_has(const struct strv *list, const char *text)
{
    STRV_FOREACH (item, list)
        if (strcmp(item, text) == 0)
            return true;
    return false;
}

static int by_bytes(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void strv_sort(struct strv *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, by_bytes);
}

void strv_free(struct strv *list)
{
    STRV_FOREACH (item, list)
        free(item);
    free(list->items);
    *list = (struct strv){0};
}

void strv_split(struct strv *list, const char *text, const char *separators)
{
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);

        strv_take(list, xstrndup(text, length));
        text += length;
    }
}

char *strv_join(const struct strv *list, const char *separator)
{
    size_t size = 1;

    STRV_FOREACH (item, list)
        size += strlen(item) + strlen(separator);

    char *joined = xalloc(size), *end = joined;
    for (size_t i = 0; i < list->count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), list->items[i]);
    return joined;
}

void strv_set(struct strv *env, const char *name, const char *value)
{
    AUTO_FREE char *prefix = xformat("%s=", name);

    if (!value)
        return;
    for (size_t i = 0; i < env->count; i++)
        if (text_after(env->items[i], prefix)) {
            free(env->items[i]);
            env->items[i] = xformat("%s%s", prefix, value);
            return;
        }
    strv_take(env, xformat("%s%s", prefix, value));
}

void strv_set_all(struct strv *env, const struct strv *settings)
{
    STRV_FOREACH (setting, settings) {
        AUTO_FREE char *name = xstrndup(setting, strcspn(setting, "="));

        strv_set(env, name, setting + strlen(name) + 1);
    }
}

const char *strv_get(const struct strv *env, const char *name)
{
    size_t length = strlen(name);
    const char *value = NULL;

    STRV_FOREACH (setting, env)
        if (strncmp(setting, name, length) == 0 && setting[length] == '=')
            value = setting + length + 1;
    return value;
}
