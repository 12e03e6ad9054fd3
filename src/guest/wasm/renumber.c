#include "guest/wasm/renumber.h"

/* Bytes are copied late, when a number among them changes or the end has come. */
struct module_copy {
    const struct renumbering *how;
    struct reader *in;
    FILE *out;
    struct reader pending; /* from the first byte that is not yet copied */
};

static void copy_pending(struct module_copy *copy)
{
    put_bytes(copy->out, (struct reader){copy->pending.at, copy->pending.left - copy->in->left});
    copy->pending = *copy->in;
}

static void function(struct module_copy *copy)
{
    const struct renumbering *how = copy->how;
    size_t i = 0;

    copy_pending(copy);

    uint64_t old = read_varint(copy->in);
    while (i < how->count && how->replaced[i] != old)
        i++;
    put_number(copy->out, i < how->count ? how->first_replacement + i : renumbered(how, old));
    copy->pending = *copy->in;
}

static uint8_t instruction(struct module_copy *copy)
{
    uint8_t opcode = read_byte(copy->in);

    if (opcode == OP_CALL || opcode == OP_RETURN_CALL || opcode == OP_FUNCTION)
        function(copy);
    else
        skip_operands(copy->in, opcode);
    return opcode;
}

static void expression(struct module_copy *copy)
{
    while (!copy->in->overrun && instruction(copy) != OP_END)
        continue;
}

static void each(struct module_copy *copy, void (*item)(struct module_copy *))
{
    for (uint64_t left = read_varint(copy->in); left && !copy->in->overrun; left--)
        item(copy);
}

static void global(struct module_copy *copy)
{
    skip_value_type(copy->in);
    read_byte(copy->in);
    expression(copy);
}

static void export(struct module_copy *copy)
{
    read_sized(copy->in);
    if (read_byte(copy->in) == KIND_FUNCTION)
        function(copy);
    else
        read_varint(copy->in);
}

static void element(struct module_copy *copy)
{
    enum { PASSIVE = 1, NAMES_TABLE = 2, HAS_EXPRESSIONS = 4 };
    uint64_t form = read_varint(copy->in);

    if ((form & (PASSIVE | NAMES_TABLE)) == NAMES_TABLE)
        read_varint(copy->in);
    if (!(form & PASSIVE))
        expression(copy);
    if (form & (PASSIVE | NAMES_TABLE))
        skip_value_type(copy->in);
    each(copy, form & HAS_EXPRESSIONS ? expression : function);
}

static void locals(struct module_copy *copy)
{
    read_varint(copy->in);
    skip_value_type(copy->in);
}

static void body(struct module_copy *copy)
{
    each(copy, locals);
    while (reader_has_more(copy->in))
        instruction(copy);
}

static void name(struct module_copy *copy)
{
    function(copy);
    read_sized(copy->in);
}

static void names(struct module_copy *copy)
{
    const struct renumbering *how = copy->how, unreplaced = {how->imports};

    copy->how = &unreplaced;
    each(copy, name);
    copy->how = how;
}

static void sized(struct module_copy *outer, void (*content)(struct module_copy *))
{
    copy_pending(outer);

    struct reader in = read_sized(outer->in);
    struct sized_output output;
    struct module_copy copy = {outer->how, &in, sized_begin(&output), in};

    content(&copy);
    copy_pending(&copy);
    sized_end(&output, outer->out);
    outer->pending = *outer->in;
    outer->in->overrun |= in.overrun;
}

/* The names of functions are what a trap prints. */
static void custom(struct module_copy *copy)
{
    enum { FUNCTION_NAMES = 1 };
    struct reader title = read_sized(copy->in);

    while (bytes_are(&title, "name") && reader_has_more(copy->in))
        if (read_byte(copy->in) == FUNCTION_NAMES)
            sized(copy, names);
        else
            read_sized(copy->in);
}

void renumber_section(const struct renumbering *how, enum section id, struct reader *in, FILE *out)
{
    struct module_copy copy = {how, in, out, *in};

    if (id == SECTION_CUSTOM)
        custom(&copy);
    if (id == SECTION_GLOBALS)
        each(&copy, global);
    if (id == SECTION_EXPORTS)
        each(&copy, export);
    if (id == SECTION_START)
        function(&copy);
    if (id == SECTION_ELEMENTS)
        each(&copy, element);
    while (id == SECTION_CODE && reader_has_more(in))
        sized(&copy, body);
    put_bytes(out, copy.pending);
}
