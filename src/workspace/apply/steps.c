#include "workspace/apply/steps.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/apply/attributes.h"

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

/*
 * A folder that is missing is made. One that is read-only is listed, so that it is opened
 * meanwhile.
 */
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

int steps_plan(const struct merge *merge, bool keeps_old, struct changes *steps)
{
    json_auto_t *planned = allocated(json_object());
    struct step_planner job = {merge, steps, planned};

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
