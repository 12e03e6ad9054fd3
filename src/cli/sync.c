/* motte sync */
#include "cli/commands.h"
#include "cli/running.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/sync/request.h"

static int sync_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;

    if (open_running_run(*arguments->words, &state, &run) < 0)
        return -1;

    json_int_t count = request_sync(&run, flag_value(arguments, "force"));
    if (count > 0)
        say("brought %lld change%s into run %s", count, plural((size_t)count), run.id);
    else if (count == 0)
        say("run %s already has all of your changes", run.id);
    return count < 0 ? -1 : 0;
}

const struct command sync_command = {
    .name = "sync",
    .usage = "RUN [--force]",
    .summary = "Bring your edits and commits into a running box, either all of them or none.",
    .details =
        "Your changes are merged with the box's, and the box's commits are rebased onto yours. If\n"
        "there is a conflict, nothing is synced and the exit status is 125. Hidden files and\n"
        "secrets stay out. motte takes a checkpoint first, so `motte rewind` reverses a sync.\n\n"
        "examples:\n"
        "  motte sync last\n",
    .flags =
        (const struct flag[]){
            {"force", 0, NULL, "overwrite the box's conflicting work with your version"}, {0}},
    .min_words = 1,
    .max_words = 1,
    .needs_running = true,
    .main = sync_main,
};
