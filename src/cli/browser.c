/* motte browser */
#include "base/error.h"
#include "cli/commands.h"

static int browser_main(const struct arguments *arguments __attribute__((unused)))
{
    return fail("this version does not have it yet");
}

const struct command browser_command = {
    .name = "browser", .usage = "", .summary = "Not built yet.", .main = browser_main};
