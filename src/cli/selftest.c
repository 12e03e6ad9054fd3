/* motte selftest */
#include "base/error.h"
#include "cli/commands.h"

static int selftest_main(const struct arguments *arguments __attribute__((unused)))
{
    return fail("this version of motte does not have it");
}

const struct command selftest_command = {
    .name = "selftest",
    .usage = "",
    .summary = "Not in this version.",
    .details = "examples:\n  motte selftest\n",
    .flags = (const struct flag[]){{0}},
    .main = selftest_main,
};
