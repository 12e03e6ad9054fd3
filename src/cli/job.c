#include "cli/job.h"

#include "boundary/boundary.h"
#include "boundary/vm/vm.h"
#include "box/paths.h"
#include "builder/prepare.h"
#include "cli/offer.h"
#include "cli/prepare.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "record/reader.h"
#include "supervisor/conclude.h"
#include "supervisor/daemon/run.h"
#include "supervisor/secrets/credentials.h"
#include "workspace/home.h"
#include "workspace/pending.h"

void job_close(struct job *job)
{
    free(job->directory);
    free(job->workspace);
    policy_free(&job->policy);
    state_close(&job->state);
    run_close(&job->from);
    json_decref(job->saved);
    json_decref(job->policy_hashes);
}

/* A box may always have a shorter lifetime than its policy allows. */
static int settle_lifetime(struct policy *policy, enum lifetime lifetime)
{
    if (lifetime == LIFETIME_PER_SESSION && policy->lifetime == LIFETIME_PER_TASK)
        return fail("the policy sets `lifetime: per_task`, which forbids long-lived boxes; use "
                    "`motte run`, or change it to per_session");
    if (lifetime == LIFETIME_PER_SESSION && caps_of(policy)->runs == RUNS_MODULE)
        return fail("boundary wasm runs one module, and does not support long-lived boxes; use "
                    "`motte run`");
    policy->lifetime = lifetime;
    return 0;
}

/* `motte desktop` holds its box attached, and nothing else has a use for a vm. */
static int check_vm(const struct job *job)
{
    return caps_of(&job->policy)->runs == RUNS_DISK && !flag_value(job->arguments, "attached")
               ? vm_refuse_commands()
               : 0;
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
        return fail(
            "the workspace would be %s, which contains your whole home folder; cd to a project, "
            "use `--inputs none`, or confirm that you mean it with `--workspace %s`",
            workspace, workspace);
    if (is_reserved(workspace) || path_within(workspace, job->state.path))
        return fail("%s cannot be a workspace; cd to a project, or use `--inputs none`", workspace);
    if (!is_root)
        return 0;
    if (inputs_is_copy(job->policy.inputs))
        return fail("/ cannot be copied into a box; use `--inputs read_only` or `--inputs direct`");
    /* The box has a root of its own, so this is a grant of each folder in the host's. */
    strv_add(job->policy.inputs == INPUTS_DIRECT ? &job->policy.write : &job->policy.read, "/");
    job->policy.inputs = INPUTS_NONE;
    return 0;
}

/* Hiding only narrows, so it is the one part of a policy that may pass from run to run. */
static void inherit_hide(struct job *job, const json_t *earlier)
{
    AUTO_STRV struct strv patterns = {0};

    json_to_strv(json_object_get(earlier, "hide"), &patterns);
    STRV_FOREACH (pattern, &patterns)
        strv_add_once(&job->policy.hide, pattern);
}

static int check_flags(const struct job *job)
{
    const struct arguments *arguments = job->arguments;
    bool has_from = flag_value(arguments, "from"), continues = flag_value(arguments, "continue");
    const char *needs_copy = has_from                         ? "from"
                             : continues                      ? "continue"
                             : flag_value(arguments, "apply") ? "apply"
                                                              : NULL;

    if (has_from + continues + !!flag_value(arguments, "no-continue") > 1)
        return fail("give only one of --from, --continue and --no-continue");
    if (needs_copy && (flag_value(arguments, "apply") ? job->policy.inputs != INPUTS_COPY_IN
                                                      : !inputs_is_copy(job->policy.inputs)))
        return fail("--%s needs `inputs: copy_in`, where all changes stay pending; this run has %s",
                    flag_value(arguments, "apply") ? "apply" : needs_copy,
                    inputs_name(job->policy.inputs));
    return 0;
}

static int open_from(struct job *job, const char *name)
{
    if (!name)
        return 0;

    const char *at = strchrnul(name, '@');
    AUTO_FREE char *own = xstrndup(name, (size_t)(at - name));
    if (run_find(&job->state, own, job->workspace, &job->from) < 0 ||
        run_recover(&job->state, &job->from) < 0 ||
        pending_open_checkpoint(&job->state, &job->from, *at ? at + 1 : NULL) < 0 ||
        run_lock(&job->from) < 0)
        return fail_context("--from");
    if (!text_is(job->from.workspace, job->workspace))
        return fail("--from: run %s belongs to %s; cd there first", job->from.id,
                    job->from.workspace);
    inherit_hide(job, job->from.info);
    return 0;
}

static bool has_pending(const struct run *run)
{
    size_t count;

    return review_pending(run, &count) == 0 && count;
}

/* Whether the run's home was this job's kept home; or, if the job has none, was fresh too. */
static bool had_same_home(const struct job *job, const struct run *run)
{
    AUTO_READER struct record_reader reader = {0};

    if (reader_open(run->fd, &reader) < 0 || reader_next(&reader) <= 0)
        return false;

    const json_t *sandbox = json_object_get(json_object_get(reader.event, "policy"), "sandbox");
    const char *home = json_word(json_object_get(sandbox, "filesystem"), "home");
    return text_is(*home ? home : "fresh", job->policy.home ?: "fresh");
}

struct pending_runs {
    size_t count;
    struct run_choice {
        char id[sizeof((struct run *)0)->id];
        struct stamp started;
    } latest, latest_with_home;
};

static void keep_later(struct run_choice *choice, const struct run *run)
{
    const char *started = json_word(run->info, "started");

    if (strcmp(started, choice->started.text) <= 0)
        return;
    memcpy(choice->id, run->id, sizeof choice->id);
    snprintf(choice->started.text, sizeof choice->started.text, "%s", started);
}

/* Also recovers killed runs, which must be finalized before their mirror can be refreshed. */
static struct pending_runs find_pending(const struct job *job)
{
    bool home_matters = job->policy.home || flag_value(job->arguments, "continue");
    struct pending_runs found = {0};
    AUTO_STRV struct strv ids = {0};

    if (job->policy.inputs == INPUTS_NONE ||
        workspace_open_runs(&job->state, job->workspace, &ids) < 0)
        return found;
    STRV_FOREACH (id, &ids) {
        AUTO_RUN struct run run = RUN_CLOSED;

        if (run_open(&job->state, id, &run) < 0 || run_recover(&job->state, &run) < 0 || !run.end ||
            !has_pending(&run))
            continue;
        found.count++;
        keep_later(&found.latest, &run);
        if (home_matters && had_same_home(job, &run))
            keep_later(&found.latest_with_home, &run);
    }
    return found;
}

/* An agent that remembers its work and does not find it in the files is likely to do it again. */
static int consider_pending(struct job *job)
{
    struct pending_runs found = find_pending(job);
    const char *id = found.latest_with_home.id;
    bool continues = flag_value(job->arguments, "continue");

    if (!found.count || job->from.fd >= 0 || flag_value(job->arguments, "no-continue"))
        return 0;
    if (*id && continues) {
        say_progress("starting from the pending changes of run %s", id);
        return open_from(job, id);
    }
    if (*id && inputs_is_copy(job->policy.inputs) &&
        home_exists(&job->state, job->workspace, job->policy.home)) {
        int answer = offer_continuing(id, job->policy.home, flag_value(job->arguments, "apply"));

        return answer > 0 ? open_from(job, id) : answer;
    }

    const char *others = found.count > 1 ? ", like others before it," : "";
    if (inputs_is_copy(job->policy.inputs))
        say("run %s%s has pending changes, which this run does not see; use `--from %s` to start "
            "from them",
            found.latest.id, others, found.latest.id);
    else
        say("run %s%s has pending changes, which this run does not see; apply them to start from "
            "them",
            found.latest.id, others);
    return 0;
}

/* Nobody names the policy of a box that is resumed or forked, and a box may have edited it. */
static int hash_policies(struct job *job)
{
    enum { POLICY_BYTES_MAX = 16 << 20 };

    job->policy_hashes = allocated(json_object());
    STRV_FOREACH (path, &job->policy.files) {
        json_auto_t *name = json_bytes(path);
        AUTO_FREE char *text = NULL;
        size_t length;

        if (read_file(AT_FDCWD, path, POLICY_BYTES_MAX, &text, &length) < 0)
            return fail_errno("cannot read the policy %s", path);

        struct hash hash = hash_bytes(text, length);
        json_object_set_new(job->policy_hashes, json_string_value(name), json_string(hash.hex));
        if (job->earlier_hashes &&
            !text_is(json_word(job->earlier_hashes, json_string_value(name)), hash.hex))
            return fail("the policy %s has changed since the box was started; to use it as it is "
                        "now, give the box's flags to `motte start` with %s",
                        path, flag_value(job->arguments, "resume") ? "--resume" : "--snapshot");
    }
    return 0;
}

/* Saved files make sense only behind the same boundary, and on the same image. */
static int follow_saved(struct job *job)
{
    struct policy *policy = &job->policy;
    const char *boundary = json_word(job->saved, "boundary"),
               *image = json_word(job->saved, "image");
    double left = json_number_value(json_object_get(job->saved, "left_s"));

    if (!text_is(boundary, boundary_name(policy->boundary)))
        return fail("the saved files are those of a box behind another boundary; add --boundary %s",
                    boundary);
    if (!*image && policy_has_image(policy))
        return fail("the saved files are those of a box with no image, so this one can have none");
    if (*image && !setup_is_given(&policy->setup)) {
        free(policy->image);
        policy->image = xstrdup(image);
    }
    if (left > 0 && policy->limits.wall_clock_s > left)
        policy->limits.wall_clock_s = left;
    inherit_hide(job, job->saved);
    return 0;
}

int job_check_saved_changes(const struct job *job)
{
    if (job->from.fd >= 0 &&
        (!inputs_is_copy(job->policy.inputs) || !text_is(job->from.workspace, job->workspace)))
        return fail(
            "the saved files have changes to %s, so this box needs a copy of that workspace",
            job->from.workspace);
    return 0;
}

int job_prepare(struct job *job, enum lifetime lifetime)
{
    if (!(job->directory = current_workspace()) ||
        policy_from_flags(job->arguments, lifetime, &job->workspace, &job->policy) < 0 ||
        check_vm(job) < 0 || settle_lifetime(&job->policy, lifetime) < 0 ||
        (lifetime == LIFETIME_PER_SESSION && hash_policies(job) < 0) ||
        (job->saved && follow_saved(job) < 0) ||
        (job->state.fd < 0 && state_open(&job->state) < 0) || check_workspace(job) < 0 ||
        check_flags(job) < 0 || open_from(job, flag_value(job->arguments, "from")) < 0 ||
        offer_preparation(&job->policy, &job->state, flag_value(job->arguments, "emulate")) < 0)
        return -1;
    credentials_protect_sources(&job->policy, job->workspace);
    if (images_prepare(&job->policy, &job->state, job->workspace,
                       flag_value(job->arguments, "emulate")) < 0)
        return -1;
    saved_restore_image(job->saved, &job->policy);
    return job->saved ? 0 : consider_pending(job);
}

struct run_request job_request(const struct job *job)
{
    return (struct run_request){
        .state = &job->state,
        .policy = &job->policy,
        .workspace = job->workspace,
        .directory = job->directory,
        .from = job->from.fd >= 0 ? &job->from : NULL,
        .emulate = flag_value(job->arguments, "emulate"),
    };
}

int job_settle_changes(const struct state *state, const struct run *run, bool applies, int status)
{
    if (pending_summary(state, run) < 0)
        return -1;
    if (applies && status == 0)
        return pending_apply_own(state, run, &(struct apply_options){.is_automatic = true});
    if (!has_pending(run))
        return 0;
    /* What the user then does by hand is not the command's doing, and leaves its status alone. */
    if (offer_changes(state, run, !applies) < 0)
        say_error();
    return 0;
}
