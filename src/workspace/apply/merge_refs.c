/* Where each ref is to go, given where the user has it now. */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/apply/merge.h"
#include "workspace/apply/rewritten.h"
#include "workspace/git/objects.h"
#include "workspace/git/refs.h"
#include "workspace/lineage.h"

static int keep_value(const struct merge *merge, const char *value, struct node *node)
{
    if (content_keep_value(&merge->set->content, value, node) < 0)
        return fail_errno("cannot write in %s", merge->set->path);
    return 0;
}

int merge_look_at_ref(const struct merge *merge, const struct change *change)
{
    const json_t *refs = position_of(merge, change->checkout)->refs;

    return keep_value(merge, git_ref(refs, change_git_name(change)),
                      &outcome_of(merge, change)->seen);
}

int merge_add_ref(struct merge *merge, size_t checkout, const char *name, const char *value)
{
    const struct checkout *place = changes_checkout(merge->changes, checkout);
    AUTO_FREE char *path = path_join(place->folder, name);
    struct change *step = changes_add(&merge->extra, place->tree, path);

    step->git = text_is(name, "HEAD") ? GIT_HEAD : GIT_REF;
    step->git_offset = strlen(path) - strlen(name);
    step->checkout = checkout;
    if (keep_value(merge, git_ref(position_of(merge, checkout)->refs, name), &step->before) < 0)
        return -1;
    return keep_value(merge, value, &step->after);
}

/* The values of one ref. The user's is as the box would know it, without a signature of motte's. */
struct values {
    const char *before, *after, *yours;
    const struct git *store;
};

static bool is_id(const char *value)
{
    return value && git_is_id(value);
}

/* A branch that the box only moved back is in the history of any later commit. */
static bool has_arrived(const struct merge *merge, const struct values *ref, const char *now)
{
    return is_id(ref->after) && is_id(now) &&
           rewritten_is_in(merge->rewritten, ref->store, ref->after, now) &&
           !(is_id(ref->before) && git_reaches(ref->store, ref->before, ref->after));
}

/* If the user moved it back, to go forward would return the commits that they dropped. */
static bool goes_forward(const struct values *ref)
{
    if (!ref->yours)
        return ref->after;
    return is_id(ref->after) && is_id(ref->yours) &&
           git_reaches(ref->store, ref->after, ref->yours) &&
           (!ref->before || git_reaches(ref->store, ref->yours, ref->before));
}

static int rebase(struct merge *merge, const struct change *change)
{
    int result = merge_rebase(merge, change);

    if (result > 0)
        merge_conflict(merge, change, "you and the box both moved it, and %s", error_text());
    return result < 0 ? -1 : 0;
}

static int merge_moved(struct merge *merge, const struct change *change, const struct values *ref,
                       const char *now)
{
    struct merge_outcome *outcome = outcome_of(merge, change);
    bool is_branch = text_after(change_git_name(change), "refs/heads/");
    bool is_remote = text_after(change_git_name(change), "refs/remotes/");
    bool may_merge = !merge->options.is_undo && (is_branch || is_remote);
    bool is_there = may_merge && has_arrived(merge, ref, now);

    if (!is_there && (merge->options.force || (may_merge && goes_forward(ref))))
        outcome->verdict = VERDICT_WRITE;
    else if (is_there || is_remote) /* that only records a fetch, and the user's is as good */
        outcome->verdict = VERDICT_NEEDLESS;
    else if (may_merge && is_id(ref->before) && is_id(ref->after) && is_id(now))
        return rebase(merge, change);
    else
        merge_conflict(merge, change, "%s",
                       !now           ? "you deleted it meanwhile"
                       : !ref->before ? "you have another one of that name"
                                      : "you moved it meanwhile");
    if (outcome->verdict == VERDICT_WRITE && merge->options.force && is_id(now))
        strv_take(&merge->warnings, xformat("%s is overwritten; to keep what you had there, run "
                                            "`git branch NAME %s`",
                                            change_git_name(change), now));
    return 0;
}

int merge_ref(struct merge *merge, const struct change *change)
{
    const struct position *position = position_of(merge, change->checkout);
    const char *name = change_git_name(change), *now = git_ref(position->refs, name);
    AUTO_FREE char *before = content_value(&merge->set->content, &change->before);
    AUTO_FREE char *after = content_value(&merge->set->content, &change->after);
    struct values ref = {before, after, rewritten_unsigned(merge->rewritten, now),
                         &position->store.git};
    struct merge_outcome *outcome = outcome_of(merge, change);

    if (merge_look_at_ref(merge, change) < 0)
        return -1;
    if (change_is_void(change) || git_same(now, after) || git_same(ref.yours, after))
        outcome->verdict = VERDICT_NEEDLESS;
    else if (!git_same(now, before) && !git_same(ref.yours, before) &&
             !text_is(name, "ORIG_HEAD") && !text_is(name, "REBASE_HEAD") &&
             !lineage_has(merge->set, change, &outcome->seen))
        return merge_moved(merge, change, &ref, now);
    return 0;
}

/* The diff showed only the box's own commits. Its branch may also bring back the user's old ones.
 */
static int warn_of_dropped(struct merge *merge, const struct change *step, const char *tip)
{
    enum { NAMED_MAX = 3 };
    const json_t *history = changes_checkout(&merge->set->changes, step->checkout)->history, *row;
    AUTO_STRV struct strv tips = {0}, public = {0}, range = {0}, lines = {0}, dropped = {0};
    json_auto_t *shown = json_object();
    size_t i;

    json_array_foreach (json_object_get(history, "commits"), i, row)
        json_object_set(shown, json_string_value(json_array_get(row, 0)), json_true());
    strv_add(&tips, tip);
    merge_public_tips(merge, step->checkout, &public);
    git_range(&tips, &public, &range);
    if (git_run(&position_of(merge, step->checkout)->store.git,
                &(struct git_call){WORDS("log", "--format=%H %h %s", "--ignore-missing", "--stdin"),
                                   &range, &lines}) < 0)
        return -1;
    STRV_FOREACH (line, &lines)
        if (!json_object_getn(shown, line, strcspn(line, " ")) && dropped.count <= NAMED_MAX)
            strv_add(&dropped, dropped.count < NAMED_MAX ? strchrnul(line, ' ') : " and more");

    AUTO_FREE char *names = strv_join(&dropped, ";");
    if (dropped.count)
        strv_take(&merge->warnings,
                  xformat("%s is built on commits that you have since dropped or rewritten:%s",
                          change_git_name(step), names));
    return 0;
}

int merge_warn_of_dropped(struct merge *merge, const struct changes *steps)
{
    enum { BRANCHES_MAX = 20 }; /* it takes a git for each */
    size_t count = 0;

    CHANGES_FOREACH (step, steps) {
        const struct change *change = changes_find(merge->changes, step->tree, step->path);

        if (step->git != GIT_REF || change_is_void(step) ||
            !text_after(change_git_name(step), "refs/heads/") ||
            (change && outcome_of(merge, change)->is_merged))
            continue;

        const struct position *position = position_of(merge, step->checkout);
        AUTO_FREE char *tip = content_value(&merge->set->content, &step->after);
        const char *boxs = git_same(tip, position->tip) ? position->commit[1] : tip;
        if (is_id(boxs) && ++count <= BRANCHES_MAX && warn_of_dropped(merge, step, boxs) < 0)
            return -1;
    }
    return 0;
}

/* Entries are independent of each other, so there is never a conflict. */
int merge_stash(const struct merge *merge, const struct change *change, bool drops)
{
    const struct content *content = &merge->set->content;
    const struct position *position = position_of(merge, change->checkout);
    AUTO_STRV struct strv before = {0}, after = {0}, now = {0}, result = {0};
    struct merge_outcome *outcome = outcome_of(merge, change);

    if (content_lines(content, &change->before, &before) < 0 ||
        content_lines(content, &change->after, &after) < 0 ||
        (git_ref(position->refs, GIT_STASH_REF) && git_stash_read(&position->git, &now) < 0))
        return -1;
    STRV_FOREACH (entry, &now)
        if (!drops || !strv_has(&before, entry) || strv_has(&after, entry))
            strv_add(&result, entry);
    STRV_FOREACH (entry, &after)
        if (!strv_has(&before, entry))
            strv_add_once(&result, entry);
    if (content_keep_lines(content, &now, &outcome->seen) < 0 ||
        content_keep_lines(content, &result, &outcome->result) < 0)
        return -1;
    if (node_equal(&outcome->seen, &outcome->result))
        outcome->verdict = VERDICT_NEEDLESS;
    return 0;
}
