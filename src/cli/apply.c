/* motte apply */
#include "cli/commands.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/review/review.h"

#include <stdint.h>

static int check_flags(const struct arguments *arguments)
{
    bool merges = flag_value(arguments, "merge"), forces = flag_value(arguments, "force");

    if (merges && forces)
        return fail("--merge keeps both sides, and --force only the box's; choose one");
    if (flag_value(arguments, "branch") &&
        (merges || forces || flag_value(arguments, "ignored") || arguments->word_count > 1))
        return fail("--branch takes all of a run's work and changes no file of yours, so it goes "
                    "with no PATH, --ignored, --merge or --force");
    return 0;
}

static int apply_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;
    AUTO_STRV struct strv paths = {0};
    AUTO_FREE char *here = current_workspace();

    if (check_flags(arguments) < 0 || !here ||
        open_named_run(arguments->words[0], &state, &run) < 0 || run_lock(&run) < 0)
        return -1;
    /* From outside the run's workspace, a relative path can only be meant as the diff shows it. */
    for (size_t i = 1; i < arguments->word_count; i++)
        strv_take(&paths, path_absolute(path_within(here, run.workspace) ? here : run.workspace,
                                        arguments->words[i]));

    bool is_idle = is_idle_last(arguments->words[0], &run);
    struct apply_options options = {
        .paths = paths,
        .branch = flag_value(arguments, "branch"),
        .sensitive = flag_value(arguments, "sensitive"),
        .ignored = flag_value(arguments, "ignored"),
        .force = flag_value(arguments, "force"),
        .keeps_both = flag_value(arguments, "merge"),
        .is_last = text_is(arguments->words[0], "last"),
    };
    int status = review_apply(&state, &run, &options) < 0 ? say_error() : 0;
    if (is_idle)
        review_mention_others(&state, &run);
    return status;
}

const struct command apply_command = {
    .name = "apply",
    .usage = "RUN [PATH]... [--sensitive] [--ignored] [--merge | --force] [--branch NAME]",
    .summary = "Make a run's pending changes in its workspace, all or none.",
    .details =
        "What you changed meanwhile is merged in. After a conflict nothing is applied, and the\n"
        "status is 125. Sensitive files, and those that git ignores, wait for their flags.\n"
        "`motte undo` takes an apply back.\n\n"
        "examples:\n"
        "  motte apply last\n"
        "  motte apply last src/ result.csv\n"
        "  motte apply last .github --sensitive\n"
        "  motte apply 3f2a --branch fix-login\n",
    .flags =
        (const struct flag[]){
            {"sensitive", 0, NULL, "also take files that your machine would run or obey"},
            {"ignored", 0, NULL, "also take files that git ignores"},
            {"merge", 0, NULL, "keep both sides of a conflict, with markers or as two files"},
            {"force", 0, NULL, "overwrite what you changed meanwhile"},
            {"branch", 0, "NAME",
             "put all of the work on a new branch, and leave your files alone"},
            {0}},
    .min_words = 1,
    .max_words = SIZE_MAX,
    .main = apply_main,
};
