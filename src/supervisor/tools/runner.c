#include "supervisor/tools/runner.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"
#include "lib/proto/shim.h"
#include "supervisor/environment.h"
#include "supervisor/launch.h"
#include "supervisor/plan.h"
#include "supervisor/supervise.h"
#include "supervisor/tools/advice.h"
#include "supervisor/tools/channel.h"

enum { NAME_SHOWN = 64 };

static int read_call(struct tool_runner *runner)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    if (tool_channel_expect(runner, SHIM_CALL, &message, fds) < 0)
        return -1;
    /* Only a file in memory has finalizes. To read any other might never end. */
    if (fcntl(fds[0], F_GET_SEALS) < 0 ||
        words_read(fds[0], CALL_BYTES_MAX, &message, 0, &runner->argv) < 0 || !runner->argv.count)
        return fail("cannot read the call, or it is longer than %s",
                    text_size(CALL_BYTES_MAX).text);
    if (strlen(*runner->argv.items) >= PATH_MAX)
        return fail("its working directory has too long a path");
    runner->name = xstrndup(message.text, NAME_SHOWN);
    runner->directory = *runner->argv.items;
    *runner->argv.items = xstrdup(runner->name);
    return 0;
}

/* The gateway cannot see whether a signed connection writes, so it is taken to. */
static enum reason decide(struct tool_runner *runner, const struct session *outer,
                          const struct tool *tool, const struct call_ruling *ruling, bool *asked)
{
    struct run_totals totals = gateway_tally(&outer->gateway);
    bool is_doubtful = ruling->boxed && tool->ssh_agent && totals.has_read_untrusted;
    enum after_untrusted after =
        is_doubtful ? tool->sandbox->after_untrusted : AFTER_UNTRUSTED_ALLOW;

    if (ruling->reason || after == AFTER_UNTRUSTED_DENY)
        return ruling->reason ?: REASON_UNTRUSTED;
    *asked = ruling->confirm || after == AFTER_UNTRUSTED_CONFIRM;
    return *asked ? tool_channel_confirm(runner, ruling->confirm ? "confirm" : "after_untrusted")
                  : REASON_NONE;
}

static int record_call(const struct tool_runner *runner, struct record *record,
                       const struct call_ruling *ruling, bool asked)
{
    AUTO_FREE char *rule = ruling->rule ? text_command(ruling->rule->items) : NULL;
    json_t *fields = json_pack(
        "{ss so so ss ss* so* so* so*}", "caller", runner->caller, "argv",
        record_argv_cut(record, runner->argv.items), "directory", json_bytes(runner->directory),
        "decision", ruling->reason ? "deny" : "allow", "reason",
        ruling->reason ? reason_word(ruling->reason) : NULL, "rule", rule ? json_bytes(rule) : NULL,
        "approved", asked && !ruling->reason ? json_true() : NULL, "unboxed",
        !ruling->boxed && !ruling->reason ? json_true() : NULL);

    record_redact_member(record, fields, "directory");
    return record_add(record, SOURCE_SUPERVISOR, "tool", fields);
}

static int take_streams(struct tool_runner *runner, struct terminal *terminal)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX], *next = fds;

    if (tool_channel_expect(runner, SHIM_STREAMS, &message, fds) < 0)
        return -1;
    for (int stream = 0; stream <= STDERR_FILENO; stream++) {
        if ((terminal->is_stream[stream] = message.value & 1 << stream))
            continue;

        AUTO_FD int fd = *next++;
        if (!shim_may_pass(fd) || dup2(fd, stream) < 0)
            return fail("its %s is neither a pipe nor a connection", stream_name(stream));
    }
    return 0;
}

/* The shim relays the pty, since only in the caller's session can it take part in its jobs. */
static int lend_terminal(struct tool_runner *runner, int taken)
{
    AUTO_FD int master = taken;
    struct message message = {.type = SHIM_TERMINAL};

    if (master < 0)
        return 0;
    channel_send(runner->line, &message, &master, 1);
    return tool_channel_expect(runner, SHIM_ATTACHED, &message, NULL);
}

static int run_box(struct tool_runner *runner, struct session *session)
{
    struct message accepted = {.type = SHIM_ACCEPTED};

    /* Now, since its caller may not wait for its end. */
    if (session->tool_plan->tool->ssh_agent && !ssh_agent_path())
        snprintf(accepted.text, sizeof accepted.text,
                 "%s has no ssh agent: motte was started without SSH_AUTH_SOCK", runner->name);
    channel_send(runner->line, &accepted, NULL, 0);
    if (quota_narrow(&session->quota, &session->policy->limits) < 0 || plan_tool(session) < 0 ||
        take_streams(runner, &session->terminal) < 0 || launch_begin(session) < 0 ||
        launch_await(session) < 0 ||
        lend_terminal(runner, take_fd(&session->container.handles[HANDLE_PTY])) < 0 ||
        launch_command(session) < 0 || supervise(session) < 0)
        return -1;
    return 0;
}

static void tell_end(const struct tool_runner *runner, int status, int signal, const char *remarks)
{
    struct message message = {SHIM_ENDED, status, signal};

    snprintf(message.text, sizeof message.text, "%s", remarks);
    channel_send(runner->line, &message, NULL, 0);
}

static void conclude_call(const struct tool_runner *runner, struct session *session, bool failed)
{
    struct outcome *outcome = session->outcome;
    AUTO_FREE char *error = failed ? xstrdup(error_text()) : NULL;

    launch_stop(session);
    if (outcome->started && (gateway_finish(session) < 0 || supervise_finish(session) < 0) &&
        !error)
        error = xstrdup(error_text());
    if (!error && outcome->started && !outcome->status && check_nothing_lost(session) < 0)
        error = xstrdup(error_text());
    if (error)
        *outcome = (struct outcome){.status = EXIT_ERROR};
    record_add(session->record, SOURCE_SUPERVISOR, "tool", outcome_describe(outcome, error));

    AUTO_FREE char *remarks = advise_caller(session, error);
    tell_end(runner, outcome->status, outcome->status > EXIT_SIGNAL_BASE ? outcome->signal : 0,
             remarks);
}

static void run_call(struct tool_runner *runner, struct session *outer, struct tool_plan *tool_plan)
{
    struct session_request request = {
        outer->request->state, tool_plan->tool->sandbox, outer->request->workspace,
        runner->directory,     runner->argv.items,       .emulate = outer->request->emulate};
    struct outcome outcome = {0};
    SCOPED(session_close) struct session session;

    session_open(&session, &request, outer->run, &outcome);
    session.outer = outer;
    session.tool_plan = tool_plan;
    session.runner = runner;
    session.record = outer->record;
    session.identity = outer->identity;
    session.quota = outer->quota;
    session.hold = outer->hold;
    session.gateway.tally = outer->gateway.tally;
    session.caller_blocked = outer->caller_blocked;
    session.credentials = tool_plan->credentials;
    session.mount_plan = tool_plan->mount_plan;
    session.workspace = tool_plan->workspace;
    runner->session = &session;
    conclude_call(runner, &session,
                  environment_redact(&session) < 0 || run_box(runner, &session) < 0);
    runner->session = NULL;
}

static int serve_call(struct tool_runner *runner, struct session *outer)
{
    const struct tools *tools = &outer->policy->tools;
    const struct tool *tool = tools_find(tools, runner->name);
    bool asked = false;

    if (!tool || !tool->found)
        return fail("there is no tool '%s'", runner->name);

    struct call_ruling ruling = arguments_judge(tool, runner->caller, runner->argv.items + 1);
    /* Where the tool's box cannot follow, such a call is about the agent's own files. */
    if (tool->boxed.count && text_is(runner->caller, CALLER_AGENT) &&
        tool->sandbox->inputs != INPUTS_NONE && !plan_shares(outer, runner->directory))
        ruling.boxed = false;
    ruling.reason = decide(runner, outer, tool, &ruling, &asked);
    if ((ruling.boxed || ruling.reason || asked) &&
        record_call(runner, outer->record, &ruling, asked) < 0)
        return -1;
    if (ruling.reason) {
        AUTO_FREE char *why = advise_refusal(tool, runner->caller, &ruling);

        tell_end(runner, EXIT_CANNOT_RUN, 0, why);
    } else if (ruling.boxed)
        run_call(runner, outer, &outer->tool_plans.items[tool - tools->items]);
    else
        channel_tell(runner->line, SHIM_UNBOXED, 0);
    return 0;
}

struct deputy_job {
    struct session *outer;
    struct tool_runner runner;
};

static int tool_runner_main(void *context)
{
    struct session *outer = ((struct deputy_job *)context)->outer;
    struct tool_runner *runner = &((struct deputy_job *)context)->runner;
    /* The supervisor's descriptor holds the lock by which others know that it lives. */
    int unlocked = open_beneath(outer->run->fd, "", O_RDONLY | O_DIRECTORY, 0);

    if (dup3(unlocked, outer->run->fd, O_CLOEXEC) < 0 || close(unlocked) < 0)
        return -1;
    record_divert(outer->record, tool_channel_record, runner);
    if (read_call(runner) < 0 || serve_call(runner, outer) < 0)
        tell_end(runner, EXIT_ERROR, 0, error_text());
    return 0;
}

/* It must not keep the user's terminal, or the channels of the agent's box and of other tool
 * runners.
 */
pid_t deputy_start(struct session *outer, const json_t *callers_call, int line, int channel)
{
    const int *join_fds = outer->quota.cgroup.join_fds;
    const char *caller = json_string_value(json_array_get(callers_call, 0)) ?: CALLER_AGENT;
    struct deputy_job job = {outer, {channel, line, .caller = caller, callers_call}};
    struct spawn child = {.function = tool_runner_main,
                          .name = "motte-tool",
                          .context = &job,
                          .fds = FDS_NULL,
                          .keep = FDS(line, channel, outer->run->fd, outer->request->state->fd,
                                      outer->hold, record_secrets_channel(outer->record),
                                      outer->gateway.tally, outer->container.pidfd,
                                      outer->container.handles[HANDLE_ROOT],
                                      join_fds[CONTROLLER_MEMORY], join_fds[CONTROLLER_PIDS],
                                      join_fds[CONTROLLER_CPU]),
                          .group = GROUP_NEW_SESSION};

    return spawn(&child, NULL);
}
