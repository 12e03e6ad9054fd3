/* Output of any length, cut down to its start and its end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CLIP_HALF = 12 << 10 };

/* All zeroes is empty. */
struct clip {
    char head[CLIP_HALF], tail[CLIP_HALF]; /* the second is a ring */
    uint64_t total;
};

void clip_add(struct clip *clip, const char *bytes, size_t length);

/*
 * A new string of valid UTF-8, escaped as by text_print but for line ends and tabs. Where bytes
 * were left out, a line says how many; so does `*omitted`.
 */
char *clip_text(const struct clip *clip, uint64_t *omitted);

/* How much of `bytes` is left without a last character that was cut short. */
size_t clip_whole_characters(const char *bytes, size_t length);
