/* `motte diff`: the changes to each repository, its new commits, and then the files. */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "workspace/changeset/object_store.h"
#include "workspace/git/listing.h"
#include "workspace/review/describe.h"
#include "workspace/review/last_diff.h"
#include "workspace/review/patch.h"
#include "workspace/review/review.h"

/* Commits, tags, stashes and what is staged */

static const char *word_at(const json_t *row, size_t column)
{
    return json_string_value(json_array_get(row, column)) ?: "";
}

static int print_stash(const struct printer *printer, const struct change *change)
{
    AUTO_STRV struct strv before = {0}, after = {0};

    if (content_lines(&printer->set->content, &change->before, &before) < 0 ||
        content_lines(&printer->set->content, &change->after, &after) < 0)
        return -1;
    STRV_FOREACH (entry, &before)
        if (!strv_has(&after, entry))
            print_comment(printer, RED, "  dropped %s", entry);
    STRV_FOREACH (entry, &after)
        if (!strv_has(&before, entry))
            print_comment(printer, PLAIN, "  added   %s", entry);
    return 0;
}

/* A staged version that is neither the file nor a commit's is shown as a patch of its own. */
static int print_staged(const struct printer *printer, const struct change *index,
                        const json_t *row)
{
    const struct changes *changes = &printer->set->changes;
    const struct checkout *checkout = changes_checkout(changes, index->checkout);
    AUTO_FREE char *inner = json_to_bytes(json_array_get(row, 1));
    AUTO_FREE char *whole = path_join(checkout->work ?: "", inner ?: "");
    AUTO_FREE char *path = change_label(changes, &(struct change){checkout->work_tree, whole});
    const json_t *unseen = json_array_get(row, 3);
    struct git_id committed = entry_id(word_at(row, 2));
    AUTO_OBJECT_STORE struct object_store store = {0};

    print_comment(printer, PLAIN, "  in the index: %s %s%s", word_at(row, 0), path,
                  json_array_size(unseen) ? " (differs from the file)" : "");
    for (size_t i = 0; !printer->is_list && !printer->is_raw && i < json_array_size(unseen); i++) {
        if (!store.folder)
            object_store_open(printer->set, checkout->main, &store);

        struct patch patch = {patch_side_of_blob(path, entry_mode(word_at(row, 2)), committed.hex),
                              patch_side_of_blob(path,
                                                 entry_mode(word_at(row, 2)) == (S_IFREG | 0755)
                                                     ? S_IFREG | 0755
                                                     : S_IFREG | 0644,
                                                 word_at(unseen, i)),
                              &store.git, index->sensitive};
        if (print_patch(printer, &patch) < 0)
            return -1;
    }
    return 0;
}

static int print_git_value(const struct printer *printer, const struct change *change)
{
    const json_t *staged = json_object_get(change->details, "staged");

    if (change->git == GIT_STASH)
        return print_stash(printer, change);
    for (size_t i = 0; i < json_array_size(staged); i++)
        if (print_staged(printer, change, json_array_get(staged, i)) < 0)
            return -1;
    return 0;
}

static int print_output(const struct printer *printer, const struct git *store,
                        const struct git_call *call)
{
    struct helper helper;
    AUTO_FREE char *line = NULL;
    size_t room = 0;

    if (git_start(store, call, &helper) < 0)
        return -1;

    FILE *output = allocated(fdopen(take_fd(&helper.output), "r"));
    for (ssize_t length; (length = getline(&line, &room, output)) > 0;)
        print_git_line(printer, line, (size_t)length - (line[length - 1] == '\n'));
    fclose(output);
    return git_finish(call, &helper);
}

/* A merge is shown against its first parent, so that it can hide nothing. */
static int print_commits(const struct printer *printer, const struct git *store,
                         const json_t *commits)
{
    AUTO_STRV struct strv ids = {0};
    struct git_call call = {WORDS("log", "--no-walk=unsorted", "--format=fuller", "--root",
                                  "--patch", "--find-renames", "--diff-merges=first-parent",
                                  "--stdin"),
                            &ids};

    for (size_t i = 0; i < json_array_size(commits); i++)
        strv_add(&ids, word_at(json_array_get(commits, i), 0));
    if (ids.count && print_output(printer, store, &call) < 0)
        return fail_context("cannot show the box's commits");
    if (ids.count)
        print_git_line(printer, "", 0);
    return 0;
}

static int print_tags(const struct printer *printer, const struct git *store, const json_t *tags)
{
    for (size_t i = 0; i < json_array_size(tags); i++) {
        AUTO_STRV struct strv lines = {0};
        AUTO_FREE char *text = NULL;

        if (git_object_read(store, "tag", word_at(tags, i), &text) < 0)
            return -1;
        print_comment(printer, BOLD, "tag %s", word_at(tags, i));
        strv_split(&lines, text, "\n");
        STRV_FOREACH (line, &lines)
            print_comment(printer, PLAIN, "    %s", line);
    }
    return 0;
}

static void print_subjects(const struct printer *printer, enum colour colour, const char *heading,
                           const json_t *commits)
{
    for (size_t i = 0; i < json_array_size(commits); i++) {
        AUTO_FREE char *subject = json_to_bytes(json_array_get(json_array_get(commits, i), 1));

        print_comment(printer, colour, "%-9s %s %s", heading,
                      word_at(json_array_get(commits, i), 0), subject ?: "");
    }
}

static int print_history(const struct printer *printer, size_t repository)
{
    const json_t *history = describe_history(&printer->set->changes, repository);
    const json_t *sensitive = json_object_get(history, "sensitive");
    AUTO_OBJECT_STORE struct object_store store = {0};

    print_subjects(printer, RED, "no longer on any branch:", json_object_get(history, "orphans"));
    for (size_t i = 0; i < json_array_size(sensitive); i++) {
        const json_t *row = json_array_get(sensitive, i);
        AUTO_FREE char *path = json_to_bytes(json_array_get(row, 1));

        print_comment(printer, WARNING, "sensitive (%s): commit %.*s touches %s", word_at(row, 2),
                      ID_SHORT, word_at(row, 0), path ?: "");
    }
    if (!history || printer->is_list || printer->is_raw) {
        print_subjects(printer, PLAIN, "commit", json_object_get(history, "commits"));
        return 0;
    }
    object_store_open(printer->set, repository, &store);
    if (print_tags(printer, &store.git, json_object_get(history, "tags")) < 0)
        return -1;
    return print_commits(printer, &store.git, json_object_get(history, "commits"));
}

/* Files, and the whole diff */

static void print_described(const struct printer *printer, const struct change *change,
                            const char *more)
{
    AUTO_FREE char *line = describe_change(printer->set, change, ID_WHOLE);

    if (change->sensitive)
        print_comment(printer, WARNING, "%s%s  [sensitive: %s]", line, more, change->sensitive);
    else
        print_comment(printer, printer->is_list ? PLAIN : BOLD, "%s%s", line, more);
}

/* A change of kind is a deletion and an addition. */
static int print_versions(const struct printer *printer, const struct patch *patch)
{
    struct patch deletion = *patch, addition = *patch;

    if (patch->before.node.kind == patch->after.node.kind)
        return node_has_content(&patch->after.node) ? print_patch(printer, patch) : 0;
    deletion.after = (struct patch_side){patch->after.path};
    addition.before = (struct patch_side){patch->before.path};
    if (node_has_content(&patch->before.node) && print_patch(printer, &deletion) < 0)
        return -1;
    return node_has_content(&patch->after.node) ? print_patch(printer, &addition) : 0;
}

static int print_file(const struct printer *printer, const struct change *change)
{
    const struct changes *changes = &printer->set->changes;
    const struct change *source =
        change->partner && change->after.kind != KIND_NONE ? change->partner : change;
    AUTO_FREE char *from = change_label(changes, source), *to = change_label(changes, change);
    const char *checked_out = json_word(change->details, "blob");
    struct git_id blob = entry_id(checked_out);
    AUTO_OBJECT_STORE struct object_store store = {0};
    struct patch patch = {
        {from, source->before}, {to, change->after}, &store.git, change->sensitive};

    if (*checked_out && !change->before.kind) {
        object_store_open(printer->set, change_repository(changes, change), &store);
        patch.before = patch_side_of_blob(from, entry_mode(checked_out), blob.hex);
    }
    if (*to == '/') /* a patch's own heading has no way to say so */
        print_comment(printer, WARNING, "outside the workspace: %s", to);
    if (change->sensitive)
        print_comment(printer, WARNING, "sensitive (%s): %s", change->sensitive, to);
    if (change->before.kind == KIND_DIR || change->after.kind == KIND_DIR)
        print_described(printer,
                        &(struct change){change->tree, change->path, change->before, change->after},
                        "");
    return print_versions(printer, &patch);
}

static bool is_of_repository(const struct changes *changes, const struct change *change)
{
    return !change_is_direct(changes, change) &&
           (change_is_git_value(change) || change->git == GIT_FOLDER);
}

/* `has_commits` says for each repository whether the patches of its commits were printed. */
static int print_change(const struct printer *printer, const struct change *change,
                        const bool *has_commits)
{
    const struct changes *changes = &printer->set->changes;

    if (is_of_repository(changes, change)) {
        print_described(printer, change, "");
        return print_git_value(printer, change);
    }
    if (printer->is_list || change->left_out || change_is_direct(changes, change))
        print_described(printer, change, "");
    else if (change->tracking == TRACKING_SHOWN &&
             has_commits[change_repository(changes, change)] &&
             (!change->partner || change->partner->tracking == TRACKING_SHOWN))
        print_described(printer, change, ", as committed above");
    else
        return print_file(printer, change);
    return 0;
}

static int print_part(const struct printer *printer, const struct diff_options *options,
                      bool of_repositories, const bool *has_commits)
{
    const struct changes *changes = &printer->set->changes;

    CHANGES_FOREACH (change, changes)
        if (is_of_repository(changes, change) == of_repositories &&
            change_is_listed(changes, change) &&
            (options->all || change_has_own_line(changes, change)) &&
            print_change(printer, change, has_commits) < 0)
            return -1;
    return 0;
}

static int print_all(const struct changeset *set, const struct diff_options *options, FILE *out)
{
    const struct changes *changes = &set->changes;
    bool is_seen = options->is_paged || isatty(fileno(out)), has_any = false;
    struct printer printer = {out, options->raw, is_seen && !getenv("NO_COLOR"),
                              options->stat || (changes->is_direct && !changeset_has_pending(set)),
                              set};
    AUTO_FREE bool *has_commits = xalloc((changes->checkout_count + 1) * sizeof *has_commits);
    AUTO_STRV struct strv rest = {0};

    if (options->heading && !options->raw)
        print_comment(&printer, PLAIN, "%s:", options->heading);
    if (print_part(&printer, options, true, has_commits) < 0)
        return -1;
    for (size_t number = 1; number <= changes->checkout_count; number++) {
        if (print_history(&printer, number) < 0)
            return -1;
        has_commits[number] = !options->raw && describe_history(changes, number);
    }
    if (options->ends_in_digest && !printer.is_list) /* so a program can tell where commits end */
        print_comment(&printer, PLAIN, "files:");
    if (print_part(&printer, options, false, has_commits) < 0)
        return -1;
    if (!options->all)
        describe_rest(changes, &rest);
    STRV_FOREACH (line, &rest)
        print_comment(&printer, PLAIN, "%s", line);
    CHANGES_FOREACH (change, changes)
        has_any = has_any || change_is_listed(changes, change);
    if (!has_any)
        say("run %s has no pending changes", set->id);
    else if (changes->is_direct && !options->stat)
        say("run %s changed the workspace directly, so there is no earlier version to compare with",
            set->id);
    return 0;
}

int review_diff(const struct state *state, const struct run *run,
                const struct diff_options *options, FILE *out)
{
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;

    if (changeset_open_for_review(run, &set) < 0)
        return -1;
    if (options->is_last) /* first, since a pager may be left before the end */
        last_diff_record(state, run, &set);
    if (options->name)
        snprintf(set.id, sizeof set.id, "%s", options->name);
    if (print_all(&set, options, out) < 0)
        return -1;
    if (options->ends_in_digest && changeset_has_pending(&set))
        fprintf(out, "# motte apply %s --expect %s\n", options->is_live ? set.id : run->id,
                changeset_pending_digest(&set).hex);
    return 0;
}
