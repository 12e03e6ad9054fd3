#include "frontends/serve/builds/startup.h"

#include "lib/base/alloc.h"

/* The clients' waitForPort runs `ss -Htuln sport = :PORT`, and few images have that program. */
#define STAND_IN_FOR_SS            \
    "command -v ss >/dev/null || " \
    "ss() { (: <>\"/dev/tcp/localhost/${4#:}\") 2>/dev/null && echo LISTEN; }\n"

/* A login shell's profile may replace PATH. */
static const char script[] =
    "run() { bash -lc 'PATH=$1:$PATH; shift\n'\"$1\" bash \"$PATH\" </dev/null 2>&1; }\n"
    "check_start() {\n"
    "    [ -z \"$start\" ] || kill -0 \"$start\" 2>/dev/null && return\n"
    "    wait \"$start\" && start= && return\n"
    "    echo \"the start command failed with status $?: $(tail -c 500 " STARTUP_LOG ")\" >&2\n"
    "    exit 1\n"
    "}\n"
    "run \"$1\" >" STARTUP_LOG " &\n"
    "start=$!\n"
    "until run \"$2\" >" STARTUP_LOG ".check; do\n"
    "    check_start\n"
    "    [ $SECONDS -lt $3 ] || {\n"
    "        echo \"the ready check still failed after $3 s: $(tail -c 500 " STARTUP_LOG
    ".check)\" >&2\n"
    "        exit 1\n"
    "    }\n"
    "    sleep 0.05\n"
    "done\n"
    "rm " STARTUP_LOG ".check\n"
    "check_start\n";

void startup_add_command(struct strv *argv, const char *start, const char *ready)
{
    strv_split(argv, "/bin/bash -c", " ");
    strv_add(argv, script);
    strv_add(argv, "startup");
    strv_add(argv, start);
    strv_take(argv, xformat(STAND_IN_FOR_SS "%s\n", *ready ? ready : ":"));
    strv_take(argv, xformat("%d", STARTUP_MAX_S));
}
