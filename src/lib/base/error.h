/*
 * Errors. A function that can fail returns -1 and leaves a message that says what failed, on what,
 * and what to do next. Callers may put context in front; only the top of the program prints it.
 * All of these keep errno.
 */
#pragma once

#include "lib/base/scope.h"

/* The exit statuses that are motte's own. */
enum {
    EXIT_TIMEOUT = 124,
    EXIT_ERROR = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
};

enum { ERROR_MAX = 4096 };

enum error_form { ERROR_PLAIN, ERROR_ERRNO, ERROR_CONTEXT };
void error_set(enum error_form form, const char *format, ...) PRINTF(2, 3);
const char *error_text(void);

/* Macros, so that the compiler and the analyser see the -1. */
#define fail(...) (error_set(ERROR_PLAIN, __VA_ARGS__), -1)           /* "message" */
#define fail_errno(...) (error_set(ERROR_ERRNO, __VA_ARGS__), -1)     /* "message: strerror" */
#define fail_context(...) (error_set(ERROR_CONTEXT, __VA_ARGS__), -1) /* "message: earlier one" */

/*
 * For a function that keeps -1 for what must end the run: only this request fails, and it returns
 * 1.
 */
#define fail_softly(...) (error_set(ERROR_PLAIN, __VA_ARGS__), 1)
#define fail_softly_errno(...) (error_set(ERROR_ERRNO, __VA_ARGS__), 1)

/* The exit status that a shell gives when an exec fails with this errno. */
static inline int exit_status_of_exec(int error)
{
    return error == ENOENT || error == ENOTDIR ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
