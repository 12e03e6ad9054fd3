#include "supervisor/daemon/daemon.h"

#include "boundary/boundary.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/poller.h"
#include "lib/os/stop_signals.h"
#include "state/control.h"
#include "supervisor/daemon/relay.h"
#include "supervisor/daemon/run.h"

#include <sys/param.h>
#include <sys/signalfd.h>

enum {
    WAITERS_MAX = 2 * CONNECTIONS_MAX,
    REQUEST_MS = 1000,
    GRACE_MS = 2000,
    MACHINE_GRACE_MS = 20000
};

struct daemon {
    struct daemon_spec spec;
    struct daemon_run current;
    struct call_relay relay;
    int requests, calls, signals, input;
    struct {
        int connection;
        enum daemon_message type;
    } waiters[WAITERS_MAX];
    size_t waiter_count;
    struct stamp started;
    int64_t deadline_ns, grace_ns; /* or 0 */
    bool is_ready;                 /* in the current run */
    bool wants_reset, wants_stop;
};

static bool is_attached(const struct daemon *daemon)
{
    return daemon->spec.starter < 0;
}

/* Clients that wait for a reply */

static void drop_waiter(struct daemon *daemon, size_t i)
{
    close(daemon->waiters[i].connection);
    daemon->waiters[i] = daemon->waiters[--daemon->waiter_count];
}

static void add_waiter(struct daemon *daemon, int connection, enum daemon_message type)
{
    fcntl(connection, F_SETFL, O_NONBLOCK);
    daemon->waiters[daemon->waiter_count].connection = connection;
    daemon->waiters[daemon->waiter_count++].type = type;
}

static void forward_stderr(struct daemon *daemon, const struct message *message)
{
    if (is_attached(daemon))
        text_print(stderr, message->text, strlen(message->text), "\n");
    for (size_t i = daemon->waiter_count; i-- > 0;)
        if (daemon->waiters[i].type != DAEMON_AWAIT &&
            channel_send(daemon->waiters[i].connection, message, NULL, 0) < 0 && errno != EAGAIN)
            drop_waiter(daemon, i);
}

static bool read_stderr(struct daemon *daemon)
{
    struct message message = {DAEMON_STDERR};
    ssize_t got = read(daemon->current.errors, message.text, sizeof message.text - 1);

    if (got == 0)
        fd_close(&daemon->current.errors);
    if (got > 0)
        forward_stderr(daemon, &message);
    return got > 0;
}

static void forward_error(struct daemon *daemon)
{
    struct message message = {DAEMON_STDERR};

    snprintf(message.text, sizeof message.text, "motte: %.4000s\n", error_text());
    forward_stderr(daemon, &message);
}

static void send_reply(const struct daemon *daemon, int connection, enum daemon_message type,
                       int status)
{
    struct message message = {(int)type, status};

    memcpy(message.text, daemon->current.run.id, sizeof daemon->current.run.id);
    channel_send(connection, &message, NULL, 0);
}

static void reply_to_waiters(struct daemon *daemon, enum daemon_message type, int status)
{
    for (size_t i = daemon->waiter_count; i-- > 0;)
        if (type == DAEMON_ENDED || daemon->waiters[i].type == DAEMON_RESET ||
            daemon->waiters[i].type == DAEMON_AWAIT) {
            send_reply(daemon, daemon->waiters[i].connection, type, status);
            drop_waiter(daemon, i);
        }
}

/* One run */

static bool may_ask(const struct policy *policy)
{
    return policy->tools.count || policy_has_network(policy);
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
        return fail_errno("cannot open the box's socket for commands");
    if (json_write_at(spec->box->fd, BOX_INFO, info) < 0)
        return -1;
    if (is_attached(daemon)) {
        json_dumpf(info, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        puts("");
        fflush(stdout);
    }
    daemon->is_ready = true;
    while (read_stderr(daemon))
        continue;
    reply_to_waiters(daemon, DAEMON_READY, 0);
    return 0;
}

/* The exec server ends when its transport does. A guest then gets time to write out its cache. */
static void end_run(struct daemon *daemon)
{
    bool is_machine = caps_of(daemon->spec.policy)->boots_guest;

    if (daemon->current.transport < 0)
        return;
    /* This comes first, so that the client of a call that is cut off finds the run ending. */
    if (daemon->calls >= 0)
        unlinkat(daemon->current.run.fd, RUN_CALLS, 0);
    fd_close(&daemon->calls);
    mux_close(&daemon->relay.mux);
    daemon->relay.mux = (struct mux){{-1, -1}};
    fd_close(&daemon->current.transport);
    daemon->grace_ns = clock_ns() + (int64_t)(is_machine ? MACHINE_GRACE_MS : GRACE_MS) * NS_PER_MS;
}

static int receive_frames(struct daemon *daemon)
{
    if (call_relay_receive(&daemon->relay) < 0)
        return -1;
    if (daemon->relay.mux.transport.ended)
        end_run(daemon);
    if (daemon->relay.has_server && daemon->current.run.fd >= 0 && daemon->current.transport >= 0 &&
        !daemon->is_ready)
        return become_ready(daemon);
    return 0;
}

static void forget_gone_waiters(struct daemon *daemon)
{
    for (size_t i = daemon->waiter_count; i-- > 0;)
        if (poll(&(struct pollfd){daemon->waiters[i].connection, POLLRDHUP}, 1, 0) > 0)
            drop_waiter(daemon, i);
}

static int accept_request(void *context, const struct pollfd *listener)
{
    struct daemon *daemon = context;
    AUTO_FD int connection = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
    struct message message;

    if (connection < 0 || poll(&(struct pollfd){connection, POLLIN}, 1, REQUEST_MS) <= 0 ||
        channel_receive(connection, &message, NULL) <= 0)
        return 0;
    forget_gone_waiters(daemon);
    if (message.type == DAEMON_AWAIT && daemon->is_ready &&
        !text_is(message.text, daemon->current.run.id))
        send_reply(daemon, connection, DAEMON_READY, 0);
    else if (daemon->waiter_count < WAITERS_MAX)
        add_waiter(daemon, take_fd(&connection), (enum daemon_message)message.type);
    daemon->wants_stop |= message.type == DAEMON_STOP;
    daemon->wants_reset |= message.type == DAEMON_RESET && daemon->is_ready;
    return 0;
}

static int on_stderr(void *daemon, const struct pollfd *wait __attribute__((unused)))
{
    read_stderr(daemon);
    return 0;
}

/* For a signal, and for stdin, of which only the end counts. */
static int on_stop(void *context, const struct pollfd *wait)
{
    struct daemon *daemon = context;
    char dropped[PIPE_BUF];

    daemon->wants_stop |=
        wait->fd == daemon->signals || read(wait->fd, dropped, sizeof dropped) <= 0;
    return 0;
}

/* Returns 1 when the supervisor has exited, and all that it sent has been read. */
static int on_supervisor(void *context, const struct pollfd *waits)
{
    struct daemon *daemon = context;

    if ((waits[0].revents &&
         daemon_run_receive(&daemon->current, daemon->spec.request.state) < 0) ||
        receive_frames(daemon) < 0)
        return -1;
    return waits[1].revents && !waits[0].revents;
}

static int run_turn(struct daemon *daemon)
{
    struct daemon_run *current = &daemon->current;
    struct poller poller;

    if (daemon->wants_stop || daemon->wants_reset)
        end_run(daemon);
    poller_begin(&poller);
    if (daemon->grace_ns > clock_ns())
        poller_deadline(&poller, daemon->grace_ns);
    else if (daemon->grace_ns && current->lifetime_fd >= 0)
        shutdown(current->lifetime_fd, SHUT_WR);
    call_relay_watch(&daemon->relay, daemon->calls, &poller);
    poller_add(&poller, current->errors, POLLIN, on_stderr, daemon);
    poller_add(&poller, daemon->requests, POLLIN, accept_request, daemon);
    if (!daemon->wants_stop) {
        poller_add(&poller, daemon->signals, POLLIN, on_stop, daemon);
        poller_add(&poller, daemon->input, POLLIN, on_stop, daemon);
    }

    struct pollfd *supervisor = poller_add_group(&poller, 2, on_supervisor, daemon);
    supervisor[0] = (struct pollfd){current->lifetime_fd, POLLIN};
    supervisor[1] = (struct pollfd){current->pidfd, POLLIN};
    return poller_run(&poller);
}

static int serve_run(struct daemon *daemon)
{
    struct daemon_spec *spec = &daemon->spec;
    int status = 0;
    bool failed = false;

    daemon->relay.has_server = daemon->is_ready = daemon->wants_reset = false;
    daemon->grace_ns = 0;
    if (daemon->deadline_ns)
        spec->policy->limits.wall_clock_s =
            (double)MAX((daemon->deadline_ns - clock_ns()) / NS_PER_MS, 1) / 1000;
    daemon_run_close(&daemon->current);
    if (daemon_run_start(&daemon->current, spec->request, is_attached(daemon) && say_is_quiet()) <
            0 ||
        transport_open(&daemon->relay.mux.transport, daemon->current.transport,
                       daemon->current.transport) < 0)
        return -1;
    run_close(spec->from);
    spec->request.from = NULL;
    while ((status = run_turn(daemon)) <= 0)
        if (status < 0 && !failed) {
            forward_error(daemon);
            failed = daemon->wants_stop = true;
        }
    end_run(daemon);
    while (read_stderr(daemon))
        continue;
    status = daemon_run_reap(&daemon->current, spec->request.state);
    return failed ? EXIT_ERROR : status;
}

static int open_listeners(struct daemon *daemon)
{
    sigset_t stop_signals = stop_signals_block(NULL);

    daemon->signals = signalfd(-1, &stop_signals, SFD_CLOEXEC);
    daemon->requests = socket_listen_at(daemon->spec.box->fd, BOX_DAEMON_SOCKET, SOCK_SEQPACKET);
    sigaddset(&stop_signals, SIGPIPE);
    if (daemon->signals < 0 || daemon->requests < 0 ||
        sigprocmask(SIG_BLOCK, &stop_signals, NULL) < 0)
        return fail_errno("cannot set up the box daemon");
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

    int status = open_listeners(&daemon) < 0 ? -1 : serve_run(&daemon);
    while (daemon.wants_reset && !daemon.wants_stop && status >= 0 && status != EXIT_TIMEOUT)
        status = serve_run(&daemon);
    if (status < 0) {
        forward_error(&daemon);
        status = EXIT_ERROR;
    }
    long_lived_box_remove(spec->request.state, spec->box);
    reply_to_waiters(&daemon, DAEMON_ENDED, status);
    daemon_run_close(&daemon.current);
    return status;
}
