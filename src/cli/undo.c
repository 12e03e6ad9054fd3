/* motte undo */
#include "cli/commands.h"
#include "workspace/pending.h"

static int find_latest(struct state *state, struct run *run)
{
    AUTO_FREE char *here = current_workspace();

    if (!here || state_open(state) < 0)
        return -1;

    AUTO_FREE char *workspace = run_workspace_around(state, here);
    return pending_find_applied(state, workspace, run);
}

static int undo_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;

    if ((arguments->word_count ? open_named_changes(arguments->words[0], &state, &run)
                               : find_latest(&state, &run)) < 0)
        return -1;
    return pending_undo(&state, &run, flag_value(arguments, "merge"));
}

const struct command undo_command = {
    .name = "undo",
    .usage = "[RUN] [--merge]",
    .summary = "Undo the most recent apply, or the most recent apply of the given run.",
    .details =
        "Files, git refs, the index and the stash are restored, and the run's changes become\n"
        "pending again. Work that you have done since the apply is kept. If that is not\n"
        "possible, nothing is undone and the exit status is 125. For a run with\n"
        "`inputs: live`, it takes back all that the run has changed.\n\n"
        "examples:\n"
        "  motte undo\n"
        "  motte undo 3f2a\n",
    .flags =
        (const struct flag[]){
            {"merge", 0, NULL,
             "of a live run, take back what can be, and mark the conflicts with your work"},
            {0}},
    .max_words = 1,
    .takes_checkpoint = true,
    .main = undo_main,
};
