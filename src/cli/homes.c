/* motte homes */
#include "cli/commands.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "supervisor/conclude.h"
#include "workspace/home.h"

/* A killed run holds on to its home until it is finalized. */
static int recover_runs(const struct state *state, const char *workspace)
{
    AUTO_STRV struct strv ids = {0};

    if (workspace_open_runs(state, workspace, &ids) < 0)
        return -1;
    STRV_FOREACH (id, &ids) {
        AUTO_RUN struct run run = RUN_CLOSED;

        if (run_open(state, id, &run) < 0 || run_recover(state, &run) < 0)
            say_error();
    }
    return 0;
}

static void print_rows(const json_t *rows)
{
    printf("%-24s %10s\n", "NAME", "SIZE");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        AUTO_FREE char *name = text_escape(json_word(row, "id"));

        printf("%-24s %10s%s\n", name,
               text_size((uint64_t)json_integer_value(json_object_get(row, "bytes"))).text,
               json_is_true(json_object_get(row, "in_use")) ? "  in use" : "");
    }
}

static int homes_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_FREE char *workspace = current_workspace();
    json_auto_t *rows = NULL;
    bool resets = arguments->word_count > 0;

    if (resets && (arguments->word_count != 2 || !text_is(arguments->words[0], "reset")))
        return fail("the usage is `motte homes %s`", homes_command.usage);
    if (!workspace || state_open(&state) < 0 || recover_runs(&state, workspace) < 0)
        return -1;
    if (resets) {
        if (home_reset(&state, workspace, arguments->words[1]) < 0)
            return -1;
        say("removed the home '%s'; the next run starts with an empty one", arguments->words[1]);
        return 0;
    }
    if (home_list(&state, workspace, &rows) < 0)
        return -1;
    if (flag_value(arguments, "json"))
        json_print(stdout, rows);
    else if (json_array_size(rows))
        print_rows(rows);
    else
        say("this folder has no kept home; `filesystem.home: NAME` in a policy makes one");
    return 0;
}

const struct command homes_command = {
    .name = "homes",
    .usage = "[--json] | reset NAME",
    .summary = "List the home folders that are kept between runs in this workspace, or reset one.",
    .details = "examples:\n"
               "  motte homes\n"
               "  motte homes reset agent\n",
    .flags = (const struct flag[]){{"json", 0, NULL, "print a JSON array"}, {0}},
    .max_words = 2,
    .main = homes_main,
};
