#include "guest/wasm/binary.h"

#include "lib/base/alloc.h"

#include <string.h>

enum { MORE = 0x80, DIGIT = 0x7f, DIGIT_BITS = 7, SIGN = 0x40 };

struct reader read_sized(struct reader *bytes)
{
    return read_part(bytes, read_varint(bytes));
}

bool bytes_start_with(const struct reader *bytes, const char *text)
{
    return bytes->left >= strlen(text) && memcmp(bytes->at, text, strlen(text)) == 0;
}

bool bytes_are(const struct reader *bytes, const char *text)
{
    return bytes->left == strlen(text) && bytes_start_with(bytes, text);
}

void skip_value_type(struct reader *bytes)
{
    enum { NULLABLE_REFERENCE = 0x63, REFERENCE = 0x64 };
    uint8_t first = reader_has_more(bytes) ? *bytes->at : 0;

    read_varint(bytes);
    if (first == NULLABLE_REFERENCE || first == REFERENCE)
        read_varint(bytes);
}

void skip_limits(struct reader *bytes)
{
    bool has_maximum = read_byte(bytes) & 1;

    read_varint(bytes);
    if (has_maximum)
        read_varint(bytes);
}

/*
 * An operand is a letter: n a number, b a byte, w four bytes, m an address, t a type, c a handler.
 * After *, a count says how often the next comes; after >, a number picks a row of that prefix.
 */
// clang-format off
static const struct opcode_form {
    uint8_t prefix;
    uint16_t first, last;
    const char *operands;
} forms[] = {
    {0, 0x20, 0x26, "n"},  {0, 0x41, 0x42, "n"},  {0, 0x45, 0xc4, ""},   {0, 0x28, 0x3e, "m"},
    {0, 0x00, 0x01, ""},   {0, 0x02, 0x04, "t"},  {0, 0x05, 0x05, ""},   {0, 0x06, 0x06, "t"},
    {0, 0x07, 0x09, "n"},  {0, 0x0a, 0x0b, ""},   {0, 0x0c, 0x0d, "n"},  {0, 0x0e, 0x0e, "*nn"},
    {0, 0x0f, 0x0f, ""},   {0, 0x10, 0x10, "n"},  {0, 0x11, 0x11, "nn"}, {0, 0x12, 0x12, "n"},
    {0, 0x13, 0x13, "nn"}, {0, 0x14, 0x15, "n"},  {0, 0x18, 0x18, "n"},  {0, 0x19, 0x1b, ""},
    {0, 0x1c, 0x1c, "*t"}, {0, 0x1f, 0x1f, "t*c"}, {0, 0x3f, 0x40, "n"}, {0, 0x43, 0x43, "w"},
    {0, 0x44, 0x44, "ww"}, {0, 0xd0, 0xd0, "n"},  {0, 0xd1, 0xd1, ""},   {0, 0xd2, 0xd2, "n"},
    {0, 0xd3, 0xd4, ""},   {0, 0xd5, 0xd6, "n"},  {0, 0xfc, 0xfe, ">"},
    /* conversions, and memories and tables in bulk */
    {0xfc, 0, 7, ""},      {0xfc, 8, 8, "nn"},    {0xfc, 9, 9, "n"},     {0xfc, 10, 10, "nn"},
    {0xfc, 11, 11, "n"},   {0xfc, 12, 12, "nn"},  {0xfc, 13, 13, "n"},   {0xfc, 14, 14, "nn"},
    {0xfc, 15, 17, "n"},   {0xfc, 19, 22, ""},
    /* vectors */
    {0xfd, 0, 11, "m"},    {0xfd, 12, 13, "wwww"}, {0xfd, 14, 20, ""},   {0xfd, 21, 34, "b"},
    {0xfd, 35, 83, ""},    {0xfd, 84, 91, "mb"},  {0xfd, 92, 93, "m"},   {0xfd, 94, 275, ""},
    /* atomics */
    {0xfe, 0, 2, "m"},     {0xfe, 3, 3, "b"},     {0xfe, 16, 78, "m"},
};
// clang-format on

static void skip_operand(struct reader *code, char letter)
{
    enum { NAMES_MEMORY = 0x40, CATCH_ALL = 2 };

    if (letter == 't') {
        skip_value_type(code);
    } else if (letter == 'b' || letter == 'w') {
        read_part(code, letter == 'b' ? 1 : 4);
    } else {
        if ((letter == 'm' && read_varint(code) & NAMES_MEMORY) ||
            (letter == 'c' && read_byte(code) < CATCH_ALL))
            read_varint(code);
        read_varint(code);
    }
}

static const char *operands_of(uint8_t prefix, uint64_t opcode)
{
    for (const struct opcode_form *form = forms; form < forms + COUNT(forms); form++)
        if (form->prefix == prefix && opcode >= form->first && opcode <= form->last)
            return form->operands;
    return NULL;
}

void skip_operands(struct reader *code, uint8_t opcode)
{
    const char *letter = operands_of(0, opcode);

    if (letter && *letter == '>')
        letter = operands_of(opcode, read_varint(code));
    code->overrun |= !letter;
    for (; letter && *letter; letter++) {
        uint64_t times = *letter == '*' ? (letter++, read_varint(code)) : 1;

        while (times-- && !code->overrun)
            skip_operand(code, *letter);
    }
}

static void put_digits(FILE *out, uint64_t number, uint64_t last_below)
{
    for (; number >= last_below; number >>= DIGIT_BITS)
        putc((int)(number & DIGIT) | MORE, out);
    putc((int)number, out);
}

void put_number(FILE *out, uint64_t number)
{
    put_digits(out, number, MORE);
}

void put_signed(FILE *out, uint32_t number)
{
    put_digits(out, number, SIGN);
}

void put_bytes(FILE *out, struct reader bytes)
{
    if (bytes.left)
        fwrite(bytes.at, 1, bytes.left, out);
}

void put_name(FILE *out, const char *name)
{
    put_number(out, strlen(name));
    fputs(name, out);
}

FILE *sized_begin(struct sized_output *output)
{
    return output->out = allocated(open_memstream(&output->bytes, &output->size));
}

void sized_end(struct sized_output *output, FILE *out)
{
    fclose(output->out);
    put_number(out, output->size);
    fwrite(allocated(output->bytes), 1, output->size, out);
    free(output->bytes);
}
