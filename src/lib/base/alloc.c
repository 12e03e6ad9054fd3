#include "lib/base/alloc.h"

#include "lib/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void *allocated(void *pointer)
{
    if (!pointer) {
        fputs("motte: out of memory\n", stderr);
        _exit(EXIT_ERROR);
    }
    return pointer;
}

void *xalloc(size_t size)
{
    return allocated(calloc(1, size ? size : 1));
}

char *xstrdup(const char *text)
{
    return allocated(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
    return allocated(strndup(text, length));
}

char *xformat(const char *format, ...)
{
    char *text;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return allocated(length < 0 ? NULL : text);
}

void *xgrow(void *array, size_t count, size_t size)
{
    /* The capacity is the next power of two, so nobody has to store it. */
    if (count & (count - 1))
        return array;
    return allocated(reallocarray(array, count ? 2 * count : 1, size));
}
