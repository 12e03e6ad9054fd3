/* motte start */
#include "cli/commands.h"
#include "cli/job.h"
#include "client/daemon.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "policy/narrow.h"
#include "supervisor/daemon/daemon.h"

#include <sys/prctl.h>

// clang-format off
static const struct flag flags[] = {
    {"name", 0, "NAME", "call it this, not by a made-up name"},
    POLICY_FLAGS,
    {"from", 0, "RUN", "go on from that run's pending changes"},
    {"narrow", 0, "JSON", "take something away from the policy"},
    {"attached", 0, NULL, "for programs: print it as JSON, stay, and stop it when stdin ends"},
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

/* Nothing that the caller waits on, such as a pipe or a terminal, stays open in the holder. */
__attribute__((noreturn)) static void be_holder(const struct holding *holding)
{
    const int keep[] = {holding->starter, holding->request.state->fd, holding->from->fd,
                        holding->berth->fd, holding->berth->lock};

    close_all_but(keep, COUNT(keep));
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (open("/dev/null", O_RDWR) != stream)
            _exit(EXIT_ERROR);
    setsid();
    prctl(PR_SET_NAME, "motte-holder");
    _exit(holder_main(holding));
}

static int start_detached(struct holding *holding)
{
    AUTO_FD int line = -1;
    pid_t pid = channel_pair(&line, &holding->starter) < 0 ? -1 : fork();
    struct berth_answer answer;

    if (pid < 0)
        return fail_errno("cannot start the box");
    if (pid == 0)
        be_holder(holding);
    close(holding->starter);
    fd_close(&holding->berth->lock);
    if (order_await(take_fd(&line), &answer) < 0)
        return -1;
    if (!answer.is_ready)
        return answer.status == EXIT_ERROR ? EXIT_ERROR : fail("the box ended before it was ready");
    puts(holding->berth->name);
    if (isatty(STDOUT_FILENO))
        say("it lasts until `motte stop %s`; try `motte exec %s -- bash`", holding->berth->name,
            holding->berth->name);
    return 0;
}

static int start_main(const struct arguments *arguments)
{
    AUTO_JOB struct job job = JOB_FOR(arguments);
    AUTO_BERTH struct berth berth = BERTH_CLOSED;

    if (arguments->word_count)
        return fail("`motte start` takes no command; give that to `motte exec`, and a name with "
                    "--name");
    if (job_prepare(&job, LIFETIME_PER_SESSION) < 0 ||
        narrow(&job.policy, flag_value(arguments, "narrow")) < 0 ||
        berth_claim(&job.state, flag_value(arguments, "name"), &berth) < 0)
        return -1;

    struct holding holding = {job_request(&job), &job.policy, &job.from, &berth, -1};
    holding.request.name = berth.name;
    return flag_value(arguments, "attached") ? holder_main(&holding) : start_detached(&holding);
}

const struct command start_command = {
    .name = "start",
    .usage = "[--name NAME] [-p POLICY]... [flags]",
    .summary = "Start a box that lasts for many commands, and print its name.",
    .details = "Its files and background processes last until `motte stop`, or its --timeout.\n\n"
               "examples:\n"
               "  motte start --name dev --timeout 2h -p python\n"
               "  motte exec dev -- python3 step1.py\n"
               "  motte stop dev\n",
    .flags = flags,
    .max_words = SIZE_MAX,
    .main = start_main,
};
