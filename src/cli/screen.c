/* motte screen */
#include "base/error.h"
#include "cli/commands.h"

static int screen_main(const struct arguments *arguments __attribute__((unused)))
{
    return fail("this version does not have it yet");
}

const struct command screen_command = {
    .name = "screen", .usage = "", .summary = "Not built yet.", .main = screen_main};
