/* The part of a diff that is git's: commits, tags, stashes and what is staged. */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/object_store.h"
#include "workspace/git/listing.h"
#include "workspace/review/describe.h"
#include "workspace/review/patch.h"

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
            print_remark(printer, RED, "  dropped %s", entry);
    STRV_FOREACH (entry, &after)
        if (!strv_has(&before, entry))
            print_remark(printer, PLAIN, "  added   %s", entry);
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

    print_remark(printer, PLAIN, "  in the index: %s %s%s", word_at(row, 0), path,
                 json_array_size(unseen) ? " (not as the file is)" : "");
    for (size_t i = 0; !printer->is_list && !printer->is_raw && i < json_array_size(unseen); i++) {
        if (!store.folder)
            object_store_open(printer->set, checkout->main, &store);

        struct patch patch = {version_of_blob(path, entry_mode(word_at(row, 2)), committed.hex),
                              version_of_blob(path,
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

int print_git_value(const struct printer *printer, const struct change *change)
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
        print_remark(printer, BOLD, "tag %s", word_at(tags, i));
        strv_split(&lines, text, "\n");
        STRV_FOREACH (line, &lines)
            print_remark(printer, PLAIN, "    %s", line);
    }
    return 0;
}

static void print_subjects(const struct printer *printer, enum colour colour, const char *heading,
                           const json_t *commits)
{
    for (size_t i = 0; i < json_array_size(commits); i++) {
        AUTO_FREE char *subject = json_to_bytes(json_array_get(json_array_get(commits, i), 1));

        print_remark(printer, colour, "%-9s %s %s", heading, word_at(json_array_get(commits, i), 0),
                     subject ?: "");
    }
}

int print_history(const struct printer *printer, size_t repository)
{
    const json_t *history = describe_history(&printer->set->changes, repository);
    const json_t *sensitive = json_object_get(history, "sensitive");
    AUTO_OBJECT_STORE struct object_store store = {0};

    print_subjects(printer, RED, "left on no branch:", json_object_get(history, "orphans"));
    for (size_t i = 0; i < json_array_size(sensitive); i++) {
        const json_t *row = json_array_get(sensitive, i);
        AUTO_FREE char *path = json_to_bytes(json_array_get(row, 1));

        print_remark(printer, WARNING, "sensitive (%s): commit %.*s touches %s", word_at(row, 2),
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
