/* motte diff */
#include "cli/commands.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/pending.h"

static int diff_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;
    bool has_digest = flag_value(arguments, "digest");
    struct diff_options options = {
        .stat = flag_value(arguments, "stat"),
        .raw = flag_value(arguments, "raw"),
        .all = flag_value(arguments, "all"),
        .is_last = !has_digest && text_is(arguments->words[0], "last"),
        .is_unread = has_digest,
        .ends_in_digest = has_digest,
    };

    if (open_named_changes(arguments->words[0], &state, &run) < 0)
        return -1;
    if (!run.end)
        say("run %s is still running; this is what it has changed so far", run.id);
    if (pending_diff(&state, &run, &options, stdout) < 0)
        return -1;
    if (run.end && is_idle_last(arguments->words[0], &run))
        review_mention_others(&state, &run);
    return 0;
}

const struct command diff_command = {
    .name = "diff",
    .usage = "RUN [--stat] [--all] [--raw] [--digest]",
    .summary = "Show a run's pending changes: refs, commits and files.",
    .details =
        "RUN is a run id, a prefix of one, or `last`. If the run is still going, this shows\n"
        "what it has changed so far. RUN@NAME shows a checkpoint.\n\n"
        "examples:\n"
        "  motte diff last\n"
        "  motte diff last --stat\n"
        "  motte diff last@before-refactor\n"
        "  motte diff last --raw > changes.patch\n",
    .flags =
        (const struct flag[]){
            {"stat", 0, NULL, "print one line for each change"},
            {"all", 'a', NULL, "also show the files that git ignores"},
            {"raw", 0, NULL, "print only the file changes, unescaped, as a patch for `git apply`"},
            {"digest", 0, NULL, "end with the command that applies exactly these changes"},
            {0}},
    .min_words = 1,
    .max_words = 1,
    .takes_checkpoint = true,
    .main = diff_main,
};
