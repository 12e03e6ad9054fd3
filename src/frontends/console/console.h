/*
 * `motte console` is a page and two processes.
 *
 *   page/        runs in the person's browser
 *   server.c     is motte-console, which is confined. It parses HTTP, serves the page, and admits
 *                calls (admission.h). It can open no file and start no program.
 *   broker.c     is `motte console` itself, which is not confined and parses no HTTP. It does only
 *                the calls in the table of calls.c, each in a process of its own.
 *
 * A call is POST /api/NAME with a form. The server passes the name, the fields and a pipe to the
 * broker, and copies whatever arrives in that pipe to the browser (answer.h).
 */
#pragma once

#include <stdbool.h>

enum { CONSOLE_CONNECTIONS_MAX = 96, CONSOLE_FORM_MAX = 32 << 10 };

enum console_message {
    CONSOLE_BEGIN = 1, /* to the server. text: "ADDRESS:PORT SECRET PROOF [TICKET]"; the listener */
    CONSOLE_READY,     /* from it, once it is confined */
    CONSOLE_FAILED,    /* text: why */
    CONSOLE_CALL,      /* text: its name; a strings_file of NAME=VALUE, and the pipe */
};

/* Prints the link, and serves until a signal ends it. */
int console_run(bool opens_browser);
