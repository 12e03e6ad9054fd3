/*
 * A box is not paused for a scan. If a second pass finds each file as the first did, then all were
 * so at the moment between the two. A scan of only the changed folders is as good if no event has
 * come meanwhile.
 */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/confine.h"
#include "lib/os/filter.h"
#include "workspace/changeset/collect.h"
#include "workspace/own_rights.h"
#include "workspace/sync/scan.h"

#include <limits.h>
#include <linux/capability.h>

enum { PASSES_MAX = 3 };

/* Adds the folders that are being renamed, and so may be split in two (supervisor/copy_up.h). */
static void list_renaming(const struct run *run, struct changes *folders)
{
    AUTO_FD int notes = open_folder(run->fd, RUN_COPY_UPS);
    AUTO_STRV struct strv names = {0};

    list_dir(notes, "", &names);
    STRV_FOREACH (name, &names) {
        json_auto_t *note = NULL;
        AUTO_FREE char *path = json_read_at(notes, name, INT_MAX, &note) < 0
                                   ? NULL
                                   : json_to_bytes(json_object_get(note, "folder"));

        if (path)
            changes_add(folders,
                        !text_is(json_word(note, "upper"), tree_file_name("upper", 0).text), path);
    }
}

static void leave_out_renaming(const struct changes *folders, const struct changes *snapshot)
{
    CHANGES_FOREACH (folder, folders) {
        struct change *item = changes_find(snapshot, folder->tree, folder->path);

        if (item && !item->left_out)
            item->left_out = xstrdup(BEING_RENAMED);
    }
}

static int collect_trees(struct scan_pass *pass, const struct changes *known)
{
    const struct sides *sides = pass->sides;
    const struct plan *plan = &sides->plan;
    struct content content = sides->history.content;

    content.copies = content.is_running = true;
    for (size_t tree = 0; tree < plan->tree_count; tree++) {
        AUTO_FD int upper = open_folder(sides->history.run->fd, tree_file_name("upper", tree).text);
        AUTO_LOWER struct lower lower = LOWER_CLOSED;

        if (upper < 0 || lower_open(plan->trees[tree].lower, plan->trees[tree].base, &lower) < 0)
            return fail_errno("cannot open what the box wrote");
        if (collect(tree, upper, lower, plan->is_real_copy ? plan->written_ns : 0, &content,
                    &(struct rescan){known, plan->trees[tree].path, pass->changed, &pass->skipped},
                    &pass->fresh) < 0)
            return -1;
    }
    return 0;
}

static bool agree(const struct changes *first, const struct changes *second)
{
    AUTO_CHANGES struct changes differences = {0};

    CHANGES_FOREACH (item, second)
        if (item->left_out && text_is(item->left_out, CHANGED_WHILE_READ))
            return false;
    snapshot_compare(first, second, ONLY_DIFFERENCES, &differences);
    return !differences.count;
}

static int take_right_to_read(void)
{
    if (take_rights_over_own_files() < 0)
        return -1;
    return capabilities_keep(1U << CAP_DAC_READ_SEARCH) < 0
               ? fail_errno("cannot drop its privileges")
               : 0;
}

static int scan_confined(struct scan_pass *pass)
{
    const struct sides *sides = pass->sides;
    bool is_steady = false;

    if ((sides->reads_locked && take_right_to_read() < 0) ||
        confine_self(PROFILE_CAPTURE, PATH_RULES({LANDLOCK_WRITE, sides->history.content.path})) <
            0)
        return -1;
    for (int count = 0; count < (pass->changed ? 1 : PASSES_MAX) && !is_steady; count++) {
        AUTO_CHANGES struct changes previous = pass->fresh, renaming = {0};
        const struct changes *known = count ? &previous : &sides->box.snapshot;

        pass->fresh = (struct changes){0};
        list_renaming(sides->history.run, &renaming);
        if (collect_trees(pass, known) < 0)
            return -1;
        list_renaming(sides->history.run, &renaming);
        leave_out_renaming(&renaming, &pass->fresh);
        is_steady = !pass->changed && agree(known, &pass->fresh);
    }
    return json_object_set_new(pass->report, "steady", json_boolean(is_steady));
}

/* Before Linux 6.5 a write is reported only on the overlay, and a copy-up only ever beneath it. */
static void watch_both(struct sides *sides, size_t tree, const char *path)
{
    AUTO_FD int top = open_folder(sides->history.run->fd, tree_file_name("upper", tree).text);
    AUTO_FREE char *name = path_join(sides->plan.trees[tree].path, path);
    const int roots[] = {top, sides->plan.is_real_copy ? -1 : sides->server->roots[tree]};

    for (size_t i = 0; i < COUNT(roots); i++) {
        AUTO_FD int folder = open_beneath(roots[i], path, O_PATH | O_DIRECTORY, 0);

        if (folder >= 0)
            watch_folder(&sides->box.watch, fd_path(folder).text, name);
    }
}

int scan_box(struct sides *sides, enum scan_extent extent)
{
    struct folder_watch *watch = &sides->box.watch;
    AUTO_CHANGES struct changes updates = {0};
    json_auto_t *report = NULL;
    bool has_locked = false;

    for (size_t tree = 0; tree < sides->plan.tree_count; tree++)
        watch_both(sides, tree, "");
    if (scan_in_child(sides, &sides->box, extent, scan_confined, &updates, &report) < 0)
        return -1;
    CHANGES_FOREACH (item, &updates) {
        if (item->after.kind == KIND_DIR && item->signature.inode)
            watch_both(sides, item->tree, item->path);
        watch->needs_whole |= item->left_out != NULL; /* no event says when that can be read */
        has_locked |= text_is(item->left_out ?: "", UNREADABLE_FOR_NOW);
    }
    /* In a live run the file would cross, and no later change to it could be merged. */
    if (has_locked && !sides->reads_locked && !sides->plan.is_live && geteuid() != 0) {
        sides->reads_locked = true;
        return scan_box(sides, SCAN_WHOLE);
    }
    return json_is_true(json_object_get(report, "steady")) ||
                   (extent == SCAN_CHANGED && !watch->is_incomplete && !watch_read(watch))
               ? SCAN_STEADY
               : SCAN_CHANGING;
}
