/* The earlier run's changes are merged with the mirror, as an apply would with the user's folder.
 */
#include "workspace/seed.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/apply/rewritten.h"
#include "workspace/apply/steps.h"
#include "workspace/apply/write.h"
#include "workspace/apply/write_copy.h"
#include "workspace/changeset/lineage.h"
#include "workspace/review/describe.h"
#include "workspace/review/review.h"

struct seed {
    struct changeset set; /* of the earlier run */
    struct changes files, git_files;
};

static int refuse_unmergeable(const struct merge *merge, bool goes_on)
{
    const char *id = merge->set->id;

    if (merge_count(merge, DECISION_CONFLICT)) {
        merge_report_conflicts(merge, say_problem);
        return fail("its changes conflict with yours; `motte apply %s` shows how to keep both, and "
                    "then you can start a new run, with --no-continue if it has a kept home",
                    id);
    }
    if (merge_count(merge, DECISION_NEEDS_BRANCH))
        return fail(
            "it has uncommitted work on its own branch, and your checkout has since changed; run "
            "`motte apply %s --branch NAME` and `git switch NAME`, then run again without --from",
            id);
    CHANGES_FOREACH (change, merge->changes)
        if (decision_of(merge, change) == DECISION_LEFT_OUT && goes_on)
            say("%s is not carried over: %s", change->path, change->left_out);
        else if (decision_of(merge, change) == DECISION_LEFT_OUT)
            return fail("%s was left out: %s", change->path, change->left_out);
    return 0;
}

static int add_roots(struct merge *merge, const struct workspace *workspace)
{
    const struct strv *trees = &merge->changes->trees;

    for (size_t i = 0; i < trees->count; i++) {
        bool is_beside = changes_tree_is_beside(merge->changes, i);

        if (!is_beside &&
            (i >= workspace->tree_count || !text_is(trees->items[i], workspace->trees[i].path)))
            return fail(".git no longer points at %s", trees->items[i]);
        if (merge_add_root(merge, is_beside ? "/" : workspace->trees[i].lower) < 0)
            return -1;
    }
    return 0;
}

static void report_notes(const struct merge *merge, bool goes_on)
{
    AUTO_STRV struct strv beside = {0};

    STRV_FOREACH (note, &merge->notes)
        say("%s", note);
    CHANGES_FOREACH (change, merge->changes)
        if (!goes_on && describe_is_top_beside(merge->changes, change))
            strv_take(&beside, change_label(merge->changes, change));
    say_names("files that the earlier run wrote outside the workspace are not carried over:",
              &beside);
}

static int plan_seed(struct seed *seed, const struct workspace_request *request, int store,
                     const struct workspace *workspace)
{
    AUTO_MERGE struct merge merge = MERGE_CLOSED;

    merge_open(&merge, &seed->set, &seed->set.changes, (struct merge_options){.sensitive = true});
    if (rewritten_read(store, &merge.rewritten) < 0 || add_roots(&merge, workspace) < 0 ||
        merge_select(&merge, &(struct selection){.ignored = true}) < 0 ||
        merge_decide(&merge) < 0 || refuse_unmergeable(&merge, request->goes_on) < 0)
        return -1;
    if (steps_plan(&merge, false, &seed->files) < 0 ||
        lineage_write(request->run, &seed->set, &seed->files) < 0 ||
        git_values_as_files(&merge, &seed->files, "motte --from", &seed->git_files) < 0)
        return -1;
    report_notes(&merge, request->goes_on);
    return 0;
}

int seed_prepare(const struct workspace_request *request, int store, struct workspace *workspace)
{
    const struct run *from = request->from;
    struct seed *seed = workspace->seed = xalloc(sizeof *seed);

    seed->set = CHANGESET_CLOSED;
    if (!inputs_is_copy(request->policy->inputs))
        return fail("--from needs a copy to put the changes in; use --inputs copy_in");
    if (!text_is(from->workspace, request->run->workspace))
        return fail("run %s ran in %s; cd there to continue from it", from->id, from->workspace);
    if (changeset_open_for_review(from, &seed->set) < 0)
        return -1;
    if (changeset_has_pending(&seed->set))
        return plan_seed(seed, request, store, workspace) < 0
                   ? fail_context("cannot continue from run %s", from->id)
                   : 0;
    if (request->goes_on)
        return 0;
    say("run %s has no pending changes, so this run starts from the workspace as it is", from->id);
    review_mention_others(request->state, from);
    return 0;
}

void seed_scan_for_secrets(const struct seed *seed, struct secret_scan *secret_scan)
{
    CHANGES_FOREACH (step, &seed->files) {
        if (!secret_scan->longest || step->after.kind != KIND_FILE)
            continue;

        AUTO_FD int fd = content_open_file(&seed->set.content, &step->after);
        AUTO_FREE char *label = xformat("%s as run %s left it", step->path, seed->set.id);
        secret_scan_search(secret_scan, fd, label);
    }
}

int workspace_seed(const struct workspace *workspace, size_t tree, int root)
{
    const struct seed *seed = workspace->seed;

    if (!seed)
        return 0;

    struct step_writer files = {&seed->set, &seed->files, WRITE_INTO_COPY, {-1, -1, -1}};
    files.roots[tree] = root;

    struct step_writer git_files = files;
    git_files.steps = &seed->git_files;
    if (files_write(&files) < 0 || files_write(&git_files) < 0 || files_finish(&git_files) < 0 ||
        files_finish(&files) < 0)
        return fail_context("cannot continue from run %s", seed->set.id);
    return 0;
}

void seed_free(struct seed *seed)
{
    if (!seed)
        return;
    changeset_close(&seed->set);
    changes_free(&seed->files);
    changes_free(&seed->git_files);
    free(seed);
}
