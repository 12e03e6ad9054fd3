/* motte exec */
#include "cli/commands.h"
#include "client/client.h"
#include "client/daemon.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/mux/client.h"
#include "lib/os/spawn.h"
#include "policy/duration.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

static volatile sig_atomic_t timed_line = -1, is_late;

/* The box kills a command's job when its line ends. */
static void on_timeout(int number __attribute__((unused)))
{
    is_late = true;
    shutdown(timed_line, SHUT_RDWR);
}

/* Not by SIGALRM, which is the command's. */
static int set_timeout(int line, double seconds)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN};
    int64_t ns = (int64_t)(seconds * NS_PER_S);
    timer_t timer;

    timed_line = line;
    if (seconds > 0 &&
        (signal(SIGRTMIN, on_timeout) == SIG_ERR ||
         timer_create(CLOCK_MONOTONIC, &event, &timer) < 0 ||
         timer_settime(timer, 0, &(struct itimerspec){.it_value = {ns / NS_PER_S, ns % NS_PER_S}},
                       NULL) < 0))
        return fail_errno("cannot set the timeout");
    return 0;
}

static int print_words(void *line)
{
    return daemon_await(*(int *)line, &(struct daemon_reply){0});
}

/* A command that waits for an approval would otherwise just seem to hang. */
static void follow_words(const struct long_lived_box *box)
{
    AUTO_FD int line = json_is_true(json_object_get(box->info, "asks")) && !say_is_quiet()
                           ? daemon_send(box, DAEMON_LISTEN)
                           : -1;

    if (line >= 0)
        spawn(&(struct spawn){.function = print_words,
                              .context = &line,
                              .keep = FDS(line, STDERR_FILENO)},
              NULL);
}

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

/* Returns a wait status, having said what went wrong. */
static int cross(struct visit *visit, int line, const struct exec_spec *order)
{
    struct crossing crossing = {0};
    int status = outer_run(line, line, order, &crossing);

    if (crossing.declined) {
        say_problem("%s: %s", *order->argv,
                    crossing.declined == ENOENT ? "command not found in the box"
                                                : strerror(crossing.declined));
        return W_EXITCODE(exit_status_of_exec(crossing.declined), 0);
    }
    if (status >= 0)
        return status;
    status = is_late ? EXIT_TIMEOUT : crossing.was_cut ? visit_explain_cut(visit) : EXIT_ERROR;
    say_problem("%s", is_late ? "the command was killed at its --timeout" : error_text());
    return W_EXITCODE(status, 0);
}

static int exec_main(const struct arguments *arguments)
{
    AUTO_VISIT struct visit visit = VISIT_CLOSED;
    AUTO_STRV struct strv env = {0};
    const char *directory = flag_value(arguments, "dir"),
               *timeout = flag_value(arguments, "timeout");
    char **argv = arguments->words + 1;
    double seconds = 0;

    if (timeout && duration_parse(timeout, &seconds) < 0)
        return fail_context("--timeout");
    if (gather_variables(arguments, &env) < 0 || visit_open(&visit, *arguments->words) < 0)
        return -1;
    follow_words(&visit.box);

    AUTO_FD int line = visit_begin(&visit, "exec",
                                   json_pack("{so so*}", "argv", json_bytes_list(argv), "directory",
                                             directory ? json_bytes(directory) : NULL));
    if (line < 0 || set_timeout(line, seconds) < 0)
        return -1;

    int ended = cross(&visit, line, &(struct exec_spec){argv, env.items, directory ?: ""});
    int status = WIFSIGNALED(ended) ? EXIT_SIGNAL_BASE + WTERMSIG(ended) : WEXITSTATUS(ended);
    fd_close(&line);
    visit_end(&visit, status);
    return status;
}

const struct command exec_command = {
    .name = "exec",
    .usage = "BOX [flags] -- COMMAND [ARGUMENT]...",
    .summary = "Run a command in a long-lived box.",
    .details = "The exit status is as for `motte run`. What the command leaves in the background "
               "goes on.\n\n"
               "examples:\n"
               "  motte exec dev -- make test\n"
               "  motte exec dev --dir web --env PORT=3000 -- sh -c 'npm start >log 2>&1 &'\n"
               "  motte exec dev -- bash\n",
    .flags = (const struct flag[]){{"dir", 'C', "PATH", "start in this folder of the box"},
                                   {"env", 0, "NAME[=VALUE]", "pass a variable on, or set one"},
                                   {"timeout", 0, "TIME", "kill the command after so long"},
                                   {0}},
    .min_words = 2,
    .max_words = SIZE_MAX,
    .runs_program = true,
    .names_box = true,
    .main = exec_main,
};
