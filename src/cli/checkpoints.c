/* motte checkpoint, checkpoints and rewind */
#include "inspect/checkpoints.h"
#include "cli/commands.h"
#include "cli/running.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "workspace/sync/request.h"

#include <string.h>

static int checkpoint_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;
    const char *name = arguments->words[1];

    if (open_running_run(*arguments->words, &state, &run) < 0)
        return -1;

    json_int_t number = request_checkpoint(&run, "request", name);
    if (number < 0)
        return -1;
    if (name)
        printf("%s@%s\n", run.id, name);
    else
        printf("%s@%lld\n", run.id, number);
    return 0;
}

const struct command checkpoint_command = {
    .name = "checkpoint",
    .usage = "RUN [NAME]",
    .summary = "Save the present state of a running box's files and git repositories.",
    .details =
        "It prints RUN@NAME, which `motte diff`, `motte apply` and `--from` accept in place of a\n"
        "run. motte also takes a checkpoint by itself after each burst of changes. It thins those\n"
        "out over time, and keeps the ones that have a name.\n\n"
        "examples:\n"
        "  motte checkpoint last before-refactor\n",
    .min_words = 1,
    .max_words = 2,
    .needs_running = true,
    .main = checkpoint_main,
};

static int checkpoints_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;
    json_auto_t *list = NULL;

    if (open_named_run(*arguments->words, &state, &run) < 0 ||
        checkpoints_describe(&state, &run, &list) < 0)
        return -1;
    if (flag_value(arguments, "json"))
        json_print(stdout, list);
    else if (json_array_size(list))
        checkpoints_print(stdout, list);
    else
        say("run %s has no checkpoints", run.id);
    return 0;
}

const struct command checkpoints_command = {
    .name = "checkpoints",
    .usage = "RUN [--json]",
    .summary = "List a run's checkpoints, oldest first.",
    .details =
        "Each has its number, its time, what changed since the one before, and the programs that\n"
        "the box started meanwhile. The first is called `start`.\n\n"
        "examples:\n"
        "  motte checkpoints last\n"
        "  motte diff last@3\n",
    .flags = (const struct flag[]){{"json", 0, NULL, "print a JSON array"}, {0}},
    .min_words = 1,
    .max_words = 1,
    .main = checkpoints_main,
};

static int rewind_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;
    const char *at = strchrnul(*arguments->words, '@'), *name = *at ? at + 1 : arguments->words[1];
    AUTO_FREE char *own = xstrndup(*arguments->words, (size_t)(at - *arguments->words));

    if (!name || (*at && arguments->words[1]))
        return fail("name one checkpoint, as in `motte rewind last start`; `motte checkpoints "
                    "last` lists them");
    if (open_running_run(own, &state, &run) < 0)
        return -1;
    if (run.end)
        return fail(
            "run %s is not running; go on from that checkpoint with `motte run --from %s@%s`",
            run.id, run.id, name);

    json_int_t before = request_rewind(&run, name);
    if (before < 0)
        return -1;
    say("run %s is back at checkpoint %s; `motte rewind %s %lld` undoes this", run.id, name, run.id,
        before);
    return 0;
}

const struct command rewind_command = {
    .name = "rewind",
    .usage = "RUN NAME",
    .summary = "Put a running box's files and git repositories back as they were at a checkpoint.",
    .details =
        "NAME is a checkpoint's name or number. The box's programs keep running, so tell an agent\n"
        "what you have done. motte takes a checkpoint first, and you can rewind to that one to\n"
        "undo the rewind.\n\n"
        "examples:\n"
        "  motte rewind last before-refactor\n"
        "  motte rewind last start\n",
    .min_words = 1,
    .max_words = 2,
    .needs_running = true,
    .main = rewind_main,
};
