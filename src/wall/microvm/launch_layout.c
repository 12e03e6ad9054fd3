/*
 * The guest's root, from the container's. The root itself and the scratch folders lie in one tmpfs
 * here, and become the guest's own, which is far quicker than 9p. All else is shared.
 */
#include "base/alloc.h"
#include "base/error.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "wall/microvm/launch.h"

#include <dirent.h>
#include <limits.h>

struct walk {
    struct layout *layout;
    const struct settings *settings;
    dev_t stage;
};

void layout_step(struct layout *layout, enum step step, const char *subject, const char *detail)
{
    fprintf(layout->steps, "%c%s%c%s%c", step, subject, 0, detail, 0);
}

static bool is_the_guests(const char *path)
{
    return text_is(path, "/proc") || text_is(path, "/sys") || text_is(path, "/dev") ||
           text_is(path, KIT);
}

static int add_path(const struct walk *walk, const char *path);

static int add_folder(const struct walk *walk, const char *path, const struct stat *status)
{
    AUTO_FREE char *mode = xformat("%o", status->st_mode & ALLPERMS);
    DIR *folder = opendir(path); /* list_dir takes openat2, which root's box may not have */
    int result = 0;

    if (!folder)
        return fail_errno("cannot list %s", path);
    layout_step(walk->layout, access(path, W_OK) == 0 ? STEP_SCRATCH : STEP_FOLDER, path, mode);
    for (const struct dirent *entry; result == 0 && (entry = readdir(folder));) {
        AUTO_FREE char *inner = path_join(path, entry->d_name);

        if (!text_is(entry->d_name, ".") && !text_is(entry->d_name, "..") && !is_the_guests(inner))
            result = add_path(walk, inner);
    }
    closedir(folder);
    return result;
}

static int add_path(const struct walk *walk, const char *path)
{
    bool fixed = strv_has(&walk->settings->fixed, path);
    char target[PATH_MAX] = "";
    struct stat status;

    if (lstat(path, &status) < 0)
        return fail_errno("cannot look at %s", path);
    if (S_ISLNK(status.st_mode) && readlink(path, target, sizeof target - 1) > 0) {
        layout_step(walk->layout, STEP_LINK, path, target);
        return 0;
    }
    /* A disk limit is on the sum of scratch space and changes, which only the warden can see. */
    if (S_ISDIR(status.st_mode) && status.st_dev == walk->stage && !fixed &&
        !(walk->settings->disk_bytes && access(path, W_OK) == 0))
        return add_folder(walk, path, &status);
    layout_step(walk->layout, fixed ? STEP_FIXED : STEP_LIVE, path,
                S_ISDIR(status.st_mode) ? "d" : "");
    strv_add(&walk->layout->shared, path);
    return 0;
}

int layout_plan(struct layout *layout, const struct settings *settings)
{
    struct stat root;

    if (stat("/", &root) < 0)
        return fail_errno("cannot look at /");

    struct walk walk = {layout, settings, root.st_dev};
    return add_folder(&walk, "/", &root) < 0 ? -1 : add_path(&walk, "/dev/shm");
}
