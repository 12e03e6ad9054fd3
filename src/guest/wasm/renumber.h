/* Copying a module in which one more function is imported, and some others are replaced. */
#pragma once

#include "guest/wasm/binary.h"

enum { REPLACED_MAX = 64 };

struct renumbering {
    uint64_t imports; /* of functions; the new one comes after them */
    uint64_t replaced[REPLACED_MAX];
    size_t count;
    uint64_t first_replacement; /* the others follow it */
};

/* The new number of a function itself, whether or not it is replaced. */
static inline uint64_t renumbered(const struct renumbering *how, uint64_t function)
{
    return function + (function >= how->imports);
}

/* Copies the rest of a section. For SECTION_CODE, that is what follows the count. */
void renumber_section(const struct renumbering *how, enum section id, struct reader *in, FILE *out);
