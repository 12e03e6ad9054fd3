/* What the parts of motte-probe share. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/types.h>

/* Set in a box whose resolver is the gateway. Without it no name is looked up. */
#define PROBE_MAY_RESOLVE "MOTTE_PROBE_MAY_RESOLVE"

enum { PROBE_TEXT_MAX = 4096, PIECE_MAX = 1024 };

/* Each returns whether it succeeded. */
struct step {
    const char *verb;
    bool (*take)(const char *argument);
    bool (*take_rest)(char **words); /* in place of `take` */
};

/* The last of each has no verb. WASI has no calls for Linux's. */
extern const struct step network_steps[], linux_steps[];

/* The text that goes with an answer. If a step fails and leaves none, it is errno's. */
extern char answer_text[PROBE_TEXT_MAX];

/* Reads to the end, as one line, and closes `fd`. */
bool read_answer_text(int fd, ssize_t (*reader)(int, void *, size_t));

static inline int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

/* Up to PIECE_MAX bytes travel in a line. */
static inline void to_hex(const uint8_t *bytes, size_t length, char *hex)
{
    for (size_t i = 0; i < length; i++)
        sprintf(hex + 2 * i, "%02x", bytes[i]);
}

static inline size_t from_hex(const char *hex, uint8_t bytes[PIECE_MAX])
{
    size_t length = 0;

    for (; length < PIECE_MAX && hex[0] && hex[1]; hex += 2)
        bytes[length++] = (uint8_t)strtoul((char[]){hex[0], hex[1], '\0'}, NULL, 16);
    return length;
}
