/*
 * Merging changes to files whose secrets the box never had: those that were masked or left out. The
 * user's present values go into what the box found and into what it left. Those two are then merged
 * with the user's file like any text, so a value that was rotated meanwhile is no change.
 */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "workspace/apply/merge.h"
#include "workspace/plan.h"
#include "workspace/review/describe.h"
#include "workspace/secrets/mask.h"

#define WOULD_LOSE "it would lose a secret that the box never had"

bool masked_resists_force(const struct merge_outcome *outcome)
{
    return outcome->why && text_after(outcome->why, WOULD_LOSE);
}

/* NULL if it is no text of a settings file's size. */
static char *read_text(const struct content *content, const struct node *node)
{
    AUTO_FREE char *text = NULL;
    size_t length;

    if (node->kind > KIND_FILE || content_read(content, node, SETTINGS_MAX * 2, &text, &length) < 0)
        return NULL;
    return strlen(text) == length ? take(&text) : NULL;
}

static int keep_text(const struct content *content, const char *text, struct node *node)
{
    node->kind = KIND_FILE;
    return content_keep_bytes(content, text, strlen(text), node) < 0
               ? fail_errno("cannot write in %s", content->path)
               : 0;
}

/* Gives the outcome its result. Returns what merge_text does. */
static int combine(const struct merge *merge, const struct change *change,
                   const struct unmasking *file, const char *left)
{
    const struct content *content = &merge->set->content;
    struct merge_outcome *outcome = outcome_of(merge, change);
    AUTO_FREE char *before = unmask_text(file, file->given), *after = unmask_text(file, left);
    struct node base = {0}, yours = {0}, box_side = {0};
    bool is_replaced =
        text_is(before, file->yours) || text_is(after, file->yours) || merge->options.force;

    outcome->result.mode = change->before.kind && change->before.mode != change->after.mode
                               ? change->after.mode
                               : outcome->seen.mode;
    /* The box's mode must not open the real values to other users. */
    outcome->result.mode &= outcome->seen.mode | S_IRWXU;
    if (is_replaced)
        return keep_text(content, after, &outcome->result) < 0 ? -1 : TEXT_CLEAN;
    if (keep_text(content, before, &base) < 0 || keep_text(content, file->yours, &yours) < 0 ||
        keep_text(content, after, &box_side) < 0)
        return -1;
    outcome->is_merged = true;
    return merge_text(content, &base, &yours, &box_side, &outcome->result);
}

/* Takes `text`. Nothing is said of a change that is going to be held back. */
static void warn(struct merge *merge, const struct change *change, char *text)
{
    if (change->sensitive && !merge->options.sensitive)
        free(text);
    else
        strv_take(&merge->warnings, text);
}

static void warn_of_keys(struct merge *merge, const struct change *change, const char *what,
                         const struct strv *keys)
{
    AUTO_FREE char *names = name_some(keys), *label = change_label(merge->changes, change);

    if (keys->count)
        warn(merge, change, xformat("in %s, %s %s", label, what, names));
}

/* The label of another changed file that has a placeholder which this one has lost; or NULL. */
static char *find_file_with_placeholder(const struct merge *merge, const struct change *change,
                                        const char *given, const char *left)
{
    CHANGES_FOREACH (other, merge->changes) {
        AUTO_FREE char *text = other != change && other->after.kind &&
                                       is_settings_file(secret_file_of(other->path, 0, false))
                                   ? read_text(&merge->set->content, &other->after)
                                   : NULL;

        for (const char *at = given; text && (at = strstr(at, PLACEHOLDER_PREFIX)); at++) {
            AUTO_FREE char *placeholder = xstrndup(at, PLACEHOLDER_LENGTH);

            if (strstr(text, placeholder) && !strstr(left, placeholder))
                return change_label(merge->changes, other);
        }
    }
    return NULL;
}

/* To write the file again, as `cp .env.example .env` does, is as good as to delete it. */
static bool refuse_losses(const struct merge *merge, const struct change *change,
                          const struct unmask_losses *losses, const char *moved_to)
{
    AUTO_FREE char *misplaced = name_some(&losses->misplaced),
                   *replaced = name_some(&losses->replaced);

    if (losses->misplaced.count)
        merge_conflict(merge, change,
                       WOULD_LOSE ": a placeholder would replace %s, under another key or host",
                       misplaced);
    else if (moved_to)
        merge_conflict(merge, change, WOULD_LOSE ": it moved the placeholder of %s to %s", replaced,
                       moved_to);
    else if (losses->replaced.count && merge->options.is_live)
        merge_conflict(merge, change, "the box removed or replaced your secret under %s", replaced);
    else if (losses->replaced.count > 1 && !losses->kept && !merge->options.force)
        merge_conflict(merge, change, "the box removed or replaced all of your secrets there: %s",
                       replaced);
    else
        return false;
    return true;
}

static int merge_settings(struct merge *merge, const struct change *change,
                          const struct unmasking *file, const char *left)
{
    struct merge_outcome *outcome = outcome_of(merge, change);
    AUTO_LOSSES struct unmask_losses losses = {0};
    int text = combine(merge, change, file, left);

    if (text < 0)
        return -1;

    AUTO_FREE char *result = read_text(&merge->set->content, &outcome->result);
    if (result)
        unmask_check(file, result, &losses);

    AUTO_FREE char *moved_to =
        losses.replaced.count ? find_file_with_placeholder(merge, change, file->given, left) : NULL;
    if (text == TEXT_BINARY || !result)
        merge_conflict(merge, change, WOULD_LOSE ", since the two cannot be merged as text");
    if (text == TEXT_BINARY || !result || refuse_losses(merge, change, &losses, moved_to)) {
        outcome->is_merged = false;
        return 1;
    }
    warn_of_keys(merge, change,
                 "the box has replaced or removed your secret (`motte undo` restores it) under",
                 &losses.replaced);
    warn_of_keys(merge, change, "there is now a placeholder under", &losses.stray);
    if (text == TEXT_MARKED)
        merge_conflict(merge, change, "you changed the same lines");
    else if (node_equal(&outcome->result, &outcome->seen))
        outcome->decision = DECISION_SKIP;
    return 1;
}

/* The box could not know which secrets it deleted, and a moved file has only placeholders. */
static int decide_deletion(struct merge *merge, const struct change *change)
{
    AUTO_FREE char *label = change_label(merge->changes, change);

    outcome_of(merge, change)->decision = DECISION_SKIP;
    strv_take(
        &merge->warnings,
        xformat("your %s was kept, because it has secrets that the box never had; the box %s it",
                label, change->partner ? "moved" : "deleted"));
    return 1;
}

static int decide_left_out(struct merge *merge, const struct change *change)
{
    AUTO_FREE char *label = change_label(merge->changes, change);

    if (merge->options.force)
        warn(merge, change,
             xformat("your %s was kept out of the box, and has now been overwritten; `motte undo` "
                     "restores it",
                     label));
    else
        merge_conflict(merge, change, "yours contains a secret, and was kept out of the box");
    return 1;
}

/* A loader may prefer the new file, and would then give the user's own program a placeholder. */
static void warn_of_copy(struct merge *merge, const struct change *change)
{
    AUTO_FREE char *text = read_text(&merge->set->content, &change->after);
    AUTO_FREE char *label = change_label(merge->changes, change);

    if (text && strstr(text, PLACEHOLDER_PREFIX))
        warn(merge, change,
             xformat("the new %s contains placeholders instead of your secrets", label));
}

void masked_guard_commits(const struct merge *merge)
{
    CHANGES_FOREACH (change, merge->changes) {
        const json_t *history = change->git == GIT_REF || change->git == GIT_HEAD
                                    ? changes_checkout(merge->changes,
                                                       change_repository(merge->changes, change))
                                          ->history
                                    : NULL,
                     *row;
        enum merge_decision decision = decision_of(merge, change);
        size_t i;

        if (merge->options.force || merge->options.is_undo || !change->sensitive ||
            (decision != DECISION_WRITE && decision != DECISION_ON_BRANCH))
            continue;
        json_array_foreach (json_object_get(history, "sensitive"), i, row)
            if (text_is(json_string_value(json_array_get(row, 2)), TRACKS_SECRETS))
                merge_conflict(
                    merge, change,
                    "a commit adds %s, and git would replace your copy, which contains secrets; "
                    "remove it from the commits in a box, with `motte run --from %s`",
                    json_string_value(json_array_get(row, 1)), merge->set->id);
    }
}

int merge_masked(struct merge *merge, const struct change *change, int fd)
{
    const struct content *content = &merge->set->content;
    struct merge_outcome *outcome = outcome_of(merge, change);
    bool is_masked = change_is_masked(change);
    enum secret_file syntax = secret_file_of(change->path, 0, change->git != GIT_NONE);
    AUTO_STRV struct strv placeholders = {0};

    if (!merge->options.is_undo && !outcome->seen.kind && is_settings_file(syntax))
        warn_of_copy(merge, change);
    if (merge->options.is_undo || outcome->seen.kind != KIND_FILE ||
        (is_masked ? node_equal(&outcome->seen, &change->before) : !is_settings_file(syntax)))
        return 0;
    if (is_masked && change_is_noop(change)) {
        outcome->decision = DECISION_SKIP;
        return 1;
    }
    if (is_masked && change->after.kind == KIND_NONE)
        return decide_deletion(merge, change);
    if (is_masked && change->before.kind == KIND_NONE)
        return decide_left_out(merge, change);

    AUTO_FREE char *given = read_text(content, &change->before), *yours = NULL;
    AUTO_FREE char *left = change->after.kind ? read_text(content, &change->after) : NULL;
    size_t length;

    if (!is_masked && !(left && strstr(left, PLACEHOLDER_PREFIX)))
        return 0;
    if (!given || !left || read_all(fd, SETTINGS_MAX, &yours, &length) < 0 ||
        strlen(yours) != length) {
        merge_conflict(merge, change, WOULD_LOSE ", because one side is no longer a text file");
        return 1;
    }
    json_to_strv(json_object_get(change->details, "masked"), &placeholders);
    return merge_settings(
        merge, change, &(struct unmasking){syntax, given, yours, is_masked, &placeholders}, left);
}
