/* WebAssembly's binary format, as far as is needed to find the numbers of functions in a module. */
#pragma once

#include "lib/base/buffer.h"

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

/* Numbers are LEB128, for read_varint, which skips a signed one just as well. */
struct reader read_sized(struct reader *bytes); /* a size, and then that many bytes */
bool bytes_start_with(const struct reader *bytes, const char *text);
bool bytes_are(const struct reader *bytes, const char *text);

void skip_value_type(struct reader *bytes);
void skip_limits(struct reader *bytes);

/* Passes over all that follows `opcode` in its instruction. An unknown one spoils the reader. */
void skip_operands(struct reader *code, uint8_t opcode);

void put_number(FILE *out, uint64_t number);
void put_signed(FILE *out, uint32_t number);
void put_bytes(FILE *out, struct reader bytes);
void put_name(FILE *out, const char *name);

/* Bytes that are gathered first, because their size goes before them. */
struct sized_output {
    FILE *out;
    char *bytes;
    size_t size;
};

FILE *sized_begin(struct sized_output *output);
void sized_end(struct sized_output *output, FILE *out);
