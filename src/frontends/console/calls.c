#include "frontends/console/calls.h"

#include "frontends/console/answer.h"
#include "frontends/console/console.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"

enum { SAID_MAX = 64 << 10 };

#define DIGITS "0123456789"
#define HEX DIGITS "abcdef"

static console_call_handler do_nothing, run_command;

// clang-format off
/*
 * No call names a path, a program or a flag. Those of run_command are motte's commands of the same
 * name, which print what they would print in a terminal.
 */
static const struct call_row {
    const char *name;
    console_call_handler *handle;
    const char *needed, *optional; /* fields, with spaces between */
    const char *flag;              /* that its command always gets */
} calls[] = {
    {"enter",       do_nothing,            "", ""}, /* the page learns that its secret is good */
    {"runs",        console_watch_runs,    "", ""},
    {"record",      console_follow_record, "run", ""},
    {"kept",        console_show_kept,     "run hash", ""},

    {"screenshot",  console_screenshot,    "run number", ""},
    {"approve",     console_decide,        "run number for", "reason"},
    {"deny",        console_decide,        "run number", "reason"},
    {"stop",        run_command,           "run", ""},
    {"grant",       console_grant,         "run host for", ""},
    {"revoke",      console_grant,         "run host", ""},

    {"diff",        run_command,           "changes", "", "--digest"},
    {"apply",       run_command,           "changes expect", "sensitive merge branch"},
    {"undo",        run_command,           "run", ""},
    {"discard",     run_command,           "run", ""},
    {"checkpoints", run_command,           "run", "", "--json"},
    {"checkpoint",  run_command,           "run", "name"},
    {"rewind",      run_command,           "run number", ""},

    {"frame",       console_use_screen,    "run", "frame"},
    {"mode",        console_use_screen,    "run value", ""},
    {"pointer",     console_use_screen,    "run value extra buttons", ""},
    {"scroll",      console_use_screen,    "run value extra", ""},
    {"key",         console_use_screen,    "run value extra", ""},
    {"type",        console_use_screen,    "run text", ""},
};

static const struct field_row {
    const char *name;
    const char *alphabet; /* or NULL for any text */
    size_t shortest, longest;
    enum { AS_WORD, AS_FLAG, AS_SWITCH } use; /* on a command line */
} fields[] = {
    {"run",       HEX,        RUN_ID_LENGTH, RUN_ID_LENGTH},
    {"changes",   HEX "@+",   RUN_ID_LENGTH, RUN_ID_SIZE - 1}, /* a run, or RUN@NUMBER */
    {"number",    DIGITS,     1, 9},                           /* of a request or a checkpoint */
    {"name",      NULL,       1, 255},
    {"expect",    HEX,        64, 64, AS_FLAG},
    {"branch",    NULL,       1, 255, AS_FLAG},
    {"sensitive", "",         0, 0, AS_SWITCH},
    {"merge",     "",         0, 0, AS_SWITCH},
    {"hash",      HEX,        64, 64},
    {"for",       NULL,       1, 16},
    {"reason",    NULL,       1, 500},
    {"host",      DIGITS "abcdefghijklmnopqrstuvwxyz-_.:[]", 1, 300},
    {"frame",     HEX,        1, 16},
    {"value",     DIGITS "-", 1, 6},
    {"extra",     DIGITS "-", 1, 6},
    {"buttons",   DIGITS,     1, 1},
    {"text",      NULL,       1, 4000},
};
// clang-format on

static const struct call_row *find_call(const char *name)
{
    for (size_t i = 0; i < COUNT(calls); i++)
        if (text_is(calls[i].name, name))
            return &calls[i];
    return NULL;
}

static bool lists(const char *list, const char *name)
{
    AUTO_STRV struct strv names = {0};

    strv_split(&names, list, " ");
    return strv_has(&names, name);
}

static int check_value(const struct field_row *field, const char *value)
{
    size_t length = strlen(value);

    if (length > field->longest)
        return fail("the field '%s' may have at most %zu bytes", field->name, field->longest);
    if (length < field->shortest || (field->alphabet && value[strspn(value, field->alphabet)]))
        return fail("the field '%s' is not valid", field->name);
    return 0;
}

int console_call_check(const char *name, const struct strv *given)
{
    const struct call_row *call = find_call(name);
    size_t known = 0;

    if (!call)
        return fail("the console has no call '%.64s'", name);
    for (const struct field_row *field = fields; field < fields + COUNT(fields); field++) {
        const char *value = strv_get(given, field->name);
        bool is_needed = lists(call->needed, field->name);

        if (!value && is_needed)
            return fail("the call '%s' needs the field '%s'", name, field->name);
        if (!value || !(is_needed || lists(call->optional, field->name)))
            continue;
        if (check_value(field, value) < 0)
            return -1;
        known++;
    }
    return known == given->count ? 0 : fail("the call '%s' has an unknown or repeated field", name);
}

long long console_call_number(const struct console_call *call, const char *field)
{
    return strtoll(strv_get(&call->fields, field) ?: "0", NULL, 10);
}

static int do_nothing(struct console_call *call __attribute__((unused)))
{
    return 0;
}

/* A flag's value is joined to it and the words follow --, so no value can be read as a flag. */
static int run_command(struct console_call *call)
{
    AUTO_STRV struct strv argv = {0}, words = {0};

    strv_add(&argv, "motte");
    strv_add(&argv, call->name);
    strv_split(&argv, find_call(call->name)->flag ?: "", " ");
    strv_add(&words, "--");
    for (const struct field_row *field = fields; field < fields + COUNT(fields); field++) {
        const char *value = strv_get(&call->fields, field->name);

        if (value && field->use == AS_WORD)
            strv_add(&words, value);
        else if (value)
            strv_take(&argv, xformat("--%s%s%s", field->name, *value ? "=" : "", value));
    }
    STRV_FOREACH (word, &words)
        strv_add(&argv, word);
    return spawn_run(&(struct spawn){argv.items, .program = "/proc/self/exe",
                                     .fds = FDS(SPAWN_NULL, STDOUT_FILENO, STDERR_FILENO)});
}

static int carry_out(const char *name)
{
    struct console_call call = {name, .state = STATE_CLOSED, .run = RUN_CLOSED};
    int status = strings_read(STDIN_FILENO, 2 * (size_t)CONSOLE_FORM_MAX, (char[]){0}, 0, &call.fields) < 0
                     ? fail_errno("cannot read the fields of a call")
                     : console_call_check(name, &call.fields) ?: state_open(&call.state);
    const char *id = strv_get(&call.fields, "run");

    if (status == 0 && id)
        status = run_open(&call.state, id, &call.run);
    if (status == 0)
        status = find_call(name)->handle(&call);
    run_close(&call.run);
    state_close(&call.state);
    strv_free(&call.fields);
    return status;
}

int console_call_main(void *name)
{
    AUTO_FD int errors = memory_file("", 0);
    static char said[SAID_MAX];

    if (errors < 0 || dup2(errors, STDERR_FILENO) < 0)
        return -1;
    say_set_quiet(false);

    int status = carry_out(name);
    if (status < 0)
        status = say_error();
    answer_end(status, pread(errors, said, sizeof said - 1, 0) > 0 ? said : "");
    return 0;
}
