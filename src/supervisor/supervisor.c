#include "supervisor/supervisor.h"

#include "lib/base/alloc.h"
#include "lib/os/landlock.h"
#include "lib/proto/daemon.h"
#include "lib/tty/job.h"
#include "record/signature.h"
#include "state/space.h"
#include "supervisor/advice.h"
#include "supervisor/approvals/approver.h"
#include "supervisor/approvals/ask_socket.h"
#include "supervisor/approvals/prompt.h"
#include "supervisor/conclude.h"
#include "supervisor/control.h"
#include "supervisor/grants/enforcer.h"
#include "supervisor/network/gateway_config.h"
#include "supervisor/notices.h"
#include "supervisor/pause.h"
#include "supervisor/plan/image.h"
#include "supervisor/plan/mounts.h"
#include "supervisor/plan/secrets.h"
#include "supervisor/tools/calls.h"
#include "supervisor/workspace_server.h"

/* Only this file sees the whole. Each part is given pointers to just the parts that it uses. */
struct supervisor {
    const struct run_request *request;
    struct run_context context;
    struct box box; /* the agent's */
    struct refreshers refreshers;
    struct calls calls;
    struct grants grants;
    struct approvals approvals;
    struct approver approver;
    struct prompt prompt;
    struct actions actions;
    struct control control;
    struct workspace_child workspace;
    struct pause pause;
};

/* What the agent's box asks of this process */

static void answer_gateway(const struct waiter *waiter, struct reply_to_waiter reply)
{
    gateway_answer(waiter->asker, reply_as_message(GATEWAY_ANSWER, waiter->id, reply));
}

static int ask(void *self, uint64_t id, json_t *question)
{
    struct supervisor *supervisor = self;

    return approvals_ask(&supervisor->approvals, question_of_request(question),
                         (struct waiter){answer_gateway, &supervisor->box.gateway, id});
}

static int withdraw(void *self, uint64_t id)
{
    struct supervisor *supervisor = self;

    return approvals_withdraw(&supervisor->approvals, &supervisor->box.gateway, id);
}

static int ask_for_access(void *self, const struct ask_message *message, struct waiter waiter)
{
    return ask_socket_request(&((struct supervisor *)self)->approvals, message, waiter);
}

static int open_secrets(void *self, enum secrets_reader reader)
{
    return credentials_open(&((struct supervisor *)self)->box.plan->credentials, reader);
}

static void refresh_secret(void *self, size_t number, int gateway)
{
    struct supervisor *supervisor = self;

    refresh_start(&supervisor->refreshers, &supervisor->box.plan->credentials, number,
                  supervisor->context.record, gateway);
}

static void suspend(void *self)
{
    struct supervisor *supervisor = self;

    prompt_end(&supervisor->prompt);
    workspace_child_start(&supervisor->workspace);
    job_suspend(&supervisor->box.terminal);
}

/* 1. Plan */

static int create_run(struct run_context *context, const struct run_request *request)
{
    struct box_plan *agent = context->boxes;
    AUTO_STRV struct strv cgroups = {0};

    agent->limits.is_long_lived = request->name;
    reserve_take(context->state->fd);
    if (run_create(context->state, context->workspace, context->run) < 0 ||
        record_create(context->run->fd, &context->record) < 0 ||
        limit_set_plan(&agent->limits, &context->policy->limits, context->run->id) < 0 ||
        secrets_add_to_record(context) < 0)
        return -1;
    record_withhold_values(context->record, WITHHELD_BY_POLICY,
                           context->policy->records_no_content);

    json_auto_t *info =
        json_pack("{so ss ss* ss*}", "command", record_argv(context->record, request->argv),
                  "inputs", inputs_name(context->policy->inputs), "from",
                  request->from ? request->from->id : NULL, "box", request->name);
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (agent->limits.cgroup.dirs[i])
            strv_add_once(&cgroups, agent->limits.cgroup.dirs[i]);
    if (request->is_internal)
        json_object_set_new(info, "internal", json_true());
    json_object_set_new(info, "cgroups", json_bytes_list(cgroups.items));
    json_object_set_new(info, "hide", json_bytes_list(context->policy->hide.items));
    json_object_set_new(info, "placeholders", credentials_placeholders(&agent->credentials));
    if (secret_set_has_any(record_secrets(context->record)))
        json_object_set_new(info, "has_secrets", json_true());
    return run_describe(context->run, info);
}

static int plan(struct run_context *context, const struct run_request *request)
{
    context->boxes->invocation = (struct invocation){request->argv, request->directory};
    if (boundaries_check(context->policy, context->state, context->emulate) < 0 ||
        (request->withheld &&
         secrets_read_withheld(request->withheld, context->workspace, &context->withheld) < 0) ||
        secrets_read(context) < 0 || create_run(context, request) < 0 ||
        plan_run(context, request->from) < 0)
        return -1;
    if (context->policy->signing_key && signature_check_key(context->policy->signing_key) < 0)
        return -1;
    return approver_check(&context->policy->approver, &context->boxes->mounts);
}

/* 2. Start */

static void connect_parts(struct supervisor *supervisor)
{
    const struct run_context *context = &supervisor->context;
    struct approvals *approvals = &supervisor->approvals;
    struct box *box = &supervisor->box;

    box_open(box, context->boxes,
             (struct box_host){supervisor, ask, withdraw, ask_for_access, open_secrets,
                               refresh_secret, suspend});
    supervisor->workspace = (struct workspace_child){box, WORKSPACE_CHILD_CLOSED};
    supervisor->calls = (struct calls){box, approvals};
    supervisor->grants = (struct grants){context->policy, context->record, &box_enforcer, box};
    *approvals = (struct approvals){context->state, context->run, context->record,
                                    &supervisor->grants, context->policy->approval_timeout_s};
    supervisor->approver = (struct approver){approvals, &context->policy->approver};
    supervisor->prompt = (struct prompt){approvals, &box->terminal};
    supervisor->actions = (struct actions){&approvals->screenshot};
    supervisor->pause =
        (struct pause){box,
                       &supervisor->calls,
                       &supervisor->grants,
                       supervisor->request->name ? supervisor->request->lifetime_fd : -1,
                       allocated(json_array()),
                       .memory = -1};
    supervisor->control = (struct control){context->run,
                                           box,
                                           approvals,
                                           &supervisor->actions,
                                           {-1, -1},
                                           LATE_SERVER_CLOSED,
                                           supervisor->pause.revoked};
}

static int record_start(const struct run_context *context, const char *name,
                        const struct strv *sockets)
{
    const struct policy *policy = context->policy;
    const json_t *info = context->run->info;
    json_t *layers = json_incref(context->boxes->boundary.layers);

    images_describe(context, layers);
    if (caps_of(policy)->has_namespaces)
        json_object_set_new(layers, "scratch",
                            json_string(context->boxes->mounts.scratch ? "disk" : "memory"));
    json_object_set_new(layers, "limits", limit_set_describe(&context->boxes->limits));
    if (context->boxes->caches.count)
        json_object_set_new(layers, "caches", caches_describe(&context->boxes->caches));
    if (policy->limits.upload_mb)
        json_object_set_new(json_object_get(layers, "limits"), "upload_mb",
                            upload_limit_describe(policy->limits.upload_mb));
    return record_add(
        context->record, SOURCE_SUPERVISOR, "run.start",
        json_pack("{si ss ss sO sO so so sO* ss* so* so* so*}", "format", RECORD_FORMAT, "motte",
                  MOTTE_VERSION, "id", context->run->id, "command",
                  json_object_get(info, "command"), "workspace", json_object_get(info, "workspace"),
                  "policy", policy_describe(policy), "layers", layers, "from",
                  json_object_get(info, "from"), "box", name, "parent",
                  pause_describe_parent(context->lasting, context->boxes->boundary.restores_memory),
                  "sockets", sockets->count ? json_bytes_list(sockets->items) : NULL, "narrowed",
                  policy->is_narrowed ? json_true() : NULL));
}

/* For a long-lived box, whose daemon waits for the run's id. */
static int open_for_clients(struct control *control, int daemon)
{
    struct message message = {RUN_STARTED};

    memcpy(message.text, control->run->id, sizeof control->run->id);
    if (control_open_for_clients(control) < 0)
        return -1;
    if (channel_send(daemon, &message, NULL, 0) < 0)
        return fail_errno("cannot reach the box daemon");
    return 0;
}

/* The box builds itself while this process does what need not come before. */
static int start(struct supervisor *supervisor)
{
    const struct run_request *request = supervisor->request;
    struct run_context *context = &supervisor->context;
    struct box *box = &supervisor->box;
    AUTO_STRV struct strv sockets = {0};
    int *pty = &box->container.handles[HANDLE_PTY];

    if (terminal_open(&box->terminal) < 0 || (context->hold = run_hold_box(context->run)) < 0 ||
        box_build(box) < 0 || control_open(&supervisor->control) < 0 ||
        workspace_child_open(&supervisor->workspace) < 0)
        return -1;
    if (caps_of(context->policy)->has_namespaces && landlock_abi() < LANDLOCK_ABI_SOCKETS)
        mounts_list_sockets(&box->plan->mounts, &sockets);
    if (record_start(context, request->name, &sockets) < 0)
        return -1;
    advise_before(box->plan, &sockets);
    if (box_await(box) < 0 ||
        record_add(context->record, SOURCE_SUPERVISOR, "inputs",
                   json_incref(box->plan->workspace->inputs)) < 0 ||
        (*pty >= 0 && terminal_attach(&box->terminal, take_fd(pty)) < 0) ||
        caches_begin(&box->plan->caches) < 0 || box_start_command(box) < 0)
        return -1;
    notices_begin(context->record, &box->terminal, request->name);
    if (pause_restore_grants(&supervisor->pause) < 0)
        return -1;
    return request->name ? open_for_clients(&supervisor->control, request->lifetime_fd) : 0;
}

/* 3. Supervise */

static int supervise(struct supervisor *supervisor)
{
    bool has_approver = supervisor->context.policy->approver.command.count;
    struct poller poller;

    while (!supervisor->box.events.has_exited) {
        /* Each of these may change what there is to wait for. */
        if (approvals_expire(&supervisor->approvals) < 0 ||
            grants_expire(&supervisor->grants) < 0 ||
            (has_approver && approver_follow(&supervisor->approver) < 0))
            return -1;
        if (!has_approver)
            prompt_show(&supervisor->prompt);
        notices_follow_screen();

        poller_begin(&poller);
        box_watch(&supervisor->box, &poller);
        prompt_watch(&supervisor->prompt, &poller);
        approver_watch(&supervisor->approver, &poller);
        control_watch(&supervisor->control, &poller);
        workspace_child_watch(&supervisor->workspace, &poller);
        calls_watch(&supervisor->calls, &poller);
        if (pause_watch(&supervisor->pause, &poller) < 0)
            return -1;
        poller_deadline(&poller, approvals_next_expiry(&supervisor->approvals));
        poller_deadline(&poller, grants_next_expiry(&supervisor->grants));
        if (poller_run(&poller) < 0)
            return -1;
    }
    return 0;
}

/* 4. Write the result */

/* Returns `result`. */
static int keep_first_error(char **error, int result)
{
    if (result < 0 && !*error)
        *error = xstrdup(error_text());
    return result;
}

static json_t *describe_end(const struct box *box, const char *error)
{
    struct run_totals totals = gateway_counters_read(box->plan->context->counters);
    json_t *end = outcome_describe(&box->events.outcome, error);
    json_t *resources = events_describe_resources(&box->events);

    if (box->gateway.has_finished || totals.uploaded)
        json_object_update_new(resources,
                               json_pack("{sI sI}", "upload_bytes", (json_int_t)totals.uploaded,
                                         "download_bytes", (json_int_t)totals.downloaded));
    json_object_set_new(end, "resources", resources);
    return end;
}

/* Whatever went wrong while the command ran, its changes and its record are kept. */
static void write_result(struct supervisor *supervisor, char **error)
{
    struct run_context *context = &supervisor->context;
    struct box *box = &supervisor->box;
    struct outcome *outcome = &box->events.outcome;

    reserve_release_if_needed(context->state->fd);
    keep_first_error(error, calls_finish(&supervisor->calls));
    keep_first_error(error, workspace_child_finish(&supervisor->workspace));
    fd_close(&context->hold);
    keep_first_error(error, box_finish_network(box) ?: approvals_finish(&supervisor->approvals));
    /* The watchdog keeps what lies beside the workspace, unless it was killed. */
    if (keep_first_error(error, box_finish(box)) < 0) {
        run_wait_for_box(context->run);
        beside_keep(box->plan->beside, box->container.handles[HANDLE_SCRATCH]);
    }
    keep_first_error(error, pause_finish(&supervisor->pause));
    watchdog_release(&box->watchdog); /* it cleans up while the result is written */
    container_close(&box->container);
    keep_first_error(error, caches_finish(&box->plan->caches));
    keep_first_error(error, actions_finish(&supervisor->actions));
    keep_first_error(error, notices_end());
    outcome->status = outcome->status ?: supervisor->actions.failure_status;
    if (*error)
        outcome->status = EXIT_ERROR;
    grants_free(&supervisor->grants);
    outcome->denials = denials_list(&box->events.denials);
    AUTO_FREE char *failure = denials_first_failure(&box->events.denials);
    snprintf(outcome->failure, sizeof outcome->failure, "%s", failure ?: "");
    denials_say(&box->events.denials, context->run->id);
    advise_after(box->plan, &box->events);
    keep_first_error(error, conclude(context->state, context->run, context->record,
                                     describe_end(box, *error), &outcome->changes));
    if (context->policy->signing_key && context->run->end)
        keep_first_error(error, signature_make(context->run, context->policy->signing_key));
}

static void remove_unstarted_run(const struct run_context *context)
{
    if (context->run->fd >= 0 && workspace_abandon(context->state, context->run) == 0)
        run_remove(context->state, context->run);
    run_close(context->run);
}

static void run_box(struct supervisor *supervisor, struct outcome *outcome, char **error)
{
    struct box *box = &supervisor->box;

    connect_parts(supervisor);
    keep_first_error(error, start(supervisor) ?: supervise(supervisor));
    if (!box->events.outcome.started)
        keep_first_error(error, fail("the box ended before its command could start"));
    prompt_end(&supervisor->prompt);
    approver_stop(&supervisor->approver);
    control_close(&supervisor->control);
    box_stop(box);
    pause_release(&supervisor->pause);
    if (box->events.outcome.started)
        write_result(supervisor, error);
    else
        (void)notices_end();
    *outcome = box->events.outcome;
    fd_close(&supervisor->workspace.listener);
    refresh_stop_all(&supervisor->refreshers);
    pause_free(&supervisor->pause);
    approvals_free(&supervisor->approvals);
    grants_free(&supervisor->grants);
    box_close(box);
}

int supervisor_run(const struct run_request *request, struct run *run, struct outcome *outcome)
{
    struct supervisor supervisor = {request,
                                    {request->state, run, .policy = request->policy,
                                     .workspace = request->workspace, .emulate = request->emulate,
                                     .add_mounts = request->add_mounts,
                                     .mounts_context = request->mounts_context,
                                     .lasting = request->lasting, .hold = -1, .counters = -1}};
    struct run_context *context = &supervisor.context;
    AUTO_FREE char *error = NULL;

    sigprocmask(SIG_BLOCK, NULL, &context->caller_blocked);
    plans_open(context);
    if (keep_first_error(&error, plan(context, request)) == 0)
        run_box(&supervisor, outcome, &error);
    if (!outcome->started)
        remove_unstarted_run(context);
    plans_free(context);
    record_close(&context->record);
    fd_close(&context->hold);
    fd_close(&context->counters);

    sigaddset(&context->caller_blocked,
              SIGPIPE); /* a closed stderr must not cost the exit status */
    sigaddset(&context->caller_blocked, SIGIO);
    sigprocmask(SIG_SETMASK, &context->caller_blocked, NULL);
    return error ? fail("%s", error) : 0;
}
