/* motte runs */
#include "cli/commands.h"
#include "lib/base/alloc.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "supervisor/conclude.h"
#include "workspace/pending.h"

#include <time.h>

static int add_row(const struct state *state, const char *id, const char *workspace, json_t *rows)
{
    AUTO_RUN struct run run = RUN_CLOSED;
    size_t pending = 0;

    if (run_open(state, id, &run) < 0)
        return errno == ENOENT ? 0 : -1;
    if (workspace && (!text_is(run.workspace, workspace) || json_object_get(run.info, "internal")))
        return 0;
    if (run_recover(state, &run) < 0)
        say_error();
    if (pending_count(state, &run, &pending) < 0)
        say_error();

    const char *phase = json_is_true(json_object_get(run.end, "interrupted")) ? "interrupted"
                        : run.end                                             ? "ended"
                                                                              : "running";
    json_t *row = json_pack("{ss ss sO? sO? sI}", "id", run.id, "state", phase, "status",
                            json_object_get(run.end, "status"), "limit",
                            json_object_get(run.end, "limit"), "pending", (json_int_t)pending);
    json_object_update_missing(row, run.info);
    json_object_set(row, "ended", json_object_get(run.end, "ended") ?: json_null());
    json_object_del(row, "version");
    json_object_del(row, "cgroups");
    json_object_del(row, "hide");
    json_object_del(row, "placeholders");
    return json_array_append_new(rows, row);
}

static int latest_first(const void *left, const void *right)
{
    return strcmp(json_word(*(json_t *const *)right, "started"),
                  json_word(*(json_t *const *)left, "started"));
}

static json_t *sorted(const json_t *rows)
{
    size_t count = json_array_size(rows);
    AUTO_FREE void **order = xalloc(count * sizeof *order);
    json_t *result = json_array();

    for (size_t i = 0; i < count; i++)
        order[i] = json_array_get(rows, i);
    qsort(order, count, sizeof *order, latest_first);
    for (size_t i = 0; i < count; i++)
        json_array_append(result, order[i]);
    return result;
}

static char *outcome(const json_t *row)
{
    if (!text_is(json_word(row, "state"), "ended"))
        return xstrdup(json_word(row, "state"));
    return xformat("%lld %s", json_integer_value(json_object_get(row, "status")),
                   json_word(row, "limit"));
}

static void print_row(const json_t *row, bool with_workspace)
{
    enum { COMMAND_WIDTH = 100 };
    AUTO_STRV struct strv argv = {0};
    struct tm parts = {0};
    char started[32];

    strptime(json_word(row, "started"), "%Y-%m-%dT%H:%M:%S", &parts);
    time_t when = timegm(&parts);
    strftime(started, sizeof started, "%Y-%m-%d %H:%M:%S", localtime_r(&when, &parts));
    json_to_strv(json_object_get(row, "command"), &argv);

    AUTO_FREE char *status = outcome(row),
                   *command = *json_word(row, "box") ? xformat("(box %s)", json_word(row, "box"))
                                                     : text_command(argv.items);
    AUTO_FREE char *workspace = json_to_bytes(json_object_get(row, "workspace"));
    AUTO_FREE char *line =
        xformat("%s  %s  %-16s %7lld  %.*s%s%s%s", json_word(row, "id"), started, status,
                json_integer_value(json_object_get(row, "pending")), COMMAND_WIDTH, command,
                strlen(command) > COMMAND_WIDTH ? "..." : "", with_workspace ? "  in " : "",
                with_workspace ? workspace : "");
    text_print(stdout, line, strlen(line), "");
    putchar('\n');
}

static int runs_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_STRV struct strv ids = {0};
    AUTO_FREE char *workspace = current_workspace();
    json_auto_t *rows = json_array();
    bool all = flag_value(arguments, "all");

    if (!workspace || state_open(&state) < 0 || run_list(&state, &ids) < 0)
        return -1;
    STRV_FOREACH (id, &ids)
        if (add_row(&state, id, all ? NULL : workspace, rows) < 0)
            say_error(); /* one damaged run must not hide the others */

    json_auto_t *listing = sorted(rows);
    if (flag_value(arguments, "json"))
        json_print(stdout, listing);
    else if (json_array_size(listing) == 0)
        say("nothing has run %syet", all ? "" : "in this folder ");
    else {
        printf("%-12s  %-19s  %-16s %7s  %s\n", "ID", "STARTED", "STATUS", "PENDING", "COMMAND");
        for (size_t i = 0; i < json_array_size(listing); i++)
            print_row(json_array_get(listing, i), all);
    }
    return 0;
}

const struct command runs_command = {
    .name = "runs",
    .usage = "[--all] [--json]",
    .summary = "List the runs in this folder, newest first.",
    .details =
        "The PENDING column counts the changes that have not yet been applied or discarded.\n\n"
        "examples:\n"
        "  motte runs\n"
        "  motte runs --all --json\n",
    .flags = (const struct flag[]){{"all", 'a', NULL, "list the runs in all folders"},
                                   {"json", 0, NULL, "print a JSON array"},
                                   {0}},
    .main = runs_main,
};
