#include "supervisor/daemon/daemon.h"

#include "boundary/boundary.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/mux/connections.h"
#include "lib/os/stop_signals.h"
#include "supervisor/daemon/run.h"

#include <sys/param.h>
#include <sys/signalfd.h>

enum {
    WAITERS_MAX = 2 * CONNECTIONS_MAX,
    ORDER_MS = 1000,
    GRACE_MS = 2000,
    MACHINE_GRACE_MS = 20000
};

struct daemon {
    struct daemon_spec spec;
    struct daemon_run current;
    struct mux mux;
    int orders, calls, signals, input;
    struct {
        int line;
        enum daemon_message order;
    } waiters[WAITERS_MAX];
    size_t waiter_count;
    struct stamp started;
    int64_t deadline_ns, grace_ns;  /* or 0 */
    bool has_exec_server, is_ready; /* in this life */
    bool wants_reset, wants_stop;
};

static bool is_attached(const struct daemon *daemon)
{
    return daemon->spec.starter < 0;
}

/* Those who wait */

static void drop_waiter(struct daemon *daemon, size_t i)
{
    close(daemon->waiters[i].line);
    daemon->waiters[i] = daemon->waiters[--daemon->waiter_count];
}

static void add_waiter(struct daemon *daemon, int line, enum daemon_message order)
{
    fcntl(line, F_SETFL, O_NONBLOCK);
    daemon->waiters[daemon->waiter_count].line = line;
    daemon->waiters[daemon->waiter_count++].order = order;
}

static void pass_words(struct daemon *daemon, const struct message *message)
{
    if (is_attached(daemon))
        text_print(stderr, message->text, strlen(message->text), "\n");
    for (size_t i = daemon->waiter_count; i-- > 0;)
        if (channel_send(daemon->waiters[i].line, message, NULL, 0) < 0 && errno != EAGAIN)
            drop_waiter(daemon, i);
}

static bool hear_words(struct daemon *daemon)
{
    struct message message = {DAEMON_STDERR};
    ssize_t got = read(daemon->current.words, message.text, sizeof message.text - 1);

    if (got == 0)
        fd_close(&daemon->current.words);
    if (got > 0)
        pass_words(daemon, &message);
    return got > 0;
}

static void pass_error(struct daemon *daemon)
{
    struct message message = {DAEMON_STDERR};

    snprintf(message.text, sizeof message.text, "motte: %.4000s\n", error_text());
    pass_words(daemon, &message);
}

static void answer(struct daemon *daemon, enum daemon_message type, int status)
{
    struct message message = {(int)type, status};

    memcpy(message.text, daemon->current.run.id, sizeof daemon->current.run.id);
    for (size_t i = daemon->waiter_count; i-- > 0;)
        if (type == DAEMON_ENDED || daemon->waiters[i].order == DAEMON_RESET) {
            channel_send(daemon->waiters[i].line, &message, NULL, 0);
            drop_waiter(daemon, i);
        }
}

/* A life */

static bool may_ask(const struct policy *policy)
{
    return policy->egress == EGRESS_ASK || policy->tools.count || policy_has_network(policy);
}

static int become_ready(struct daemon *daemon)
{
    const struct daemon_spec *spec = &daemon->spec;
    double seconds = spec->policy->limits.wall_clock_s;

    if (!daemon->deadline_ns && seconds > 0)
        daemon->deadline_ns = clock_ns() + (int64_t)(seconds * NS_PER_S);

    json_auto_t *info = json_pack(
        "{si ss ss so ss ss si sb sI}", "version", BOX_FORMAT, "name", spec->box->name, "run",
        daemon->current.run.id, "workspace", json_bytes(spec->request.workspace), "boundary",
        boundary_name(spec->policy->boundary), "started", daemon->started.text, "pid", getpid(),
        "asks", may_ask(spec->policy), "deadline_ns", (json_int_t)daemon->deadline_ns);
    if ((daemon->calls = socket_listen_at(daemon->current.run.fd, RUN_CALLS, SOCK_STREAM)) < 0)
        return fail_errno("cannot open the box for calls");
    if (json_write_at(spec->box->fd, BOX_INFO, info) < 0)
        return -1;
    if (is_attached(daemon)) {
        json_dumpf(info, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        puts("");
        fflush(stdout);
    }
    daemon->is_ready = true;
    while (hear_words(daemon))
        continue;
    answer(daemon, DAEMON_READY, 0);
    return 0;
}

/* The exec server ends when its link does, and a guest then writes out its cache. It gets so long.
 */
static void end_run(struct daemon *daemon)
{
    bool is_machine = caps_of(daemon->spec.policy)->boots_guest;

    if (daemon->current.transport < 0)
        return;
    /* First, so that a call that is cut off can tell why. */
    if (daemon->calls >= 0)
        unlinkat(daemon->current.run.fd, RUN_CALLS, 0);
    fd_close(&daemon->calls);
    mux_close(&daemon->mux);
    daemon->mux = (struct mux){{-1, -1}};
    fd_close(&daemon->current.transport);
    daemon->grace_ns = clock_ns() + (int64_t)(is_machine ? MACHINE_GRACE_MS : GRACE_MS) * NS_PER_MS;
}

static int hear_box(struct daemon *daemon)
{
    struct frame frame;

    for (const char *body; (body = transport_next(&daemon->mux.transport, &frame));)
        if (frame.type == FRAME_STARTED)
            daemon->has_exec_server = true;
        else if (mux_receive(&daemon->mux, &frame, body) < 0)
            return -1;
    if (daemon->mux.transport.ended)
        end_run(daemon);
    if (daemon->has_exec_server && daemon->current.run.fd >= 0 && daemon->current.transport >= 0 &&
        !daemon->is_ready)
        return become_ready(daemon);
    return 0;
}

static void take_call(struct daemon *daemon)
{
    AUTO_FD int line = accept4(daemon->calls, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (connection_first_free(&daemon->mux) < CONNECTIONS_MAX) {
        connection_offer(&daemon->mux, take_fd(&line));
        return;
    }

    AUTO_FREE char *why =
        xformat("the box has %d calls running, and takes no more", CONNECTIONS_MAX);
    connection_refuse(line, why);
}

static void forget_gone_waiters(struct daemon *daemon)
{
    for (size_t i = daemon->waiter_count; i-- > 0;)
        if (poll(&(struct pollfd){daemon->waiters[i].line, POLLRDHUP}, 1, 0) > 0)
            drop_waiter(daemon, i);
}

static void take_order(struct daemon *daemon)
{
    AUTO_FD int line = accept4(daemon->orders, NULL, NULL, SOCK_CLOEXEC);
    struct message message;

    if (line < 0 || poll(&(struct pollfd){line, POLLIN}, 1, ORDER_MS) <= 0 ||
        channel_receive(line, &message, NULL) <= 0)
        return;
    forget_gone_waiters(daemon);
    if (daemon->waiter_count < WAITERS_MAX)
        add_waiter(daemon, take_fd(&line), (enum daemon_message)message.type);
    daemon->wants_stop |= message.type == DAEMON_STOP;
    daemon->wants_reset |= message.type == DAEMON_RESET && daemon->is_ready;
}

/* Returns 1 when the supervisor has gone. */
static int take_turn(struct daemon *daemon)
{
    enum { GONE = STREAMS_WAITS, LIFETIME, WORDS, ORDERS, CALLS, SIGNALS, INPUT, ALL };
    struct daemon_run *current = &daemon->current;
    bool may_stop = !daemon->wants_stop;
    char dropped[PIPE_BUF];

    if (daemon->wants_stop || daemon->wants_reset)
        end_run(daemon);

    int64_t left_ms = (daemon->grace_ns - clock_ns()) / NS_PER_MS;
    if (daemon->grace_ns && left_ms <= 0 && current->lifetime_fd >= 0)
        shutdown(current->lifetime_fd, SHUT_WR);

    struct pollfd waits[ALL] = {
        [GONE] = {current->pidfd, POLLIN},
        [LIFETIME] = {current->lifetime_fd, POLLIN},
        [WORDS] = {current->words, POLLIN},
        [ORDERS] = {daemon->orders, POLLIN},
        [CALLS] = {daemon->calls, POLLIN},
        [SIGNALS] = {may_stop ? daemon->signals : -1, POLLIN},
        [INPUT] = {may_stop ? daemon->input : -1, POLLIN},
    };
    mux_waits(&daemon->mux, waits);
    poll(waits, ALL, daemon->grace_ns && left_ms > 0 ? (int)left_ms : -1);
    mux_move(&daemon->mux, waits);
    if (waits[WORDS].revents)
        hear_words(daemon);
    if (waits[CALLS].revents)
        take_call(daemon);
    if (waits[ORDERS].revents)
        take_order(daemon);
    daemon->wants_stop |=
        waits[SIGNALS].revents ||
        (waits[INPUT].revents && read(daemon->input, dropped, sizeof dropped) <= 0);
    if ((waits[LIFETIME].revents && daemon_run_receive(current, daemon->spec.request.state) < 0) ||
        hear_box(daemon) < 0)
        return -1;
    return waits[GONE].revents && !waits[LIFETIME].revents;
}

static int live(struct daemon *daemon)
{
    struct daemon_spec *spec = &daemon->spec;
    int status = 0;
    bool failed = false;

    daemon->has_exec_server = daemon->is_ready = daemon->wants_reset = false;
    daemon->grace_ns = 0;
    if (daemon->deadline_ns)
        spec->policy->limits.wall_clock_s =
            (double)MAX((daemon->deadline_ns - clock_ns()) / NS_PER_MS, 1) / 1000;
    daemon_run_close(&daemon->current);
    if (daemon_run_start(&daemon->current, spec->request, is_attached(daemon) && say_is_quiet()) <
            0 ||
        transport_open(&daemon->mux.transport, daemon->current.transport,
                       daemon->current.transport) < 0)
        return -1;
    run_close(spec->from);
    spec->request.from = NULL;
    while ((status = take_turn(daemon)) <= 0)
        if (status < 0 && !failed) {
            pass_error(daemon);
            failed = daemon->wants_stop = true;
        }
    end_run(daemon);
    while (hear_words(daemon))
        continue;
    status = daemon_run_reap(&daemon->current, spec->request.state);
    return failed ? EXIT_ERROR : status;
}

static int open_listeners(struct daemon *daemon)
{
    sigset_t ending = endings_block(NULL);

    daemon->signals = signalfd(-1, &ending, SFD_CLOEXEC);
    daemon->orders = socket_listen_at(daemon->spec.box->fd, BOX_DAEMON_SOCKET, SOCK_SEQPACKET);
    sigaddset(&ending, SIGPIPE);
    if (daemon->signals < 0 || daemon->orders < 0 || sigprocmask(SIG_BLOCK, &ending, NULL) < 0)
        return fail_errno("cannot set up the process that holds the box");
    return 0;
}

int daemon_main(const struct daemon_spec *spec)
{
    static struct daemon daemon = {.current = DAEMON_RUN_CLOSED, .calls = -1};

    daemon.spec = *spec;
    daemon.started = clock_stamp();
    daemon.input = is_attached(&daemon) ? STDIN_FILENO : -1;
    if (!is_attached(&daemon))
        add_waiter(&daemon, spec->starter, DAEMON_RESET);

    int status = open_listeners(&daemon) < 0 ? -1 : live(&daemon);
    while (daemon.wants_reset && !daemon.wants_stop && status >= 0 && status != EXIT_TIMEOUT)
        status = live(&daemon);
    if (status < 0) {
        pass_error(&daemon);
        status = EXIT_ERROR;
    }
    long_lived_box_remove(spec->request.state, spec->box);
    answer(&daemon, DAEMON_ENDED, status);
    daemon_run_close(&daemon.current);
    return status;
}
