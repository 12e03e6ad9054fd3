/* motte serve */
#include "base/error.h"
#include "cli/commands.h"

static int serve_main(const struct arguments *arguments __attribute__((unused)))
{
    return fail("this version does not have it yet");
}

const struct command serve_command = {
    .name = "serve", .usage = "", .summary = "Not built yet.", .main = serve_main};
