/*
 * Git writes the user's repository, confined to its git folder. The objects go first, then each
 * index, and then the refs, whose transaction compares their old values. Each part looks at what is
 * there, so it can be run again, or backwards, from any point.
 */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/apply/write.h"
#include "workspace/changeset/object_store.h"
#include "workspace/git/listing.h"
#include "workspace/git/refs.h"

/* An editor's `git status` holds the index for a moment, and git itself does not wait for it. */
enum { LOCK_TRIES = 20, LOCK_WAIT_US = 100 * 1000 };

struct value_target {
    const struct step_writer *writer;
    size_t number;
    char *folder, *common, *work;
    struct object_store store;
    struct git git;
};

static void target_close(struct value_target *target)
{
    free(target->folder);
    free(target->common);
    free(target->work);
    object_store_close(&target->store);
}

static int target_open(const struct step_writer *writer, size_t number, struct value_target *target)
{
    const struct checkout *checkout = changes_checkout(writer->steps, number);
    const struct checkout *main = changes_checkout(writer->steps, checkout->main);
    char *const *roots = writer->root_paths;

    *target = (struct value_target){
        writer, number, path_join(roots[checkout->tree], checkout->folder),
        path_join(roots[main->tree], main->folder),
        checkout->work ? path_join(roots[checkout->work_tree], checkout->work) : NULL};
    target->git = (struct git){target->folder, .writable = {target->common}, .lock = writer->lock};
    if (object_store_make(writer->set, checkout->main, &target->store) < 0)
        return -1;
    if (writer->mode == WRITE_INTO_COPY) { /* which has no objects but those that it is sent */
        target->git.borrowed[0] =
            writer->is_sync ? target->store.base : target->store.git.borrowed[1];
        target->git.is_own = true;
    }
    return 0;
}

static bool is_due(const struct value_target *target, const struct change *step)
{
    return step->checkout == target->number && change_is_git_value(step) && !change_is_noop(step);
}

static int moved_meanwhile(const struct value_target *target, const char *name)
{
    errno = ESTALE;
    return fail("%s in %s was changed just now", name, target->folder);
}

/* Adds the objects that one side of a step names, and the other does not. */
static int list_objects(const struct content *content, const struct change *step, bool is_after,
                        struct strv *ids)
{
    const struct node *node = is_after ? &step->after : &step->before;
    AUTO_LISTING struct git_listing *listing = NULL, *other = NULL;
    AUTO_STRV struct strv lines = {0};

    if (step->git != GIT_INDEX) {
        if (content_lines(content, node, &lines) < 0)
            return -1;
        STRV_FOREACH (line, &lines)
            if (!git_ref_target(line))
                strv_take(ids, xstrndup(line, strcspn(line, " ")));
        return 0;
    }
    if (content_listing(content, node, &listing) < 0 ||
        content_listing(content, is_after ? &step->before : &step->after, &other) < 0)
        return -1;
    listing_compare(listing, other, &lines);
    STRV_FOREACH (path, &lines)
        entry_blobs(listing_entry(listing, path), ids);
    return 0;
}

/* The files of a merge or a rebase may name commits that no value does. */
static int list_wanted(const struct value_target *main, struct strv *ids, bool *deepens)
{
    const struct step_writer *writer = main->writer;
    const json_t *named =
        json_object_get(changes_checkout(&writer->set->changes, main->number)->history, "named");
    bool is_under_way = false;

    CHANGES_FOREACH (step, writer->steps) {
        if (change_repository(writer->steps, step) != main->number || change_is_noop(step))
            continue;
        is_under_way |= step->git == GIT_PROGRESS;
        *deepens |= step->git == GIT_SUPPORT && text_is(change_git_name(step), "shallow");
        if (change_is_git_value(step) && list_objects(&writer->set->content, step, true, ids) < 0)
            return -1;
    }
    if (is_under_way)
        json_to_strv(named, ids);
    return 0;
}

static int send_objects(const struct value_target *main)
{
    AUTO_STRV struct strv wanted = {0}, known = {0}, range = {0};
    json_auto_t *refs = NULL;
    bool deepens = false;

    if (list_wanted(main, &wanted, &deepens) < 0)
        return -1;
    if (!wanted.count && !deepens)
        return 0;
    if (git_refs_read(&main->git, REFS_ALL, &refs) < 0)
        return -1;
    git_ref_ids(refs, "refs/", deepens ? &wanted : &known);
    git_range(&wanted, &known, &range);
    return git_transfer(&main->store.git, &main->git, &range, false);
}

/* Git cannot start a filter here. With optional filters, it reads such files again later. */
static void make_filters_optional(const struct git *git, struct strv *settings)
{
    AUTO_STRV struct strv keys = {0};

    git_run(git, &(struct git_call){
                     WORDS("config", "--name-only", "--get-regexp", "^filter\\..*\\.required$"),
                     .output = &keys});
    STRV_FOREACH (key, &keys)
        strv_take(settings, xformat("%s=false", key));
}

static int write_entries(const struct value_target *target, const struct git *git,
                         struct git_listing *from, struct git_listing *to)
{
    AUTO_STRV struct strv paths = {0}, due = {0};
    AUTO_LISTING struct git_listing *now = NULL;

    if (listing_of_index(git, &now) < 0)
        return -1;
    listing_compare(from, to, &paths);
    STRV_FOREACH (path, &paths)
        if (git_same(listing_entry(now, path), listing_entry(from, path)))
            strv_add(&due, path);
        else if (target->writer->mode == WRITE_EXACTLY)
            return moved_meanwhile(target, "the index");
    errno = 0;
    return due.count ? listing_write(git, to, &due) : 0;
}

static int write_index(const struct value_target *target, const struct change *step)
{
    const struct content *content = &target->writer->set->content;
    bool has_work = target->work && access(target->work, F_OK) == 0;
    AUTO_STRV struct strv settings = {0};
    AUTO_LISTING struct git_listing *from = NULL, *to = NULL;
    struct git git = target->git;
    int result;

    git.work_tree = has_work ? target->work : target->folder;
    make_filters_optional(&git, &settings);
    git.settings = &settings;
    if (content_listing(content, &step->before, &from) < 0 ||
        content_listing(content, &step->after, &to) < 0)
        return -1;
    for (int tries = 1; (result = write_entries(target, &git, from, to)) < 0 &&
                        strstr(error_text(), "index.lock") && tries < LOCK_TRIES;
         tries++)
        usleep(LOCK_WAIT_US);
    /* Only so that commands which trust the index's record of the files find them unchanged. */
    if (result == 0 && has_work && target->writer->mode != WRITE_INTO_COPY)
        git_run(&git,
                &(struct git_call){WORDS("update-index", "-q", "--unmerged", "--ignore-missing",
                                         "--ignore-submodules", "--refresh")});
    return result;
}

/* 1 if the ref is to be moved, and 0 if it is to be left. */
static int should_move(const struct value_target *target, const struct ref_move *move,
                       const char *now)
{
    enum write_mode mode = target->writer->mode;

    if (git_same(now, move->from) ||
        (!move->from && text_is(move->name, "HEAD") && !git_same(now, move->to)))
        return 1;
    if (git_same(now, move->to) || mode == WRITE_BACK || text_after(move->name, "refs/remotes/") ||
        (mode == WRITE_AGAIN && git_reaches(&target->git, now, move->to)))
        return 0;
    return moved_meanwhile(target, move->name);
}

static int write_refs(const struct value_target *target)
{
    const struct step_writer *writer = target->writer;
    AUTO_FREE struct ref_move *moves = xalloc(writer->steps->count * sizeof *moves);
    AUTO_STRV struct strv values = {0};
    json_auto_t *refs = NULL;
    size_t count = 0;

    CHANGES_FOREACH (step, writer->steps) {
        if (!is_due(target, step) || (step->git != GIT_REF && step->git != GIT_HEAD) ||
            (step->git == GIT_HEAD && !step->after.kind)) /* that goes with its folder */
            continue;
        if (!refs && git_refs_read(&target->git, REFS_ALL, &refs) < 0)
            return -1;

        char *from = content_value(&writer->set->content, &step->before);
        char *to = content_value(&writer->set->content, &step->after);
        strv_take(&values, from ?: xstrdup(""));
        strv_take(&values, to ?: xstrdup(""));
        moves[count] = (struct ref_move){change_git_name(step), from, to};
        if (!from != !step->before.kind || !to != !step->after.kind)
            return fail("cannot move %s: motte's copy of its value is damaged", moves[count].name);

        int is_moved = should_move(target, &moves[count], git_ref(refs, moves[count].name));
        if (is_moved < 0)
            return -1;
        count += (size_t)is_moved;
    }
    errno = 0;
    return git_refs_move(&target->git, moves, count, writer->reason);
}

static int write_stash(const struct value_target *target, const struct change *step)
{
    const struct content *content = &target->writer->set->content;
    AUTO_STRV struct strv from = {0}, to = {0};

    if (content_lines(content, &step->before, &from) < 0 ||
        content_lines(content, &step->after, &to) < 0)
        return -1;
    return git_stash_change(&target->git, &from, &to);
}

static int write_part(const struct value_target *target, const char *name,
                      int (*write)(const struct value_target *, const struct change *))
{
    const struct change *step = changes_find_git(target->writer->steps, target->number, name);

    return step && is_due(target, step) ? write(target, step) : 0;
}

static int objects_phase(const struct value_target *target)
{
    bool is_main = changes_checkout(target->writer->steps, target->number)->main == target->number;

    return is_main && target->writer->mode != WRITE_BACK ? send_objects(target) : 0;
}

static int index_phase(const struct value_target *target)
{
    return write_part(target, "index", write_index);
}

static int stash_phase(const struct value_target *target)
{
    return write_part(target, GIT_STASH_REF, write_stash);
}

static int keep_phase(const struct value_target *target)
{
    const struct changeset *set = target->writer->set;
    AUTO_STRV struct strv wanted = {0}, known = {0}, range = {0};

    CHANGES_FOREACH (step, target->writer->steps) {
        const struct change *change =
            is_due(target, step) ? changes_find(&set->changes, step->tree, step->path) : NULL;

        if (change && !node_equal(&change->before, &step->before) &&
            list_objects(&set->content, step, false, &wanted) < 0)
            return -1;
    }
    CHANGES_FOREACH (change, &set->changes)
        if (wanted.count && (change->git == GIT_REF || change->git == GIT_HEAD) &&
            !change->left_out && list_objects(&set->content, change, false, &known) < 0)
            return -1;
    git_range(&wanted, &known, &range);

    struct git alone = target->store.git; /* or it would skip what it can borrow */
    alone.borrowed[1] = NULL;
    /* Only an undo after a prune needs them, and that says so if they are missing. */
    (void)git_transfer(&target->store.git, &alone, &range, false);
    return 0;
}

static bool has_steps(const struct step_writer *writer, size_t number)
{
    CHANGES_FOREACH (step, writer->steps)
        if (change_is_git_data(step) && !change_is_noop(step) &&
            (step->checkout == number || change_repository(writer->steps, step) == number))
            return true;
    return false;
}

/* A git folder that the steps remove, or that going back has yet to remove, needs nothing more. */
static int run_phase(const struct step_writer *writer, int (*act)(const struct value_target *))
{
    for (size_t number = 1; number <= writer->steps->checkout_count; number++) {
        const struct change *folder = changes_find_git(writer->steps, number, "");
        SCOPED(target_close) struct value_target target = {0};

        if (!has_steps(writer, number) ||
            (folder && folder->git == GIT_FOLDER && !folder->after.kind))
            continue;
        if (target_open(writer, number, &target) < 0 ||
            (access(target.folder, F_OK) == 0
                 ? act(&target) < 0
                 : writer->mode == WRITE_EXACTLY && act != keep_phase &&
                       moved_meanwhile(&target, "the folder") < 0))
            return -1;
    }
    return 0;
}

int git_values_write(const struct step_writer *writer)
{
    if (run_phase(writer, objects_phase) < 0 || run_phase(writer, index_phase) < 0 ||
        run_phase(writer, write_refs) < 0)
        return -1;
    return run_phase(writer, stash_phase);
}

int git_values_keep_old(const struct step_writer *writer)
{
    return run_phase(writer, keep_phase);
}
