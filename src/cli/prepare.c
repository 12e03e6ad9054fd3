/* motte prepare */
#include "base/error.h"
#include "cli/commands.h"

static int prepare_main(const struct arguments *arguments __attribute__((unused)))
{
    return fail("this version of motte does not have it");
}

const struct command prepare_command = {
    .name = "prepare",
    .usage = "",
    .summary = "Not in this version.",
    .details = "examples:\n  motte prepare\n",
    .flags = (const struct flag[]){{0}},
    .main = prepare_main,
};
