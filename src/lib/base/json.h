/*
 * JSON for what Linux calls a string. Names and arguments are bytes and JSON is Unicode, so a byte
 * that is not part of well-formed UTF-8 travels as the private-use character U+EF00 + byte. The
 * mapping loses nothing, and leaves ordinary text as it is.
 */
#pragma once

#include "lib/base/strv.h"

#include <jansson.h>

json_t *json_bytes(const char *bytes);
json_t *json_bytes_list(char *const list[]); /* a NULL-ended list, or NULL for none */

/* The way back: a new string, or NULL if `value` is not a string. */
char *json_to_bytes(const json_t *value);
void json_to_strv(const json_t *array, struct strv *list);

/* A member's text, or "" if it has none. Not for paths or arguments, which need json_to_bytes. */
const char *json_word(const json_t *object, const char *key);

/* A stored file: an object with a "version" no newer than `version`. errno is ENOENT if absent. */
int json_read_at(int dir, const char *name, int version, json_t **document);
int json_write_at(int dir, const char *name, const json_t *document); /* all or nothing */

/*
 * Between processes: a document as a file in memory, and back. json_from_file closes `fd`, which
 * may be -1.
 */
int json_file(const json_t *document);
json_t *json_from_file(int fd, size_t limit);

/* Prints for a script: indented, in ASCII so that no terminal obeys it, with a final newline. */
void json_print(FILE *out, const json_t *document);

/* At most `most` of the bytes, as text_print shows them, and then the size of the rest. */
json_t *json_excerpt(const char *bytes, size_t length, size_t most, const char *keep);
