#include "client/owned_box.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"
#include "record/action.h"

#include <fcntl.h>

#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

enum { END_LOOKS = 60, END_LOOK_MS = 50 };

/* So a client that kills the server's process group leaves the box to end in order. */
pid_t spawn_motte(char *const argv[], const int streams[3])
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL); /* for its name in `ps` */
    /* It keeps what this process was given, which a flag may name as /dev/fd/N. */
    pid_t pid =
        spawn(&(struct spawn){argv, .program = self ?: "/proc/self/exe", .fds = {streams, 3},
                              .keeps_all = true, .group = GROUP_NEW_SESSION,
                              .signals = SIGNALS_RESET, .outlives_parent = true},
              NULL);

    return pid < 0 ? fail_errno("cannot start `motte %s`", argv[1]) : pid;
}

static int start_daemon(const struct strv *flags, struct owned_box *owned)
{
    AUTO_STRV struct strv argv = {0};
    int in[2], out[2];

    strv_split(&argv, "motte start --attached", " ");
    STRV_FOREACH (flag, flags)
        strv_add(&argv, flag);
    if (pipe2(in, O_CLOEXEC) < 0)
        return fail_errno("cannot make a pipe");
    owned->lifeline = in[1];

    AUTO_FD int its_input = in[0];
    if (pipe2(out, O_CLOEXEC) < 0)
        return fail_errno("cannot make a pipe");

    AUTO_FD int its_output = out[1];
    owned->reports = allocated(fdopen(out[0], "r"));
    setbuf(owned->reports, NULL); /* so that poll tells whether there is more */
    owned->daemon = spawn_motte(argv.items, (int[]){its_input, its_output, STDERR_FILENO});
    return owned->daemon < 0 ? -1 : 0;
}

static bool take_report(struct owned_box *owned, int timeout_ms)
{
    struct pollfd wait = {fileno(owned->reports), POLLIN};
    AUTO_FREE char *line = NULL;

    if (TEMP_FAILURE_RETRY(poll(&wait, 1, timeout_ms)) <= 0 ||
        getline(&line, &(size_t){0}, owned->reports) < 0)
        return false;
    json_decref(owned->info);
    owned->info = json_loads(line, 0, NULL);
    return owned->info;
}

int owned_box_start(const struct strv *flags, struct owned_box *owned)
{
    if (start_daemon(flags, owned) < 0)
        return -1;
    return take_report(owned, -1) ? 0 : fail("the box did not start");
}

static void await_daemon(struct owned_box *owned, int options)
{
    int status;

    if (owned->has_ended || owned->daemon <= 0 ||
        TEMP_FAILURE_RETRY(waitpid(owned->daemon, &status, options)) <= 0)
        return;
    owned->has_ended = true;
    owned->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_ERROR;
}

void owned_box_refresh(void *context, struct answer *answer)
{
    struct owned_box *owned = context;
    bool was_reset = false;

    await_daemon(owned, WNOHANG);
    while (take_report(owned, 0))
        was_reset = true;
    if (was_reset)
        strv_add(&answer->notes, "the user has reset the sandbox since your last call: its "
                                 "processes, your changes to its copy and all grants are gone");
}

bool owned_box_await_reset(struct owned_box *owned, int stop)
{
    struct pollfd waits[] = {{fileno(owned->reports), POLLIN}, {stop, POLLIN}};

    TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), -1));
    return take_report(owned, 0);
}

int owned_box_open_run(const struct owned_box *owned, struct run *run)
{
    AUTO_STATE struct state state = STATE_CLOSED;

    return state_open(&state) < 0 ? -1 : run_open(&state, json_word(owned->info, "run"), run);
}

static bool has_successor(const struct owned_box *owned)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;

    return state_open(&state) == 0 &&
           long_lived_box_open(&state, json_word(owned->info, "name"), &box) == 0 &&
           json_equal(json_object_get(box.info, "pid"), json_object_get(owned->info, "pid")) &&
           !text_is(json_word(box.info, "run"), json_word(owned->info, "run"));
}

static void tell_end(const struct owned_box *owned, const struct run *run)
{
    const char *limit = json_word(run->end, "limit");
    AUTO_FREE char *how = owned->exit_status == EXIT_TIMEOUT || text_is(limit, "wall_clock")
                              ? xstrdup("its deadline has passed")
                          : *limit ? xformat("it went past its limit of %s", limit)
                                   : xstrdup("it was stopped");

    (void)fail("the sandbox has ended: %s. Nothing more can run in it, and only the user can start "
               "another, by restarting this MCP server. show_changes still works; the user "
               "can take pending changes with `motte apply %s`",
               how, json_word(owned->info, "run"));
}

/* Waits a moment for that. */
static bool daemon_has_gone(const struct owned_box *owned)
{
    AUTO_FD int fd = owned->has_ended ? -1 : pidfd_open(owned->daemon, 0);

    return fd < 0 || poll(&(struct pollfd){fd, POLLIN}, 1, END_LOOK_MS) > 0;
}

void owned_box_explain(const struct owned_box *owned)
{
    AUTO_FREE char *error = xstrdup(error_text());
    AUTO_RUN struct run run = RUN_CLOSED;

    for (int look = 0; look < END_LOOKS; look++) {
        if (daemon_has_gone(owned)) {
            (void)owned_box_open_run(owned, &run); /* without it, there is only less to tell */
            tell_end(owned, &run);
            return;
        }
        if (has_successor(owned)) {
            (void)fail("the user reset the sandbox during this call; call again");
            return;
        }
    }
    (void)fail("%s", error);
}

void owned_box_record_failure(const struct owned_box *owned, const char *via)
{
    AUTO_FREE char *error = xstrdup(error_text());
    AUTO_RUN struct run run = RUN_CLOSED;
    struct action action;

    action_open(&action, &run, "fail", via);
    if (owned_box_open_run(owned, &run) == 0)
        (void)action_tell(&action, json_pack("{so}", "error", json_bytes(error)));
    (void)fail("%s", error);
}

void owned_box_end(struct owned_box *owned)
{
    fd_close(&owned->lifeline);
    while (owned->reports && take_report(owned, 0)) /* or it might wait for room */
        continue;
    await_daemon(owned, 0);
}

void owned_box_close(struct owned_box *owned)
{
    owned_box_end(owned);
    json_decref(owned->info);
    if (owned->reports)
        fclose(owned->reports);
}
