#include "lib/base/say.h"

#include "lib/base/error.h"
#include "lib/base/text.h"

#include <stdarg.h>

enum { HISTORY_MAX = 8 };

static bool is_quiet;
static struct strv history;

void say_set_quiet(bool quiet)
{
    is_quiet = quiet;
}

bool say_is_quiet(void)
{
    return is_quiet;
}

PRINTF(3, 0)
static void print_line(const char *prefix, bool is_kept, const char *format, va_list arguments)
{
    char *line;

    if (vasprintf(&line, format, arguments) < 0)
        return;
    AUTO_FREE char *escaped = text_escape(line);
    fprintf(stderr, "%s%s\n", prefix, escaped);
    if (is_kept && history.count < HISTORY_MAX)
        strv_add(&history, line);
    free(line);
}

#define PRINT_LINE(wanted, prefix, is_kept, format)         \
    do {                                                    \
        va_list arguments;                                  \
        va_start(arguments, format);                        \
        if (wanted)                                         \
            print_line(prefix, is_kept, format, arguments); \
        va_end(arguments);                                  \
    } while (0)

void say(const char *format, ...)
{
    PRINT_LINE(!is_quiet, "motte: ", true, format);
}

void say_detail(const char *format, ...)
{
    PRINT_LINE(!is_quiet, "  ", false, format);
}

void say_problem(const char *format, ...)
{
    PRINT_LINE(true, "motte: ", true, format);
}

void say_progress(const char *format, ...)
{
    PRINT_LINE(!is_quiet, "motte: ", false, format);
}

struct strv say_take_history(void)
{
    struct strv taken = history;

    history = (struct strv){0};
    return taken;
}

int say_error(void)
{
    say_problem("%s", error_text());
    return EXIT_ERROR;
}
