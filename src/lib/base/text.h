/* Bytes from a user or a box, made safe to show, and numbers made easy to read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static inline bool text_is(const char *left, const char *right)
{
    return strcmp(left, right) == 0;
}

/* What follows `prefix` in `text`, or NULL if `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);

/* The length of the well-formed UTF-8 character at `bytes`, stored in *code; 0 if there is none. */
size_t text_decode(const char *bytes, size_t length, uint32_t *code);

/*
 * Writes bytes so that a terminal only displays them: control characters, characters that reorder
 * or hide text, and malformed UTF-8 become \n, \x1b, \u202e and the like. The ASCII controls in
 * `keep` pass as they are.
 */
void text_print(FILE *out, const char *bytes, size_t length, const char *keep);

/* The same with no control kept, as a new string. */
char *text_escape(const char *text);

/* A command as one escaped line, with quotes around the words that need them. */
char *text_command(char *const argv[]);

/* "512 B", "1.5 MiB". A struct, so that text_size(n).text can be an argument. */
struct size_text {
    char text[16];
};
struct size_text text_size(uint64_t bytes);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
