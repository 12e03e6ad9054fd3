/*
 * WASI has no working directory: a module's C library looks for "notes.txt" and "/notes.txt" alike
 * beneath the last folder that the runtime has opened for it. In wasmer that is a root in memory,
 * where a file that the module writes is silently lost.
 *
 * So the module gains a few functions. One opens the working directory before `_start`. The others
 * stand in for the imports that take a path, and choose one of the two folders by that path. This
 * is a convenience, and guards nothing: the module could do the same by itself.
 */
#include "guest/wasm/directory.h"

#include "guest/wasm/renumber.h"
#include "lib/base/error.h"

#include <string.h>

#define WASI "wasi_snapshot_preview1"

/* wasmer opens 3 to 5, and then hands out the lowest that is free. */
enum { VIRTUAL_ROOT_FD = 3, ROOT_FD = 5, DIRECTORY_FD = 6 };
enum { FUNCTION = 0x60, I32 = 0x7f, I64 = 0x7e, TYPE_NONE = 0x40 };

// clang-format off
enum { CHOOSER_TYPE, OPEN_TYPE, START_TYPE, NEW_TYPES };
static const uint8_t new_types[] = {
    FUNCTION, 3, I32, I32, I32, 1, I32,
    FUNCTION, 9, I32, I32, I32, I32, I32, I64, I64, I32, I32, 1, I32,
    FUNCTION, 0, 0,
};
// clang-format on

/* A letter for each parameter: f a folder, p the address of its path, whose length follows. */
static const struct {
    const char *name, *parameters;
} path_calls[] = {
    {"path_create_directory", "fp."}, {"path_filestat_get", "f.p.."},
    {"path_link", "f.p.fp."},         {"path_filestat_set_times", "f.p...."},
    {"path_open", "f.p......"},       {"path_readlink", "fp...."},
    {"path_remove_directory", "fp."}, {"path_rename", "fp.fp."},
    {"path_symlink", "..fp."},        {"path_unlink_file", "fp."},
};

/* After the module's own functions come the chooser and the replacements, that of `_start` last. */
struct rewrite {
    const struct directory *directory;
    struct renumbering how;
    struct replacement {
        uint64_t type;
        const char *parameters; /* NULL for `_start` */
    } replacements[REPLACED_MAX];
    uint64_t types, functions; /* how many the module has of its own */
    bool is_wasix, has_start;
};

static void put(FILE *out, enum opcode opcode, uint64_t operand)
{
    putc((int)opcode, out);
    put_number(out, operand);
}

static void put_constant(FILE *out, enum opcode opcode, size_t number)
{
    putc((int)opcode, out);
    put_signed(out, (uint32_t)number);
}

static void put_access(FILE *out, enum opcode opcode, size_t offset)
{
    put(out, opcode, 0); /* the alignment */
    put_number(out, offset);
}

static void replace(struct rewrite *change, uint64_t function, struct replacement replacement)
{
    change->replacements[change->how.count] = replacement;
    change->how.replaced[change->how.count++] = function;
}

static void note_function(struct rewrite *change, struct reader *from, struct reader *name,
                          uint64_t type)
{
    change->is_wasix |= bytes_start_with(from, "wasix_") &&
                        (bytes_are(name, "getcwd") || bytes_are(name, "path_open2"));
    for (size_t i = 0; i < COUNT(path_calls) && change->how.count < REPLACED_MAX - 1; i++)
        if (bytes_are(from, WASI) && bytes_are(name, path_calls[i].name))
            replace(change, change->how.imports,
                    (struct replacement){type, path_calls[i].parameters});
    change->how.imports++;
}

static void read_imports(struct rewrite *change, struct reader *section)
{
    for (uint64_t left = read_varint(section); left && !section->overrun; left--) {
        struct reader from = read_sized(section), name = read_sized(section);
        uint8_t kind = read_byte(section);

        section->overrun |= kind > KIND_TAG;
        if (kind == KIND_FUNCTION)
            note_function(change, &from, &name, read_varint(section));
        if (kind == KIND_TABLE || kind == KIND_GLOBAL || kind == KIND_TAG)
            skip_value_type(section);
        if (kind == KIND_TABLE || kind == KIND_MEMORY)
            skip_limits(section);
        if (kind == KIND_GLOBAL || kind == KIND_TAG)
            read_varint(section);
    }
}

static void read_exports(struct rewrite *change, struct reader *section)
{
    for (uint64_t left = read_varint(section); left && !section->overrun; left--) {
        struct reader name = read_sized(section);
        uint8_t kind = read_byte(section);
        uint64_t number = read_varint(section);

        if (kind == KIND_FUNCTION && bytes_are(&name, "_start") && !change->has_start) {
            replace(change, number, (struct replacement){change->types + START_TYPE});
            change->has_start = true;
        }
    }
}

static bool scan_module(struct rewrite *change, struct reader module)
{
    read_part(&module, MODULE_MAGIC_SIZE);
    while (reader_has_more(&module)) {
        uint8_t id = read_byte(&module);
        struct reader section = read_sized(&module);

        if (id == SECTION_TYPES)
            change->types = read_varint(&section);
        if (id == SECTION_IMPORTS)
            read_imports(change, &section);
        if (id == SECTION_FUNCTIONS)
            change->functions = read_varint(&section);
        if (id == SECTION_EXPORTS)
            read_exports(change, &section);
        module.overrun |= section.overrun;
    }
    change->how.first_replacement = change->how.imports + 1 + change->functions + 1;
    return !module.overrun;
}

/* The chooser's parameters. */
enum { FOLDER, PATH, LENGTH };

static void put_comparison(FILE *out, unsigned parameter, enum opcode how, size_t number)
{
    put(out, OP_LOCAL_GET, parameter);
    put_constant(out, OP_CONST, number);
    putc((int)how, out);
}

static void put_byte_comparison(FILE *out, size_t offset, enum opcode how, char byte)
{
    put(out, OP_LOCAL_GET, PATH);
    put_access(out, OP_LOAD_BYTE, offset);
    put_constant(out, OP_CONST, (uint8_t)byte);
    putc((int)how, out);
}

/* Leaves the chooser's outer block if the path is `root` or lies beneath it. */
static void put_match(FILE *out, const char *root)
{
    size_t length = strlen(root);

    put(out, OP_BLOCK, TYPE_NONE);
    put_comparison(out, LENGTH, OP_BELOW, length);
    put(out, OP_BR_IF, 0);
    for (size_t i = 0; i < length; i++) {
        put_byte_comparison(out, i, OP_UNEQUAL, root[i]);
        put(out, OP_BR_IF, 0);
    }
    put_comparison(out, LENGTH, OP_EQUAL, length);
    put(out, OP_BR_IF, 1);
    put_byte_comparison(out, length, OP_EQUAL, '/');
    put(out, OP_BR_IF, 1);
    putc(OP_END, out);
}

/* Returns the folder to use. By then the library has taken off any first slash. */
static void put_chooser(FILE *out, const struct strv *roots)
{
    put(out, OP_BLOCK, TYPE_NONE);
    put_comparison(out, FOLDER, OP_UNEQUAL, ROOT_FD);
    put_comparison(out, FOLDER, OP_UNEQUAL, VIRTUAL_ROOT_FD);
    putc(OP_AND, out);
    put(out, OP_BR_IF, 0);
    STRV_FOREACH (root, roots)
        put_match(out, root + 1);
    put_constant(out, OP_CONST, DIRECTORY_FD);
    putc(OP_RETURN, out);
    putc(OP_END, out);
    put(out, OP_LOCAL_GET, FOLDER);
}

static void put_arguments(FILE *out, const char *parameters, uint64_t chooser)
{
    for (size_t i = 0; parameters[i]; i++) {
        size_t path = i + strcspn(parameters + i, "p");

        put(out, OP_LOCAL_GET, i);
        if (parameters[i] != 'f')
            continue;
        put(out, OP_LOCAL_GET, path);
        put(out, OP_LOCAL_GET, path + 1);
        put(out, OP_CALL, chooser);
    }
}

/* Opens the folder named at address 0, and traps unless that gives DIRECTORY_FD. */
static void put_open(FILE *out, size_t length, uint64_t path_open)
{
    enum {
        AS_FOLDER = 2,
        ALL_RIGHTS = (1 << 29) - 1,
        TO_WRITE = 1 << 0 | 1 << 6 | 1 << 8 | 1 << 22
    };
    const size_t arguments[] = {ROOT_FD,    0, 0, length, AS_FOLDER, ALL_RIGHTS & ~TO_WRITE,
                                ALL_RIGHTS, 0, 0};

    for (size_t i = 0; i < COUNT(arguments); i++)
        put_constant(out, arguments[i] > UINT16_MAX ? OP_CONST_64 : OP_CONST, arguments[i]);
    put(out, OP_CALL, path_open);
    put_constant(out, OP_CONST, 0);
    put_access(out, OP_LOAD, 0);
    put_constant(out, OP_CONST, DIRECTORY_FD);
    putc(OP_UNEQUAL, out);
    putc(OP_OR, out);
    put(out, OP_IF, TYPE_NONE);
    putc(OP_TRAP, out);
    putc(OP_END, out);
}

/* No memory is known to be free. So the first bytes are borrowed, and wait on the stack. */
static void put_opener(FILE *out, const char *path, uint64_t path_open)
{
    size_t length = strlen(path), borrowed = length + sizeof(uint32_t);

    for (size_t i = 0; i < borrowed; i++) {
        for (int address = 0; address < 2; address++)
            put_constant(out, OP_CONST, i);
        put_access(out, OP_LOAD_BYTE, 0);
        put_constant(out, OP_CONST, i);
        put_constant(out, OP_CONST, i < length ? (uint8_t)path[i] : 0);
        put_access(out, OP_STORE_BYTE, 0);
    }
    put_open(out, length, path_open);
    for (size_t i = 0; i < borrowed; i++)
        put_access(out, OP_STORE_BYTE, 0);
}

/* Number 0 is the chooser. */
static void put_function(const struct rewrite *change, size_t number, FILE *section)
{
    const struct renumbering *how = &change->how;
    struct sized_output body;
    FILE *out = sized_begin(&body);

    put_number(out, 0); /* locals */
    if (!number)
        put_chooser(out, &change->directory->roots);
    else if (change->replacements[number - 1].parameters)
        put_arguments(out, change->replacements[number - 1].parameters, how->first_replacement - 1);
    else
        put_opener(out, change->directory->path + 1, how->imports);
    if (number)
        put(out, OP_CALL, renumbered(how, how->replaced[number - 1]));
    putc(OP_END, out);
    sized_end(&body, section);
}

static void put_additions(const struct rewrite *change, enum section id, FILE *out)
{
    size_t functions = 1 + change->how.count;

    if (id == SECTION_TYPES)
        fwrite(new_types, 1, sizeof new_types, out);
    if (id == SECTION_IMPORTS) {
        put_name(out, WASI);
        put_name(out, "path_open");
        putc(KIND_FUNCTION, out);
        put_number(out, change->types + OPEN_TYPE);
    }
    for (size_t i = 0; id == SECTION_FUNCTIONS && i < functions; i++)
        put_number(out, i ? change->replacements[i - 1].type : change->types + CHOOSER_TYPE);
    for (size_t i = 0; id == SECTION_CODE && i < functions; i++)
        put_function(change, i, out);
}

static bool put_section(const struct rewrite *change, struct reader *module, FILE *out)
{
    const size_t additions[UINT8_MAX + 1] = {
        [SECTION_TYPES] = NEW_TYPES,
        [SECTION_IMPORTS] = 1,
        [SECTION_FUNCTIONS] = 1 + change->how.count,
        [SECTION_CODE] = 1 + change->how.count,
    };
    uint8_t id = read_byte(module);
    struct reader section = read_sized(module);
    struct sized_output output;

    sized_begin(&output);
    if (additions[id])
        put_number(output.out, read_varint(&section) + additions[id]);
    renumber_section(&change->how, id, &section, output.out);
    put_additions(change, id, output.out);
    putc(id, out);
    sized_end(&output, out);
    return !section.overrun;
}

bool directory_is_asked_for(struct reader module)
{
    struct rewrite change = {0};

    return scan_module(&change, module) && change.is_wasix;
}

int directory_give(struct reader module, const struct directory *directory, FILE *out)
{
    struct rewrite change = {directory};

    if (!scan_module(&change, module))
        return fail("it is damaged or truncated");
    if (!directory->path || !change.has_start || change.how.count == 1) {
        put_bytes(out, module);
        return 0;
    }
    put_bytes(out, read_part(&module, MODULE_MAGIC_SIZE));
    while (reader_has_more(&module))
        if (!put_section(&change, &module, out))
            return fail("it is damaged, or has an instruction that motte does not know");
    return 0;
}
