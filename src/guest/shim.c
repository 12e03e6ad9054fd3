#include "guest/shim.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/proto/shim.h"
#include "lib/tty/job.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/un.h>

/* An abstract name belongs to one network namespace, so the socket tells which box is calling. */
static const struct sockaddr_un address = {AF_UNIX, "\0motte-tools"};

struct shim {
    int connection, signals;
    struct terminal terminal;
    struct pipes pipes;
    struct message received;
};

int shim_listen(void)
{
    return socket_listen_on(&address, sizeof address, SOCK_SEQPACKET | SOCK_NONBLOCK);
}

static int receive(struct shim *shim, int *fds)
{
    return channel_receive(shim->connection, &shim->received, fds) > 0
               ? 0
               : fail("its box ended unexpectedly");
}

static int send_call(struct shim *shim, const char *tool, char **argv)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    struct message call = {.type = SHIM_CALL};
    AUTO_FD int words = strings_file("", 0, (char *[]){here ?: &(char){0}, NULL}, argv + !!*argv);

    snprintf(call.text, sizeof call.text, "%s", tool);
    shim->connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (words < 0 ||
        connect(shim->connection, (const struct sockaddr *)&address, sizeof address) < 0 ||
        (channel_send(shim->connection, &call, &words, 1) < 0 && errno != EPIPE))
        return fail_errno("cannot reach the supervisor");
    return receive(shim, NULL);
}

/*
 * Gives up the streams that the tool has taken, so that the other end of a pipe sees the tool close
 * them.
 */
static int pass_streams(struct shim *shim)
{
    AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct message message = {.type = SHIM_STREAMS};
    int fds[3];
    size_t count = 0;

    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (shim->terminal.is_stream[stream])
            message.value |= 1 << stream;
        else if (shim_may_pass(stream))
            fds[count++] = stream;
        else if (pipes_add(&shim->pipes, stream) >= 0)
            fds[count++] = shim->pipes.ends[stream];
        else
            return fail_errno("cannot pass on %s", stream_name(stream));
    channel_send(shim->connection, &message, fds,
                 count); /* if the call has ended, it has said why */
    for (size_t i = 0; i < count; i++)
        if (fds[i] < STDERR_FILENO)
            dup2(null, fds[i]);
    pipes_hand_over(&shim->pipes);
    return 0;
}

static int attach_terminal(struct shim *shim)
{
    int fds[MESSAGE_FDS_MAX];

    if (!terminal_is_used(&shim->terminal))
        return 0;
    if (receive(shim, fds) < 0)
        return -1;
    if (shim->received.type != SHIM_TERMINAL)
        return 0;
    if (terminal_attach(&shim->terminal, fds[0]) < 0)
        return -1;
    channel_send_value(shim->connection, SHIM_ATTACHED, 0);
    return 0;
}

static int on_signal(void *context, const struct pollfd *wait)
{
    struct shim *shim = context;

    channel_send_value(shim->connection, SHIM_SIGNAL, job_next_signal(wait->fd, &shim->terminal));
    return 0;
}

static int on_message(void *context, const struct pollfd *wait __attribute__((unused)))
{
    struct shim *shim = context;

    if (receive(shim, NULL) < 0)
        return -1;
    if (shim->received.type == SHIM_STOPPED)
        job_suspend(&shim->terminal);
    return 0;
}

static int relay_until_end(struct shim *shim)
{
    struct poller poller;

    while (shim->received.type != SHIM_ENDED) {
        poller_begin(&poller);
        terminal_watch(&shim->terminal, &poller);
        pipes_watch(&shim->pipes, &poller);
        poller_add(&poller, shim->signals, POLLIN, on_signal, shim);
        poller_add(&poller, shim->connection, POLLIN, on_message, shim);
        if (poller_run(&poller) < 0)
            return -1;
    }
    return 0;
}

static int act_as_tool(struct shim *shim)
{
    if (*shim->received.text)
        say_problem("%s", shim->received.text);
    if (terminal_open(&shim->terminal) < 0 || (shim->signals = job_take_signals()) < 0 ||
        pass_streams(shim) < 0)
        return -1;

    int result = attach_terminal(shim) < 0 ? -1 : relay_until_end(shim);
    terminal_release(&shim->terminal);
    terminal_restore(&shim->terminal);
    pipes_finish(&shim->pipes);
    return result;
}

static int exit_like_tool(const struct shim *shim)
{
    AUTO_STRV struct strv lines = {0};
    int number = shim->received.extra;

    strv_split(&lines, shim->received.text, "\n");
    STRV_FOREACH (line, &lines)
        say_problem("%s", line);
    if (number) {
        prctl(PR_SET_DUMPABLE, 0); /* a core of this process would only mislead */
        signal(number, SIG_DFL);
        /* The raw terminal kept Ctrl-C from the rest of the caller's job. */
        kill(number == SIGINT && shim->terminal.interrupt_typed ? 0 : getpid(), number);

        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, number);
        sigprocmask(SIG_UNBLOCK, &one, NULL);
    }
    return shim->received.value;
}

static int run_unboxed(const char *tool, char **argv)
{
    AUTO_FREE char *program = path_join(UNBOXED_PATH, tool);

    execv(program, argv);
    return fail_errno("cannot start it");
}

static int request_call(struct shim *shim, const char *tool, char **argv,
                        void (*decided)(bool unboxed))
{
    if (send_call(shim, tool, argv) < 0)
        return -1;
    if (decided)
        decided(shim->received.type == SHIM_UNBOXED);
    return shim->received.type == SHIM_UNBOXED ? run_unboxed(tool, argv) : 0;
}

int shim_main(const char *tool, char **argv, void (*decided)(bool unboxed))
{
    struct shim shim = {.terminal = TERMINAL_CLOSED, .pipes = PIPES_CLOSED};

    /* A stream that is closed must not be taken by one of the descriptors that follow. */
    for (int fd = 0; fd >= 0 && fd <= STDERR_FILENO;)
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (request_call(&shim, tool, argv, decided) < 0 ||
        (shim.received.type == SHIM_ACCEPTED && act_as_tool(&shim) < 0)) {
        (void)fail_context("%s", tool);
        return say_error();
    }
    return exit_like_tool(&shim);
}
