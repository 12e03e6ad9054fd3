/* motte discard */
#include "cli/commands.h"
#include "workspace/review.h"

static int discard_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;

    if (open_named_run(arguments->words[0], &state, &run) < 0 || run_lock(&run) < 0)
        return -1;
    return review_discard(&state, &run);
}

const struct command discard_command = {
    .name = "discard",
    .usage = "RUN",
    .summary = "Drop a run's pending changes. Its record stays.",
    .details = "examples:\n"
               "  motte discard last\n",
    .min_words = 1,
    .max_words = 1,
    .main = discard_main,
};
