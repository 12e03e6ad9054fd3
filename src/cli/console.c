/* motte console */
#include "frontends/console/console.h"
#include "cli/commands.h"

static int console_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;

    if (state_open(&state) < 0)
        return -1;
    setenv("MOTTE_STATE_DIR", state.path, true); /* it may have been relative, and calls run in / */
    state_close(&state);
    return console_run(!flag_value(arguments, "no-open"));
}

const struct command console_command = {
    .name = "console",
    .usage = "[--no-open]",
    .summary = "Open one page in your browser to watch, approve and review all of your runs.",
    .details = "It prints a link, and runs until you press Ctrl-C. Only the holder of that link\n"
               "gets in, and only from this machine.\n\n"
               "examples:\n"
               "  motte console\n",
    .flags = (const struct flag[]){{"no-open", 0, NULL, "only print the link"}, {0}},
    .main = console_main,
};
