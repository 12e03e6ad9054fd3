/* motte run */
#include "cli/job.h"
#include "cli/result.h"
#include "lib/base/alloc.h"
#include "lib/base/say.h"

#include <signal.h>

// clang-format off
static const struct flag flags[] = {
    POLICY_FLAGS,
    {"from", 0, "RUN", "start from the pending changes of an earlier run"},
    CONTINUE_FLAGS,
    {"apply", 0, NULL, "if the command exits with 0, apply its changes (all of them or none)"},
    {"result", 0, "FILE", "write the run's id, status, changes and record head to FILE as JSON"},
    {0},
};
// clang-format on

static int run_job(struct job *job, struct run *run, struct outcome *outcome)
{
    if (job_prepare(job, LIFETIME_PER_TASK) < 0)
        return -1;

    struct run_request request = job_request(job);
    request.argv = job->arguments->words;

    int result = supervisor_run(&request, run, outcome);
    run_close(&job->from);
    if (result < 0)
        return -1;
    return job_settle_changes(&job->state, run, flag_value(job->arguments, "apply"),
                              outcome->status);
}

static void outcome_free(struct outcome *outcome)
{
    json_decref(outcome->changes);
    json_decref(outcome->denials);
}

static int run_main(const struct arguments *arguments)
{
    AUTO_JOB struct job job = JOB_FOR(arguments);
    AUTO_RUN struct run run = RUN_CLOSED;
    SCOPED(outcome_free) struct outcome outcome = {0};
    SCOPED(result_close) struct result_file result = RESULT_CLOSED;
    const char *result_path = flag_value(arguments, "result");

    if (result_path && result_open(result_path, &result) < 0)
        return -1;

    AUTO_FREE char *error = run_job(&job, &run, &outcome) < 0 ? xstrdup(error_text()) : NULL;
    if (error)
        outcome.status = say_error();
    if (result_path && result_write(&result, &run, &outcome, error) < 0)
        return -1;
    /* The raw terminal kept Ctrl-C from the shell, whose loop or script would otherwise go on. */
    if (outcome.interrupt_typed && outcome.signal == SIGINT)
        kill(0, SIGINT);
    return outcome.status;
}

const struct command run_command = {
    .name = "run",
    .usage = "[-p POLICY]... [flags] -- COMMAND [ARGUMENT]...",
    .summary = "Run a command in a box, on a copy of this folder.",
    .details =
        "The exit status is that of the command, or 128+n if signal n killed it. It is 124 if\n"
        "the run reached its time limit, and 125 if motte itself failed. As in a shell, 126\n"
        "means that the command could not be executed, and 127 that it was not found.\n\n"
        "examples:\n"
        "  motte run -- python3 analysis.py\n"
        "  motte run --hide .env --timeout 10m --memory 2048 -- make test\n"
        "  motte run --read ~/.pyenv --env DEBUG=1 -- python3 app.py\n"
        "  motte run --allow docs.example.com --publish 3000 -- npm run dev\n"
        "  motte run --secret GH_TOKEN@api.github.com -- gh issue list\n"
        "  motte run --secret KEY@a.example.com,b.example.com=X-Api-Key -- ./sync\n"
        "  motte run --from last -- python3 next_step.py\n"
        "  motte run -q --apply --result result.json -- ./format.sh\n",
    .flags = flags,
    .min_words = 1,
    .max_words = SIZE_MAX,
    .runs_program = true,
    .main = run_main,
};
