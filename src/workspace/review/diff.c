/* `motte diff`: the changes to each repository, its new commits, and then the files. */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "workspace/changeset/object_store.h"
#include "workspace/changeset/preview.h"
#include "workspace/git/listing.h"
#include "workspace/review/describe.h"
#include "workspace/review/patch.h"
#include "workspace/review/review.h"
#include "workspace/review/shown.h"

static void print_described(const struct printer *printer, const struct change *change,
                            const char *more)
{
    AUTO_FREE char *line = describe_change(printer->set, change, ID_WHOLE);

    if (change->sensitive)
        print_remark(printer, WARNING, "%s%s  [sensitive: %s]", line, more, change->sensitive);
    else
        print_remark(printer, printer->is_list ? PLAIN : BOLD, "%s%s", line, more);
}

/* A change of kind is a deletion and an addition. */
static int print_versions(const struct printer *printer, const struct patch *patch)
{
    struct patch deletion = *patch, addition = *patch;

    if (patch->before.node.kind == patch->after.node.kind)
        return node_has_content(&patch->after.node) ? print_patch(printer, patch) : 0;
    deletion.after = (struct version){patch->after.path};
    addition.before = (struct version){patch->before.path};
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
        patch.before = version_of_blob(from, entry_mode(checked_out), blob.hex);
    }
    if (*to == '/') /* a patch's own heading has no way to say so */
        print_remark(printer, WARNING, "outside the workspace: %s", to);
    if (change->sensitive)
        print_remark(printer, WARNING, "sensitive (%s): %s", change->sensitive, to);
    if (change->before.kind == KIND_DIR || change->after.kind == KIND_DIR)
        print_described(printer,
                        &(struct change){change->tree, change->path, change->before, change->after},
                        "");
    return print_versions(printer, &patch);
}

static bool is_of_repository(const struct changes *changes, const struct change *change)
{
    return !change_is_live(changes, change) &&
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
    if (printer->is_list || change->left_out || change_is_live(changes, change))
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
            (options->all || change_stands_alone(changes, change)) &&
            print_change(printer, change, has_commits) < 0)
            return -1;
    return 0;
}

static int print_all(const struct changeset *set, const struct diff_options *options, FILE *out)
{
    const struct changes *changes = &set->changes;
    bool is_seen = options->is_paged || isatty(fileno(out)), has_any = false;
    struct printer printer = {out, options->raw, is_seen && !getenv("NO_COLOR"),
                              options->stat || (changes->is_live && !changeset_has_pending(set)),
                              set};
    AUTO_FREE bool *has_commits = xalloc((changes->checkout_count + 1) * sizeof *has_commits);
    AUTO_STRV struct strv rest = {0};

    if (print_part(&printer, options, true, has_commits) < 0)
        return -1;
    for (size_t number = 1; number <= changes->checkout_count; number++) {
        if (print_history(&printer, number) < 0)
            return -1;
        has_commits[number] = !options->raw && describe_history(changes, number);
    }
    if (print_part(&printer, options, false, has_commits) < 0)
        return -1;
    if (!options->all)
        describe_rest(changes, &rest);
    STRV_FOREACH (line, &rest)
        print_remark(&printer, PLAIN, "%s", line);
    CHANGES_FOREACH (change, changes)
        has_any = has_any || change_is_listed(changes, change);
    if (!has_any)
        say("run %s has no pending changes", set->id);
    else if (changes->is_live && !options->stat)
        say("run %s changed the folder itself, so there is no earlier text to show", set->id);
    return 0;
}

int review_diff(const struct state *state, const struct run *run,
                const struct diff_options *options, FILE *out)
{
    AUTO_PREVIEW struct preview preview = PREVIEW_CLOSED;
    AUTO_CHANGESET struct changeset sealed = CHANGESET_CLOSED;
    int is_running = run->end ? 0 : preview_take(state, run, &preview);
    const struct changeset *set = is_running ? &preview.set : &sealed;

    if (is_running < 0 || (!is_running && changeset_review(run, &sealed) < 0))
        return -1;
    if (options->is_last) /* first, since a pager may be left before the end */
        shown_note(state, run, set);
    return print_all(set, options, out);
}
