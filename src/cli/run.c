/* motte run */
#include "base/alloc.h"
#include "base/path.h"
#include "base/say.h"
#include "base/text.h"
#include "box/grants.h"
#include "cli/commands.h"
#include "cli/offer.h"
#include "cli/policy_flags.h"
#include "cli/prepare.h"
#include "cli/result.h"
#include "run/recover.h"
#include "workspace/review.h"

// clang-format off
static const struct flag flags[] = {
    POLICY_FLAGS,
    {"from", 0, "RUN", "go on from that run's pending changes"},
    {"apply", 0, NULL, "after exit 0, apply all of the changes or none"},
    {"result", 0, "FILE", "write the id, status, changes and record's head as JSON"},
    {0},
};
// clang-format on

struct job {
    const struct arguments *arguments;
    char *directory, *workspace;
    struct policy policy;
    struct state state;
    struct run from, run;
    struct outcome outcome;
    struct result_file result;
};

static void job_close(struct job *job)
{
    free(job->directory);
    free(job->workspace);
    policy_free(&job->policy);
    state_close(&job->state);
    run_close(&job->from);
    run_close(&job->run);
    json_decref(job->outcome.changes);
    json_decref(job->outcome.denials);
    result_close(&job->result);
}

/* A `cd` that failed must not hand a box everything that the user has. */
static int check_workspace(struct job *job)
{
    const char *workspace = job->workspace;
    AUTO_FREE char *home = realpath(user_home(), NULL);
    bool is_root = text_is(workspace, "/");

    if (job->policy.inputs == INPUTS_NONE)
        return 0;
    if ((is_root || (home && path_within(home, workspace))) &&
        !flag_value(job->arguments, "workspace"))
        return fail("the workspace would be %s, which holds your whole home folder; cd to a "
                    "project, use `--inputs none`, or ask for it by name with `--workspace %s`",
                    workspace, workspace);
    if (is_reserved(workspace) || path_within(workspace, job->state.path))
        return fail("%s cannot be a workspace; cd to a project, or use `--inputs none`", workspace);
    if (!is_root)
        return 0;
    if (job->policy.inputs == INPUTS_COPY_IN)
        return fail("/ cannot be copied into a box; add `--inputs read_only`");
    /* The box has a root of its own, so this is a grant of each folder in the host's. */
    strv_add(job->policy.inputs == INPUTS_LIVE ? &job->policy.write : &job->policy.read, "/");
    job->policy.inputs = INPUTS_NONE;
    return 0;
}

/* Hiding only narrows, so it is the one part of a policy that may pass from run to run. */
static void inherit_hide(struct job *job)
{
    AUTO_STRV struct strv patterns = {0};

    json_to_strv(json_object_get(job->from.info, "hide"), &patterns);
    STRV_FOREACH (pattern, &patterns)
        strv_add_once(&job->policy.hide, pattern);
}

static int open_from(struct job *job)
{
    const char *name = flag_value(job->arguments, "from");
    bool needs_copy = name || flag_value(job->arguments, "apply");

    if (needs_copy && job->policy.inputs != INPUTS_COPY_IN)
        return fail("--%s needs `inputs: copy_in`; with %s no changes wait for review",
                    name ? "from" : "apply", inputs_name(job->policy.inputs));
    if (!name)
        return 0;
    if (run_find(&job->state, name, job->workspace, &job->from) < 0 ||
        run_recover(&job->state, &job->from) < 0 || run_lock(&job->from) < 0)
        return fail_context("--from");
    if (!text_is(job->from.workspace, job->workspace))
        return fail("--from: run %s belongs to %s; cd there first", job->from.id,
                    job->from.workspace);
    inherit_hide(job);
    return 0;
}

static bool has_pending(const struct run *run)
{
    size_t count;

    return review_pending(run, &count) == 0 && count;
}

/* Also recovers killed runs, which must be sealed before their mirror can be refreshed. */
static void mention_pending(const struct job *job)
{
    AUTO_STRV struct strv ids = {0};
    AUTO_RUN struct run latest = RUN_CLOSED;
    size_t runs = 0;

    if (job->policy.inputs == INPUTS_NONE ||
        workspace_open_runs(&job->state, job->workspace, &ids) < 0)
        return;
    STRV_FOREACH (id, &ids) {
        AUTO_RUN struct run run = RUN_CLOSED;

        if (run_open(&job->state, id, &run) < 0 || run_recover(&job->state, &run) < 0 || !run.end ||
            !has_pending(&run))
            continue;
        runs++;
        if (strcmp(json_word(run.info, "started"), json_word(latest.info, "started")) > 0) {
            struct run older = latest;

            latest = run;
            run = older;
        }
    }
    if (runs && job->from.fd < 0)
        say("run %s%s has pending changes, which this run does not see; use `--from %s` to go on "
            "from them",
            latest.id, runs > 1 ? ", like others before it," : "", latest.id);
}

static int settle_changes(struct job *job)
{
    if (review_summary(&job->run) < 0)
        return -1;
    if (!has_pending(&job->run))
        return 0;
    if (flag_value(job->arguments, "apply") && job->outcome.status == 0)
        return review_apply(&job->state, &job->run,
                            &(struct apply_options){.all_or_nothing = true});
    /* What the user then does by hand is not the command's doing, and leaves its status alone. */
    if (offer_changes(&job->state, &job->run, !flag_value(job->arguments, "apply")) < 0)
        say_error();
    return 0;
}

static int run_job(struct job *job)
{
    if (!(job->directory = current_workspace()) ||
        policy_from_flags(job->arguments, LIFETIME_PER_TASK, &job->workspace, &job->policy) < 0 ||
        state_open(&job->state) < 0 || check_workspace(job) < 0 || open_from(job) < 0 ||
        offer_preparation(&job->policy, &job->state, flag_value(job->arguments, "emulate")) < 0)
        return -1;
    credentials_guard_sources(&job->policy, job->workspace);
    mention_pending(job);

    struct session_request request = {
        .state = &job->state,
        .policy = &job->policy,
        .workspace = job->workspace,
        .directory = job->directory,
        .argv = job->arguments->words,
        .from = job->from.fd >= 0 ? &job->from : NULL,
        .emulate = flag_value(job->arguments, "emulate"),
    };
    int result = session_run(&request, &job->run, &job->outcome);
    run_close(&job->from);
    return result < 0 ? -1 : settle_changes(job);
}

static int run_main(const struct arguments *arguments)
{
    SCOPED(job_close)
    struct job job = {arguments, .state = STATE_CLOSED, .from = RUN_CLOSED, .run = RUN_CLOSED,
                      .result = RESULT_CLOSED};
    const char *result_path = flag_value(arguments, "result");

    if (result_path && result_open(result_path, &job.result) < 0)
        return -1;

    AUTO_FREE char *error = run_job(&job) < 0 ? xstrdup(error_text()) : NULL;
    if (error)
        job.outcome.status = say_error();
    if (result_path && result_write(&job.result, &job.run, &job.outcome, error) < 0)
        return -1;
    /* The raw terminal kept Ctrl-C from the shell, whose loop or script would otherwise go on. */
    if (job.outcome.interrupt_typed && job.outcome.signal == SIGINT)
        kill(0, SIGINT);
    return job.outcome.status;
}

const struct command run_command = {
    .name = "run",
    .usage = "[-p POLICY]... [flags] -- COMMAND [ARGUMENT]...",
    .summary = "Run a command in a box, on a copy of this folder.",
    .details = "The exit status is the command's; 128+n for signal n, 124 for the wall clock, 125\n"
               "for motte's own error, 126 and 127 as in a shell.\n\n"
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
