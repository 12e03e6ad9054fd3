/* What the phrases of events are made of. Only for the files that write those. */
#pragma once

#include "lib/base/alloc.h"
#include "record/phrase.h"

#define add(phrases, ...) strv_take(phrases, xformat(__VA_ARGS__))

bool holds(const json_t *object, const char *key);

/* A string's bytes, or any other value as JSON. */
char *value_text(const json_t *value);

/* These four add nothing if the member is absent or empty. */
void add_member(struct strv *phrases, const char *before, const json_t *object, const char *key,
                const char *after);
void add_names(struct strv *phrases, const char *before, const json_t *names);
void add_size(struct strv *phrases, const json_t *object, const char *key);
void add_hash(struct strv *phrases, const json_t *event, const char *after);
