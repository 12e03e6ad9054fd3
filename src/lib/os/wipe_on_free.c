/*
 * A secret passes through many buffers on its way to the gateway, and a later fork would inherit
 * whatever they left on the heap. So `motte` zeroes all memory that it frees, and has jansson and
 * GMP do the same. The linker's --wrap sends the program's calls of free and realloc here.
 */
#include "lib/base/alloc.h"

#include <gmp.h>
#include <jansson.h>
#include <malloc.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
void __real_free(void *memory);
void __wrap_free(void *memory);
void *__wrap_realloc(void *memory, size_t size);

void __wrap_free(void *memory)
{
    if (memory)
        explicit_bzero(memory, malloc_usable_size(memory));
    __real_free(memory);
}

/* The real one would leave the old bytes behind when it moves them. */
void *__wrap_realloc(void *memory, size_t size)
{
    size_t held = malloc_usable_size(memory);
    void *moved = malloc(size);

    if (!moved || !memory)
        return moved;
    memcpy(moved, memory, held < size ? held : size);
    __wrap_free(memory);
    return moved;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void *gmp_realloc(void *memory, size_t old_size __attribute__((unused)), size_t size)
{
    return allocated(__wrap_realloc(memory, size));
}

static void gmp_free(void *memory, size_t size __attribute__((unused)))
{
    __wrap_free(memory);
}

__attribute__((constructor)) static void wipe_in_libraries(void)
{
    json_set_alloc_funcs(malloc, __wrap_free);
    mp_set_memory_functions(NULL, gmp_realloc, gmp_free);
}
