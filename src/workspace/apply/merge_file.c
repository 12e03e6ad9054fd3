/*
 * Merging files. If the tree already has what the box left, there is nothing to do. If it has what
 * the box found, the file is replaced. Anything else is the user's own work, which is merged or
 * conflicts.
 */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/apply/merge.h"
#include "workspace/apply/write.h"
#include "workspace/changeset/database.h"
#include "workspace/changeset/lineage.h"
#include "workspace/changeset/writers.h"
#include "workspace/git/listing.h"

/*
 * Tracked files. One that matches its index entry follows the merged index, because its own content
 * is a poor guide: the box may have stashed an edit that the user has since committed, or both may
 * have pulled the same commits. Merging the files alone would revert someone's commit.
 */

static bool writes_files(const struct merge *merge, size_t number)
{
    CHANGES_FOREACH (change, merge->changes)
        if (change->checkout == number && change->git == GIT_NONE &&
            decision_of(merge, change) == DECISION_WRITE)
            return true;
    return false;
}

static int read_indexes(const struct merge *merge, size_t number)
{
    const struct checkout *checkout = changes_checkout(merge->changes, number);
    const struct change *index = changes_find_git(merge->changes, number, "index");
    struct checkout_state *state = state_of(merge, number);
    AUTO_FREE char *folder = path_join(merge->root_paths.items[checkout->tree], checkout->folder);

    /* Files can be applied where git is missing, or cannot read the repository. */
    if (!state->index && listing_of_index(&(struct git){folder, folder}, &state->index) < 0)
        return 0;
    if (state->box_side || !index || index->git != GIT_INDEX)
        return 0;
    return content_listing(&merge->set->content, &index->after, &state->box_side);
}

int merge_read_indexes(const struct merge *merge)
{
    for (size_t number = 1; number <= merge->changes->checkout_count; number++) {
        const struct checkout *checkout = changes_checkout(merge->changes, number);

        if (checkout->work && !checkout->is_new && writes_files(merge, number) &&
            read_indexes(merge, number) < 0)
            return -1;
    }
    return 0;
}

/* NULL unless that checkout's index was read, and the box had a file: a hidden one stays. */
static const struct checkout_state *position_of_file(const struct merge *merge,
                                                     const struct change *change)
{
    const struct checkout_state *state =
        change->checkout && change->git == GIT_NONE ? state_of(merge, change->checkout) : NULL;

    return state && state->index && !change_is_folder(change) ? state : NULL;
}

static const char *path_in_index(const struct merge *merge, const struct change *change)
{
    const char *work = changes_checkout(merge->changes, change->checkout)->work;

    return change->path + (work && *work ? strlen(work) + 1 : 0);
}

static enum blob_match match_box_version(const struct merge *merge, const struct change *change,
                                         const char *entry)
{
    AUTO_FD int fd = node_has_content(&change->after)
                         ? content_open_file(&merge->set->content, &change->after)
                         : -1;

    return entry_match_file(entry, &change->after, fd);
}

static int take_entry(const struct merge *merge, const struct change *change, const char *entry)
{
    struct merge_outcome *outcome = outcome_of(merge, change);
    struct node blob;
    int kept = merge_keep_blob(&merge->set->content, &state_of(merge, change->checkout)->store.git,
                               entry, &blob);

    if (kept != TEXT_CLEAN)
        return kept < 0 ? -1 : 0;
    blob.mode = entry_mode(entry) & S_IXUSR ? outcome->seen.mode | (outcome->seen.mode & 0444) >> 2
                                            : outcome->seen.mode & ~0111U;
    outcome->result = blob;
    outcome->is_merged = true;
    return 1;
}

/* Whether the user's file is their own edit, which only the box has staged. Returns -1 on failure.
 */
static int is_staged_by_box(const struct merge *merge, const struct change *change,
                            const char *yours)
{
    struct checkout_state *state = state_of(merge, change->checkout);
    const struct change *index = changes_find_git(merge->changes, change->checkout, "index");

    if (!merge->options.has_synced || node_equal(&outcome_of(merge, change)->seen, &change->before))
        return 0;
    if (!state->base && content_listing(&merge->set->content, &index->before, &state->base) < 0)
        return -1;
    return yours && entry_same(yours, listing_entry(state->base, path_in_index(merge, change)));
}

/* Returns 1 if the indexes decide what becomes of the file, on which `fd` is open. */
static int merge_by_index(const struct merge *merge, const struct change *change, int fd)
{
    const struct checkout_state *state = position_of_file(merge, change);
    struct merge_outcome *outcome = outcome_of(merge, change);

    if (!state || !state->box_side || (change->tracking && !state->merged) ||
        merge->options.is_undo || merge->options.by_content || change->database ||
        outcome->seen.kind == KIND_DIR)
        return 0;

    const char *path = path_in_index(merge, change);
    const char *yours = listing_entry(state->index, path);
    const char *box_side = listing_entry(state->box_side, path);
    const char *merged = change->tracking ? listing_entry(state->merged, path) : yours;
    bool stays = entry_same(merged, yours);
    int is_users = is_staged_by_box(merge, change, yours);

    if (is_users)
        return is_users < 0 ? -1 : 0;
    if (entry_same(merged, box_side))
        return (!stays || (change->tracking >= TRACKING_EDITED && !change_is_noop(change))) &&
               entry_match_file(yours, &outcome->seen, fd) != BLOB_DIFFERS;
    if (merge->options.force)
        return 0;
    if (stays && match_box_version(merge, change, box_side) != BLOB_DIFFERS) {
        outcome->decision = DECISION_SKIP;
        outcome->is_overruled = !change_is_noop(change);
        return 1;
    }
    if (!stays && outcome->seen.kind == KIND_FILE && S_ISREG(entry_mode(merged)) &&
        !entry_is_unmerged(merged) && match_box_version(merge, change, box_side) == BLOB_SAME &&
        entry_match_file(yours, &outcome->seen, fd) == BLOB_SAME)
        return take_entry(merge, change, merged);
    return 0;
}

const char *merge_unchanged_entry(const struct merge *merge, const struct change *change)
{
    const struct checkout_state *state = position_of_file(merge, change);

    if (!state)
        return NULL;

    const char *path = path_in_index(merge, change), *entry = listing_entry(state->index, path);
    return !state->merged || entry_same(entry, listing_entry(state->merged, path)) ? entry ?: ""
                                                                                   : NULL;
}

/* To undo the file alone would leave the change in the index, or stand as a commit's revert. */
void merge_guard_undo(const struct merge *merge, const struct change *change)
{
    const struct checkout_state *state = position_of_file(merge, change);
    const char *left = json_string_value(json_object_get(change->details, "entry"));

    if (!state || !left || decision_of(merge, change) != DECISION_WRITE)
        return;

    const char *now = listing_entry(state->index, path_in_index(merge, change));
    if (!entry_same(left, now ?: "") && match_box_version(merge, change, now) == BLOB_DIFFERS)
        merge_conflict(merge, change, "you have staged or committed it since");
}

/* Files by their content */

enum { MERGED_MAX = 1 << 28, CONFLICTS_COUNTED_MAX = 125 };

int merge_text(const struct content *content, const struct node *base, const struct node *yours,
               const struct node *box_side, struct node *result)
{
    AUTO_FREE char *old = content_path(content, base), *ours = content_path(content, yours);
    AUTO_FREE char *theirs = content_path(content, box_side), *text = NULL;
    struct git_call call = {
        WORDS("merge-file", "-p", "-L", "yours", "-L", "before", "-L", "box", ours, old, theirs)};
    struct helper helper;
    size_t length;

    if (base->size + yours->size + box_side->size > MERGED_MAX ||
        git_start(&(struct git){.is_own = true}, &call, &helper) < 0)
        return TEXT_BINARY;
    fd_close(&helper.errors);

    int conflicts = helper_finish(&helper, 2 * (size_t)MERGED_MAX, &text, &length);
    if (conflicts < 0 || conflicts >= EXIT_SIGNAL_BASE ||
        (conflicts > CONFLICTS_COUNTED_MAX && !length))
        return TEXT_BINARY;
    if (content_keep_bytes(content, text, length, result) < 0)
        return fail_errno("cannot write in %s", content->path);
    return conflicts ? TEXT_MARKED : TEXT_CLEAN;
}

/* Leaves *fd open on the content of a file or link. */
static int read_current(const struct merge *merge, const struct change *change, int *fd)
{
    struct merge_outcome *outcome = outcome_of(merge, change);
    AUTO_FD int dir = open_parent(merge->roots[change->tree], change->path);
    const char *name = path_name(change->path);
    struct stat status = {0};

    if (dir < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? 0 : -1;
    if (node_read(dir, name, &outcome->seen, &status) < 0)
        return -1;
    outcome->signature = signature_of(&status);
    if (outcome->seen.kind == KIND_LINK) {
        AUTO_FREE char *target = read_link(dir, name);

        *fd = target ? memory_file(target, strlen(target)) : -1;
    } else if (outcome->seen.kind == KIND_FILE) {
        *fd = open_regular(dir, name, &status);
        outcome->is_open =
            (!merge->options.ignores_writers || change->database) && is_being_written(*fd);
        outcome->has_other_names = status.st_nlink > 1;
    }
    return node_has_content(&outcome->seen) && *fd < 0 ? -1 : 0;
}

static const char *describe_conflict(const struct change *change, const struct node *seen)
{
    if (change->database)
        return "you changed this database too";
    if (seen->kind == KIND_NONE)
        return "you deleted it meanwhile";
    return change->before.kind == KIND_NONE ? "you have a different file with that name"
                                            : "you changed it meanwhile";
}

static bool same_content(const struct node *left, const struct node *right)
{
    return left->kind == right->kind && text_is(left->hash.hex, right->hash.hex);
}

/* Whether `added` starts with a section, and `others` has none of its sections. */
static bool has_new_sections(const char *added, const char *others)
{
    AUTO_STRV struct strv lines = {0};

    strv_split(&lines, added, "\n");
    STRV_FOREACH (line, &lines)
        if (line[strspn(line, " \t")] == '[' && strstr(others, line))
            return false;
    return *added == '[';
}

/* Each new tracking branch adds a section at the end of git's config, where git sees a conflict. */
static int merge_sections(const struct content *content, const struct change *change,
                          const struct node *yours, struct node *result)
{
    const struct node *nodes[] = {&change->before, yours, &change->after};
    AUTO_STRV struct strv texts = {0};

    for (size_t i = 0; i < COUNT(nodes); i++) {
        char *text;

        if (content_read(content, nodes[i], CONTENT_SHOWN_MAX, &text, NULL) < 0)
            return TEXT_MARKED;
        strv_take(&texts, text);
    }

    const char *mine = text_after(texts.items[1], *texts.items);
    const char *box_side = text_after(texts.items[2], *texts.items);
    if (!mine || !box_side || !has_new_sections(box_side, mine))
        return TEXT_MARKED;

    AUTO_FREE char *both = xformat("%s%s", texts.items[1], box_side);
    if (content_keep_bytes(content, both, strlen(both), result) < 0)
        return fail_errno("cannot write in %s", content->path);
    return TEXT_CLEAN;
}

static int merge_content(const struct merge *merge, const struct change *change, int fd)
{
    const struct content *content = &merge->set->content;
    struct merge_outcome *outcome = outcome_of(merge, change);
    struct node yours = outcome->seen;

    if (same_content(&yours, &change->before) || same_content(&yours, &change->after))
        return TEXT_CLEAN;
    if (content_keep_copy(content, fd, &yours) < 0)
        return fail_errno("cannot copy your %s", change->path);
    if (!node_equal(&yours, &outcome->seen))
        return fail("%s is being changed; try again when it has stopped changing", change->path);
    outcome->is_merged = true;
    if (same_content(&change->before, &change->after)) {
        outcome->result = yours;
        return TEXT_CLEAN;
    }

    int text = merge_text(content, &change->before, &yours, &change->after, &outcome->result);
    if (text == TEXT_MARKED && change->git && text_is(change_git_name(change), "config"))
        return merge_sections(content, change, &yours, &outcome->result);
    return text;
}

static int merge_both(const struct merge *merge, const struct change *change, int fd)
{
    struct merge_outcome *outcome = outcome_of(merge, change);
    const struct node *before = &change->before, *seen = &outcome->seen;
    bool are_files = seen->kind == KIND_FILE && change->after.kind == KIND_FILE &&
                     !change->database && (before->kind == KIND_FILE || before->kind == KIND_NONE);
    int text = are_files ? merge_content(merge, change, fd) : TEXT_BINARY;

    if (text < 0)
        return -1;
    outcome->result.mode =
        before->kind && before->mode != change->after.mode ? change->after.mode : seen->mode;
    if (text == TEXT_CLEAN)
        outcome->decision = node_equal(&outcome->result, seen) ? DECISION_SKIP : DECISION_WRITE;
    else if (text == TEXT_MARKED && before->kind)
        merge_conflict(merge, change, "you changed the same lines");
    else
        merge_conflict(merge, change, "%s", describe_conflict(change, seen));
    outcome->is_merged &= text != TEXT_BINARY;
    return 0;
}

static int decide_difference(struct merge *merge, const struct change *change, bool is_noop, int fd)
{
    struct merge_outcome *outcome = outcome_of(merge, change);
    const struct node *seen = &outcome->seen;
    int decided = (merge->options.is_sync ? 0 : merge_masked(merge, change, fd))
                      ?: merge_by_index(merge, change, fd);

    if (decided)
        return decided < 0 ? -1 : 0;
    if (node_equal(seen, &change->before) ||
        (!is_noop && (merge->options.force || lineage_has(merge->set, change, seen))))
        outcome->decision = DECISION_WRITE;
    else if (is_noop || (seen->kind == KIND_DIR && change->after.kind == KIND_DIR))
        outcome->decision = DECISION_SKIP; /* a folder keeps the mode that the user gave it */
    else if (seen->kind != KIND_DIR || change->before.kind != KIND_DIR)
        return merge_both(merge, change, fd);
    return 0;
}

int merge_file(struct merge *merge, const struct change *change)
{
    struct merge_outcome *outcome = outcome_of(merge, change);
    bool is_noop = change_is_noop(change) && !change->database;
    bool matters = !is_noop || change->tracking;
    AUTO_FD int fd = -1;

    if (matters && read_current(merge, change, &fd) < 0)
        merge_conflict(merge, change, "yours cannot be read: %s", strerror(errno));
    else if (!matters || node_equal(&outcome->seen, &change->after))
        outcome->decision = DECISION_SKIP;
    else
        return decide_difference(merge, change, is_noop, fd);
    return 0;
}

/* A program that has the file open would go on writing to a deleted file, and lose all of that. */
static void refuse_if_open(const struct merge *merge, const struct change *change)
{
    enum merge_decision decision = decision_of(merge, change);
    bool is_open = outcome_of(merge, change)->is_open;

    if (decision != DECISION_WRITE && decision != DECISION_CONFLICT)
        return;
    for (const char *const *suffix = database_suffixes; change->database && *suffix; suffix++) {
        const struct change *file = database_file(merge->changes, change, *suffix);

        is_open |= file && outcome_of(merge, file)->is_open;
    }
    if (is_open) {
        merge_conflict(merge, change,
                       "a program has it open for writing; close that program first");
        outcome_of(merge, change)->is_merged = false;
    }
}

static void write_under_other_name(struct merge *merge, const struct change *change)
{
    size_t stem = change->database ?: strlen(change->path);
    AUTO_FREE char *path =
        xformat("%.*s.box-%s%s", (int)stem, change->path, merge->set->id, change->path + stem);

    outcome_of(merge, change)->decision = DECISION_SKIP;
    if (!node_has_content(&change->after))
        return;

    struct change *copy = changes_add(&merge->extra, change->tree, path);
    copy->after = change->after;
    copy->time_ns = change->time_ns;
    if (stem == strlen(change->path))
        strv_take(&merge->warnings,
                  xformat("your %s was kept; the box's version is %s", change->path, path));
}

/* For --merge: keeps both sides for the user to choose from, unless a folder is in the way. */
static void keep_both(struct merge *merge, const struct change *change)
{
    struct merge_outcome *outcome = outcome_of(merge, change);

    if (change->after.kind == KIND_DIR || (change->sensitive && !merge->options.sensitive) ||
        change->git != GIT_NONE || (outcome->is_open && change->tracking))
        return;
    if (change->database) {
        for (const char *const *suffix = database_suffixes; *suffix; suffix++)
            write_under_other_name(merge, database_file(merge->changes, change, *suffix));
    } else if (outcome->is_merged) {
        outcome->decision = DECISION_WRITE;
        strv_take(&merge->warnings, xformat("%s has conflict markers", change->path));
    } else if (outcome->seen.kind == KIND_NONE) {
        outcome->decision = DECISION_WRITE;
        outcome->result = change->after;
        strv_take(&merge->warnings,
                  xformat("%s was restored with the box's changes; you had deleted or moved it",
                          change->path));
    } else if (change->after.kind == KIND_NONE) {
        outcome->decision = DECISION_SKIP;
        strv_take(&merge->warnings, xformat("your %s was kept; the box deleted it", change->path));
    } else
        write_under_other_name(merge, change);
}

static bool is_removed(const struct merge *merge, const struct change *change)
{
    return change && change_is_pending(change) && change->after.kind == KIND_NONE &&
           decision_of(merge, change) != DECISION_SKIP &&
           decision_of(merge, change) != DECISION_KEEP_FOLDER;
}

/* Whether anything in a folder is not to be deleted. Git's own data goes with its folder. */
static bool holds_others(const struct merge *merge, const struct change *folder)
{
    AUTO_STRV struct strv names = {0};

    if (list_dir(merge->roots[folder->tree], folder->path, &names) < 0)
        return true;
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *inner = path_join(folder->path, name);
        bool is_gits = git_part_of(name, false) <= GIT_STASH || text_is(name, "lfs") ||
                       text_is(name, "commondir");

        if (!is_removed(merge, changes_find(merge->changes, folder->tree, inner)) &&
            !(folder->git == GIT_FOLDER && is_gits))
            return true;
    }
    return false;
}

/* Finds the file or link that stands where `path` needs a folder; NULL if there is none. */
static char *find_obstacle(int root, const char *path)
{
    AUTO_FD int dir = open_parent(root, path);

    if (dir >= 0 || errno == ENOENT)
        return NULL;

    AUTO_FREE char *parent = path_parent(path);
    return find_obstacle(root, parent) ?: take(&parent);
}

/* On a file system that ignores case, the new name may just be the old file. */
static bool is_own_source(const struct merge *merge, const struct change *change)
{
    return change->partner && change->after.kind == KIND_NONE &&
           strcasecmp(change->path, change->partner->path) == 0 &&
           signature_equal(&outcome_of(merge, change)->signature,
                           &outcome_of(merge, change->partner)->signature);
}

static void check_path(const struct merge *merge, const struct change *change)
{
    struct merge_outcome *outcome = outcome_of(merge, change);
    AUTO_FREE char *obstacle =
        outcome->seen.kind ? NULL : find_obstacle(merge->roots[change->tree], change->path);
    const struct change *clearing =
        obstacle ? changes_find(merge->changes, change->tree, obstacle) : NULL;

    if (obstacle &&
        (!clearing || !change_is_pending(clearing) || node_has_content(&clearing->after) ||
         decision_of(merge, clearing) == DECISION_SKIP))
        merge_conflict(merge, change,
                       "its folder has been replaced by a file or link; move that away");
    else if (is_own_source(merge, change))
        merge_conflict(merge, change, "this file system ignores case; rename it yourself");
    else if (outcome->seen.kind != KIND_DIR || change->after.kind == KIND_DIR ||
             !holds_others(merge, change))
        return;
    else if (change->after.kind == KIND_NONE && change->git != GIT_FOLDER)
        outcome->decision = DECISION_KEEP_FOLDER;
    else
        merge_conflict(merge, change, "you have other files in this folder; move those away");
}

void merge_check_paths(struct merge *merge)
{
    CHANGES_FOREACH (change, merge->changes)
        refuse_if_open(merge, change);
    CHANGES_FOREACH (change, merge->changes)
        if (merge->options.keeps_both && decision_of(merge, change) == DECISION_CONFLICT)
            keep_both(merge, change);
    for (size_t i = merge->changes->count; i-- > 0;) /* a folder after what is in it */
        if (merge->outcomes[i].decision == DECISION_WRITE &&
            !change_is_git_value(&merge->changes->items[i]))
            check_path(merge, &merge->changes->items[i]);
}
