#include "workspace/apply/steps.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/apply/attributes.h"
#include "workspace/mirror/scan.h"
#include <fcntl.h>
#include <sys/param.h>

/*
 * The modification times of applied files. make and Python compare times, so a file keeps the
 * box's. But a source file that arrives after the user built from its old text must not look older
 * than that build, and only then does it get the present time.
 */

enum { STEP_NS = 1000 }; /* some file systems keep nothing finer */

struct newer_search {
    const struct merge *merge;
    int64_t after_ns;
    char *found;
};

static bool is_compiled(const struct content *content, const struct node *node)
{
    char start[8] = "";
    struct stat status;
    AUTO_FD int fd = open_regular(content->fd, node->hash.hex, &status);

    return fd >= 0 && read(fd, start, sizeof start - 1) > 0 &&
           (text_after(start, "\177ELF") || text_is(start, "!<arch>"));
}

/* Whether it replaces a file from which the user may have built something. */
static bool replaces_source(const struct merge *merge, const struct change *change)
{
    const struct merge_outcome *outcome = outcome_of(merge, change);

    return outcome->decision == DECISION_WRITE && outcome->time_ns && change->git == GIT_NONE &&
           outcome->seen.kind == KIND_FILE && change->after.kind == KIND_FILE &&
           !text_is(outcome->seen.hash.hex, change->after.hash.hex) && !change->ignored &&
           !is_in_packages(change->path) && !is_compiled(&merge->set->content, &change->after);
}

static int stop_at_newer(void *context, const struct scan_entry *entry)
{
    struct newer_search *search = context;

    if (entry->is_git_folder)
        return WALK_SKIP;
    if (!S_ISREG(entry->status.st_mode) || file_time_of(&entry->status) <= search->after_ns)
        return 0;

    const struct change *change = changes_find(search->merge->changes, 0, entry->path);
    if (change && decision_of(search->merge, change) == DECISION_WRITE)
        return 0;
    search->found = xstrdup(entry->path);
    return -1;
}

/* A file of the workspace that stays and is newer than that, or NULL. */
static char *find_newer(const struct merge *merge, int64_t time_ns)
{
    struct newer_search search = {merge, time_ns};
    AUTO_SCAN_RESULT struct scan_result scanned = {0};

    scan_tree(&(struct scan_scope){merge->root_paths.items[0]},
              &(struct scan_visitor){stop_at_newer, NULL, &search}, &scanned);
    return search.found;
}

static int by_time(const void *left, const void *right)
{
    int64_t a = **(int64_t *const *)left, b = **(int64_t *const *)right;

    return (a > b) - (a < b);
}

/* They keep their order, since one may have been made from another. */
static void set_times_to_now(int64_t **sorted, size_t count)
{
    int64_t next = file_time_now(), last = *sorted[count - 1];

    for (size_t i = count; i-- > 0;) {
        next -= *sorted[i] == last ? 0 : STEP_NS;
        last = *sorted[i];
        *sorted[i] = next;
    }
}

static void times_choose(struct merge *merge)
{
    AUTO_FREE int64_t **sources = xalloc(merge->changes->count * sizeof *sources);
    int64_t now = file_time_now();
    size_t count = 0;
    bool brings_built = false;

    CHANGES_FOREACH (change, merge->changes) {
        struct merge_outcome *outcome = outcome_of(merge, change);

        outcome->time_ns = outcome->is_merged ? 0 : MIN(change->time_ns, now);
        if (replaces_source(merge, change))
            sources[count++] = &outcome->time_ns;
        else if (!brings_built && outcome->decision == DECISION_WRITE && change->git == GIT_NONE &&
                 change->after.kind == KIND_FILE)
            brings_built = change->ignored || is_compiled(&merge->set->content, &change->after);
    }
    if (!count)
        return;
    qsort(sources, count, sizeof *sources, by_time);

    bool is_exchange = merge->options.is_live || merge->options.is_sync; /* no time to search */
    AUTO_FREE char *newer = is_exchange ? NULL : find_newer(merge, *sources[0]);
    if (newer || is_exchange)
        set_times_to_now(sources, count);
    if (newer && brings_built)
        strv_take(&merge->notes,
                  xformat("your %s is newer than the box's edits, so the applied files were given "
                          "the current time; rebuild whatever the box built from it",
                          newer));
}

/* Steps */

struct step_planner {
    const struct merge *merge;
    struct changes *steps;
    json_t *planned; /* the keys are "TREE/PATH" */
};

/* NULL if that path has a step already. */
static struct change *add(struct step_planner *job, const struct change *like, const char *path)
{
    AUTO_FREE char *key = xformat("%zu/%s", like->tree, path);

    if (json_object_get(job->planned, key))
        return NULL;
    json_object_set_new_nocheck(job->planned, key, json_true());

    struct change *step = changes_add(job->steps, like->tree, path);
    if (path == like->path) {
        step->before = like->before;
        step->after = like->after;
        step->time_ns = like->time_ns;
        step->git = like->git;
        step->git_offset = like->git_offset;
        step->checkout = like->checkout;
        step->ignored = like->ignored;
        step->database = like->database;
    }
    return step;
}

static int keep_content(const struct content *content, int dir, const struct change *step)
{
    const char *name = path_name(step->path);
    struct node copy = step->before;
    struct stat status;

    if (!node_has_content(&copy) || content_has(content, &copy))
        return 0;

    AUTO_FREE char *target = copy.kind == KIND_LINK ? read_link(dir, name) : NULL;
    AUTO_FD int fd =
        target ? memory_file(target, strlen(target)) : open_regular(dir, name, &status);
    return fd < 0
               ? -1
               : content_keep_copy(content, fd, &copy); /* the write checks that it is the same */
}

static int keep_old(const struct merge *merge, const struct change *change, struct change *step)
{
    AUTO_FD int dir = open_parent(merge->roots[step->tree], step->path);
    json_t *old = step->before.kind ? attributes_read(dir, path_name(step->path)) : NULL;
    bool stays = (step->before.kind == KIND_DIR) == (step->after.kind == KIND_DIR);
    json_t *new = old &&stays ? old : json_object_get(change->details, "new");

    if (step->before.kind && (!old || keep_content(&merge->set->content, dir, step) < 0))
        return fail_errno("cannot keep your %s", step->path);
    if (new && step->after.kind)
        change_set_detail(step, "new", json_incref(new));
    if (old)
        change_set_detail(step, "old", old);
    if (merge_unchanged_entry(merge, change)) /* so that an undo sees what was staged since */
        change_set_detail(step, "entry", json_string(merge_unchanged_entry(merge, change)));
    return 0;
}

/* Adds a step to make a missing parent, or to make a read-only one writable meanwhile. */
static void add_parent(struct step_planner *job, size_t tree, const char *path)
{
    AUTO_FREE char *parent = path_parent(path), *key = xformat("%zu/%s/", tree, parent);
    mode_t mask = umask(0);
    struct stat status = {0};

    umask(mask);
    if (json_object_get(job->planned, key))
        return;
    json_object_set_new_nocheck(job->planned, key, json_true());

    AUTO_FD int dir = open_beneath(job->merge->roots[tree], parent, O_PATH | O_DIRECTORY, 0);
    if (dir >= 0 && (fstat(dir, &status) < 0 || (status.st_mode & S_IWUSR)))
        return;

    struct change *step = add(job, &(struct change){tree}, *parent ? parent : ".");
    if (!step)
        return;
    step->after = dir < 0 ? (struct node){KIND_DIR, ACCESSPERMS & ~mask} : node_of(&status);
    step->before = dir < 0 ? (struct node){0} : step->after;
    if (dir < 0)
        add_parent(job, tree, parent);
}

int steps_plan(struct merge *merge, bool keeps_old, struct changes *steps)
{
    json_auto_t *planned = allocated(json_object());
    struct step_planner job = {merge, steps, planned};

    times_choose(merge);
    changes_copy_layout(steps, merge->changes);
    CHANGES_FOREACH (change, merge->changes) {
        const struct merge_outcome *outcome = outcome_of(merge, change);
        struct change *step =
            outcome->decision == DECISION_WRITE ? add(&job, change, change->path) : NULL;

        if (!step)
            continue;
        step->before = outcome->seen;
        step->after = outcome->result;
        step->time_ns = outcome->time_ns;
        step->signature = outcome->signature;
        if (keeps_old && !change_is_git_value(step) && keep_old(merge, change, step) < 0)
            return -1;
    }
    CHANGES_FOREACH (extra, &merge->extra)
        add(&job, extra, extra->path);
    for (size_t i = 0, count = steps->count; i < count; i++)
        if (!change_is_git_value(&steps->items[i]))
            add_parent(&job, steps->items[i].tree, steps->items[i].path);
    changes_sort(steps);
    return 0;
}

void steps_set_times_to_now(const struct changes *steps)
{
    AUTO_FREE int64_t **times = xalloc(steps->count * sizeof *times);

    for (size_t i = 0; i < steps->count; i++)
        times[i] = &steps->items[i].time_ns;
    if (!steps->count)
        return;
    qsort(times, steps->count, sizeof *times, by_time);
    set_times_to_now(times, steps->count);
}

void steps_reverse(struct changes *steps)
{
    CHANGES_FOREACH (step, steps) {
        json_auto_t *details = take(&step->details);
        json_t *old = json_object_get(details, "old"), *new = json_object_get(details, "new");
        struct node before = step->before;

        step->before = step->after;
        step->after = before;
        step->time_ns = attributes_time(old);
        step->signature = (struct signature){0};
        step->details = json_pack("{sO* sO* sO*}", "old", new, "new", old, "entry",
                                  json_object_get(details, "entry"));
    }
}

bool steps_change_anything(const struct changes *steps)
{
    CHANGES_FOREACH (step, steps)
        if (!change_is_noop(step))
            return true;
    return false;
}
