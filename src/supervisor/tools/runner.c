#include "supervisor/tools/runner.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"
#include "lib/proto/shim.h"
#include "supervisor/network/gateway_config.h"
#include "supervisor/plan/environment.h"
#include "supervisor/plan/mounts.h"
#include "supervisor/tools/advice.h"
#include "supervisor/tools/channel.h"
#include "supervisor/tools/ssh_agent.h"

enum { NAME_SHOWN = 64 };

static int read_call(struct tool_channel *channel)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    if (tool_channel_expect(channel, SHIM_CALL, &message, fds) < 0)
        return -1;
    /* Only a file in memory has seals. To read any other might never end. */
    if (fcntl(fds[0], F_GET_SEALS) < 0 ||
        strings_read(fds[0], CALL_BYTES_MAX, &message, 0, &channel->argv) < 0 ||
        !channel->argv.count)
        return fail("cannot read the call, or it is longer than %s",
                    text_size(CALL_BYTES_MAX).text);
    if (strlen(*channel->argv.items) >= PATH_MAX)
        return fail("the path of its working directory is too long");
    channel->name = xstrndup(message.text, NAME_SHOWN);
    channel->directory = *channel->argv.items;
    *channel->argv.items = xstrdup(channel->name);
    return 0;
}

/* The gateway cannot see whether a signed connection writes, so it is taken to. */
static enum reason decide(struct tool_channel *channel, int counters, const struct tool *tool,
                          const struct call_decision *decision, bool *asked)
{
    struct run_totals totals = gateway_counters_read(counters);
    bool is_doubtful = decision->boxed && tool->ssh_agent && totals.has_read_untrusted;
    enum after_untrusted after =
        is_doubtful ? tool->sandbox->after_untrusted : AFTER_UNTRUSTED_ALLOW;

    if (decision->reason || after == AFTER_UNTRUSTED_DENY)
        return decision->reason ?: REASON_UNTRUSTED;
    *asked = decision->confirm || after == AFTER_UNTRUSTED_CONFIRM;
    return *asked ? tool_channel_confirm(channel, decision->confirm ? "confirm" : "after_untrusted")
                  : REASON_NONE;
}

static int record_call(const struct tool_channel *channel, struct record *record,
                       const struct call_decision *decision, bool asked)
{
    AUTO_FREE char *rule = decision->rule ? text_command(decision->rule->items) : NULL;
    json_t *fields = json_pack(
        "{ss so so ss ss* so* so* so*}", "caller", channel->caller, "argv",
        record_argv_cut(record, channel->argv.items), "directory", json_bytes(channel->directory),
        "decision", decision->reason ? "deny" : "allow", "reason",
        decision->reason ? reason_word(decision->reason) : NULL, "rule",
        rule ? json_bytes(rule) : NULL, "approved", asked && !decision->reason ? json_true() : NULL,
        "unboxed", !decision->boxed && !decision->reason ? json_true() : NULL);

    record_redact_member(record, fields, "directory");
    return record_add(record, SOURCE_SUPERVISOR, "tool", fields);
}

static int take_streams(struct tool_channel *channel, struct terminal *terminal)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX], *next = fds;

    if (tool_channel_expect(channel, SHIM_STREAMS, &message, fds) < 0)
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
static int send_terminal(struct tool_channel *channel, int taken)
{
    AUTO_FD int master = taken;
    struct message message = {.type = SHIM_TERMINAL};

    if (master < 0)
        return 0;
    channel_send(channel->shim, &message, &master, 1);
    return tool_channel_expect(channel, SHIM_ATTACHED, &message, NULL);
}

static int supervise(struct tool_channel *channel)
{
    struct events *events = &channel->box->events;
    struct poller poller;

    while (!events->has_exited) {
        if (channel->is_abandoned)
            return events_exit(events, SIGKILL, 0);
        poller_begin(&poller);
        box_watch(channel->box, &poller);
        tool_channel_watch(channel, &poller);
        if (poller_run(&poller) < 0)
            return -1;
    }
    return 0;
}

static int run_box(struct tool_channel *channel, const struct container *agent)
{
    struct box *box = channel->box;
    struct message accepted = {.type = SHIM_ACCEPTED};

    /* Now, since its caller may not wait for its end. */
    if (box->plan->tool->tool->ssh_agent && !ssh_agent_path())
        snprintf(accepted.text, sizeof accepted.text,
                 "%s has no ssh agent: motte was started without SSH_AUTH_SOCK", channel->name);
    channel_send(channel->shim, &accepted, NULL, 0);
    if (plan_call(box->plan, agent) < 0 || take_streams(channel, &box->terminal) < 0 ||
        box_build(box) < 0 || box_await(box) < 0 ||
        send_terminal(channel, take_fd(&box->container.handles[HANDLE_PTY])) < 0 ||
        box_start_command(box) < 0)
        return -1;
    return supervise(channel);
}

static void end_shim(const struct tool_channel *channel, int status, int signal, const char *advice)
{
    struct message message = {SHIM_ENDED, status, signal};

    snprintf(message.text, sizeof message.text, "%s", advice);
    channel_send(channel->shim, &message, NULL, 0);
}

static void run_call(struct tool_channel *channel, struct box_plan *plan,
                     const struct container *agent)
{
    SCOPED(box_close) struct box box;
    struct outcome *outcome = &box.events.outcome;

    plan->invocation = (struct invocation){channel->argv.items, channel->directory};
    environment_redact(plan->context->record, &(struct strv){0}, &plan->policy->env_set);
    box_open(channel->box = &box, plan, tool_channel_host(channel));

    AUTO_FREE char *error = run_box(channel, agent) < 0 ? xstrdup(error_text()) : NULL;
    box_stop(&box);
    if (outcome->started &&
        (box_finish_network(&box) < 0 || box_finish(&box) < 0 ||
         (!error && !outcome->status && check_nothing_lost(&box) < 0)) &&
        !error)
        error = xstrdup(error_text());
    if (error)
        *outcome = (struct outcome){.status = EXIT_ERROR};
    record_add(box.events.record, SOURCE_SUPERVISOR, "tool", outcome_describe(outcome, error));

    AUTO_FREE char *advice = advise_caller(channel, error);
    end_shim(channel, outcome->status, outcome->status > EXIT_SIGNAL_BASE ? outcome->signal : 0,
             advice);
    channel->box = NULL;
}

struct runner {
    struct run_context *context;
    const struct container *agent;
    struct tool_channel channel;
};

static int serve_call(struct runner *runner)
{
    const struct run_context *context = runner->context;
    struct tool_channel *channel = &runner->channel;
    const struct tools *tools = &context->policy->tools;
    const struct tool *tool = tools_find(tools, channel->name);
    bool asked = false;

    if (!tool || !tool->found)
        return fail("there is no tool '%s'", channel->name);

    struct call_decision decision =
        arguments_decide(tool, channel->caller, channel->argv.items + 1);
    /* Where the tool's box cannot follow, such a call is about the agent's own files. */
    if (tool->boxed.count && text_is(channel->caller, CALLER_AGENT) &&
        tool->sandbox->inputs != INPUTS_NONE &&
        !workspace_is_shared_at(context->boxes->workspace, channel->directory))
        decision.boxed = false;
    decision.reason = decide(channel, context->counters, tool, &decision, &asked);
    if ((decision.boxed || decision.reason || asked) &&
        record_call(channel, context->record, &decision, asked) < 0)
        return -1;
    if (decision.reason) {
        AUTO_FREE char *why = advise_refusal(tool, channel->caller, &decision, channel->detail);

        end_shim(channel, EXIT_CANNOT_RUN, 0, why);
    } else if (decision.boxed)
        run_call(channel, &context->boxes[1 + (tool - tools->items)], runner->agent);
    else
        channel_send_value(channel->shim, SHIM_UNBOXED, 0);
    return 0;
}

static int runner_main(void *argument)
{
    struct runner *runner = argument;
    int run_dir = runner->context->run->fd;
    /* The supervisor's descriptor holds the lock by which others know that it lives. */
    int unlocked = open_beneath(run_dir, "", O_RDONLY | O_DIRECTORY, 0);

    if (dup3(unlocked, run_dir, O_CLOEXEC) < 0 || close(unlocked) < 0)
        return -1;
    tool_channel_divert(&runner->channel, runner->context->record);
    if (read_call(&runner->channel) < 0 || serve_call(runner) < 0)
        end_shim(&runner->channel, EXIT_ERROR, 0, error_text());
    return 0;
}

/* It must not keep the user's terminal, or the channels of the agent's box and of other runners. */
pid_t runner_start(struct run_context *context, const struct container *agent,
                   const json_t *callers_argv, int shim, int channel)
{
    const int *cgroups = context->boxes->limits.cgroup.join_fds;
    const char *caller = json_string_value(json_array_get(callers_argv, 0)) ?: CALLER_AGENT;
    struct runner runner = {context, agent, {channel, shim, .caller = caller, callers_argv}};
    struct spawn child = {.function = runner_main,
                          .name = "motte-tool",
                          .context = &runner,
                          .fds = FDS_NULL,
                          .keep = FDS(shim, channel, context->run->fd, context->state->fd,
                                      context->hold, context->counters, agent->pidfd,
                                      agent->handles[HANDLE_ROOT], cgroups[CONTROLLER_MEMORY],
                                      cgroups[CONTROLLER_PIDS], cgroups[CONTROLLER_CPU]),
                          .group = GROUP_NEW_SESSION};

    return spawn(&child, NULL);
}
