/* motte ps */
#include "cli/commands.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "state/long_lived_box.h"

#include <sys/param.h>

static json_t *describe(const struct long_lived_box *box)
{
    const json_t *info = box->info;
    int64_t deadline = json_integer_value(json_object_get(info, "deadline_ns"));

    return json_pack(
        "{ss ss ss sO? sO? sO? sO? sO? so?}", "id", box->name, "name", box->name, "state",
        info ? "running" : "starting", "run", json_object_get(info, "run"), "boundary",
        json_object_get(info, "boundary"), "workspace", json_object_get(info, "workspace"),
        "started", json_object_get(info, "started"), "pid", json_object_get(info, "pid"), "left_s",
        deadline ? json_integer(MAX(deadline - clock_ns(), 0) / NS_PER_S) : NULL);
}

static void print_row(const json_t *row, int width)
{
    const json_t *left = json_object_get(row, "left_s");
    json_int_t s = json_integer_value(left);
    AUTO_FREE char *span = json_is_null(left)
                               ? xstrdup("-")
                               : xformat("%lld:%02lld:%02lld", s / 3600, s / 60 % 60, s % 60);
    AUTO_FREE char *workspace = json_to_bytes(json_object_get(row, "workspace"));
    AUTO_FREE char *shown = text_escape(workspace ?: "");

    printf("%-*s  %-12s  %-9s  %8s  %s\n", width, json_word(row, "id"),
           json_word(row, workspace ? "run" : "state"), json_word(row, "boundary"), span, shown);
}

static int ps_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_STRV struct strv names = {0};
    json_auto_t *rows = json_array();
    int width = sizeof "NAME";

    if (state_open(&state) < 0 || long_lived_box_list(&state, &names) < 0)
        return -1;
    STRV_FOREACH (name, &names) {
        AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;

        if (long_lived_box_open(&state, name, &box) == 0 || box.fd >= 0)
            json_array_append_new(rows, describe(&box));
        width = MAX(width, (int)strlen(name));
    }
    if (flag_value(arguments, "json")) {
        json_print(stdout, rows);
        return 0;
    }
    if (json_array_size(rows))
        printf("%-*s  %-12s  %-9s  %8s  %s\n", width, "NAME", "RUN", "BOUNDARY", "LEFT",
               "WORKSPACE");
    else
        say("no long-lived box is running; `motte start` starts one");
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_row(json_array_get(rows, i), width);
    return 0;
}

const struct command ps_command = {
    .name = "ps",
    .usage = "[--json]",
    .summary = "List the running long-lived boxes, in all folders.",
    .details = "The LEFT column shows the time that remains until the box's deadline.\n\n"
               "examples:\n"
               "  motte ps\n",
    .flags = (const struct flag[]){{"json", 0, NULL, "print a JSON array"}, {0}},
    .main = ps_main,
};
