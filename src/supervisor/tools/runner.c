#include "supervisor/tools/runner.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/proto/shim.h"
#include "supervisor/environment.h"
#include "supervisor/launch.h"
#include "supervisor/plan.h"
#include "supervisor/supervise.h"
#include "supervisor/tools/advice.h"
#include "supervisor/tools/channel.h"

#include <sys/prctl.h>

enum { NAME_SHOWN = 64 };

/* Above all the user's terminal, and the channels of the agent's box and of other deputies. */
static int let_go(const struct session *outer, const struct deputy *deputy)
{
    const int *doors = outer->quota.cgroup.doors;
    const int keep[] = {deputy->line,
                        deputy->channel,
                        outer->run->fd,
                        outer->request->state->fd,
                        outer->hold,
                        record_secrets_channel(outer->record),
                        outer->gateway.tally,
                        outer->container.pidfd,
                        outer->container.handles[HANDLE_ROOT],
                        doors[CONTROLLER_MEMORY],
                        doors[CONTROLLER_PIDS],
                        doors[CONTROLLER_CPU]};

    close_all_but(keep, COUNT(keep));
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (open("/dev/null", O_RDWR) != stream)
            return -1;
    /* The supervisor's descriptor holds the lock by which others know that it lives. */
    AUTO_FD int unlocked = open_beneath(outer->run->fd, "", O_RDONLY | O_DIRECTORY, 0);
    return dup3(unlocked, outer->run->fd, O_CLOEXEC) < 0 || setsid() < 0 ||
                   prctl(PR_SET_PDEATHSIG, SIGKILL) < 0
               ? -1
               : prctl(PR_SET_NAME, "motte-deputy");
}

static int read_call(struct deputy *deputy)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    if (liaison_expect(deputy, SHIM_CALL, &message, fds) < 0)
        return -1;
    /* Only a file in memory has seals. To read any other might never end. */
    if (fcntl(fds[0], F_GET_SEALS) < 0 ||
        words_read(fds[0], CALL_BYTES_MAX, &message, 0, &deputy->argv) < 0 || !deputy->argv.count)
        return fail("cannot read the call, or it is longer than %s",
                    text_size(CALL_BYTES_MAX).text);
    if (strlen(*deputy->argv.items) >= PATH_MAX)
        return fail("its working directory has too long a path");
    deputy->name = xstrndup(message.text, NAME_SHOWN);
    deputy->directory = *deputy->argv.items;
    *deputy->argv.items = xstrdup(deputy->name);
    return 0;
}

/* The gateway cannot see whether a signed connection writes, so it is taken to. */
static enum reason decide(struct deputy *deputy, const struct session *outer,
                          const struct tool *tool, const struct call_ruling *ruling, bool *asked)
{
    struct run_totals totals = gateway_tally(&outer->gateway);
    bool is_doubtful = ruling->boxed && tool->ssh_agent && totals.has_read_untrusted;
    enum after_untrusted after =
        is_doubtful ? tool->sandbox->after_untrusted : AFTER_UNTRUSTED_ALLOW;

    if (ruling->reason || after == AFTER_UNTRUSTED_DENY)
        return ruling->reason ?: REASON_UNTRUSTED;
    *asked = ruling->confirm || after == AFTER_UNTRUSTED_CONFIRM;
    return *asked ? liaison_confirm(deputy, ruling->confirm ? "confirm" : "after_untrusted")
                  : REASON_NONE;
}

static int record_call(const struct deputy *deputy, struct record *record,
                       const struct call_ruling *ruling, bool asked)
{
    AUTO_FREE char *rule = ruling->rule ? text_command(ruling->rule->items) : NULL;
    json_t *fields = json_pack(
        "{ss so so ss ss* so* so* so*}", "caller", deputy->caller, "argv",
        record_argv_cut(record, deputy->argv.items), "directory", json_bytes(deputy->directory),
        "decision", ruling->reason ? "deny" : "allow", "reason",
        ruling->reason ? reason_word(ruling->reason) : NULL, "rule", rule ? json_bytes(rule) : NULL,
        "approved", asked && !ruling->reason ? json_true() : NULL, "unboxed",
        !ruling->boxed && !ruling->reason ? json_true() : NULL);

    record_redact_member(record, fields, "directory");
    return record_add(record, SOURCE_SUPERVISOR, "tool", fields);
}

static int take_streams(struct deputy *deputy, struct terminal *terminal)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX], *next = fds;

    if (liaison_expect(deputy, SHIM_STREAMS, &message, fds) < 0)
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

/* The stand-in relays the pty, since only in the caller's session can it take part in its jobs. */
static int lend_terminal(struct deputy *deputy, int taken)
{
    AUTO_FD int master = taken;
    struct message message = {.type = SHIM_TERMINAL};

    if (master < 0)
        return 0;
    channel_send(deputy->line, &message, &master, 1);
    return liaison_expect(deputy, SHIM_ATTACHED, &message, NULL);
}

static int run_box(struct deputy *deputy, struct session *session)
{
    struct message accepted = {.type = SHIM_ACCEPTED};

    /* Now, since its caller may not wait for its end. */
    if (session->kit->tool->ssh_agent && !ssh_agent_path())
        snprintf(accepted.text, sizeof accepted.text,
                 "%s has no ssh agent: motte was started without SSH_AUTH_SOCK", deputy->name);
    channel_send(deputy->line, &accepted, NULL, 0);
    if (quota_narrow(&session->quota, &session->policy->limits) < 0 || plan_tool(session) < 0 ||
        take_streams(deputy, &session->terminal) < 0 || launch_begin(session) < 0 ||
        launch_await(session) < 0 ||
        lend_terminal(deputy, take_fd(&session->container.handles[HANDLE_PTY])) < 0 ||
        launch_command(session) < 0 || supervise(session) < 0)
        return -1;
    return 0;
}

static void tell_end(const struct deputy *deputy, int status, int signal, const char *remarks)
{
    struct message message = {SHIM_ENDED, status, signal};

    snprintf(message.text, sizeof message.text, "%s", remarks);
    channel_send(deputy->line, &message, NULL, 0);
}

static void conclude_call(const struct deputy *deputy, struct session *session, bool failed)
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
    tell_end(deputy, outcome->status, outcome->status > EXIT_SIGNAL_BASE ? outcome->signal : 0,
             remarks);
}

static void run_call(struct deputy *deputy, struct session *outer, struct kit *kit)
{
    struct session_request request = {
        outer->request->state, kit->tool->sandbox, outer->request->workspace,
        deputy->directory,     deputy->argv.items, .emulate = outer->request->emulate};
    struct outcome outcome = {0};
    SCOPED(session_close) struct session session;

    session_open(&session, &request, outer->run, &outcome);
    session.outer = outer;
    session.kit = kit;
    session.deputy = deputy;
    session.record = outer->record;
    session.identity = outer->identity;
    session.quota = outer->quota;
    session.hold = outer->hold;
    session.gateway.tally = outer->gateway.tally;
    session.caller_blocked = outer->caller_blocked;
    session.credentials = kit->credentials;
    session.view = kit->view;
    session.workspace = kit->workspace;
    deputy->session = &session;
    conclude_call(deputy, &session,
                  environment_redact(&session) < 0 || run_box(deputy, &session) < 0);
    deputy->session = NULL;
}

static int serve_call(struct deputy *deputy, struct session *outer)
{
    const struct tools *tools = &outer->policy->tools;
    const struct tool *tool = tools_find(tools, deputy->name);
    bool asked = false;

    if (!tool || !tool->found)
        return fail("there is no tool '%s'", deputy->name);

    struct call_ruling ruling = arguments_judge(tool, deputy->caller, deputy->argv.items + 1);
    /* Where the tool's box cannot follow, such a call is about the agent's own files. */
    if (tool->boxed.count && text_is(deputy->caller, CALLER_AGENT) &&
        tool->sandbox->inputs != INPUTS_NONE && !plan_shares(outer, deputy->directory))
        ruling.boxed = false;
    ruling.reason = decide(deputy, outer, tool, &ruling, &asked);
    if ((ruling.boxed || ruling.reason || asked) &&
        record_call(deputy, outer->record, &ruling, asked) < 0)
        return -1;
    if (ruling.reason) {
        AUTO_FREE char *why = advise_refusal(tool, deputy->caller, &ruling);

        tell_end(deputy, EXIT_CANNOT_RUN, 0, why);
    } else if (ruling.boxed)
        run_call(deputy, outer, &outer->kits.items[tool - tools->items]);
    else
        channel_tell(deputy->line, SHIM_UNBOXED, 0);
    return 0;
}

void deputy_main(struct session *outer, const json_t *callers_call, int line, int channel)
{
    struct deputy deputy = {
        channel, line, .caller = json_string_value(json_array_get(callers_call, 0)) ?: CALLER_AGENT,
        callers_call};

    if (let_go(outer, &deputy) < 0)
        _exit(EXIT_ERROR);
    record_divert(outer->record, liaison_record, &deputy);
    if (read_call(&deputy) < 0 || serve_call(&deputy, outer) < 0)
        tell_end(&deputy, EXIT_ERROR, 0, error_text());
    _exit(0);
}
