#include "run/session.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/say.h"
#include "run/advice.h"
#include "run/conclude.h"
#include "run/environment.h"
#include "run/oversight.h"
#include "run/plan.h"
#include "run/supervise.h"

#include <sys/stat.h>

static int create_run(struct session *session)
{
    const struct session_request *request = session->request;
    AUTO_STRV struct strv cgroups = {0};

    if (run_create(request->state, request->workspace, session->run) < 0 ||
        record_create(session->run->fd, &session->record) < 0 ||
        quota_plan(&session->quota, &session->policy->limits, session->run->id) < 0)
        return -1;
    environment_redact(session);

    json_auto_t *info = json_pack(
        "{so ss ss*}", "command", record_argv(session->record, request->argv), "inputs",
        inputs_name(session->policy->inputs), "from", request->from ? request->from->id : NULL);
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (session->quota.cgroup.dirs[i])
            strv_add_once(&cgroups, session->quota.cgroup.dirs[i]);
    json_object_set_new(info, "cgroups", json_bytes_list(cgroups.items));
    json_object_set_new(info, "hide", json_bytes_list(session->policy->hide.items));
    return run_describe(session->run, info);
}

static int start_warden(struct session *session)
{
    const struct workspace *workspace = session->workspace;
    AUTO_FD int hold = run_hold_box(session->run);
    AUTO_STRV struct strv folders = {0};

    for (size_t i = 0; i < workspace->tree_count; i++)
        if (workspace->trees[i].upper) {
            strv_add(&folders, workspace->trees[i].upper);
            strv_add(&folders, workspace->trees[i].work);
        }
    if (workspace->home)
        strv_add(&folders, workspace->home);
    if (hold < 0)
        return -1;
    return warden_start(&session->warden,
                        &(struct warden_duty){&session->quota, &session->terminal, folders, hold});
}

static int tell_warden(const struct session *session, int type, const int *fds, size_t count)
{
    if (channel_send(session->warden.channel, &(struct message){.type = type}, fds, count) < 0)
        return fail_errno("cannot reach the process that enforces the limits");
    return 0;
}

/* It would bind the host's folders too, which the disk limit does not cover. */
static rlim_t file_size_limit(const struct session *session)
{
    return view_writes_host(&session->view) ? 0 : quota_bytes(&session->quota, LIMIT_DISK);
}

static int build_box(struct session *session)
{
    struct container_spec spec = {&session->identity,      &session->view,     session->workspace,
                                  &session->quota,         &session->terminal, &session->streams,
                                  &session->gateway.doors, session->directory};
    bool from_root = session->identity.from_root;

    if (terminal_open(&session->terminal) < 0 || supervise_take_signals(session) < 0 ||
        start_warden(session) < 0 || quota_create(&session->quota, session->warden.pid) < 0 ||
        streams_open(&session->streams, from_root, from_root || file_size_limit(session)) < 0 ||
        container_start(&session->container, &spec) < 0)
        return -1;
    return tell_warden(session, WARDEN_BOX, &session->container.pidfd, 1);
}

static int record_start(const struct session *session)
{
    const json_t *info = session->run->info;
    json_t *layers = container_describe();

    json_object_set_new(layers, "limits", quota_describe(&session->quota));
    if (session->policy->limits.upload_mb)
        json_object_set_new(json_object_get(layers, "limits"), "upload_mb",
                            gateway_upload_bound(session->policy));
    return record_add(
        session->record, SOURCE_SUPERVISOR, "run.start",
        json_pack("{si ss ss sO sO so so sO* so*}", "format", RECORD_FORMAT, "motte", MOTTE_VERSION,
                  "id", session->run->id, "command", json_object_get(info, "command"), "workspace",
                  json_object_get(info, "workspace"), "policy", policy_describe(session->policy),
                  "layers", layers, "from", json_object_get(info, "from"), "sockets",
                  session->sockets.count ? json_bytes_list(session->sockets.items) : NULL));
}

static enum filter choose_watcher(const struct policy *policy)
{
    bool renames = policy->inputs == INPUTS_COPY_IN;

    if (policy->egress == EGRESS_ASK)
        return renames ? FILTER_WATCH_ALL : FILTER_WATCH_CONNECTING;
    return renames ? FILTER_WATCH_RENAMING : FILTER_WATCH_EXEC;
}

static int start_command(struct session *session)
{
    int *handles = session->container.handles;
    struct guest_start start = {
        .blocked = session->caller_blocked,
        .umask = umask(0),
        .processes =
            session->quota.of[LIMIT_PROCESSES].by == BY_RLIMIT ? quota_tasks(&session->quota) : 0,
        .file_size = file_size_limit(session),
        .watcher = choose_watcher(session->policy),
    };

    umask(start.umask);
    if (record_add(session->record, SOURCE_SUPERVISOR, "inputs",
                   json_incref(session->workspace->inputs)) < 0 ||
        (handles[HANDLE_PTY] >= 0 &&
         terminal_attach(&session->terminal, take_fd(&handles[HANDLE_PTY])) < 0) ||
        tell_warden(session, WARDEN_WATCH, &handles[HANDLE_PROC], 2) < 0)
        return -1;
    streams_hand_over(&session->streams, session->container.pidfd);
    session->started_ns = clock_ns();
    return container_exec(&session->container, start, session->request->argv, session->env.items);
}

static int run_box(struct session *session)
{
    if (credentials_read(&session->credentials, session->policy, session->request->argv) < 0 ||
        create_run(session) < 0 || plan_box(session) < 0 || build_box(session) < 0 ||
        trust_fill(&session->trust) < 0 || oversight_begin(session) < 0 ||
        record_start(session) < 0)
        return -1;
    advise_before(session);
    if (container_await(&session->container, &session->gateway.doors) < 0 ||
        gateway_stand_by(session) < 0 || start_command(session) < 0)
        return -1;
    return supervise(session);
}

static void stop_box(struct session *session)
{
    session->ended_ns = clock_ns();
    container_stop(&session->container, &session->used);
    oversight_end(session);
    terminal_release(&session->terminal);
    terminal_restore(&session->terminal);
    streams_finish(&session->streams);
    session->outcome->interrupt_typed = session->terminal.interrupt_typed;
}

static double seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static json_t *describe_end(const struct session *session, const char *error)
{
    const struct outcome *outcome = session->outcome;
    uint64_t peak = session->memory_peak, largest = (uint64_t)session->used.ru_maxrss * 1024;

    if (session->quota.of[LIMIT_MEMORY].by == BY_WATCHDOG && largest > peak)
        peak = largest; /* the watchdog only takes samples */
    json_t *end =
        json_pack("{si so* ss* so* s{sf sf sI}}", "status", outcome->status, "signal",
                  outcome->signal ? json_integer(outcome->signal) : NULL, "limit", outcome->limit,
                  "error", error ? json_bytes(error) : NULL, "resources", "wall_s",
                  (double)(session->ended_ns - session->started_ns) / NS_PER_S, "cpu_s",
                  seconds(session->used.ru_utime) + seconds(session->used.ru_stime),
                  "memory_peak_mb", (json_int_t)((peak + MIB - 1) / MIB));
    json_object_update_missing(json_object_get(end, "resources"), session->gateway.totals);
    return end;
}

/* Whatever went wrong while the command ran, its changes and its record are kept. */
static int write_result(struct session *session, bool failed)
{
    AUTO_FREE char *error = failed ? xstrdup(error_text()) : NULL;

    if ((gateway_finish(session) < 0 || approvals_finish(session) < 0) && !error)
        error = xstrdup(error_text());
    if (supervise_finish(session) < 0 && !error)
        error = xstrdup(error_text());
    if (error)
        session->outcome->status = EXIT_ERROR;
    grants_free(&session->grants);
    container_close(&session->container);
    session->outcome->denials = denials_list(&session->gateway.denials);
    denials_say(&session->gateway.denials, session->run->id);
    advise_after(session);
    if (conclude(session->request->state, session->run, session->record,
                 describe_end(session, error), &session->outcome->changes) < 0 &&
        !error)
        return -1;
    return error ? fail("%s", error) : 0;
}

static int forget_run(struct session *session)
{
    AUTO_FREE char *error = xstrdup(error_text());

    container_close(&session->container);
    if (session->run->fd >= 0 && workspace_abandon(session->request->state, session->run) == 0)
        run_remove(session->request->state, session->run);
    run_close(session->run);
    return fail("%s", error);
}

static void session_close(struct session *session)
{
    sigset_t blocked = session->caller_blocked;

    gateway_close(&session->gateway);
    approvals_free(&session->approvals);
    credentials_free(&session->credentials);
    trust_free(&session->trust);
    if (!warden_wait(&session->warden))
        cgroup_remove(&session->quota.cgroup);
    cgroup_free(&session->quota.cgroup);
    terminal_close(&session->terminal);
    fd_close(&session->listener);
    fd_close(&session->signals);
    record_close(&session->record);
    workspace_free(&session->workspace);
    view_free(&session->view);
    strv_free(&session->env);
    strv_free(&session->sockets);
    free(session->home);
    sigaddset(&blocked, SIGPIPE); /* a closed stderr must not cost the exit status */
    sigaddset(&blocked, SIGIO);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
}

int session_run(const struct session_request *request, struct run *run, struct outcome *outcome)
{
    SCOPED(session_close)
    struct session session = {
        .request = request,
        .policy = request->policy,
        .run = run,
        .outcome = outcome,
        .terminal = TERMINAL_CLOSED,
        .streams = STREAMS_CLOSED,
        .warden.channel = -1,
        .container = CONTAINER_CLOSED,
        .gateway = GATEWAY_CLOSED,
        .trust = TRUST_CLOSED,
        .approver = APPROVER_CLOSED,
        .control = -1,
        .desk = -1,
        .signals = -1,
        .listener = -1,
    };

    sigprocmask(SIG_BLOCK, NULL, &session.caller_blocked);

    int result = run_box(&session);
    stop_box(&session);
    return outcome->started ? write_result(&session, result < 0) : forget_run(&session);
}
