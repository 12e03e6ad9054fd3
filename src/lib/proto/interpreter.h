/*
 * The code interpreter is a Python program that runs cells on Jupyter kernels in a box. Its source,
 * in src/guest/interpreter/, is sent to the box on first use, so it needs no mount.
 *
 * A client runs INTERPRETER_LAUNCH in the box, and writes `interpreter_sources` and a request to
 * its stdin. A request is one line of JSON, in which `do` is one of these:
 *
 *   execute           code, and perhaps env_vars and either context_id or language
 *   create            perhaps language and cwd
 *   list
 *   restart, delete   context_id
 *
 * The answer is a line with an HTTP status, then a body as in E2B's code interpreter, and then
 * INTERPRETER_END. Unless the status is 200, the body is the reason and no code has run. The body
 * for a cell is a line of JSON for each event. A client that disconnects interrupts its cell.
 *
 * With `as_program`, a cell starts in the directory of the launch, imports edited modules again,
 * and has only text and pictures as results. The `exit_code` of its error is that of a program.
 */
#pragma once

/* The arguments of the command. It imports nothing from the working directory. */
#define INTERPRETER_LAUNCH                                                                \
    "python3", "-c",                                                                      \
        "import sys; sys.path = [path for path in sys.path if path]; import json; "       \
        "sources = json.loads(sys.stdin.buffer.readline()); exec(sources['launch.py']); " \
        "main(sources)"

/*
 * Once the interpreter runs, this file operation passes it a request without starting Python. It
 * exits with ECONNREFUSED if the launch is needed, as it always is in a box without namespaces.
 */
#define INTERPRETER_OP "interpreter"
#define INTERPRETER_ADDRESS "\0motte-interpreter"

#define INTERPRETER_END '\0'

enum { INTERPRETER_STATUS_BYTES = 4 };

extern const char interpreter_sources[]; /* one line */
