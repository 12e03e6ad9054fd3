/* The differences between two texts, line by line, as the hunks of a unified diff. Pure. */
#pragma once

#include <stddef.h>

struct text {
    char *bytes;
    size_t length;
};

/* Gets each line without its newline. `sign` is ' ', '-' or '+', or 0 if the line has none. */
typedef void hunk_printer(void *context, char sign, const char *line, size_t length);

void hunks_print(struct text before, struct text after, hunk_printer *print, void *context);
