#include "supervisor/launch.h"

#include "boundary/process/init.h"
#include "lib/base/clock.h"
#include "lib/tty/job.h"
#include "supervisor/oversight.h"
#include "supervisor/secrets/home_login.h"

#include <sys/stat.h>

void session_open(struct session *session, const struct session_request *request, struct run *run,
                  struct outcome *outcome)
{
    *session = (struct session){
        .request = request,
        .policy = request->policy,
        .run = run,
        .outcome = outcome,
        .terminal = TERMINAL_CLOSED,
        .streams = STREAMS_CLOSED,
        .watchdog.channel = -1,
        .container = CONTAINER_CLOSED,
        .gateway = GATEWAY_CLOSED,
        .trust = TRUST_CLOSED,
        .approver = APPROVER_CLOSED,
        .control = -1,
        .client = -1,
        .ask_socket = -1,
        .signals = -1,
        .listener = -1,
        .hold = -1,
        .tools = -1,
    };
    sigprocmask(SIG_BLOCK, NULL, &session->caller_blocked);
}

static int start_watchdog(struct session *session)
{
    const struct workspace *workspace = session->workspace;
    AUTO_STRV struct strv folders = {0};

    for (size_t i = 0; i < workspace->tree_count; i++)
        if (workspace->trees[i].upper) {
            strv_add(&folders, workspace->trees[i].upper);
            if (workspace->trees[i].work)
                strv_add(&folders, workspace->trees[i].work);
        }
    if (workspace->home)
        strv_add(&folders, workspace->home);
    if (session->broker)
        strv_add(&folders, session->broker->folder);
    return watchdog_start(&session->watchdog,
                          &(struct watchdog_spec){&session->quota, &session->terminal, folders,
                                                  session->hold, session->run->fd,
                                                  session->beside});
}

static int tell_watchdog(const struct session *session, int type, const int *fds, size_t count)
{
    if (channel_send(session->watchdog.channel,
                     &(struct message){type, session->broker ? session->broker->init : 0}, fds,
                     count) < 0)
        return fail_errno("cannot reach the process that enforces the limits");
    return 0;
}

/* It would bind the host's folders too, which the disk limit does not cover. */
static rlim_t file_size_limit(const struct session *session)
{
    return mount_plan_writes_host(&session->mount_plan) ? 0
                                                        : quota_bytes(&session->quota, LIMIT_DISK);
}

int launch_begin(struct session *session)
{
    struct container_spec spec = {
        &session->identity, &session->mount_plan, session->workspace,          &session->quota,
        &session->terminal, &session->streams,    &session->gateway.listeners, session->directory,
        session->nests};
    bool from_root = session->identity.from_root && !session->broker;

    if (home_login_prepare(session) < 0 || (session->signals = job_take_signals()) < 0 ||
        start_watchdog(session) < 0 || quota_create(&session->quota, session->watchdog.pid) < 0 ||
        streams_open(&session->streams, from_root, from_root || file_size_limit(session)) < 0 ||
        (session->broker ? process_init_start(&session->container, &spec, session->broker)
                         : container_start(&session->container, &spec)) < 0)
        return -1;
    if (tell_watchdog(session, WATCHDOG_BOX, &session->container.pidfd, 1) < 0)
        return -1;
    if (trust_fill(&session->trust) < 0)
        return -1;
    /* gVisor would remember that Java's store was empty before it was first opened. */
    return session->nests ? trust_fill_java(&session->trust) : 0;
}

int launch_await(struct session *session)
{
    return container_await(&session->container, &session->gateway.listeners) < 0
               ? -1
               : gateway_stand_by(session);
}

static enum filter choose_watcher(const struct session *session)
{
    const struct mount *workspace =
        mount_plan_find(&session->mount_plan, session->request->workspace);
    bool renames = workspace && workspace->kind == NODE_OVERLAY;

    if (session->policy->egress == EGRESS_ASK)
        return renames ? FILTER_WATCH_ALL : FILTER_WATCH_CONNECTING;
    return renames ? FILTER_WATCH_RENAMING : FILTER_WATCH_EXEC;
}

int launch_command(struct session *session)
{
    struct guest_start start = {
        .blocked = session->caller_blocked,
        .umask = umask(0),
        .processes =
            session->quota.of[LIMIT_PROCESSES].by == BY_RLIMIT ? quota_tasks(&session->quota) : 0,
        .file_size = file_size_limit(session),
        .watcher = choose_watcher(session),
        .has_tools = has_tools(session),
        .has_ssh_agent = lends_ssh_agent(session),
    };

    umask(start.umask);
    if (tell_watchdog(session, WATCHDOG_WATCH, &session->container.handles[HANDLE_PROC], 2) < 0)
        return -1;
    session->streams.guards_input &= !session->broker; /* which refuses such changes itself */
    streams_hand_over(&session->streams, session->container.pidfd);
    session->started_ns = clock_ns();
    return container_exec(&session->container, start, session->argv.items, session->env.items);
}

void launch_stop(struct session *session)
{
    session->ended_ns = clock_ns();
    if (session->broker)
        process_init_stop(&session->container);
    container_stop(&session->container, &session->used);
    ssh_agent_stop(&session->ssh_agent);
    oversight_end(session);
    terminal_release(&session->terminal);
    terminal_restore(&session->terminal);
    streams_finish(&session->streams);
    session->outcome->interrupt_typed = session->terminal.interrupt_typed;
}

void session_close(struct session *session)
{
    sigset_t blocked = session->caller_blocked;

    gateway_close(&session->gateway);
    approvals_free(&session->approvals);
    credentials_free(&session->credentials);
    trust_free(&session->trust);
    if (!watchdog_wait(&session->watchdog))
        cgroup_remove(&session->quota.cgroup);
    cgroup_free(&session->quota.cgroup);
    terminal_close(&session->terminal);
    fd_close(&session->listener);
    fd_close(&session->signals);
    fd_close(&session->hold);
    fd_close(&session->tools);
    tool_plans_free(&session->tool_plans);
    record_close(&session->record);
    workspace_free(&session->workspace);
    mount_plan_free(&session->mount_plan);
    beside_free(&session->beside);
    syscall_broker_free(&session->broker);
    strv_free(&session->argv);
    strv_free(&session->env);
    json_decref(session->layers);
    strv_free(&session->sockets);
    free(session->home);
    sigaddset(&blocked, SIGPIPE); /* a closed stderr must not cost the exit status */
    sigaddset(&blocked, SIGIO);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
}
