/* motte start */
#include "cli/job.h"
#include "client/daemon.h"
#include "lib/base/say.h"
#include "lib/os/channel.h"
#include "lib/os/spawn.h"
#include "policy/narrow.h"
#include "supervisor/daemon/daemon.h"

// clang-format off
static const struct flag flags[] = {
    {"name", 0, "NAME", "name the box (default: a generated name)"},
    POLICY_FLAGS,
    {"from", 0, "RUN", "start from the pending changes of an earlier run"},
    CONTINUE_FLAGS,
    {"narrow", 0, "JSON", "restrict the policy further, with JSON such as {\"deny\": [\"HOST\"]}"},
    {"attached", 0, NULL, "stay in the foreground, print the box as JSON, stop it when stdin closes"},
    {0},
};
// clang-format on

static int narrow(struct policy *policy, const char *text)
{
    json_error_t error;
    json_auto_t *narrowing = text ? json_loads(text, JSON_REJECT_DUPLICATES, &error) : NULL;

    if (text && !json_is_object(narrowing))
        return fail("--narrow: %s", narrowing ? "it takes a JSON object" : error.text);
    return text && policy_narrow(policy, narrowing) < 0 ? fail_context("--narrow") : 0;
}

static int become_daemon(void *spec)
{
    return daemon_main(spec);
}

static int start_detached(struct daemon_spec *spec)
{
    AUTO_FD int connection = -1;
    struct daemon_reply reply;

    /* Nothing that the caller waits on, such as a pipe or a terminal, stays open in the daemon. */
    if (channel_pair(&connection, &spec->starter) < 0 ||
        spawn(&(struct spawn){.function = become_daemon,
                              .name = "motte-boxd",
                              .context = spec,
                              .fds = FDS_NULL,
                              .keep = FDS(spec->starter, spec->request.state->fd, spec->from->fd,
                                          spec->box->fd, spec->box->lock),
                              .group = GROUP_NEW_SESSION,
                              .outlives_parent = true},
              NULL) < 0)
        return fail_errno("cannot start the box");
    close(spec->starter);
    fd_close(&spec->box->lock);
    if (daemon_await(take_fd(&connection), &reply) < 0)
        return -1;
    if (!reply.is_ready)
        return reply.status == EXIT_ERROR ? EXIT_ERROR : fail("the box ended before it was ready");
    puts(spec->box->name);
    if (isatty(STDOUT_FILENO))
        say("the box runs until `motte stop %s`; try `motte exec %s -- bash`", spec->box->name,
            spec->box->name);
    return 0;
}

static int start_main(const struct arguments *arguments)
{
    AUTO_JOB struct job job = JOB_FOR(arguments);
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;

    if (arguments->word_count)
        return fail("`motte start` takes no command; run commands with `motte exec`, and name the "
                    "box with --name");
    if (job_prepare(&job, LIFETIME_PER_SESSION) < 0 ||
        narrow(&job.policy, flag_value(arguments, "narrow")) < 0 ||
        long_lived_box_claim(&job.state, flag_value(arguments, "name"), &box) < 0)
        return -1;

    struct daemon_spec spec = {job_request(&job), &job.policy, &job.from, &box, -1};
    spec.request.name = box.name;
    return flag_value(arguments, "attached") ? daemon_main(&spec) : start_detached(&spec);
}

const struct command start_command = {
    .name = "start",
    .usage = "[--name NAME] [-p POLICY]... [flags]",
    .summary = "Start a long-lived box that can run many commands, and print its name.",
    .details =
        "Run commands in the box with `motte exec`. Its files and background processes last\n"
        "until you run `motte stop`, or until its --timeout expires.\n\n"
        "examples:\n"
        "  motte start --name dev --timeout 2h -p python\n"
        "  motte exec dev -- python3 step1.py\n"
        "  motte stop dev\n",
    .flags = flags,
    .max_words = SIZE_MAX,
    .main = start_main,
};
