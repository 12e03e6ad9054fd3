/* motte discard */
#include "cli/commands.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "state/saved.h"
#include "supervisor/conclude.h"
#include "workspace/pending.h"
#include "workspace/workspace.h"

#include <stdint.h>

static int discard_named(const char *name)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;

    /* Changes that cannot be collected can still be dropped. */
    if ((open_named_run(name, &state, &run) < 0 && (run.fd < 0 || run.end)) || run_lock(&run) < 0)
        return -1;

    bool is_idle = is_idle_last(name, &run);
    if (pending_discard(&state, &run) < 0)
        return -1;
    if (run_recover(&state, &run) < 0)
        return -1;
    if (is_idle)
        review_mention_others(&state, &run);
    return 0;
}

/* Runs that are still going are left alone, and so are those from which a paused box goes on. */
static int list_pending(struct strv *names)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_STRV struct strv ids = {0}, paused = {0};
    AUTO_FREE char *here = current_workspace();

    if (!here || state_open(&state) < 0 || workspace_open_runs(&state, here, &ids) < 0)
        return -1;
    saved_list_values(state.fd, "boxes", "run", &paused);
    STRV_FOREACH (id, &ids) {
        AUTO_RUN struct run run = RUN_CLOSED;

        if (strv_has(&paused, id))
            say("run %s is left as it is, because a paused box goes on from it", id);
        else if (run_open(&state, id, &run) < 0 || run_recover(&state, &run) < 0 || run.end)
            strv_add(names, id);
    }
    if (!names->count)
        say("no run of %s has pending changes", here);
    return 0;
}

static int discard_main(const struct arguments *arguments)
{
    AUTO_STRV struct strv names = {0};
    bool all = flag_value(arguments, "all");
    int status = 0;

    if (all == (arguments->word_count > 0))
        return fail("name the runs to discard, or give --all alone; `motte runs` lists them");
    if (all && list_pending(&names) < 0)
        return -1;
    for (size_t i = 0; i < arguments->word_count; i++)
        strv_add(&names, arguments->words[i]);
    STRV_FOREACH (name, &names)
        if (discard_named(name) < 0)
            status = say_error();
    return status;
}

const struct command discard_command = {
    .name = "discard",
    .usage = "RUN... | --all",
    .summary = "Discard the pending changes of one or more runs. Their records are kept.",
    .details = "examples:\n"
               "  motte discard last\n"
               "  motte discard 3f2a 9c41\n"
               "  motte discard --all\n",
    .flags =
        (const struct flag[]){
            {"all", 'a', NULL, "discard the pending changes of every run in this folder"}, {0}},
    .max_words = SIZE_MAX,
    .main = discard_main,
};
