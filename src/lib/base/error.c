#include "lib/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static char message[ERROR_MAX];

void error_set(enum error_form form, const char *format, ...)
{
    int saved = errno;
    char text[ERROR_MAX];
    va_list arguments;

    /* Written aside first: an argument may be the message that this one replaces. */
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    size_t used = strlen(text);
    if (form != ERROR_PLAIN)
        snprintf(text + used, sizeof text - used, ": %.*s", ERROR_MAX / 2,
                 form == ERROR_ERRNO ? strerror(saved) : message);
    memcpy(message, text, sizeof message);
    errno = saved;
}

const char *error_text(void)
{
    return message;
}
