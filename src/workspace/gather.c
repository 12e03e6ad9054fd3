#include "workspace/gather.h"

#include "base/error.h"
#include "base/fs.h"
#include "workspace/classify.h"
#include "workspace/collect.h"
#include "workspace/live.h"

static int collect_overlay(const struct run *run, const struct plan *plan, size_t tree,
                           struct content *content, struct changes *changes)
{
    struct part_name name = part_name("upper", tree);
    AUTO_STRV struct strv names = {0};

    /* The box may have locked its top folder, whose mode is not a change that motte keeps. */
    if ((!content->is_glimpse && fchmodat(run->fd, name.text, S_IRWXU, 0) < 0) ||
        list_dir(run->fd, name.text, &names) < 0)
        return fail_errno("cannot open what the box wrote");
    if (!names.count && !plan->is_whole)
        return 0;

    AUTO_FD int upper = open_folder(run->fd, name.text);
    AUTO_FD int lower = upper < 0 ? -1 : open_folder(-1, plan->trees[tree].lower);
    if (lower < 0)
        return fail_errno("cannot open %s", plan->trees[tree].lower);
    if (content->fd < 0 && content_open(run, content) < 0)
        return -1;
    return collect(tree, upper, lower, plan->is_whole ? plan->written_ns : 0, content, changes);
}

/* Only what was masked is passed over: a new file is reported even if `hide` would match it. */
static int collect_live(const struct state *state, const struct run *run, const struct plan *plan,
                        size_t tree, struct changes *changes)
{
    json_auto_t *masked = json_object();
    struct scope scope = {plan->trees[tree].path, .skipped = masked};

    STRV_FOREACH (path, &plan->masked)
        json_object_set_new_nocheck(masked, path, json_true());
    if (fstat(state->fd, &scope.state) < 0)
        return fail_errno("cannot look at %s", state->path);
    return live_compare(&scope, run->fd, part_name("listing", tree).text, tree, changes);
}

int gather(const struct state *state, const struct run *run, const struct plan *plan,
           struct content *content, struct changes *changes)
{
    changes->is_live = plan->is_live;
    for (size_t tree = 0; tree < plan->tree_count; tree++) {
        strv_add(&changes->trees, plan->trees[tree].path);
        if ((plan->is_live ? collect_live(state, run, plan, tree, changes)
                           : collect_overlay(run, plan, tree, content, changes)) < 0)
            return -1;
    }
    return changes->count ? classify(plan, plan->is_live ? NULL : content, changes) : 0;
}
