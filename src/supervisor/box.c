#include "supervisor/box.h"

#include "box/scratch.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/tty/job.h"
#include "state/space.h"
#include "supervisor/approvals/ask_socket.h"
#include "supervisor/copy_up.h"
#include "supervisor/programs_seen.h"
#include "supervisor/root_advice.h"
#include "supervisor/secrets/home_login.h"
#include "supervisor/secrets/home_settings.h"
#include "supervisor/tools/ssh_agent.h"

#include <sys/stat.h>

void box_open(struct box *box, struct box_plan *plan, struct box_host host)
{
    *box = (struct box){
        .plan = plan,
        .host = host,
        .events = {plan->context->record, &plan->limits,
                   .execs.root_advice = root_advice_for(plan->policy, plan->tool)},
        .terminal = TERMINAL_CLOSED,
        .streams = STREAMS_CLOSED,
        .watchdog.channel = -1,
        .container = CONTAINER_CLOSED,
        .gateway = {plan, &box->events, &box->host, &box->container, GATEWAY_CLOSED},
        .data = {&box->events, &box->host, DATA_BROKER_CLOSED},
        .fds = {-1, -1, -1, -1},
    };
    for (size_t i = 0; i < COUNT(box->syscalls); i++)
        box->syscalls[i] = -1;
}

/* Starting */

static int start_watchdog(struct box *box)
{
    const struct box_plan *plan = box->plan;
    const struct workspace *workspace = plan->workspace;
    AUTO_STRV struct strv folders = {0};

    for (size_t i = 0; i < workspace->tree_count; i++)
        if (workspace->trees[i].upper) {
            strv_add(&folders, workspace->trees[i].upper);
            if (workspace->trees[i].work)
                strv_add(&folders, workspace->trees[i].work);
        }
    if (workspace->home)
        strv_add(&folders, workspace->home);
    FOREACH (cache, &plan->caches)
        if (cache->files)
            strv_add(&folders, cache->files);
    if (plan->boundary.folder)
        strv_add(&folders, plan->boundary.folder);
    if (plan->mounts.kept_layer)
        strv_take(&folders,
                  path_join(plan->mounts.kept_layer->store->path, plan->mounts.kept_layer->folder));
    return watchdog_start(&box->watchdog,
                          &(struct watchdog_spec){
                              &plan->limits, &box->terminal, folders, plan->context->hold,
                              plan->context->run->fd, plan->beside, plan->mounts.scratch,
                              plan->boundary.is_nested,
                              plan->mounts.is_lasting ? plan->context->lasting->fd : -1,
                              /* A runtime holds the memory of all the processes behind it. */
                              plan->limits.is_long_lived && !caps_of(plan->policy)->has_launcher});
}

/* With no PID namespace, the watchdog knows the box's processes as those beneath its init. */
static int send_to_watchdog(const struct box *box, int type, const int *fds, size_t count)
{
    struct message message = {type,
                              caps_of(box->plan->policy)->has_namespaces ? 0 : box->container.pid};

    if (channel_send(box->watchdog.channel, &message, fds, count) < 0)
        return fail_errno("cannot reach the process that enforces the limits");
    return 0;
}

/* The rlimit would apply to the host's folders too, which the disk limit does not cover. */
static rlim_t file_size_limit(const struct mount_plan *mounts, const struct limit_set *limits)
{
    return mount_plan_writes_host(mounts) ? 0 : limit_set_bytes(limits, LIMIT_DISK);
}

/* To hit the limit would end the box, and remove the files that it was saved with. */
static int check_saved_files(const struct mount_plan *mounts, const struct limit_set *limits)
{
    uint64_t limit = limit_set_bytes(limits, LIMIT_DISK);
    uint64_t used = limit && mounts->goes_on ? usage_of_folder(mounts->scratch) : 0;

    if (used && used >= limit)
        return fail("the box stays paused, because its files take %s and its disk_mb is now %s; "
                    "raise that limit",
                    text_size(used).text, text_size(limit).text);
    return 0;
}

static int prepare_home(struct box_plan *plan)
{
    const char *kept = plan->workspace->home;

    if (home_login_prepare(plan->context->state, &plan->policy->logins, kept) < 0)
        return -1;
    home_settings_merge(plan->merges, kept);
    return home_stubs_place(&plan->stubs, caps_of(plan->policy)->has_namespaces
                                              ? &plan->mounts
                                              : &(struct mount_plan){0});
}

int box_build(struct box *box)
{
    struct box_plan *plan = box->plan;
    const struct run_context *context = plan->context;
    const struct boundary *boundary = boundary_of(plan->policy->boundary);
    struct container_spec spec = {&context->identity,
                                  &plan->mounts,
                                  plan->workspace,
                                  &plan->limits,
                                  &box->terminal,
                                  &box->streams,
                                  plan->boundary.directory,
                                  plan->boundary.nests,
                                  .serves_sudo = plan->policy->root && !boundary->caps.has_launcher,
                                  .is_nested = plan->boundary.is_nested};
    bool changes_user = context->identity.from_root && boundary->caps.has_namespaces;

    /*
     * The watchdog starts before anything that it must clean up. With no Landlock, a nested box
     * could open the file of its output again, and read it.
     */
    if (check_saved_files(&plan->mounts, &plan->limits) < 0 || prepare_home(plan) < 0 ||
        (box->fds.signals = job_take_signals()) < 0 || start_watchdog(box) < 0 ||
        limit_set_create(&plan->limits, box->watchdog.pid) < 0 ||
        streams_open(&box->streams, changes_user,
                     changes_user || spec.is_nested ||
                         file_size_limit(&plan->mounts, &plan->limits)) < 0 ||
        (boundary->start ? boundary->start(&box->container, &spec, plan->boundary.data)
                         : container_start(&box->container, &spec)) < 0 ||
        send_to_watchdog(box, WATCHDOG_BOX, &box->container.pidfd, 1) < 0 ||
        (!boundary->start && container_add_network(&box->container, &plan->listeners) < 0) ||
        trust_fill(&plan->trust) < 0)
        return -1;
    /* gVisor would remember that Java's store was empty before it was first opened. */
    return plan->boundary.nests ? trust_fill_java(&plan->trust) : 0;
}

static int deliver_trust(const struct box *box)
{
    const struct box_plan *plan = box->plan;
    int tmpfs = box->container.handles[HANDLE_SCRATCH];

    if (!plan->trust.run || plan->mounts.image) /* above an image, motte's files are in memory */
        return trust_deliver(&plan->trust, tmpfs);

    AUTO_FD int above_root = scratch_open_parent(&plan->mounts, NULL, tmpfs);
    return trust_deliver(&plan->trust, above_root);
}

int box_await(struct box *box)
{
    struct box_plan *plan = box->plan;

    if (container_await(&box->container) < 0)
        return -1;
    trust_unlink(&plan->trust);
    if (deliver_trust(box) < 0 ||
        file_copies_begin(&plan->copies, box->container.handles[HANDLE_ROOT]) < 0)
        return -1;
    if (plan->policy->data.count)
        data_stand_by(&box->data, &plan->listeners);
    return gateway_stand_by(&box->gateway);
}

static enum filter choose_watcher(const struct mount_plan *mounts, const char *workspace,
                                  const struct policy *policy)
{
    const struct mount *mount = mount_plan_find(mounts, workspace);
    bool renames = (mount && mount->kind == MOUNT_OVERLAY) || mounts->saved.count;

    if (policy->egress != EGRESS_DENY)
        return renames ? FILTER_WATCH_ALL : FILTER_WATCH_CONNECTING;
    return renames ? FILTER_WATCH_RENAMING : FILTER_WATCH_EXEC;
}

/* To measure the disk, the watchdog enters the box's user namespace, and then counts there. */
static rlim_t process_rlimit(const struct limit_set *limits)
{
    if (limits->of[LIMIT_PROCESSES].by != BY_RLIMIT)
        return 0;
    return limit_set_tasks(limits) + (limits->of[LIMIT_DISK].is_explicit && geteuid() != 0);
}

static struct guest_start describe_start(const struct box_plan *plan)
{
    struct guest_start start = {
        .blocked = plan->context->caller_blocked,
        .umask = umask(0),
        .processes = process_rlimit(&plan->limits),
        .file_size = file_size_limit(&plan->mounts, &plan->limits),
        .watcher = choose_watcher(&plan->mounts, plan->context->workspace, plan->policy),
        .has_tools = plan->boundary.has_tools,
        .has_ssh_agent = plan->boundary.has_ssh_agent,
        .is_nested = plan->boundary.is_nested,
        .is_build_step = plan->policy->is_build_step,
        .is_launcher = caps_of(plan->policy)->has_launcher,
    };

    umask(start.umask);
    return start;
}

int box_start_command(struct box *box)
{
    const struct box_plan *plan = box->plan;

    if (send_to_watchdog(box, WATCHDOG_WATCH, &box->container.handles[HANDLE_PROC], 2) < 0)
        return -1;
    /* A boundary with no mounts refuses changes to the file of stdin by itself. */
    box->streams.protects_input &= caps_of(plan->policy)->has_namespaces;
    streams_hand_over(&box->streams, box->container.pidfd);
    box->events.used.started_ns = clock_ns();
    return container_exec(&box->container, describe_start(plan), plan->argv.items, plan->env.items);
}

/* Running */

int box_start_exec_server(struct box *box, int transport)
{
    const struct box_plan *plan = box->plan;

    return container_start_exec_server(&box->container, describe_start(plan), plan->argv.items,
                                       plan->env.items, transport);
}

/* The place of the seccomp listener `fd`, or with -1 a free one; or NULL. */
static int *find_listener(struct box *box, int fd)
{
    for (size_t i = 0; i < COUNT(box->syscalls); i++)
        if (box->syscalls[i] == fd)
            return &box->syscalls[i];
    return NULL;
}

/* Without its listener, a filter fails every call that it would have stopped. */
static void add_listener(struct box *box, int listener)
{
    int *place = find_listener(box, -1);

    if (place)
        seccomp_listener_begin(*place = listener);
    else
        close(listener);
}

/* Each listener has ids of its own, which begin at a random number, and ignores those of others. */
static void allow_call(const struct box *box, uint64_t id)
{
    for (size_t i = 0; i < COUNT(box->syscalls); i++)
        if (box->syscalls[i] >= 0)
            seccomp_listener_allow(box->syscalls[i], id);
}

void box_signal(struct box *box, int number)
{
    bool to_job;

    box->stop_was_asked |= number == SIGTSTP;
    if (job_passes(number, &to_job))
        channel_send(box->container.channel, &(struct message){GUEST_SIGNAL, number, to_job}, NULL,
                     0);
}

static int on_signal(void *context, const struct pollfd *wait)
{
    struct box *box = context;
    int number = job_next_signal(wait->fd, &box->terminal);

    box_signal(box, number);
    return number == SIGIO ? trust_fill_java(&box->plan->trust) : 0;
}

static int serve_by_boundary(struct box *box, const struct boundary *boundary,
                             const struct syscall *call)
{
    struct syscall_outcome result =
        boundary->on_syscall(box->plan->boundary.data, *box->syscalls, call);
    AUTO_FD int connection = result.fd;

    box->events.wanted_udp |= result.wanted_udp;
    if (connection < 0)
        return 0;
    recent_programs_check(&box->events.execs.recent);
    return box->plan->policy->data.count && data_is_at(&result.place)
               ? data_take_connection(&box->data, connection)
               : gateway_take_connection(&box->gateway, &result);
}

static int on_syscall(void *context, const struct pollfd *wait)
{
    struct box *box = context;
    const struct boundary *boundary = boundary_of(box->plan->policy->boundary);
    AUTO_SYSCALL struct syscall call = {0};

    if (wait->revents == POLLHUP)
        fd_close(find_listener(box, wait->fd));
    if (!(wait->revents & POLLIN) ||
        !seccomp_listener_next(wait->fd, box->container.handles[HANDLE_ROOT],
                               box->plan->boundary.is_nested, &call))
        return 0;
    if (boundary->on_syscall && !syscall_is_exec(&call))
        return serve_by_boundary(box, boundary, &call);
    if (call.kind == SYSCALL_OTHER && call.path)
        programs_seen_add(&box->events.execs.seen, call.path, NULL);
    if (call.kind == SYSCALL_EXEC && call.argv.count && !boundary->caps.has_launcher)
        recent_programs_add(&box->events.execs.recent, *call.argv.items, call.thread);
    /* A program that cannot be recorded does not run. */
    if ((call.kind == SYSCALL_EXEC && events_exec(&box->events, &call, SOURCE_SUPERVISOR) < 0) ||
        (call.kind == SYSCALL_CONNECT && gateway_expect(&box->gateway, &call.place) < 0))
        return -1;
    if (!copy_up_request(box->plan, box->container.channel, &call))
        seccomp_listener_allow(wait->fd, call.id);
    return 0;
}

static int on_ask_socket(void *context, const struct pollfd *wait __attribute__((unused)))
{
    struct box *box = context;

    return ask_socket_serve(&box->fds.ask, caps_of(box->plan->policy)->has_launcher, &box->events,
                            &box->host);
}

/* Returns 1 after the watchdog's last message, which comes only when it has been asked for. */
static int on_watchdog(void *context, const struct pollfd *wait __attribute__((unused)))
{
    struct box *box = context;
    struct message message;

    if (channel_receive(box->watchdog.channel, &message, NULL) <= 0)
        return fail("the process that enforces the limits was killed, so the box was stopped");
    if (message.type == WATCHDOG_HIT)
        return events_limit(&box->events, (enum limit)message.value, message.extra,
                            SOURCE_SUPERVISOR);
    if (message.type == WATCHDOG_KILLED)
        return events_killed(&box->events, message.value, message.text);
    if (message.type == WATCHDOG_SHARED_LIMIT)
        return events_shared_limit(&box->events, message.id, message.extra);
    if (message.type == WATCHDOG_DISK_RESERVE) {
        reserve_release_if_needed(box->plan->context->state->fd);
        return events_disk_reserve(&box->events, message.id, message.extra);
    }
    box->events.used.memory_peak = message.id;
    return 1;
}

static int on_init(void *context, const struct pollfd *wait)
{
    struct box *box = context;
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    if (channel_receive(wait->fd, &message, fds) <= 0)
        return box->events.outcome.started
                   ? events_exit(&box->events, SIGKILL, 0)
                   : fail(
                         "the box ended before its command could start; its limits may be too low");
    switch (message.type) {
    case GUEST_ASK_SOCKET:
        box->fds.ask = fds[0];
        return 0;
    case GUEST_TOOLS:
        box->fds.tools = fds[0];
        return 0;
    case GUEST_SSH_AGENT:
        return (box->ssh_agent = ssh_agent_lend(fds[0])) < 0 ? -1 : 0;
    case GUEST_WATCHING:
        box->events.outcome.started = true;
        add_listener(box, fds[0]);
        return 0;
    case GUEST_NO_PROGRAM:
        box->events.exec_errno = message.value;
        return 0;
    case GUEST_COPIED_UP:
        copy_up_forget(box->plan->context->run, message.value);
        if (message.id)
            allow_call(box, message.id);
        return 0;
    case GUEST_SOCKETS:
        return gateway_accept_inbound(&box->gateway, fds);
    case GUEST_STOPPED:
        /* With no user at a terminal to type `fg`, a box must not freeze its supervisor. */
        if (box->stop_was_asked || terminal_is_used(&box->terminal))
            box->host.suspend(box->host.self);
        box->stop_was_asked = false;
        return 0;
    case GUEST_MACHINE:
        fd_close(&box->fds.machine);
        box->fds.machine = fds[0];
        return 0;
    case GUEST_ENDING:
        fd_close(box->syscalls);
        return 0;
    case GUEST_EXITED:
        return events_exit(&box->events, message.value, message.extra);
    default:
        return fail("%s", message.text);
    }
}

void box_watch(struct box *box, struct poller *poller)
{
    terminal_watch(&box->terminal, poller);
    pipes_watch(&box->streams.pipes, poller);
    poller_add(poller, box->fds.signals, POLLIN, on_signal, box);
    /* These come first, since later handlers may start them or read what they have sent. */
    data_watch(&box->data, poller);
    gateway_watch(&box->gateway, poller);
    if (!box->is_frozen)
        file_copies_watch(&box->plan->copies, poller);
    poller_add(poller, box->fds.ask, POLLIN, on_ask_socket, box);
    for (size_t i = 0; i < COUNT(box->syscalls); i++)
        poller_add(poller, box->syscalls[i], POLLIN, on_syscall, box);
    poller_add(poller, box->watchdog.channel, POLLIN, on_watchdog, box);
    poller_add(poller, box->container.channel, POLLIN, on_init, box);
}

int box_catch_up(struct box *box)
{
    struct cgroup_counters counters = cgroup_counters(&box->plan->limits.cgroup);

    if ((counters.memory_kills &&
         events_limit(&box->events, LIMIT_MEMORY, false, SOURCE_SUPERVISOR) < 0) ||
        (counters.refused_forks &&
         events_limit(&box->events, LIMIT_PROCESSES, false, SOURCE_SUPERVISOR) < 0))
        return -1;
    return gateway_catch_up(&box->gateway);
}

/* Ending */

void box_stop(struct box *box)
{
    const struct boundary *boundary = boundary_of(box->plan->policy->boundary);

    box->events.used.ended_ns = clock_ns();
    if (boundary->stop)
        boundary->stop(&box->container);
    container_stop(&box->container, &box->events.used.usage);
    ssh_agent_stop(&box->ssh_agent);
    fd_close(&box->fds.ask);
    fd_close(&box->fds.tools);
    fd_close(&box->fds.machine);
    terminal_release(&box->terminal);
    terminal_restore(&box->terminal);
    streams_finish(&box->streams);
    if (box->events.outcome.started)
        file_copies_finish(&box->plan->copies);
    box->events.outcome.interrupt_typed = box->terminal.interrupt_typed;
}

int box_finish_network(struct box *box)
{
    return data_finish(&box->data) < 0 ? -1 : gateway_finish(&box->gateway);
}

int box_finish(struct box *box)
{
    int result = 0;

    channel_send_value(box->watchdog.channel, WATCHDOG_FINISH, 0);
    while (result == 0)
        result = on_watchdog(box, NULL);
    return result < 0 ? -1 : events_finish(&box->events);
}

void box_close(struct box *box)
{
    container_close(&box->container);
    gateway_close(&box->gateway);
    data_close(&box->data);
    denials_free(&box->events.denials);
    json_decref(take(&box->events.execs.seen));
    json_decref(take(&box->events.execs.pids));
    recent_programs_free(&box->events.execs.recent);
    if (!watchdog_wait(&box->watchdog))
        cgroup_remove(&box->plan->limits.cgroup);
    home_stubs_close(&box->plan->stubs);
    terminal_close(&box->terminal);
    for (size_t i = 0; i < COUNT(box->syscalls); i++)
        fd_close(&box->syscalls[i]);
    fd_close(&box->fds.signals);
}
