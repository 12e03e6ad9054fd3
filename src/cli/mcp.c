/* motte mcp */
#include "base/error.h"
#include "cli/commands.h"

static int mcp_main(const struct arguments *arguments __attribute__((unused)))
{
    return fail("this version does not have it yet");
}

const struct command mcp_command = {
    .name = "mcp", .usage = "", .summary = "Not built yet.", .main = mcp_main};
