/*
 * The guest's root, from the container's. Scratch folders are the guest's own, which is far quicker
 * than 9p and can hold sockets. So are the folders on the way to all that can change. Whatever they
 * hold is shared whole, as fixed or as live.
 */
#include "guest/microvm/launcher.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>

void root_plan_add(struct root_plan *plan, enum root_step step, const char *subject,
                   const char *detail)
{
    buffer_add(&plan->steps, &(char){(char)step}, 1);
    buffer_add(&plan->steps, subject, strlen(subject) + 1);
    buffer_add(&plan->steps, detail, strlen(detail) + 1);
}

static bool leads_to_any(const char *folder, const struct strv *paths)
{
    STRV_FOREACH (path, paths)
        if (path_within(path, folder))
            return true;
    return false;
}

static enum root_step choose_step(const struct launcher_settings *settings, const char *path)
{
    if (strv_has(&settings->live, path))
        return STEP_LIVE;
    if (strv_has(&settings->on_disk, path))
        return STEP_DISK;
    if (leads_to_any(path, &settings->scratch) || leads_to_any(path, &settings->live))
        return access(path, W_OK) == 0 ? STEP_SCRATCH : STEP_FOLDER;
    return settings->writable_root || path_within_any(path, &settings->scratch) ? STEP_LIVE
                                                                                : STEP_FIXED;
}

static bool is_left_out(const char *name, const char *path)
{
    return text_is(name, ".") || text_is(name, "..") || text_is(path, "/proc") ||
           text_is(path, "/sys") || text_is(path, "/dev") || text_is(path, VM_RUNTIME);
}

/* Or what the box makes at the top of a writable root would be in memory, and not be kept. */
static bool has_root_on_disk(const struct launcher_settings *settings)
{
    return settings->is_lasting && settings->writable_root && !settings->has_root;
}

static int add_path(struct root_plan *plan, const struct launcher_settings *settings,
                    const char *path);

static int add_content(struct root_plan *plan, const struct launcher_settings *settings,
                       const char *path)
{
    DIR *folder = opendir(path); /* list_dir takes openat2, which root's box may not have */
    int result = 0;

    if (!folder)
        return fail_errno("cannot list %s", path);
    for (const struct dirent *entry; result == 0 && (entry = readdir(folder));) {
        AUTO_FREE char *inner = path_join(path, entry->d_name);

        if (!is_left_out(entry->d_name, inner))
            result = add_path(plan, settings, inner);
    }
    closedir(folder);
    return result;
}

static int add_path(struct root_plan *plan, const struct launcher_settings *settings,
                    const char *path)
{
    enum root_step step = choose_step(settings, path);
    char detail[PATH_MAX] = "";
    struct stat status;

    if (lstat(path, &status) < 0)
        return fail_errno("cannot look at %s", path);
    if (S_ISLNK(status.st_mode) && readlink(path, detail, sizeof detail - 1) > 0) {
        root_plan_add(plan, STEP_LINK, path, detail);
        return 0;
    }
    if (step == STEP_LIVE || step == STEP_FIXED) {
        root_plan_add(plan, step, path, S_ISDIR(status.st_mode) ? "d" : "");
        strv_add(&plan->shared, path);
        return 0;
    }
    snprintf(detail, sizeof detail, "%o", status.st_mode & ALLPERMS);
    root_plan_add(plan, step, path, detail);
    if (step == STEP_SCRATCH && has_root_on_disk(settings) && strv_has(&settings->scratch, path) &&
        !path_within(path, "/dev")) {
        root_plan_add(plan, STEP_MEMORY, path, "");
        root_plan_add(plan, step, path, detail);
    }
    return add_content(plan, settings, path);
}

static bool is_beneath_any(const char *path, const struct strv *folders)
{
    STRV_FOREACH (folder, folders)
        if (path_within(path, folder) && !text_is(path, folder))
            return true;
    return false;
}

/* Root may add a name anywhere, and a build must find all of them in the container afterwards. */
static int share_whole_root(struct root_plan *plan, const struct launcher_settings *settings)
{
    root_plan_add(plan, STEP_WHOLE, "/", "");
    strv_add(&plan->shared, "/");
    root_plan_add(plan, STEP_MEMORY, VM_RUNTIME, "");
    STRV_FOREACH (path, &settings->scratch) {
        if (path_within_any(path, &settings->live) || is_beneath_any(path, &settings->scratch))
            continue;
        if (!path_within(path, "/dev")) /* which is in the guest's memory already */
            root_plan_add(plan, STEP_MEMORY, path, "");
        if (add_path(plan, settings, path) < 0)
            return -1;
    }
    STRV_FOREACH (path, &settings->live)
        if (!is_beneath_any(path, &settings->scratch) && add_path(plan, settings, path) < 0)
            return -1;
    return 0;
}

int root_plan_make(struct root_plan *plan, const struct launcher_settings *settings)
{
    if (settings->has_root)
        return share_whole_root(plan, settings);
    if (has_root_on_disk(settings))
        root_plan_add(plan, STEP_OWN, "/", "");
    /* Were the root one share, QEMU would have to be given all of it. */
    root_plan_add(plan, settings->writable_root ? STEP_SCRATCH : STEP_FOLDER, "/", "755");
    return add_content(plan, settings, "/") < 0 ? -1 : add_path(plan, settings, "/dev/shm");
}
