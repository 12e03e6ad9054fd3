#include "supervisor/plan/saved.h"

#include "box/layer_copy.h"
#include "box/scratch.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "state/saved.h"

#include <stdio.h>

#define COPYING SAVED_FILES ".part"

/*
 * The copy becomes the box's files only when it is whole. Files that are there already are whole
 * too: they were left by a kill before the layers were released.
 */
static int copy_layers_in(const struct state *state, int box, const struct strv *layers)
{
    AUTO_FD int to = remove_tree(box, COPYING) < 0 ? -1 : make_beneath(box, COPYING, S_IRWXU);

    for (size_t i = layers->count; i-- > 0;) {
        AUTO_FREE char *path = path_join(layers->items[i], SAVED_FILES);
        AUTO_FD int from = open_beneath(state->fd, path, O_PATH | O_DIRECTORY, 0);
        AUTO_FD int index = make_beneath(box, SAVED_INDEX, S_IRWXU); /* for the hard links */
        int result = layer_copy(&(struct layer_copy){from, to, COPY_CONTENTS, index, -1});

        if (remove_tree(box, SAVED_INDEX) < 0 || result < 0)
            return result < 0 ? -1 : fail_errno("cannot copy the saved files");
    }
    if (renameat(box, COPYING, box, SAVED_FILES) < 0 && errno != ENOTEMPTY && errno != EEXIST)
        return fail_errno("cannot copy the saved files");
    if (remove_tree(box, COPYING) < 0 || remove_tree(box, SAVED_LAYERS) < 0)
        return fail_errno("cannot release the saved files");
    saved_sweep(state, NULL);
    return 0;
}

int saved_plan(const struct lasting_box *box, const struct state *state, bool has_mounts,
               struct mount_plan *mounts)
{
    AUTO_STRV struct strv layers = {0};

    if (has_mounts && !scratch_is_fit(box->fd))
        return box->saved ? fail("the state folder's file system cannot hold a box's files") : 0;
    mounts->scratch = xformat("%s/boxes/%s/" SAVED_FILES, state->path, box->name);
    mounts->is_lasting = true;
    mounts->goes_on = box->saved;
    if (!box->saved)
        return 0;
    if (saved_list_layers(box->fd, &layers) < 0)
        return -1;
    if (!has_mounts)
        return layers.count ? copy_layers_in(state, box->fd, &layers) : 0;
    STRV_FOREACH (layer, &layers)
        strv_take(&mounts->saved, xformat("%s/%s/" SAVED_FILES, state->path, layer));
    return 0;
}

static bool has_files_in(const char *folder, const char *name)
{
    AUTO_FD int dir = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRV struct strv names = {0};

    return list_dir(dir, name, &names) < 0 ? errno == EACCES : names.count;
}

static bool has_files(const struct mount_plan *mounts, const char *place)
{
    AUTO_FREE char *name = scratch_name_of_place(mounts, place);

    STRV_FOREACH (layer, &mounts->saved)
        if (has_files_in(layer, name))
            return true;
    return has_files_in(mounts->scratch, name);
}

int saved_check_places(const struct lasting_box *box, const struct mount_plan *mounts,
                       const char *home)
{
    AUTO_STRV struct strv places = {0};

    if (mounts->goes_on)
        json_to_strv(json_object_get(box->saved, "places"), &places);
    STRV_FOREACH (place, &places) {
        const struct mount *mount = mount_plan_find(mounts, place);
        bool is_root = text_is(place, "/");
        /* A cache is scratch space only while another run has it. */
        bool is_there = is_root ? mounts->writable_root
                                : mount && text_is(mount->path, place) &&
                                      (mount->kind == MOUNT_SCRATCH || !text_is(place, home));

        if (!is_there && has_files(mounts, place))
            return fail("this box would lack the saved files in %s; give it the same %s as the box "
                        "that wrote them",
                        place, is_root ? "`root` or `rootfs`" : "home and `writable` folders");
    }
    return 0;
}

json_t *saved_describe_places(const struct mount_plan *mounts)
{
    json_t *places = mounts->writable_root ? json_pack("[s]", "/") : json_array();

    FOREACH (mount, mounts)
        if (mount->kind == MOUNT_SCRATCH && scratch_is_on_disk(mounts, mount))
            json_array_append_new(places, json_bytes(mount->path));
    return places;
}
