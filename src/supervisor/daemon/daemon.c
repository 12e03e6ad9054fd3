/*
 * Requests only note what is wanted. Each turn of the loop then takes the next step towards that,
 * and answers those whose wish has come true.
 */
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
#include "supervisor/daemon/waiters.h"

#include <sys/param.h>
#include <sys/signalfd.h>

enum { REQUEST_MS = 1000, GRACE_MS = 2000, MACHINE_GRACE_MS = 20000, HOLDS_MAX = 32 };

#define HOLDS (REQUEST(DAEMON_HOLD) | REQUEST(DAEMON_SEAL))
#define CANNOT_BE_SAVED                                                                        \
    "this box's files cannot be saved: it was started with --attached, or the state folder's " \
    "file system cannot hold its scratch space"

struct daemon {
    struct daemon_spec spec;
    struct daemon_run current;
    struct call_relay relay;
    int requests, calls, signals, input;
    struct waiters waiters;
    struct stamp started;
    struct box_timers timers;
    int64_t grace_ns;         /* or 0 */
    bool is_ready, is_paused; /* in the current run */
    char last_input;
    struct {
        bool reset, stop, pause, save, seal;
        bool was_expiry, was_signal; /* that is why it is to pause or to be saved */
        char via[32];                /* or else who has asked for it */
    } wants;
};

static bool is_attached(const struct daemon *daemon)
{
    return daemon->spec.starter < 0;
}

/* Telling clients */

static void forward_stderr(struct daemon *daemon, const struct message *message)
{
    if (is_attached(daemon))
        text_print(stderr, message->text, strlen(message->text), "\n");
    waiters_tell(&daemon->waiters, ~(REQUEST(DAEMON_AWAIT) | HOLDS), message);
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

static enum box_state state_of(const struct daemon *daemon)
{
    return !daemon->is_ready ? BOX_IS_STARTING : daemon->is_paused ? BOX_IS_FROZEN : BOX_IS_RUNNING;
}

static struct message describe(const struct daemon *daemon, enum daemon_message type, int value)
{
    struct message message = {(int)type, value, (int)state_of(daemon),
                              (uint64_t)timers_expiry_time(&daemon->timers)};

    memcpy(message.text, daemon->current.run.id, sizeof daemon->current.run.id);
    return message;
}

static void answer(struct daemon *daemon, unsigned requests)
{
    struct message message = describe(daemon, DAEMON_READY, 0);

    waiters_answer(&daemon->waiters, requests, &message);
}

static json_t *describe_box(const struct daemon *daemon)
{
    const struct daemon_spec *spec = &daemon->spec;
    bool may_ask = spec->policy->tools.count || policy_has_network(spec->policy);
    json_t *info = json_pack(
        "{si ss ss so ss ss si sb ss sI}", "version", BOX_FORMAT, "name", spec->box->name, "run",
        daemon->current.run.id, "workspace", json_bytes(spec->request.workspace), "boundary",
        boundary_name(spec->policy->boundary), "started", daemon->started.text, "pid", getpid(),
        "asks", may_ask, "state", box_state_name(state_of(daemon)), "deadline_ns",
        (json_int_t)daemon->timers.deadline_ns);

    if (daemon->is_paused && daemon->timers.deadline_ns)
        json_object_set_new(
            info, "left_s",
            json_integer((daemon->timers.deadline_ns - daemon->timers.frozen_ns) / NS_PER_S));
    if (daemon->timers.expire_ms)
        json_object_set_new(info, "on_expire",
                            json_string(on_expire_name(daemon->timers.on_expire)));
    if (daemon->timers.expiry_ns)
        json_object_set_new(info, "expires_ms", json_integer(timers_expiry_time(&daemon->timers)));
    return info;
}

static int announce(struct daemon *daemon)
{
    json_auto_t *info = describe_box(daemon);
    struct message message = describe(daemon, DAEMON_READY, 0);

    if (json_write_at(daemon->spec.box->fd, BOX_INFO, info) < 0)
        return -1;
    waiters_tell(&daemon->waiters, REQUEST(DAEMON_FOLLOW), &message);
    return 0;
}

/* Starting and ending a run */

static int become_ready(struct daemon *daemon)
{
    const struct daemon_spec *spec = &daemon->spec;
    double seconds = spec->policy->limits.wall_clock_s;

    if (!daemon->timers.deadline_ns && seconds > 0)
        daemon->timers.deadline_ns = clock_ns() + (int64_t)(seconds * NS_PER_S);
    if (!daemon->timers.expiry_ns)
        timers_restart_expiry(&daemon->timers, daemon->is_paused);
    if ((daemon->calls = socket_listen_at(daemon->current.run.fd, RUN_CALLS, SOCK_STREAM)) < 0)
        return fail_errno("cannot open the box's socket for commands");
    daemon->is_ready = true;
    if (announce(daemon) < 0)
        return -1;
    if (spec->saved) { /* until now, a failure has left it saved */
        unlinkat(spec->box->fd, SAVED_INFO, 0);
        json_decref(take(&daemon->spec.saved));
    }
    if (is_attached(daemon)) {
        json_auto_t *info = describe_box(daemon);

        json_dumpf(info, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        puts("");
        fflush(stdout);
    }
    while (read_stderr(daemon))
        continue;
    answer(daemon, (daemon->wants.reset ? 0 : REQUEST(DAEMON_RESET)) | REQUEST(DAEMON_AWAIT));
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
    if (daemon->current.freeze == FREEZE_DONE)
        channel_send_value(daemon->current.lifetime_fd, RUN_END, 0);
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

/* Pausing */

static void record(const struct daemon *daemon, const char *verb, json_t *fields)
{
    json_object_set_new(fields, "via",
                        json_bytes(daemon->wants.was_signal   ? "signal"
                                   : daemon->wants.was_expiry ? "expiry"
                                                              : daemon->wants.via));
    daemon_run_record(&daemon->current, verb, fields);
}

static void check_expiry(struct daemon *daemon)
{
    enum on_expire action = daemon->timers.on_expire;

    if (!daemon->timers.expiry_ns || clock_ns() < daemon->timers.expiry_ns)
        return;
    daemon->timers.expiry_ns = 0;
    daemon->wants.was_expiry = true;
    daemon->wants.pause |= action == EXPIRE_PAUSE;
    daemon->wants.save |= action == EXPIRE_SAVE;
    if (action != EXPIRE_STOP)
        return;
    record(daemon, "expire", json_object());
    daemon->wants.stop = true;
}

/* A box that has expired must not go on for want of a pause. */
static void give_up_pausing(struct daemon *daemon, const char *why)
{
    waiters_refuse(&daemon->waiters, REQUEST(DAEMON_PAUSE) | REQUEST(DAEMON_SAVE) | HOLDS, EIO,
                   why);
    if (daemon->wants.was_expiry) {
        record(daemon, "expire", json_pack("{so}", "error", json_bytes(why)));
        daemon->wants.stop = true;
    }
    daemon->wants.pause = daemon->is_paused;
    daemon->wants.save = daemon->wants.seal = false;
}

static bool may_seal(const struct daemon *daemon)
{
    return (daemon->current.flags & RUN_IS_IDLE) && !daemon->wants.pause && !daemon->wants.save &&
           !daemon->wants.stop && !daemon->wants.reset && daemon->current.transport >= 0 &&
           waiters_count(&daemon->waiters, HOLDS) == 1 &&
           call_relay_is_idle(&daemon->relay, daemon->calls);
}

static void answer_holds(struct daemon *daemon)
{
    struct message message = describe(daemon, DAEMON_READY, may_seal(daemon) ? RUN_IS_IDLE : 0);

    for (size_t i = 0; i < daemon->waiters.count; i++) {
        struct daemon_waiter *waiter = &daemon->waiters.items[i];

        if ((HOLDS & REQUEST(waiter->type)) && !waiter->has_reply)
            waiter->has_reply = channel_send(waiter->connection, &message, NULL, 0) == 0;
    }
}

static int set_paused(struct daemon *daemon, bool is_paused)
{
    record(daemon, is_paused ? "pause" : "resume", json_pack("{sb}", "memory", true));
    daemon->is_paused = is_paused;
    daemon->wants.was_expiry = false;
    daemon->relay.refusal = is_paused ? "the box is paused; `motte resume` lets it go on" : NULL;
    timers_restart_expiry(&daemon->timers, daemon->is_paused);
    return announce(daemon);
}

static int serve_frozen(struct daemon *daemon)
{
    if (!daemon->timers.frozen_ns)
        daemon->timers.frozen_ns = clock_ns();
    if (!(daemon->current.flags & RUN_IS_SAVED) &&
        (daemon->wants.save || waiters_count(&daemon->waiters, HOLDS)))
        give_up_pausing(daemon, CANNOT_BE_SAVED);
    if (daemon->wants.pause != daemon->is_paused && set_paused(daemon, daemon->wants.pause) < 0)
        return -1;
    answer(daemon, REQUEST(DAEMON_PAUSE));
    if (daemon->wants.seal) {
        end_run(daemon);
        return 0;
    }
    answer_holds(daemon);
    if (waiters_count(&daemon->waiters, REQUEST(DAEMON_HOLD)))
        return 0;
    if (daemon->wants.save && !daemon->wants.stop) {
        if (!daemon->wants.was_signal)
            unlinkat(daemon->spec.box->fd, SAVED_MEMORY, 0);
        record(daemon, "pause",
               json_pack("{sb}", "memory", saved_has_memory(daemon->spec.box->fd)));
    }
    if (daemon->wants.save || daemon->wants.stop || daemon->wants.reset)
        end_run(daemon);
    else if (!daemon->is_paused) {
        daemon_run_thaw(&daemon->current);
        timers_thaw(&daemon->timers);
        return announce(daemon);
    }
    return 0;
}

static int take_next_step(struct daemon *daemon)
{
    struct daemon_run *current = &daemon->current;

    if (current->transport < 0)
        return 0;
    if (daemon->is_ready)
        check_expiry(daemon);
    if (current->freeze == FREEZE_DONE && serve_frozen(daemon) < 0)
        return -1;
    if (!daemon->is_paused)
        answer(daemon, REQUEST(DAEMON_RESUME));
    if (current->freeze != FREEZE_NONE ||
        waiters_count(&daemon->waiters, REQUEST(DAEMON_SEAL))) /* it is reading the layers */
        return 0;
    if (daemon->wants.stop || (daemon->wants.reset && daemon->is_ready))
        end_run(daemon);
    else if (daemon->is_ready && (daemon->wants.pause || daemon->wants.save ||
                                  waiters_count(&daemon->waiters, REQUEST(DAEMON_HOLD))))
        daemon_run_freeze(current, !daemon->wants.save);
    return 0;
}

/* Requests */

/* Returns 0, or an errno and in `why` the reason. */
static int note_request(struct daemon *daemon, const struct message *request, const char **why)
{
    *why = "the box does not know this request";
    switch (request->type) {
    case DAEMON_STOP:
        daemon->wants.stop = true;
        return 0;
    case DAEMON_RESET:
        daemon->wants.reset |= daemon->is_ready || daemon->spec.saved;
        return 0;
    case DAEMON_LISTEN:
    case DAEMON_AWAIT:
    case DAEMON_FOLLOW:
        return 0;
    case DAEMON_HOLD:
        *why = "too many snapshots of the box are being taken";
        return waiters_count(&daemon->waiters, HOLDS) < HOLDS_MAX ? 0 : EBUSY;
    case DAEMON_EXPIRE:
        *why = "the time must be at most a year";
        if (!timers_set_expiry(&daemon->timers, request->id, request->value))
            return EINVAL;
        timers_restart_expiry(&daemon->timers, daemon->is_paused);
        return 0;
    case DAEMON_PAUSE:
        *why = "the box is paused already";
        if (daemon->is_paused)
            return EALREADY;
        daemon->wants.pause = true;
        break;
    case DAEMON_SAVE:
        daemon->wants.save = true;
        break;
    case DAEMON_RESUME:
        *why = "the box is not paused";
        if (!daemon->is_paused)
            return EALREADY;
        *why = "the time must be at most a year";
        if (request->id && !timers_set_expiry(&daemon->timers, request->id, EXPIRE_AS_BEFORE))
            return EINVAL;
        daemon->wants.pause = false;
        break;
    default:
        return EINVAL;
    }
    snprintf(daemon->wants.via, sizeof daemon->wants.via, "%.31s", request->text);
    return 0;
}

static int accept_request(void *context, const struct pollfd *listener)
{
    struct daemon *daemon = context;
    AUTO_FD int connection = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
    struct message request;
    const char *why;

    if (connection < 0 || poll(&(struct pollfd){connection, POLLIN}, 1, REQUEST_MS) <= 0 ||
        channel_receive(connection, &request, NULL) <= 0)
        return 0;
    waiters_forget_gone(&daemon->waiters);

    int reason = note_request(daemon, &request, &why);
    if (!reason && request.type == DAEMON_EXPIRE && daemon->is_ready && announce(daemon) < 0)
        return -1;

    struct message reply = reason ? daemon_refusal(reason, why) : describe(daemon, DAEMON_READY, 0);
    bool is_done = reason || request.type == DAEMON_EXPIRE ||
                   (request.type == DAEMON_AWAIT && daemon->is_ready &&
                    !text_is(request.text, daemon->current.run.id));
    if (is_done || request.type == DAEMON_FOLLOW)
        channel_send(connection, &reply, NULL, 0);
    if (!is_done)
        waiters_add(&daemon->waiters, take_fd(&connection), (enum daemon_message)request.type);
    return 0;
}

static int on_holder(void *context, const struct pollfd *wait)
{
    struct daemon *daemon = context;
    struct daemon_waiter *waiter = daemon->waiters.items;
    struct message message;

    while (waiter->connection != wait->fd)
        waiter++;
    if (channel_receive(wait->fd, &message, NULL) <= 0 || message.type != DAEMON_SEAL) {
        waiters_drop(&daemon->waiters, waiter);
    } else if (waiter->type == DAEMON_HOLD && waiter->has_reply && may_seal(daemon)) {
        *waiter = (struct daemon_waiter){wait->fd, DAEMON_SEAL};
        daemon->wants.seal = true;
    } else {
        message = daemon_refusal(EBUSY, "the box is in use");
        channel_send(wait->fd, &message, NULL, 0);
    }
    return 1;
}

/* The loop */

static int on_stderr(void *daemon, const struct pollfd *wait __attribute__((unused)))
{
    read_stderr(daemon);
    return 0;
}

static void record_killed_owner(const struct daemon *daemon)
{
    json_decref(control_call(daemon->spec.request.state, daemon->current.run.id,
                             json_pack("{ss s{ss ss ss ss si}}", "do", "act", "fields", "action",
                                       "fail", "via", "signal", "id", "000000000000", "error",
                                       "the motte that had started this box was killed", "status",
                                       EXIT_ERROR)));
}

/* For a signal, and for stdin, of which only the end counts. A paused box outlasts a shutdown. */
static int on_stop(void *context, const struct pollfd *wait)
{
    struct daemon *daemon = context;
    char dropped[PIPE_BUF];
    bool is_signal = wait->fd == daemon->signals;
    ssize_t got = read(wait->fd, dropped, sizeof dropped);

    if (got > 0 && !is_signal) {
        daemon->last_input = dropped[got - 1];
        return 0;
    }
    if (!is_signal && daemon->last_input == OWNER_IS_WORKING)
        record_killed_owner(daemon);
    if (is_signal && (daemon->current.flags & RUN_IS_SAVED))
        daemon->wants.save = daemon->wants.was_signal = true;
    else
        daemon->wants.stop = true;
    return 0;
}

/* Notes when the supervisor has exited, and all that it sent has been read. */
static int on_supervisor(void *context, const struct pollfd *waits)
{
    struct daemon *daemon = context;
    int result =
        waits[0].revents ? daemon_run_receive(&daemon->current, daemon->spec.request.state) : 0;

    if (result > 0) {
        AUTO_FREE char *why = xformat("cannot pause the box: %s", error_text());

        give_up_pausing(daemon, why);
    }
    if (result < 0 || receive_frames(daemon) < 0)
        return -1;
    daemon->current.has_exited = waits[1].revents && !waits[0].revents;
    return 0;
}

static int run_turn(struct daemon *daemon)
{
    struct daemon_run *current = &daemon->current;
    struct poller poller;

    if (take_next_step(daemon) < 0)
        return -1;
    poller_begin(&poller);
    if (daemon->grace_ns > clock_ns())
        poller_deadline(&poller, daemon->grace_ns);
    else if (daemon->grace_ns && current->lifetime_fd >= 0)
        shutdown(current->lifetime_fd, SHUT_WR);
    if (daemon->timers.expiry_ns && daemon->is_ready && current->transport >= 0)
        poller_deadline(&poller, daemon->timers.expiry_ns);
    /* These come first: the other handlers change the list. */
    for (size_t i = 0; i < daemon->waiters.count; i++)
        if (HOLDS & REQUEST(daemon->waiters.items[i].type))
            poller_add(&poller, daemon->waiters.items[i].connection, POLLIN, on_holder, daemon);
    call_relay_watch(&daemon->relay, daemon->calls, &poller);
    poller_add(&poller, current->errors, POLLIN, on_stderr, daemon);
    poller_add(&poller, daemon->requests, POLLIN, accept_request, daemon);
    if (!daemon->wants.stop) {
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
    bool failed = false;

    daemon->relay = (struct call_relay){.mux = {{-1, -1}}};
    daemon->is_ready = daemon->is_paused = daemon->wants.reset = daemon->wants.seal = false;
    daemon->grace_ns = 0;
    timers_thaw(&daemon->timers);
    if (daemon->timers.deadline_ns)
        spec->policy->limits.wall_clock_s =
            (double)MAX((daemon->timers.deadline_ns - clock_ns()) / NS_PER_MS, 1) / 1000;
    daemon_run_close(&daemon->current);
    if (daemon_run_start(&daemon->current, spec->request, is_attached(daemon) ? NULL : spec->box,
                         spec->saved) < 0 ||
        transport_open(&daemon->relay.mux.transport, daemon->current.transport,
                       daemon->current.transport) < 0)
        return -1;
    run_close(spec->from);
    spec->request.from = NULL;
    while (!daemon->current.has_exited)
        if (run_turn(daemon) < 0 && !failed) {
            forward_error(daemon);
            failed = true;
            daemon->wants.stop |= !saved_exists(spec->box->fd);
            end_run(daemon);
        }
    end_run(daemon);
    while (read_stderr(daemon))
        continue;

    int status = daemon_run_reap(&daemon->current, spec->request.state);
    return failed ? EXIT_ERROR : status;
}

/* Between runs */

/* For a box that was sealed, or was ended for its memory. */
static int prepare_to_go_on(struct daemon *daemon)
{
    struct daemon_spec *spec = &daemon->spec;

    daemon->is_ready = false;
    if (announce(daemon) < 0 ||
        json_read_at(spec->box->fd, SAVED_INFO, SAVED_FORMAT, &spec->saved) < 0 ||
        saved_open_last_run(spec->request.state, spec->saved, spec->from) < 0)
        return -1;
    spec->request.from = spec->from->fd >= 0 ? spec->from : NULL;
    saved_restore_narrowing(spec->saved, spec->policy);
    saved_restore_image(spec->saved, spec->policy);
    if (!daemon->wants.seal)
        return 0;
    if (saved_seal(spec->request.state, spec->box->fd) < 0)
        waiters_refuse(&daemon->waiters, REQUEST(DAEMON_SEAL), EIO, error_text());
    for (size_t i = 0; i < daemon->waiters.count; i++) {
        struct message message = describe(daemon, DAEMON_READY, 0);

        if (daemon->waiters.items[i].type == DAEMON_SEAL)
            channel_send(daemon->waiters.items[i].connection, &message, NULL, 0);
    }
    return 0;
}

/* Returns 1 if there is to be another run. */
static int prepare_next_run(struct daemon *daemon, int status)
{
    const struct daemon_spec *spec = &daemon->spec;
    bool was_frozen = daemon->current.freeze != FREEZE_NONE;

    if (daemon->wants.stop || status == EXIT_TIMEOUT || !daemon->is_ready)
        return 0;
    if (daemon->wants.reset) {
        daemon->wants.pause = daemon->wants.save = false;
        return long_lived_box_empty(spec->request.state, spec->box) < 0 ? -1 : 1;
    }
    if (!saved_exists(spec->box->fd) ||
        !(daemon->wants.seal ? status == 0 : !was_frozen && daemon->relay.was_called))
        return 0;
    return prepare_to_go_on(daemon) < 0 ? -1 : 1;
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

static int serve_runs(struct daemon *daemon)
{
    for (;;) {
        int status = serve_run(daemon);
        int next = status < 0 ? -1 : prepare_next_run(daemon, status);

        if (next <= 0)
            return next < 0 ? -1 : status;
    }
}

int daemon_main(const struct daemon_spec *spec)
{
    static struct daemon daemon = {.current = DAEMON_RUN_CLOSED, .calls = -1};

    daemon.spec = *spec;
    daemon.spec.saved = json_incref(spec->saved);
    daemon.timers = spec->timers;
    daemon.started = clock_stamp();
    daemon.input = is_attached(&daemon) ? STDIN_FILENO : -1;
    if (!is_attached(&daemon))
        waiters_add(&daemon.waiters, spec->starter, DAEMON_RESET);

    int status = open_listeners(&daemon) < 0 ? -1 : serve_runs(&daemon);
    if (status < 0) {
        forward_error(&daemon);
        status = EXIT_ERROR;
    }

    struct message last = describe(&daemon, DAEMON_ENDED, status);
    last.extra = saved_exists(spec->box->fd) && !daemon.wants.stop ? BOX_IS_SAVED : BOX_IS_ABSENT;
    if (last.extra == BOX_IS_ABSENT)
        long_lived_box_remove(spec->request.state, spec->box);
    fd_close(&spec->box->lock); /* whoever is told may resume it at once */
    waiters_answer(&daemon.waiters, ALL_REQUESTS, &last);
    daemon_run_close(&daemon.current);
    return status;
}
