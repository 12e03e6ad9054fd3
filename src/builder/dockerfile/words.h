/*
 * The words of a Dockerfile: quotes, escapes and variables, as Docker reads them in every
 * instruction but RUN, whose text is the shell's. All of this is pure.
 */
#pragma once

#include "lib/base/strv.h"

enum { EXPANSION_MAX = 1 << 20, EXPANSION_DEPTH_MAX = 32 };

struct scope {
    const struct strv *variables; /* NAME=VALUE; of two with one name, the later counts */
    char escape;
};

/* Splits at the blanks outside quotes. The words keep their quotes and escapes. */
void words_split(const char *text, char escape, struct strv *words);

/* Each gives a new string, or NULL with an error. In a document, quotes are ordinary text. */
char *word_expand(const struct scope *scope, const char *word);
char *document_expand(const struct scope *scope, const char *text);
