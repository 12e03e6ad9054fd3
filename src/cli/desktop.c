/* motte desktop */
#include "base/error.h"
#include "cli/commands.h"

static int desktop_main(const struct arguments *arguments __attribute__((unused)))
{
    return fail("this version does not have it yet");
}

const struct command desktop_command = {
    .name = "desktop", .usage = "", .summary = "Not built yet.", .main = desktop_main};
