#include "client/owned_box.h"

#include "client/action.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/os/spawn.h"
#include "lib/proto/daemon.h"
#include "workspace/pending.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* An MCP client may kill its server's whole process group, and the box should still end cleanly. */
static pid_t spawn_motte(char *const argv[], const int streams[3])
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
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, in) < 0)
        return fail_errno("cannot make a pipe");
    owned->lifetime_fd = in[1];

    AUTO_FD int its_input = in[0];
    if (pipe2(out, O_CLOEXEC) < 0)
        return fail_errno("cannot make a pipe");

    AUTO_FD int its_output = out[1];
    owned->reports = allocated(fdopen(out[0], "r"));
    setbuf(owned->reports, NULL); /* so that poll tells whether there is more */
    owned->daemon = spawn_motte(argv.items, (int[]){its_input, its_output, STDERR_FILENO});
    return owned->daemon < 0 ? -1 : 0;
}

static bool read_report(struct owned_box *owned, int timeout_ms)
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
    return read_report(owned, -1) ? 0 : fail("the box did not start");
}

static void tell_daemon(const struct owned_box *owned, char byte)
{
    send(owned->lifetime_fd, &byte, 1, MSG_NOSIGNAL); /* it fails only if the box has ended */
}

void owned_box_fail_if_killed(const struct owned_box *owned)
{
    tell_daemon(owned, OWNER_IS_WORKING);
}

bool owned_box_refresh(struct owned_box *owned)
{
    bool was_reset = false;

    while (read_report(owned, 0))
        was_reset = true;
    return was_reset;
}

bool owned_box_await_reset(struct owned_box *owned, int stop)
{
    struct pollfd waits[] = {{fileno(owned->reports), POLLIN}, {stop, POLLIN}};

    TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), -1));
    return read_report(owned, 0);
}

void owned_box_record_failure(const struct owned_box *owned, const char *via)
{
    owned_box_record_status(owned, via, EXIT_ERROR);
}

void owned_box_record_status(const struct owned_box *owned, const char *via, int status)
{
    AUTO_FREE char *error = xstrdup(error_text());
    AUTO_CLIENT struct client client = CLIENT_CLOSED;
    struct action action;

    if (client_open_info(&client, owned->info, via) == 0) {
        action_open(&action, &client, "fail");
        (void)action_record(&action,
                            json_pack("{so si}", "error", json_bytes(error), "status", status));
    }
    (void)fail("%s", error);
}

void owned_box_end(struct owned_box *owned)
{
    int status;

    tell_daemon(owned, OWNER_IS_DONE);
    fd_close(&owned->lifetime_fd);
    if (owned->daemon <= 0)
        return;
    owned_box_refresh(owned); /* or the daemon might wait for room in the pipe */
    if (TEMP_FAILURE_RETRY(waitpid(owned->daemon, &status, 0)) > 0)
        owned->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_ERROR;
    owned->daemon = 0;
}

int owned_box_summarize(struct owned_box *owned)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;

    owned_box_end(owned);
    if (state_open(&state) < 0 || run_open(&state, json_word(owned->info, "run"), &run) < 0)
        return -1;
    return pending_summary(&state, &run);
}

void owned_box_close(struct owned_box *owned)
{
    owned_box_end(owned);
    json_decref(owned->info);
    if (owned->reports)
        fclose(owned->reports);
}
