/* motte exec */
#include "cli/commands.h"
#include "cli/running.h"
#include "client/call_run.h"
#include "client/daemon.h"
#include "client/notes.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "policy/duration.h"

static int gather_variables(const struct arguments *arguments, struct strv *env)
{
    if (isatty(STDOUT_FILENO))
        strv_set(env, "TERM", getenv("TERM"));
    for (size_t i = 0; i < arguments->flag_count; i++) {
        const char *given = arguments->flags[i].value;

        if (!text_is(arguments->flags[i].flag->name, "env"))
            continue;
        if (!*given || *given == '=')
            return fail("--env: give NAME, or NAME=VALUE");
        if (strchr(given, '='))
            strv_add(env, given);
        else
            strv_set(env, given, getenv(given));
    }
    return 0;
}

static int exec_main(const struct arguments *arguments)
{
    AUTO_CLIENT struct client client = CLIENT_CLOSED;
    AUTO_CALL struct call call = {0};
    AUTO_STRV struct strv env = {0};
    const char *directory = flag_value(arguments, "dir"),
               *timeout = flag_value(arguments, "timeout");
    char **argv = arguments->words + 1;
    double seconds = 0;

    if (timeout && duration_parse(timeout, &seconds) < 0)
        return fail_context("--timeout");
    if (gather_variables(arguments, &env) < 0 || open_for_commands(*arguments->words, &client) < 0)
        return -1;
    /* A command that waits for an approval would otherwise just seem to hang. */
    AUTO_FD int follower = json_is_true(json_object_get(client.box.info, "asks")) &&
                                   !say_is_quiet() && !notes_can_show_notices()
                               ? daemon_follow_stderr(&client.box)
                               : -1;
    call_open(&call, &client, "exec", NULL);
    if (call_begin(&call,
                   json_pack("{so so*}", "argv", json_bytes_list(argv), "directory",
                             directory ? json_bytes(directory) : NULL),
                   NULL) < 0)
        return -1;

    int status = call_run_stdio(&call, &client,
                                &(struct exec_spec){argv, env.items, directory ?: ""}, seconds);
    call_finish(&call, json_pack("{si}", "status", status));
    if (status)
        notes_print(&client);
    return status;
}

const struct command exec_command = {
    .name = "exec",
    .usage = "RUN [flags] -- COMMAND [ARGUMENT]...",
    .summary = "Run a command in a running box.",
    .details =
        "RUN is the name of a long-lived box, or any run that is going. The command is as "
        "confined\n"
        "as the run's own, and ends when the run does. The exit status has the same meaning as "
        "for\n"
        "`motte run`. Background processes that the command starts keep running after it exits.\n\n"
        "examples:\n"
        "  motte exec dev -- make test\n"
        "  motte exec dev --dir web --env PORT=3000 -- sh -c 'npm start >log 2>&1 &'\n"
        "  motte exec last -- bash\n",
    .flags =
        (const struct flag[]){
            {"dir", 'C', "PATH", "use this folder in the box as the working directory"},
            {"env", 0, "NAME[=VALUE]",
             "pass an environment variable to the box, or set it to VALUE"},
            {"timeout", 0, "TIME", "kill the command after this time, such as 90s, 10m or 2h"},
            {0}},
    .min_words = 2,
    .max_words = SIZE_MAX,
    .runs_program = true,
    .names_box = true,
    .needs_running = true,
    .main = exec_main,
};
