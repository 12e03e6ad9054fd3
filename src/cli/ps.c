/* motte ps */
#include "cli/commands.h"
#include "cli/running.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/process_tree.h"
#include "record/recorded.h"
#include "state/control.h"

#include <sys/param.h>

enum { COLUMNS = 8 };

static const char *const headings[COLUMNS] = {"NAME", "RUN",     "STATE", "BOUNDARY",
                                              "LEFT", "PROGRAM", "PORTS", "WORKSPACE"};

/* Gathering */

static json_t *read_ports(const struct run *run)
{
    json_auto_t *document = NULL;

    if (run->fd < 0 || json_read_at(run->fd, RUN_PORTS, RUN_FORMAT, &document) < 0)
        return json_array();
    return json_incref(json_object_get(document, "ports"));
}

static json_t *describe_time_left(const struct long_lived_box *box)
{
    int64_t deadline = json_integer_value(json_object_get(box->info, "deadline_ns"));
    json_auto_t *saved = NULL;

    if (box->state != BOX_IS_FROZEN && box->state != BOX_IS_SAVED)
        return deadline ? json_integer(MAX(deadline - clock_ns(), 0) / NS_PER_S) : NULL;
    (void)json_read_at(box->fd, SAVED_INFO, SAVED_FORMAT, &saved);

    const json_t *left = json_object_get(saved ?: box->info, "left_s");
    return left ? json_integer((json_int_t)json_number_value(left)) : NULL;
}

static json_t *describe_box(const struct state *state, const struct long_lived_box *box)
{
    const json_t *info = box->info, *live = box->state == BOX_IS_SAVED ? NULL : info;
    const json_t *expires = json_object_get(live, "expires_ms");
    AUTO_RUN struct run run = RUN_CLOSED;

    (void)run_open(state, json_word(live, "run"), &run);
    return json_pack(
        "{ss ss ss sb sO? sO? sO? sO? sO? so? so? sO? sn so?}", "id", box->name, "name", box->name,
        "state", box_state_name(box->state), "memory",
        box->state != BOX_IS_SAVED || saved_has_memory(box->fd), "run",
        json_object_get(info, "run"), "boundary", json_object_get(info, "boundary"), "workspace",
        json_object_get(info, "workspace"), "started", json_object_get(info, "started"), "pid",
        json_object_get(live, "pid"), "left_s", describe_time_left(box), "expires_s",
        expires ? json_integer(MAX(json_integer_value(expires) / 1000 - time(NULL), 0)) : NULL,
        "on_expire", json_object_get(info, "on_expire"), "command", "ports", read_ports(&run));
}

static json_t *describe_run(const struct state *state, const struct run *run)
{
    AUTO_READER struct record_reader record = {0};
    pid_t pid = control_find_supervisor(state, run->id);
    const json_t *start =
        reader_open(run->fd, &record) == 0 && reader_next(&record) > 0 ? record.event : NULL;
    const json_t *sandbox = json_object_get(json_object_get(start, "policy"), "sandbox");
    double seconds =
        json_number_value(json_object_get(json_object_get(sandbox, "limits"), "wall_clock_s"));
    json_int_t left = (json_int_t)seconds - (time(NULL) - recorded_time(start));

    return json_pack("{ss sn ss ss sO? sO? sO? so? so? sO? so?}", "id", run->id, "name", "state",
                     process_ids_of(pid).is_stopped ? "suspended"
                     : start                        ? "running"
                                                    : "starting",
                     "run", run->id, "boundary", json_object_get(sandbox, "boundary"), "workspace",
                     json_object_get(run->info, "workspace"), "started",
                     json_object_get(run->info, "started"), "pid",
                     pid > 0 ? json_integer(pid) : NULL, "left_s",
                     seconds > 0 ? json_integer(MAX(left, 0)) : NULL, "command",
                     json_object_get(run->info, "command"), "ports", read_ports(run));
}

static int gather(json_t *rows)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_STRV struct strv names = {0}, ids = {0};

    if (state_open(&state) < 0 || long_lived_box_list(&state, &names) < 0 ||
        list_running(&state, &ids) < 0)
        return -1;
    STRV_FOREACH (name, &names) {
        AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;

        if (long_lived_box_open(&state, name, &box) == 0 || box.fd >= 0)
            json_array_append_new(rows, describe_box(&state, &box));
    }
    STRV_FOREACH (id, &ids) {
        AUTO_RUN struct run run = RUN_CLOSED;

        if (run_open(&state, id, &run) == 0 && !json_object_get(run.info, "box"))
            json_array_append_new(rows, describe_run(&state, &run));
    }
    return 0;
}

/* Printing */

/* Takes `text`, which may be NULL. */
static void add_cell(struct strv *cells, char *text)
{
    AUTO_FREE char *taken = text;

    strv_take(cells, text_escape(taken && *taken ? taken : "-"));
}

static char *spell_ports(const json_t *ports)
{
    AUTO_STRV struct strv words = {0};
    const json_t *port;
    size_t i;

    json_array_foreach (ports, i, port)
        strv_take(&words, xformat("%lld:%lld", json_integer_value(json_object_get(port, "host")),
                                  json_integer_value(json_object_get(port, "box"))));
    return strv_join(&words, ",");
}

static void add_row(struct strv *cells, const json_t *row)
{
    static const char *const words[] = {"name", "run", "state", "boundary"};
    AUTO_FREE char *program = json_to_bytes(json_array_get(json_object_get(row, "command"), 0));
    const json_t *left = json_object_get(row, "left_s");
    json_int_t s = json_integer_value(left);

    for (size_t i = 0; i < COUNT(words); i++)
        add_cell(cells,
                 xformat("%s%s", json_word(row, words[i]),
                         text_is(words[i], "state") && json_is_false(json_object_get(row, "memory"))
                             ? " (no memory)"
                             : ""));
    add_cell(cells, json_is_null(left)
                        ? NULL
                        : xformat("%lld:%02lld:%02lld", s / 3600, s / 60 % 60, s % 60));
    add_cell(cells, program ? xstrdup(path_name(program)) : NULL);
    add_cell(cells, spell_ports(json_object_get(row, "ports")));
    add_cell(cells, json_to_bytes(json_object_get(row, "workspace")));
}

static void print_table(const json_t *rows)
{
    AUTO_STRV struct strv cells = {0};
    int widths[COLUMNS] = {0};

    for (size_t i = 0; i < COLUMNS; i++)
        strv_add(&cells, headings[i]);
    for (size_t i = 0; i < json_array_size(rows); i++)
        add_row(&cells, json_array_get(rows, i));
    for (size_t i = 0; i < cells.count; i++)
        widths[i % COLUMNS] = MAX(widths[i % COLUMNS], (int)strlen(cells.items[i]));
    for (size_t i = 0; i < cells.count; i++)
        if (i % COLUMNS == COLUMNS - 1)
            puts(cells.items[i]);
        else
            printf("%-*s  ", widths[i % COLUMNS], cells.items[i]);
}

static int ps_main(const struct arguments *arguments)
{
    json_auto_t *rows = json_array();

    if (gather(rows) < 0)
        return -1;
    if (flag_value(arguments, "json"))
        json_print(stdout, rows);
    else if (json_array_size(rows))
        print_table(rows);
    else
        say("no box is running; `motte run` or `motte start` starts one");
    return 0;
}

const struct command ps_command = {
    .name = "ps",
    .usage = "[--json]",
    .summary = "List the running boxes, in all folders.",
    .details = "Only a long-lived box has a NAME. LEFT is the time that remains until the box's\n"
               "deadline, and PORTS are its published ports, as HOST:BOX.\n\n"
               "examples:\n"
               "  motte ps\n",
    .flags = (const struct flag[]){{"json", 0, NULL, "print a JSON array"}, {0}},
    .main = ps_main,
};
