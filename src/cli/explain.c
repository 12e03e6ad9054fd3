/* motte explain */
#include "base/error.h"
#include "cli/commands.h"

static int explain_main(const struct arguments *arguments __attribute__((unused)))
{
    return fail("this version of motte does not have it");
}

const struct command explain_command = {
    .name = "explain",
    .usage = "",
    .summary = "Not in this version.",
    .details = "examples:\n  motte explain\n",
    .flags = (const struct flag[]){{0}},
    .main = explain_main,
};
