#include "supervisor/daemon/daemon.h"

#include "guest/mux/connections.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/stop_signals.h"
#include "supervisor/daemon/run.h"

#include <sys/param.h>
#include <sys/signalfd.h>

enum { WAITERS_MAX = 2 * LINES_MAX, ORDER_MS = 1000, GRACE_MS = 2000, MACHINE_GRACE_MS = 20000 };

struct holder {
    struct holding holding;
    struct life life;
    struct lanes lanes;
    int orders, calls, signals, input;
    struct {
        int line;
        enum berth_message order;
    } waiters[WAITERS_MAX];
    size_t waiter_count;
    struct stamp started;
    int64_t deadline_ns, grace_ns; /* or 0 */
    bool has_resident, is_ready;   /* in this life */
    bool wants_reset, wants_stop;
};

static bool is_attached(const struct holder *holder)
{
    return holder->holding.starter < 0;
}

/* Those who wait */

static void drop_waiter(struct holder *holder, size_t i)
{
    close(holder->waiters[i].line);
    holder->waiters[i] = holder->waiters[--holder->waiter_count];
}

static void add_waiter(struct holder *holder, int line, enum berth_message order)
{
    fcntl(line, F_SETFL, O_NONBLOCK);
    holder->waiters[holder->waiter_count].line = line;
    holder->waiters[holder->waiter_count++].order = order;
}

static void pass_words(struct holder *holder, const struct message *message)
{
    if (is_attached(holder))
        text_print(stderr, message->text, strlen(message->text), "\n");
    for (size_t i = holder->waiter_count; i-- > 0;)
        if (channel_send(holder->waiters[i].line, message, NULL, 0) < 0 && errno != EAGAIN)
            drop_waiter(holder, i);
}

static bool hear_words(struct holder *holder)
{
    struct message message = {BERTH_WORDS};
    ssize_t got = read(holder->life.words, message.text, sizeof message.text - 1);

    if (got == 0)
        fd_close(&holder->life.words);
    if (got > 0)
        pass_words(holder, &message);
    return got > 0;
}

static void pass_error(struct holder *holder)
{
    struct message message = {BERTH_WORDS};

    snprintf(message.text, sizeof message.text, "motte: %.4000s\n", error_text());
    pass_words(holder, &message);
}

static void answer(struct holder *holder, enum berth_message type, int status)
{
    struct message message = {(int)type, status};

    memcpy(message.text, holder->life.run.id, sizeof holder->life.run.id);
    for (size_t i = holder->waiter_count; i-- > 0;)
        if (type == BERTH_ENDED || holder->waiters[i].order == BERTH_RESET) {
            channel_send(holder->waiters[i].line, &message, NULL, 0);
            drop_waiter(holder, i);
        }
}

/* A life */

static bool may_ask(const struct policy *policy)
{
    return policy->egress == EGRESS_ASK || policy->tools.count || policy_has_network(policy);
}

static int become_ready(struct holder *holder)
{
    const struct holding *holding = &holder->holding;
    double seconds = holding->policy->limits.wall_clock_s;

    if (!holder->deadline_ns && seconds > 0)
        holder->deadline_ns = clock_ns() + (int64_t)(seconds * NS_PER_S);

    json_auto_t *info = json_pack(
        "{si ss ss so ss ss si sb sI}", "version", BERTH_FORMAT, "name", holding->berth->name,
        "run", holder->life.run.id, "workspace", json_bytes(holding->request.workspace), "boundary",
        boundary_name(holding->policy->boundary), "started", holder->started.text, "pid", getpid(),
        "asks", may_ask(holding->policy), "deadline_ns", (json_int_t)holder->deadline_ns);
    if ((holder->calls = socket_listen_at(holder->life.run.fd, RUN_CALLS, SOCK_STREAM)) < 0)
        return fail_errno("cannot open the box for calls");
    if (json_write_at(holding->berth->fd, BERTH_INFO, info) < 0)
        return -1;
    if (is_attached(holder)) {
        json_dumpf(info, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        puts("");
        fflush(stdout);
    }
    holder->is_ready = true;
    while (hear_words(holder))
        continue;
    answer(holder, BERTH_READY, 0);
    return 0;
}

/* The resident ends when its link does, and a guest then writes out its cache. It gets so long. */
static void end_life(struct holder *holder)
{
    bool is_machine = holder->holding.policy->boundary == BOUNDARY_MICROVM;

    if (holder->life.link < 0)
        return;
    /* First, so that a call that is cut off can tell why. */
    if (holder->calls >= 0)
        unlinkat(holder->life.run.fd, RUN_CALLS, 0);
    fd_close(&holder->calls);
    lanes_close(&holder->lanes);
    holder->lanes = (struct lanes){{-1, -1}};
    fd_close(&holder->life.link);
    holder->grace_ns = clock_ns() + (int64_t)(is_machine ? MACHINE_GRACE_MS : GRACE_MS) * NS_PER_MS;
}

static int hear_box(struct holder *holder)
{
    struct frame frame;

    for (const char *body; (body = link_next(&holder->lanes.link, &frame));)
        if (frame.type == FRAME_STARTED)
            holder->has_resident = true;
        else if (lanes_hear(&holder->lanes, &frame, body) < 0)
            return -1;
    if (holder->lanes.link.ended)
        end_life(holder);
    if (holder->has_resident && holder->life.run.fd >= 0 && holder->life.link >= 0 &&
        !holder->is_ready)
        return become_ready(holder);
    return 0;
}

static void take_call(struct holder *holder)
{
    AUTO_FD int line = accept4(holder->calls, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (line_first_free(&holder->lanes) < LINES_MAX) {
        line_offer(&holder->lanes, take_fd(&line));
        return;
    }

    AUTO_FREE char *why = xformat("the box has %d calls running, and takes no more", LINES_MAX);
    line_refuse(line, why);
}

static void forget_gone_waiters(struct holder *holder)
{
    for (size_t i = holder->waiter_count; i-- > 0;)
        if (poll(&(struct pollfd){holder->waiters[i].line, POLLRDHUP}, 1, 0) > 0)
            drop_waiter(holder, i);
}

static void take_order(struct holder *holder)
{
    AUTO_FD int line = accept4(holder->orders, NULL, NULL, SOCK_CLOEXEC);
    struct message message;

    if (line < 0 || poll(&(struct pollfd){line, POLLIN}, 1, ORDER_MS) <= 0 ||
        channel_receive(line, &message, NULL) <= 0)
        return;
    forget_gone_waiters(holder);
    if (holder->waiter_count < WAITERS_MAX)
        add_waiter(holder, take_fd(&line), (enum berth_message)message.type);
    holder->wants_stop |= message.type == BERTH_STOP;
    holder->wants_reset |= message.type == BERTH_RESET && holder->is_ready;
}

/* Returns 1 when the supervisor has gone. */
static int take_turn(struct holder *holder)
{
    enum { GONE = LANES_WAITS, LEASH, WORDS, ORDERS, CALLS, SIGNALS, INPUT, ALL };
    struct life *life = &holder->life;
    bool may_stop = !holder->wants_stop;
    char dropped[PIPE_BUF];

    if (holder->wants_stop || holder->wants_reset)
        end_life(holder);

    int64_t left_ms = (holder->grace_ns - clock_ns()) / NS_PER_MS;
    if (holder->grace_ns && left_ms <= 0 && life->leash >= 0)
        shutdown(life->leash, SHUT_WR);

    struct pollfd waits[ALL] = {
        [GONE] = {life->pidfd, POLLIN},
        [LEASH] = {life->leash, POLLIN},
        [WORDS] = {life->words, POLLIN},
        [ORDERS] = {holder->orders, POLLIN},
        [CALLS] = {holder->calls, POLLIN},
        [SIGNALS] = {may_stop ? holder->signals : -1, POLLIN},
        [INPUT] = {may_stop ? holder->input : -1, POLLIN},
    };
    lanes_waits(&holder->lanes, waits);
    poll(waits, ALL, holder->grace_ns && left_ms > 0 ? (int)left_ms : -1);
    lanes_move(&holder->lanes, waits);
    if (waits[WORDS].revents)
        hear_words(holder);
    if (waits[CALLS].revents)
        take_call(holder);
    if (waits[ORDERS].revents)
        take_order(holder);
    holder->wants_stop |=
        waits[SIGNALS].revents ||
        (waits[INPUT].revents && read(holder->input, dropped, sizeof dropped) <= 0);
    if ((waits[LEASH].revents && life_hear(life, holder->holding.request.state) < 0) ||
        hear_box(holder) < 0)
        return -1;
    return waits[GONE].revents && !waits[LEASH].revents;
}

static int live(struct holder *holder)
{
    struct holding *holding = &holder->holding;
    int status = 0;
    bool failed = false;

    holder->has_resident = holder->is_ready = holder->wants_reset = false;
    holder->grace_ns = 0;
    if (holder->deadline_ns)
        holding->policy->limits.wall_clock_s =
            (double)MAX((holder->deadline_ns - clock_ns()) / NS_PER_MS, 1) / 1000;
    life_close(&holder->life);
    if (life_begin(&holder->life, holding->request, is_attached(holder) && say_is_quiet()) < 0 ||
        link_open(&holder->lanes.link, holder->life.link, holder->life.link) < 0)
        return -1;
    run_close(holding->from);
    holding->request.from = NULL;
    while ((status = take_turn(holder)) <= 0)
        if (status < 0 && !failed) {
            pass_error(holder);
            failed = holder->wants_stop = true;
        }
    end_life(holder);
    while (hear_words(holder))
        continue;
    status = life_reap(&holder->life, holding->request.state);
    return failed ? EXIT_ERROR : status;
}

static int open_doors(struct holder *holder)
{
    sigset_t ending = endings_block(NULL);

    holder->signals = signalfd(-1, &ending, SFD_CLOEXEC);
    holder->orders = socket_listen_at(holder->holding.berth->fd, BERTH_ORDERS, SOCK_SEQPACKET);
    sigaddset(&ending, SIGPIPE);
    if (holder->signals < 0 || holder->orders < 0 || sigprocmask(SIG_BLOCK, &ending, NULL) < 0)
        return fail_errno("cannot set up the process that holds the box");
    return 0;
}

int holder_main(const struct holding *holding)
{
    static struct holder holder = {.life = LIFE_CLOSED, .calls = -1};

    holder.holding = *holding;
    holder.started = clock_stamp();
    holder.input = is_attached(&holder) ? STDIN_FILENO : -1;
    if (!is_attached(&holder))
        add_waiter(&holder, holding->starter, BERTH_RESET);

    int status = open_doors(&holder) < 0 ? -1 : live(&holder);
    while (holder.wants_reset && !holder.wants_stop && status >= 0 && status != EXIT_TIMEOUT)
        status = live(&holder);
    if (status < 0) {
        pass_error(&holder);
        status = EXIT_ERROR;
    }
    berth_vacate(holding->request.state, holding->berth);
    answer(&holder, BERTH_ENDED, status);
    life_close(&holder.life);
    return status;
}
