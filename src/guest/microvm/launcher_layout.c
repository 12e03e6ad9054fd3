/*
 * The guest's root, from the container's. Scratch folders are the guest's own, which is far quicker
 * than 9p and can hold sockets. So are the folders on the way to all that can change. Whatever they
 * hold is shared whole, as fixed or as live.
 */
#include "guest/microvm/launcher.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>

void layout_step(struct layout *layout, enum layout_step step, const char *subject,
                 const char *detail)
{
    buffer_add(&layout->steps, &(char){(char)step}, 1);
    buffer_add(&layout->steps, subject, strlen(subject) + 1);
    buffer_add(&layout->steps, detail, strlen(detail) + 1);
}

static bool leads_to_any(const char *folder, const struct strv *paths)
{
    STRV_FOREACH (path, paths)
        if (path_within(path, folder))
            return true;
    return false;
}

static enum layout_step choose_step(const struct settings *settings, const char *path)
{
    if (strv_has(&settings->live, path))
        return STEP_LIVE;
    if (leads_to_any(path, &settings->scratch) || leads_to_any(path, &settings->live))
        return access(path, W_OK) == 0 ? STEP_SCRATCH : STEP_FOLDER;
    return settings->writable_root || path_within_any(path, &settings->scratch) ? STEP_LIVE
                                                                                : STEP_FIXED;
}

static bool is_left_out(const char *name, const char *path)
{
    return text_is(name, ".") || text_is(name, "..") || text_is(path, "/proc") ||
           text_is(path, "/sys") || text_is(path, "/dev") || text_is(path, KIT);
}

static int add_path(struct layout *layout, const struct settings *settings, const char *path);

static int add_content(struct layout *layout, const struct settings *settings, const char *path)
{
    DIR *folder = opendir(path); /* list_dir takes openat2, which root's box may not have */
    int result = 0;

    if (!folder)
        return fail_errno("cannot list %s", path);
    for (const struct dirent *entry; result == 0 && (entry = readdir(folder));) {
        AUTO_FREE char *inner = path_join(path, entry->d_name);

        if (!is_left_out(entry->d_name, inner))
            result = add_path(layout, settings, inner);
    }
    closedir(folder);
    return result;
}

static int add_path(struct layout *layout, const struct settings *settings, const char *path)
{
    enum layout_step step = choose_step(settings, path);
    char detail[PATH_MAX] = "";
    struct stat status;

    if (lstat(path, &status) < 0)
        return fail_errno("cannot look at %s", path);
    if (S_ISLNK(status.st_mode) && readlink(path, detail, sizeof detail - 1) > 0) {
        layout_step(layout, STEP_LINK, path, detail);
        return 0;
    }
    if (step == STEP_LIVE || step == STEP_FIXED) {
        layout_step(layout, step, path, S_ISDIR(status.st_mode) ? "d" : "");
        strv_add(&layout->shared, path);
        return 0;
    }
    snprintf(detail, sizeof detail, "%o", status.st_mode & ALLPERMS);
    layout_step(layout, step, path, detail);
    return add_content(layout, settings, path);
}

int layout_plan(struct layout *layout, const struct settings *settings)
{
    /* Were the root one share, QEMU would have to be given all of it. */
    layout_step(layout, settings->writable_root ? STEP_SCRATCH : STEP_FOLDER, "/", "755");
    return add_content(layout, settings, "/") < 0 ? -1 : add_path(layout, settings, "/dev/shm");
}
