#include "supervisor/session.h"

#include "boundary/boundary.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/say.h"
#include "state/space.h"
#include "supervisor/advice.h"
#include "supervisor/conclude.h"
#include "supervisor/environment.h"
#include "supervisor/image.h"
#include "supervisor/launch.h"
#include "supervisor/oversight.h"
#include "supervisor/plan.h"
#include "supervisor/supervise.h"

static int create_run(struct session *session)
{
    const struct session_request *request = session->request;
    AUTO_STRV struct strv cgroups = {0};

    reserve_take(request->state->fd);
    if (run_create(request->state, request->workspace, session->run) < 0 ||
        record_create(session->run->fd, &session->record) < 0 ||
        quota_plan(&session->quota, &session->policy->limits, session->run->id) < 0 ||
        environment_redact(session) < 0)
        return -1;

    json_auto_t *info =
        json_pack("{so ss ss* ss*}", "command", record_argv(session->record, request->argv),
                  "inputs", inputs_name(session->policy->inputs), "from",
                  request->from ? request->from->id : NULL, "box", request->name);
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (session->quota.cgroup.dirs[i])
            strv_add_once(&cgroups, session->quota.cgroup.dirs[i]);
    json_object_set_new(info, "cgroups", json_bytes_list(cgroups.items));
    json_object_set_new(info, "hide", json_bytes_list(session->policy->hide.items));
    json_object_set_new(info, "placeholders", credentials_placeholders(&session->credentials));
    if (secret_set_has_any(record_secrets(session->record)))
        json_object_set_new(info, "has_secrets", json_true());
    return run_describe(session->run, info);
}

static int record_start(const struct session *session)
{
    const json_t *info = session->run->info;
    json_t *layers = json_incref(session->layers);

    images_describe(session, layers);
    json_object_set_new(layers, "limits", quota_describe(&session->quota));
    if (session->policy->limits.upload_mb)
        json_object_set_new(json_object_get(layers, "limits"), "upload_mb",
                            gateway_upload_bound(session->policy));
    return record_add(
        session->record, SOURCE_SUPERVISOR, "run.start",
        json_pack("{si ss ss sO sO so so sO* ss* so* so*}", "format", RECORD_FORMAT, "motte",
                  MOTTE_VERSION, "id", session->run->id, "command",
                  json_object_get(info, "command"), "workspace", json_object_get(info, "workspace"),
                  "policy", policy_describe(session->policy), "layers", layers, "from",
                  json_object_get(info, "from"), "box", session->request->name, "sockets",
                  session->sockets.count ? json_bytes_list(session->sockets.items) : NULL,
                  "narrowed", session->policy->is_narrowed ? json_true() : NULL));
}

static int tell_daemon(struct session *session)
{
    struct message message = {0};

    if (!session->request->name)
        return 0;
    memcpy(message.text, session->run->id, sizeof session->run->id);
    if (actions_begin(session) < 0 ||
        channel_send(session->request->lifetime_fd, &message, NULL, 0) < 0)
        return fail_errno("cannot open the box for calls");
    return 0;
}

static int run_box(struct session *session)
{
    struct container *container = &session->container;

    if (boundaries_admit(session->policy, session->request->state, session->request->emulate) < 0 ||
        credentials_read(&session->credentials, session->policy) < 0 ||
        tool_plans_read_secrets(session) < 0 || create_run(session) < 0 || plan_box(session) < 0 ||
        terminal_open(&session->terminal) < 0 || (session->hold = run_hold_box(session->run)) < 0 ||
        launch_begin(session) < 0 || oversight_begin(session) < 0 || record_start(session) < 0)
        return -1;
    advise_before(session);
    if (launch_await(session) < 0 ||
        record_add(session->record, SOURCE_SUPERVISOR, "inputs",
                   json_incref(session->workspace->inputs)) < 0 ||
        (container->handles[HANDLE_PTY] >= 0 &&
         terminal_attach(&session->terminal, take_fd(&container->handles[HANDLE_PTY])) < 0) ||
        launch_command(session) < 0 || tell_daemon(session) < 0)
        return -1;
    return supervise(session);
}

static double seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

json_t *outcome_describe(const struct outcome *outcome, const char *error)
{
    return json_pack("{si so* ss* so*}", "status", outcome->status, "signal",
                     outcome->signal ? json_integer(outcome->signal) : NULL, "limit",
                     outcome->limit, "error", error ? json_bytes(error) : NULL);
}

static json_t *describe_end(const struct session *session, const char *error)
{
    json_t *end = outcome_describe(session->outcome, error);
    uint64_t peak = session->memory_peak, largest = (uint64_t)session->used.ru_maxrss * 1024;

    if (session->quota.of[LIMIT_MEMORY].by == BY_WATCHDOG && largest > peak)
        peak = largest; /* the watchdog only takes samples */

    json_t *resources = json_pack(
        "{sf sf sI}", "wall_s", (double)(session->ended_ns - session->started_ns) / NS_PER_S,
        "cpu_s", seconds(session->used.ru_utime) + seconds(session->used.ru_stime),
        "memory_peak_mb", (json_int_t)((peak + MIB - 1) / MIB));
    gateway_add_totals(&session->gateway, resources);
    json_object_set_new(end, "resources", resources);
    return end;
}

/* The watchdog keeps what lies beside the workspace, unless it was killed. */
static int finish_with_watchdog(struct session *session)
{
    if (supervise_finish(session) == 0)
        return 0;

    AUTO_FREE char *error = xstrdup(error_text());
    run_await_box(session->run);
    beside_keep(session->beside, session->container.handles[HANDLE_SCRATCH]);
    return fail("%s", error);
}

/* Whatever went wrong while the command ran, its changes and its record are kept. */
static int write_result(struct session *session, bool failed)
{
    AUTO_FREE char *error = failed ? xstrdup(error_text()) : NULL;

    reserve_release_if_needed(session->request->state->fd);
    if (calls_finish(session) < 0 && !error)
        error = xstrdup(error_text());
    fd_close(&session->hold);
    if ((gateway_finish(session) < 0 || approvals_finish(session) < 0) && !error)
        error = xstrdup(error_text());
    if (finish_with_watchdog(session) < 0 && !error)
        error = xstrdup(error_text());
    if (actions_finish(session) < 0 && !error)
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

int session_run(const struct session_request *request, struct run *run, struct outcome *outcome)
{
    SCOPED(session_close) struct session session;

    session_open(&session, request, run, outcome);

    int result = run_box(&session);
    launch_stop(&session);
    return outcome->started ? write_result(&session, result < 0) : forget_run(&session);
}
