#include "lib/base/say.h"

#include "lib/base/error.h"
#include "lib/base/text.h"

#include <stdarg.h>

static bool is_quiet;

void say_set_quiet(bool quiet)
{
    is_quiet = quiet;
}

bool say_is_quiet(void)
{
    return is_quiet;
}

PRINTF(2, 0) static void print_line(const char *prefix, const char *format, va_list arguments)
{
    char *line;

    if (vasprintf(&line, format, arguments) < 0)
        return;
    AUTO_FREE char *escaped = text_escape(line);
    fprintf(stderr, "%s%s\n", prefix, escaped);
    free(line);
}

#define PRINT_LINE(wanted, prefix, format)         \
    do {                                           \
        va_list arguments;                         \
        va_start(arguments, format);               \
        if (wanted)                                \
            print_line(prefix, format, arguments); \
        va_end(arguments);                         \
    } while (0)

void say(const char *format, ...)
{
    PRINT_LINE(!is_quiet, "motte: ", format);
}

void say_detail(const char *format, ...)
{
    PRINT_LINE(!is_quiet, "  ", format);
}

void say_problem(const char *format, ...)
{
    PRINT_LINE(true, "motte: ", format);
}

int say_error(void)
{
    say_problem("%s", error_text());
    return EXIT_ERROR;
}
