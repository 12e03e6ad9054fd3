/* A growing list of strings that it owns. All zeroes is the empty list. */
#pragma once

#include "lib/base/scope.h"

#include <stdbool.h>
#include <stddef.h>

struct strv {
    char **items; /* ends in NULL once it holds anything, so it serves as an argv */
    size_t count;
};

#define AUTO_STRV SCOPED(strv_free)
#define STRV_FOREACH(item, list) \
    for (char **at_##item = (list)->items, *(item); at_##item && ((item) = *at_##item); at_##item++)

void strv_take(struct strv *list, char *text);
void strv_add(struct strv *list, const char *text);
void strv_add_once(struct strv *list, const char *text);
bool strv_has(const struct strv *list, const char *text);
void strv_sort(struct strv *list); /* by bytes */
void strv_free(struct strv *list);

/* In a list of NAME=VALUE. With no value it does nothing. */
void strv_set(struct strv *env, const char *name, const char *value);
void strv_set_all(struct strv *env, const struct strv *settings);
const char *strv_get(const struct strv *env, const char *name); /* the last, or NULL */

/* Adds the parts of `text` between any of `separators`; empty ones are dropped. */
void strv_split(struct strv *list, const char *text, const char *separators);
char *strv_join(const struct strv *list, const char *separator);
