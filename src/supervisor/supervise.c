/* The supervisor's loop: one poll over all that it talks to, and the signals. */
#include "supervisor/supervise.h"

#include "boundary/process/syscall_broker.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/seccomp_listener.h"
#include "lib/proto/shim.h"
#include "lib/tty/job.h"
#include "state/space.h"
#include "supervisor/copy_up.h"
#include "supervisor/grants/network.h"
#include "supervisor/oversight.h"
#include "supervisor/tools/channel.h"

#include <sys/wait.h>

enum { EXECS_MAX = 100000, EXEC_BYTES_MAX = 256 << 20 };

void supervise_signal(struct session *session, int number)
{
    bool to_job;

    session->stop_asked |= number == SIGTSTP;
    if (job_passes(number, &to_job))
        channel_send(session->container.channel, &(struct message){GUEST_SIGNAL, number, to_job},
                     NULL, 0);
}

static int on_signal(struct session *session)
{
    int number = job_next_signal(session->signals, &session->terminal);

    supervise_signal(session, number);
    return number == SIGIO ? trust_fill_java(&session->trust) : 0;
}

static void suspend(struct session *session)
{
    /* With nobody at a terminal to say `fg`, a box must not be able to freeze its supervisor. */
    if (!session->stop_asked && !terminal_is_used(&session->terminal))
        return;
    session->stop_asked = false;
    if (session->runner) {
        channel_tell(session->runner->line, SHIM_STOPPED, 0);
        return;
    }
    prompt_end(session);
    job_suspend(&session->terminal);
}

static int note_limit_from(struct session *session, enum limit limit, bool fatal,
                           enum event_source source)
{
    if (fatal || !session->outcome->limit)
        session->outcome->limit = limit_name(limit);
    session->timed_out |= limit == LIMIT_WALL_CLOCK;
    if (session->hit[limit])
        return 0;
    session->hit[limit] = true;

    json_t *fields = json_pack("{ss}", "limit", limit_name(limit));
    json_object_update_new(fields, bound_describe(&session->quota.of[limit]));
    return record_add(session->record, source, "limit", fields);
}

static int note_limit(struct session *session, enum limit limit, bool fatal)
{
    return note_limit_from(session, limit, fatal, SOURCE_SUPERVISOR);
}

static int note_floor(struct session *session, uint64_t floor, bool fatal)
{
    struct bound bound = {(double)floor / MIB, BY_WATCHDOG};

    if (fatal || !session->outcome->limit)
        session->outcome->limit = limit_name(LIMIT_DISK);
    session->disk_floor = floor;
    reserve_release_if_needed(session->request->state->fd);

    json_t *fields = json_pack("{ss sb}", "limit", limit_name(LIMIT_DISK), "floor", true);
    json_object_update_new(fields, bound_describe(&bound));
    return record_add(session->record, SOURCE_SUPERVISOR, "limit", fields);
}

int supervise_note_limit(struct session *session, enum limit limit)
{
    return note_limit_from(session, limit, false, SOURCE_GUEST);
}

int supervise_catch_up(struct session *session)
{
    struct cgroup_tally tally = cgroup_tally(&session->quota.cgroup);

    if ((tally.memory_kills && note_limit(session, LIMIT_MEMORY, false) < 0) ||
        (tally.refused_forks && note_limit(session, LIMIT_PROCESSES, false) < 0))
        return -1;
    return gateway_catch_up(session);
}

static int on_exit_of_command(struct session *session, int status, int left_behind)
{
    struct outcome *outcome = session->outcome;
    const struct bound *processes = &session->quota.of[LIMIT_PROCESSES];

    session->exited = true;
    outcome->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    outcome->status = outcome->signal ? EXIT_SIGNAL_BASE + outcome->signal : WEXITSTATUS(status);
    if (outcome->signal == SIGXFSZ && session->quota.of[LIMIT_DISK].asked)
        return note_limit(session, LIMIT_DISK, true);
    /* A command that gives up at a refused fork is often gone before the watchdog's next look. */
    if (status && processes->by == BY_RLIMIT &&
        left_behind + 1 >= processes->value + processes->spare && !session->exec_errno &&
        processes->value > 1)
        return note_limit(session, LIMIT_PROCESSES, false);
    return 0;
}

static int on_guest(struct session *session)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    if (channel_receive(session->container.channel, &message, fds) <= 0)
        return session->outcome->started ? on_exit_of_command(session, SIGKILL, 0)
                                         : fail("the box ended before its command could start; "
                                                "its limits may be too tight");
    switch (message.type) {
    case GUEST_ASK_SOCKET:
        session->ask_socket = fds[0];
        return 0;
    case GUEST_TOOLS:
        session->tools = fds[0];
        return 0;
    case GUEST_SSH_AGENT:
        return (session->ssh_agent = ssh_agent_lend(fds[0])) < 0 ? -1 : 0;
    case GUEST_WATCHING:
        session->outcome->started = true;
        seccomp_listener_begin(session->listener = fds[0]);
        return 0;
    case GUEST_NO_PROGRAM:
        session->exec_errno = message.value;
        return 0;
    case GUEST_COPIED_UP:
        copy_up_forget(session->run, message.value);
        if (message.id)
            seccomp_listener_allow(session->listener, message.id);
        return 0;
    case GUEST_SOCKETS:
        return gateway_admit(session, fds);
    case GUEST_STOPPED:
        suspend(session);
        return 0;
    case GUEST_ENDING:
        fd_close(&session->listener);
        return 0;
    case GUEST_EXITED:
        return on_exit_of_command(session, message.value, message.extra);
    default:
        return fail("%s", message.text);
    }
}

/* Returns 1 after the watchdog's last word. */
static int on_watchdog(struct session *session)
{
    struct message message;

    if (channel_receive(session->watchdog.channel, &message, NULL) <= 0)
        return fail("the process that enforces the limits was killed, so the box was stopped");
    if (message.type == WATCHDOG_HIT)
        return note_limit(session, (enum limit)message.value, message.extra);
    if (message.type == WATCHDOG_DISK_RESERVE)
        return note_floor(session, message.id, message.extra);
    session->memory_peak = message.id;
    return 1;
}

int supervise_record_exec(struct session *session, const struct syscall *call,
                          enum event_source source)
{
    if (++session->execs > EXECS_MAX || session->exec_bytes > EXEC_BYTES_MAX) {
        session->execs_omitted++;
        return 0;
    }
    STRV_FOREACH (word, &call->argv)
        session->exec_bytes += strlen(word);

    json_auto_t *path = record_argv(session->record, (char *[]){call->path, NULL});
    json_t *fields = json_pack("{si sO* so}", "pid", call->pid, "path", json_array_get(path, 0),
                               "argv", record_argv(session->record, call->argv.items));
    if (call->truncated)
        json_object_set_new(fields, "truncated", json_true());
    if (call->unreadable)
        json_object_set_new(fields, "unreadable", json_true());
    return record_add(session->record, source, "exec", fields);
}

static int on_call(struct session *session)
{
    AUTO_SYSCALL struct syscall call = {0};

    if (!seccomp_listener_next(session->listener, session->container.handles[HANDLE_ROOT], &call))
        return 0;
    if (session->broker && !syscall_is_exec(&call)) {
        struct departure departure = {-1};

        syscall_broker_serve(session->broker, session->listener, &call, &departure);
        session->wanted_udp |= departure.wanted_udp;
        return departure.fd < 0 ? 0 : gateway_send_client(session, &departure);
    }
    /* A program that cannot be written down does not run. */
    if (call.kind == SYSCALL_EXEC && supervise_record_exec(session, &call, SOURCE_SUPERVISOR) < 0)
        return -1;
    if (call.kind == SYSCALL_CONNECT && network_expect(session, &call.place) < 0)
        return -1;
    if (!copy_up_request(session, &call))
        seccomp_listener_allow(session->listener, call.id);
    return 0;
}

int supervise(struct session *session)
{
    enum {
        GUEST,
        WATCHDOG,
        LISTENER,
        SIGNALS,
        LIFETIME,
        GATEWAY,
        OVERSIGHT = GATEWAY + GATEWAY_WAITS,
        TERMINAL = OVERSIGHT + OVERSIGHT_WAITS,
        STREAMS = TERMINAL + TERMINAL_WAITS,
        TOOLS = STREAMS + PIPE_WAITS
    };

    struct tool_runner *runner = session->runner;

    while (!session->exited) {
        if (runner && runner->is_abandoned)
            return on_exit_of_command(session, SIGKILL, 0);

        struct pollfd waits[TOOLS + CALL_WAITS] = {
            [GUEST] = {session->container.channel, POLLIN},
            [WATCHDOG] = {session->watchdog.channel, POLLIN},
            [LISTENER] = {session->listener, POLLIN},
            [SIGNALS] = {session->signals, POLLIN},
            [LIFETIME] = {session->request->name ? session->request->lifetime_fd : -1, POLLIN},
        };

        if (oversight_follow(session) < 0)
            return -1;

        int timeout = terminal_waits(&session->terminal, &waits[TERMINAL]);
        oversight_waits(session, &waits[OVERSIGHT], &timeout);
        pipes_waits(&session->streams.pipes, &waits[STREAMS]);
        gateway_waits(&session->gateway, &waits[GATEWAY]);
        size_t more = runner ? tool_channel_waits(runner, &waits[TOOLS])
                             : calls_waits(session, &waits[TOOLS]);
        if (poll(waits, TOOLS + more, timeout) < 0 && errno != EINTR)
            return fail_errno("cannot wait for the box");
        terminal_relay(&session->terminal, &waits[TERMINAL]);
        pipes_relay(&session->streams.pipes, &waits[STREAMS]);
        if (waits[SIGNALS].revents && on_signal(session) < 0)
            return -1;
        if (waits[LISTENER].revents == POLLHUP)
            fd_close(&session->listener);
        /* The gateway first: the next two may start it, or read what it has to say. */
        if (gateway_serve(session, &waits[GATEWAY]) < 0 ||
            oversight_serve(session, &waits[OVERSIGHT]) < 0 ||
            (runner ? tool_channel_serve(runner, &waits[TOOLS])
                    : calls_serve(session, &waits[TOOLS])) < 0 ||
            ((waits[LISTENER].revents & POLLIN) && on_call(session) < 0) ||
            (waits[WATCHDOG].revents && on_watchdog(session) < 0) ||
            (waits[GUEST].revents && on_guest(session) < 0))
            return -1;
        if (waits[LIFETIME].revents && !session->exited)
            return on_exit_of_command(session, SIGKILL, 0);
    }
    return 0;
}

int supervise_finish(struct session *session)
{
    int result = 0;

    channel_tell(session->watchdog.channel, WATCHDOG_FINISH, 0);
    while (result == 0)
        result = on_watchdog(session);
    if (session->timed_out)
        session->outcome->status = EXIT_TIMEOUT;
    if (result < 0 || !session->execs_omitted)
        return result < 0 ? -1 : 0;
    return record_add(session->record, SOURCE_SUPERVISOR, "exec",
                      json_pack("{sI}", "omitted", (json_int_t)session->execs_omitted));
}
