/* motte apply */
#include "base/path.h"
#include "base/say.h"
#include "cli/commands.h"
#include "workspace/review.h"

#include <stdint.h>

static int apply_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;
    AUTO_STRV struct strv paths = {0};
    AUTO_FREE char *here = current_workspace();

    if (!here || open_named_run(arguments->words[0], &state, &run) < 0 || run_lock(&run) < 0)
        return -1;
    /* From outside the run's workspace, a relative path can only be meant as the diff shows it. */
    for (size_t i = 1; i < arguments->word_count; i++)
        strv_take(&paths, path_absolute(path_within(here, run.workspace) ? here : run.workspace,
                                        arguments->words[i]));

    bool is_idle = is_idle_last(arguments->words[0], &run);
    struct apply_options options = {paths, flag_value(arguments, "sensitive"),
                                    flag_value(arguments, "force")};
    int status = review_apply(&state, &run, &options) < 0 ? say_error() : 0;
    if (is_idle)
        review_mention_others(&state, &run);
    return status;
}

const struct command apply_command = {
    .name = "apply",
    .usage = "RUN [PATH]... [--sensitive] [--force]",
    .summary = "Make a run's pending changes in its workspace.",
    .details =
        "What conflicts with your own changes, or is sensitive, stays pending. The status is\n"
        "125 after a conflict, or if a PATH was held back. It is safe to run again.\n\n"
        "examples:\n"
        "  motte apply last\n"
        "  motte apply last src/ result.csv\n"
        "  motte apply last .github --sensitive\n",
    .flags = (const struct flag[]){{"sensitive", 0, NULL,
                                    "also take files that your machine would run or obey", NULL},
                                   {"force", 0, NULL, "overwrite what you changed meanwhile", NULL},
                                   {0}},
    .min_words = 1,
    .max_words = SIZE_MAX,
    .main = apply_main,
};
