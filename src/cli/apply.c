/* motte apply */
#include "cli/commands.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/pending.h"

#include <stdint.h>

static int check_flags(const struct arguments *arguments)
{
    bool merges = flag_value(arguments, "merge"), forces = flag_value(arguments, "force");

    if (merges && forces)
        return fail("--merge and --force cannot be used together: --merge keeps both sides of a "
                    "conflict, and --force only the box's");
    if (flag_value(arguments, "branch") &&
        (merges || forces || flag_value(arguments, "ignored") || arguments->word_count > 1))
        return fail("--branch takes all of a run's changes and leaves your files unchanged, so it "
                    "cannot be used with PATH, --ignored, --merge or --force");
    return 0;
}

static int apply_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;
    AUTO_STRV struct strv paths = {0};
    AUTO_FREE char *here = current_workspace();

    if (check_flags(arguments) < 0 || !here ||
        open_named_changes(arguments->words[0], &state, &run) < 0)
        return -1;
    /* From outside the run's workspace, a relative path can only be meant as the diff shows it. */
    for (size_t i = 1; i < arguments->word_count; i++)
        strv_take(&paths, path_absolute(path_within(here, run.workspace) ? here : run.workspace,
                                        arguments->words[i]));

    bool is_idle = is_idle_last(arguments->words[0], &run);
    struct apply_options options = {
        .paths = paths,
        .branch = flag_value(arguments, "branch"),
        .digest = flag_value(arguments, "expect"),
        .sensitive = flag_value(arguments, "sensitive"),
        .ignored = flag_value(arguments, "ignored"),
        .force = flag_value(arguments, "force"),
        .keeps_both = flag_value(arguments, "merge"),
        .is_last = text_is(arguments->words[0], "last"),
    };
    int status = pending_apply(&state, &run, &options) < 0 ? say_error() : 0;
    if (is_idle)
        review_mention_others(&state, &run);
    return status;
}

const struct command apply_command = {
    .name = "apply",
    .usage = "RUN [PATH]... [--sensitive] [--ignored] [--merge | --force] [--branch NAME]",
    .summary = "Apply a run's pending changes to its workspace, either all of them or none.",
    .details =
        "Edits that you made since the run started are merged with the box's. If there is a\n"
        "conflict, nothing is applied and the exit status is 125. Sensitive files are applied\n"
        "only with --sensitive, and files that git ignores only with --ignored. Name one or\n"
        "more paths to apply only those. `motte undo` reverses an apply.\n\n"
        "If the run is still going, this applies the moment that `motte diff` showed, or else\n"
        "the present one. RUN@NAME applies a checkpoint.\n\n"
        "examples:\n"
        "  motte apply last\n"
        "  motte apply last src/ result.csv\n"
        "  motte apply last .github --sensitive\n"
        "  motte apply 3f2a --branch fix-login\n",
    .flags =
        (const struct flag[]){
            {"sensitive", 0, NULL,
             "also apply files that your machine would execute or load as settings"},
            {"ignored", 0, NULL, "also apply files that git ignores"},
            {"merge", 0, NULL,
             "keep both sides of a conflict, with conflict markers or as two files"},
            {"force", 0, NULL, "overwrite your own conflicting edits with the box's version"},
            {"branch", 0, "NAME",
             "commit all changes to a new git branch, and leave your files unchanged"},
            {"expect", 0, "DIGEST",
             "apply nothing unless the changes are those that `motte diff --digest` showed"},
            {0}},
    .min_words = 1,
    .max_words = SIZE_MAX,
    .takes_checkpoint = true,
    .main = apply_main,
};
