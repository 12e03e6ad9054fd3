#include "policy/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

/* Levenshtein's distance, ignoring case, between the first bytes of two names. */
static size_t distance(const char *typed, const char *known)
{
    enum { NAME_LENGTH_MAX = 40 };
    size_t row[NAME_LENGTH_MAX + 1], length = strnlen(known, NAME_LENGTH_MAX);

    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; typed[i] && i < NAME_LENGTH_MAX; i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= length; j++) {
            size_t replace = diagonal + (tolower((unsigned char)typed[i]) !=
                                         tolower((unsigned char)known[j - 1]));

            diagonal = row[j];
            row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

size_t spelling_distance(const char *typed, const char *known)
{
    bool is_part = strlen(typed) >= 3 && strcasestr(known, typed); /* "memory", "processes" */
    size_t edits = MIN(distance(typed, known), is_part ? 2 : SIZE_MAX);

    return edits <= 1 + strlen(known) / 4 ? edits : SIZE_MAX;
}
