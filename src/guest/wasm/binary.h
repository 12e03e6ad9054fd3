/* WebAssembly's binary format, as far as is needed to find the numbers of functions in a module. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define MODULE_MAGIC "\0asm\1\0\0\0"
enum { MODULE_MAGIC_SIZE = 8 };

enum section {
    SECTION_CUSTOM = 0,
    SECTION_TYPES = 1,
    SECTION_IMPORTS = 2,
    SECTION_FUNCTIONS = 3,
    SECTION_GLOBALS = 6,
    SECTION_EXPORTS = 7,
    SECTION_START = 8,
    SECTION_ELEMENTS = 9,
    SECTION_CODE = 10,
};

enum { KIND_FUNCTION, KIND_TABLE, KIND_MEMORY, KIND_GLOBAL, KIND_TAG }; /* of imports and exports */

enum opcode {
    OP_TRAP = 0x00,
    OP_BLOCK = 0x02,
    OP_IF = 0x04,
    OP_END = 0x0b,
    OP_BR_IF = 0x0d,
    OP_RETURN = 0x0f,
    OP_CALL = 0x10,
    OP_RETURN_CALL = 0x12,
    OP_LOCAL_GET = 0x20,
    OP_LOAD = 0x28,
    OP_LOAD_BYTE = 0x2d,
    OP_STORE_BYTE = 0x3a,
    OP_CONST = 0x41,
    OP_CONST_64 = 0x42,
    OP_EQUAL = 0x46,
    OP_UNEQUAL = 0x47,
    OP_BELOW = 0x49,
    OP_AND = 0x71,
    OP_OR = 0x72,
    OP_FUNCTION = 0xd2,
};

/* Past its end a span gives zeroes and is marked, so a parser need only look once, when done. */
struct wasm_span {
    const uint8_t *at, *end;
    bool is_broken;
};

static inline bool span_has_more(const struct wasm_span *span)
{
    return !span->is_broken && span->at < span->end;
}

static inline size_t span_size(const struct wasm_span *span)
{
    return (size_t)(span->end - span->at);
}

uint8_t span_byte(struct wasm_span *span);
uint64_t span_number(struct wasm_span *span); /* LEB128; a signed one is passed over just as well */
struct wasm_span span_take(struct wasm_span *span, uint64_t size);
struct wasm_span span_sized(struct wasm_span *span); /* a size, and then that many bytes */
bool span_starts_with(const struct wasm_span *span, const char *text);
bool span_is(const struct wasm_span *span, const char *text);

void skip_value_type(struct wasm_span *span);
void skip_limits(struct wasm_span *span);

/* Passes over all that follows `opcode` in its instruction. An unknown one breaks the span. */
void skip_operands(struct wasm_span *code, uint8_t opcode);

void put_number(FILE *out, uint64_t number);
void put_signed(FILE *out, uint32_t number);
void put_span(FILE *out, struct wasm_span span);
void put_name(FILE *out, const char *name);

/* Bytes that are gathered first, because their size goes before them. */
struct draft {
    FILE *out;
    char *bytes;
    size_t size;
};

FILE *draft_begin(struct draft *draft);
void draft_put(struct draft *draft, FILE *out);
