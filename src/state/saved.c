#include "state/saved.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#define LINK "link"

bool saved_exists(int folder)
{
    return faccessat(folder, SAVED_INFO, F_OK, 0) == 0;
}

bool saved_has_memory(int folder)
{
    return faccessat(folder, SAVED_MEMORY, F_OK, 0) == 0;
}

/* Links are made under the shared lock, and counted under the exclusive one. */
static int lock_layers(const struct state *state, int how)
{
    AUTO_FD int made = make_beneath(state->fd, SAVED_LAYERS, 0700);

    return made < 0 ? -1 : lock_folder(made, "", how);
}

static int list_links(int folder, struct strv *names)
{
    return list_dir(folder, SAVED_LAYERS, names) < 0 && errno != ENOENT
               ? fail_errno("cannot list the saved files")
               : 0;
}

int saved_list_layers(int folder, struct strv *paths)
{
    AUTO_STRV struct strv names = {0};

    if (list_links(folder, &names) < 0)
        return -1;
    if (names.count > SAVED_LAYERS_MAX + 1)
        return fail("the saved files are damaged: they have %zu layers", names.count);
    for (size_t i = names.count; i-- > 0;)
        strv_take(paths,
                  path_join(SAVED_LAYERS, names.items[i] + strcspn(names.items[i], "-") + 1));
    return 0;
}

char *saved_add_layer(const struct state *state, int folder)
{
    AUTO_STRV struct strv names = {0};

    if (list_links(folder, &names) < 0)
        return NULL;

    AUTO_FREE char *id = xformat("%08x%08x", arc4random(), arc4random());
    AUTO_FREE char *name = xformat("%03zu-%s", names.count, id);
    AUTO_FD int all = lock_layers(state, LOCK_SH), links = make_beneath(folder, SAVED_LAYERS, 0700);
    AUTO_FD int layer = all < 0 || links < 0 ? -1 : make_beneath(all, id, 0700);
    if (layer >= 0 && mkdirat(layer, SAVED_FILES, 0755) == 0 &&
        mknodat(layer, LINK, S_IFREG | 0600, 0) == 0 && linkat(layer, LINK, links, name, 0) == 0)
        return path_join(SAVED_LAYERS, id);
    (void)fail_errno("cannot make room for the saved files in %s", state->path);
    return NULL;
}

int saved_use_layer(const struct state *state, const char *id, int folder)
{
    AUTO_STRV struct strv names = {0};

    if (list_links(folder, &names) < 0)
        return -1;

    AUTO_FREE char *link = path_join(id, LINK), *name = xformat("%03zu-%s", names.count, id);
    AUTO_FD int all = lock_layers(state, LOCK_SH), links = make_beneath(folder, SAVED_LAYERS, 0700);
    return linkat(all, link, links, name, 0) < 0 ? fail_errno("cannot share the saved files") : 0;
}

int saved_seal(const struct state *state, int box)
{
    AUTO_FREE char *layer = saved_add_layer(state, box);
    AUTO_FREE char *files = layer ? path_join(layer, SAVED_FILES) : NULL;

    if (!layer)
        return -1;
    return renameat(box, SAVED_FILES, state->fd, files) < 0
               ? fail_errno("cannot save the box's files")
               : 0;
}

int saved_share_layers(const struct state *state, int from, int to)
{
    AUTO_STRV struct strv names = {0};

    if (list_links(from, &names) < 0)
        return -1;

    AUTO_FD int all = lock_layers(state, LOCK_SH), links = make_beneath(to, SAVED_LAYERS, 0700);
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *path = path_join(SAVED_LAYERS, name);

        if (all < 0 || links < 0 || linkat(from, path, links, name, 0) < 0)
            return fail_errno("cannot share the saved files");
    }
    return 0;
}

/* A layer with no link file can get no new user, so it is removed with the lock released. */
static void list_unused(const struct state *state, struct strv *paths)
{
    AUTO_FD int all = lock_layers(state, LOCK_EX);
    AUTO_STRV struct strv ids = {0};

    list_dir(all, "", &ids);
    STRV_FOREACH (id, &ids) {
        AUTO_FREE char *link = path_join(id, LINK);
        struct stat status;

        if (fstatat(all, link, &status, 0) < 0
                ? errno == ENOENT
                : status.st_nlink == 1 && unlinkat(all, link, 0) == 0)
            strv_add(paths, id);
    }
}

uint64_t saved_sweep(const struct state *state, uint64_t (*measure)(int dir, const char *name))
{
    AUTO_FD int all = open_beneath(state->fd, SAVED_LAYERS, O_PATH | O_DIRECTORY, 0);
    AUTO_STRV struct strv ids = {0};
    uint64_t bytes = 0;

    if (all >= 0)
        list_unused(state, &ids);
    STRV_FOREACH (id, &ids) {
        bytes += measure ? measure(all, id) : 0;
        remove_tree(all, id);
    }
    return bytes;
}

void saved_list_values(int state, const char *kind, const char *key, struct strv *values)
{
    AUTO_STRV struct strv names = {0};

    list_dir(state, kind, &names);
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *path = xformat("%s/%s/" SAVED_INFO, kind, name);
        json_auto_t *saved = NULL;

        if (json_read_at(state, path, INT_MAX, &saved) == 0 && *json_word(saved, key))
            strv_add(values, json_word(saved, key));
    }
}
