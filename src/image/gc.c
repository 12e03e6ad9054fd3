/* Removing from the image store what nothing refers to. */
#include "workspace/gc.h"

#include "image/store.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "state/saved.h"

#include <math.h>
#include <sys/file.h>
#include <time.h>

#define OLD_CACHE "images/1" /* of motte 0.1.0, whose boxes hold their entries in the same way */

struct sweep {
    int store;
    struct image_gc *gc;
    json_t *kept; /* the paths of the images and layers that are needed, as keys */
};

static void list_paths(int store, const char *folder, struct strv *paths)
{
    AUTO_STRV struct strv names = {0};

    list_dir(store, folder, &names);
    STRV_FOREACH (name, &names)
        strv_take(paths, path_join(folder, name));
}

static bool is_held(int store, const char *path)
{
    AUTO_FD int fd = open_beneath(store, path, O_RDONLY, 0);

    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0;
}

static int remove_unless_held(int store, const char *path, uint64_t *bytes_freed)
{
    /* One is made an instant before it is held, under the shared lock. */
    AUTO_FD int lock = store_lock(store, LOCK_EX), fd = open_beneath(store, path, O_RDONLY, 0);

    if (lock < 0 || (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0))
        return lock < 0 ? -1 : 0;
    fd_close(&lock);
    if (bytes_freed)
        *bytes_freed += disk_usage(store, path);
    return remove_tree(store, path) < 0 ? fail_errno("cannot remove %s from the image store", path)
                                        : 0;
}

static int remove_all_unheld(int store, const char *folder, uint64_t *bytes_freed)
{
    AUTO_STRV struct strv paths = {0};

    list_paths(store, folder, &paths);
    STRV_FOREACH (path, &paths)
        if (remove_unless_held(store, path, bytes_freed) < 0)
            return -1;
    return 0;
}

int store_remove_drafts(int store, uint64_t *bytes_freed)
{
    return remove_all_unheld(store, "drafts", bytes_freed);
}

/* A name with a dot is that of a file which a killed motte was writing. */
static int read_unless_partial(int store, const char *path, json_t **document)
{
    return *path_name(path) != '.' && store_read(store, path, document) < 0 && errno != ENOENT ? -1
                                                                                               : 0;
}

static bool is_older(int store, const char *path, double age)
{
    struct stat status;

    return age == 0 ||
           (fstatat(store, path, &status, 0) == 0 && difftime(time(NULL), status.st_mtime) >= age);
}

static int mark_images(struct sweep *sweep, const char *folder, double age)
{
    AUTO_STRV struct strv paths = {0};

    list_paths(sweep->store, folder, &paths);
    STRV_FOREACH (path, &paths) {
        json_auto_t *reference = NULL;

        if (read_unless_partial(sweep->store, path, &reference) < 0)
            return -1;

        AUTO_FREE char *image = xformat("images/%s", json_word(reference, "image"));
        if (reference && (!is_older(sweep->store, path, age) || is_held(sweep->store, image)))
            json_object_set_new(sweep->kept, image, json_true());
        else
            unlinkat(sweep->store, path, 0);
    }
    return 0;
}

/* The files of a paused box or a snapshot make sense only on the image that they were written on.
 */
static void mark_saved(struct sweep *sweep)
{
    AUTO_FD int state = openat(sweep->store, "../../..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRV struct strv digests = {0};

    saved_list_values(state, "boxes", "image", &digests);
    saved_list_values(state, "snapshots", "image", &digests);
    STRV_FOREACH (digest, &digests) {
        AUTO_FREE char *image = path_join("images", text_after(digest, "sha256:") ?: "");

        json_object_set_new(sweep->kept, image, json_true());
    }
}

static int sweep_image(struct sweep *sweep, const char *path)
{
    bool is_in_use = is_held(sweep->store, path);
    json_auto_t *image = NULL;
    AUTO_STRV struct strv layers = {0};

    if (!is_in_use && !json_object_get(sweep->kept, path)) {
        sweep->gc->removed++;
        return unlinkat(sweep->store, path, 0) < 0 ? fail_errno("cannot remove %s", path) : 0;
    }
    sweep->gc->in_use += is_in_use;
    if (read_unless_partial(sweep->store, path, &image) < 0)
        return -1;
    json_to_strv(json_object_get(image, "layers"), &layers);
    STRV_FOREACH (id, &layers) {
        AUTO_FREE char *layer = path_join("layers", id);

        json_object_set_new(sweep->kept, layer, json_true());
    }
    return 0;
}

/* Layers are only moved here, since every start waits for this lock. */
static int sweep_locked(struct sweep *sweep, double age)
{
    AUTO_FD int lock = store_lock(sweep->store, LOCK_EX);
    AUTO_STRV struct strv images = {0}, layers = {0};

    if (lock < 0 || mark_images(sweep, "names", INFINITY) < 0)
        return -1;
    sweep->gc->named += json_object_size(sweep->kept);
    if (mark_images(sweep, "cache", age) < 0 || mark_images(sweep, "sources", age) < 0)
        return -1;
    mark_saved(sweep);
    list_paths(sweep->store, "images", &images);
    STRV_FOREACH (path, &images)
        if (sweep_image(sweep, path) < 0)
            return -1;
    list_paths(sweep->store, "layers", &layers);
    STRV_FOREACH (path, &layers) {
        AUTO_FREE char *draft = store_draft_name();

        if (!json_object_get(sweep->kept, path) && !is_held(sweep->store, path) &&
            renameat(sweep->store, path, sweep->store, draft) < 0)
            return fail_errno("cannot remove %s from the image store", path);
    }
    return 0;
}

static int sweep_store(int store, double age, struct image_gc *gc)
{
    json_auto_t *kept = json_object();

    return sweep_locked(&(struct sweep){store, gc, kept}, age) < 0
               ? -1
               : store_remove_drafts(store, &gc->bytes_freed);
}

int image_store_sweep(const struct image_store *store, struct image_gc *gc)
{
    return sweep_store(store->fd, INFINITY, gc ?: &(struct image_gc){0});
}

int images_gc(const struct state *state, struct image_gc *gc)
{
    AUTO_FD int old = open_beneath(state->fd, OLD_CACHE, O_PATH | O_DIRECTORY, 0);
    AUTO_STRV struct strv paths = {0};

    list_paths(state->fd, IMAGE_STORES, &paths);
    STRV_FOREACH (path, &paths) {
        AUTO_FD int store = open_beneath(state->fd, path, O_PATH | O_DIRECTORY, 0);

        if (sweep_store(store, gc->age, gc) < 0)
            return -1;
    }
    return remove_all_unheld(old, "", &gc->bytes_freed);
}
