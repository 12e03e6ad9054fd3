#include "workspace/seed.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/say.h"
#include "base/text.h"
#include "workspace/lineage.h"
#include "workspace/review.h"
#include "workspace/times.h"

enum { CONFLICTS_NAMED_MAX = 8 };

static int refuse_conflicts(const struct merge *seed)
{
    AUTO_STRV struct strv names = {0};
    size_t count = 0;

    for (size_t i = 0; i < seed->changes.count; i++)
        if (seed->steps[i].verdict == VERDICT_CONFLICT && ++count <= CONFLICTS_NAMED_MAX) {
            AUTO_FREE char *label = change_label(&seed->changes, &seed->changes.items[i]);

            strv_take(&names, xformat("%s (%s)", label, seed->steps[i].why));
        }
    if (!count)
        return 0;

    AUTO_FREE char *list = strv_join(&names, ", ");
    return fail("cannot go on from run %s, whose changes no longer fit the workspace: %s%s; undo "
                "yours, or `motte apply %s` to take what fits and run again without --from",
                seed->id, list, count > names.count ? " and more" : "", seed->id);
}

/* The earlier changes are judged against the mirror, which is what they will be laid over. */
int seed_prepare(const struct workspace_request *request, struct workspace *workspace)
{
    const struct run *from = request->from;
    struct merge *seed = workspace->seed = xalloc(sizeof *seed);

    *seed = (struct merge)MERGE_CLOSED;
    if (request->policy->inputs != INPUTS_COPY_IN)
        return fail("--from needs a copy to put the changes in; use --inputs copy_in");
    if (!text_is(from->workspace, request->run->workspace))
        return fail("run %s ran in %s; go on from it there", from->id, from->workspace);
    if (merge_open(from, seed) < 0)
        return -1;
    if (seed->content.fd < 0) {
        say("run %s has no pending changes, so this run starts from the workspace as it is",
            from->id);
        review_mention_others(request->state, from);
    }
    for (size_t i = 0; i < seed->changes.trees.count; i++) {
        const char *path = seed->changes.trees.items[i];

        if (i >= workspace->tree_count || !text_is(path, workspace->trees[i].path))
            return fail("cannot go on from run %s: .git no longer points at %s", from->id, path);
        if (merge_add_root(seed, workspace->trees[i].lower) < 0)
            return -1;
    }
    merge_judge(seed, true, false);
    if (refuse_conflicts(seed) < 0)
        return -1;
    times_choose(seed);
    return lineage_write(request->run, seed);
}

int workspace_seed(const struct workspace *workspace, size_t tree, int root)
{
    if (workspace->seed && merge_write(workspace->seed, tree, root, false) < 0)
        return fail_context("cannot go on from run %s", workspace->seed->id);
    return workspace->seed ? refuse_conflicts(workspace->seed) : 0;
}

void seed_free(struct merge *seed)
{
    if (seed)
        merge_close(seed);
    free(seed);
}
