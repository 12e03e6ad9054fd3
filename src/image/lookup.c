/*
 * This repeats the rules of overlayfs. The highest layer that has a name decides what it is. A
 * folder is merged with those beneath it, down to one that is opaque or to anything that is no
 * folder. The kernel is never asked to follow a link.
 */
#include "image/lookup.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/mirror/lower.h"

#include <limits.h>

enum { LINKS_MAX = 40 };

struct image_place {
    const struct image *image;
    int store;
    char path[PATH_MAX]; /* with no link in it; "" is the root */
    mode_t type;
    struct layer_numbers layers; /* that have it; only a folder has several */
};

static int with_errno(int number)
{
    errno = number;
    return -1;
}

static char *path_in_store(const struct image *image, size_t layer, const char *path)
{
    return xformat("layers/%s/" LAYER_ROOT "%s", image->layers.items[layer], path);
}

static int open_in_layer(const struct image_place *place, size_t layer, int flags)
{
    AUTO_FREE char *path = path_in_store(place->image, layer, place->path);

    return open_beneath(place->store, path, flags, 0);
}

static void go_to_root(struct image_place *place)
{
    *place->path = '\0';
    place->type = S_IFDIR;
    for (place->layers.count = 0; place->layers.count < place->image->layers.count;
         place->layers.count++)
        place->layers.items[place->layers.count] = (uint16_t)place->layers.count;
}

static int take_leaf(struct image_place *place, uint16_t layer)
{
    AUTO_FD int fd = open_in_layer(place, layer, O_PATH | O_NOFOLLOW);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    place->type = status.st_mode & S_IFMT;
    place->layers.items[place->layers.count++] = layer;
    return S_ISCHR(place->type) ? with_errno(ENOENT) : 0;
}

/* Each start looks in /etc and a few others many times, and each look would ask every layer. */
static bool recall_folder(struct image_place *place)
{
    const json_t *known = json_object_get(place->image->folders, place->path);

    if (!known)
        return false;
    place->layers.count = json_string_length(known) / sizeof *place->layers.items;
    memcpy(place->layers.items, json_string_value(known), json_string_length(known));
    return true;
}

static void remember_folder(const struct image_place *place)
{
    json_object_set_new_nocheck(
        place->image->folders, place->path,
        json_stringn_nocheck((const char *)place->layers.items,
                             place->layers.count * sizeof *place->layers.items));
}

static int go_down(struct image_place *place, const char *name)
{
    size_t length = strlen(place->path), candidates = place->layers.count;

    if (!S_ISDIR(place->type))
        return with_errno(S_ISLNK(place->type) ? ELOOP : ENOTDIR);
    if (length + strlen(name) + sizeof "/" > sizeof place->path)
        return with_errno(ENAMETOOLONG);
    stpcpy(stpcpy(place->path + length, "/"), name);
    if (recall_folder(place))
        return 0;
    place->layers.count = 0;
    for (size_t i = 0; i < candidates; i++) {
        uint16_t layer = place->layers.items[i];
        AUTO_FD int folder = open_in_layer(place, layer, O_RDONLY | O_DIRECTORY);

        if (folder < 0 && errno == ENOENT)
            continue;
        if (folder < 0 && !place->layers.count)
            return take_leaf(place, layer);
        if (folder < 0)
            break;
        place->layers.items[place->layers.count++] = layer;
        if (i + 1 < candidates && is_marked_opaque(folder))
            break;
    }
    if (!place->layers.count)
        return with_errno(ENOENT);
    remember_folder(place);
    return 0;
}

/* `path` has no link, and no . or .. in it. */
static int go_straight(struct image_place *place, const char *path)
{
    AUTO_STRV struct strv names = {0};

    strv_split(&names, path, "/");
    go_to_root(place);
    STRV_FOREACH (name, &names)
        if (go_down(place, name) < 0)
            return -1;
    return 0;
}

static int go_up(struct image_place *place)
{
    AUTO_FREE char *parent = path_parent(place->path);

    return go_straight(place, parent);
}

static int follow(struct image_place *place, const char *path, int *links);

static int follow_link(struct image_place *place, int *links)
{
    AUTO_FD int link = open_in_layer(place, *place->layers.items, O_PATH | O_NOFOLLOW);
    AUTO_FREE char *target = xalloc(PATH_MAX);

    if (++*links > LINKS_MAX)
        return with_errno(ELOOP);
    if (link < 0 || readlinkat(link, "", target, PATH_MAX - 1) < 0 ||
        (*target != '/' && go_up(place) < 0))
        return -1;
    return follow(place, target, links);
}

static int follow(struct image_place *place, const char *path, int *links)
{
    AUTO_STRV struct strv names = {0};

    strv_split(&names, path, "/");
    if (*path == '/')
        go_to_root(place);
    STRV_FOREACH (name, &names) {
        if (!S_ISDIR(place->type))
            return with_errno(ENOTDIR);
        if (text_is(name, "."))
            continue;
        if ((text_is(name, "..") ? go_up(place) : go_down(place, name)) < 0 ||
            (S_ISLNK(place->type) && follow_link(place, links) < 0))
            return -1;
    }
    return 0;
}

static void place_close(struct image_place *place)
{
    fd_close(&place->store);
}

#define AUTO_PLACE SCOPED(place_close)

static int find_place(struct image_place *place, const char *path, mode_t type)
{
    go_to_root(place);
    if (place->store < 0 || follow(place, path, &(int){0}) < 0)
        return -1;
    return place->type == type ? 0 : with_errno(EINVAL);
}

static char *find_path(const struct image *image, const char *path, mode_t type)
{
    AUTO_PLACE struct image_place place = {image, image_open_store(image)};

    return find_place(&place, path, type) < 0 ? NULL : xstrdup(*place.path ? place.path : "/");
}

char *image_find_file(const struct image *image, const char *path)
{
    return find_path(image, path, S_IFREG);
}

char *image_find_folder(const struct image *image, const char *path)
{
    return find_path(image, path, S_IFDIR);
}

char *image_host_path(const struct image *image, const char *path)
{
    AUTO_PLACE struct image_place place = {image, image_open_store(image)};

    if (find_place(&place, path, S_IFREG) < 0)
        return NULL;

    AUTO_FREE char *in_store = path_in_store(image, *place.layers.items, place.path);
    return path_join(image->store, in_store);
}

int image_read_file(const struct image *image, const char *path, size_t limit, char **text)
{
    AUTO_PLACE struct image_place place = {image, image_open_store(image)};
    AUTO_FD int file = find_place(&place, path, S_IFREG) < 0
                           ? -1
                           : open_in_layer(&place, *place.layers.items, O_RDONLY);

    return file < 0 ? -1 : read_all(file, limit, text, NULL);
}

void image_list(const struct image *image, const char *folder, struct strv *names)
{
    AUTO_PLACE struct image_place place = {image, image_open_store(image)};
    json_auto_t *seen = json_object();
    struct stat status;

    if (find_place(&place, folder, S_IFDIR) < 0)
        return;
    for (size_t i = 0; i < place.layers.count; i++) {
        AUTO_FD int dir = open_in_layer(&place, place.layers.items[i], O_PATH | O_DIRECTORY);
        AUTO_STRV struct strv own = {0};

        list_dir(dir, "", &own);
        STRV_FOREACH (name, &own) {
            if (!json_object_get(seen, name) &&
                fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISCHR(status.st_mode))
                strv_add(names, name);
            json_object_set_new_nocheck(seen, name, json_true());
        }
    }
    strv_sort(names);
}

int image_open_store(const struct image *image)
{
    return open_resolved(AT_FDCWD, image->store, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
}

int image_reach(const struct image *image, int store, const char *path)
{
    return go_straight(&(struct image_place){image, store}, path);
}

int image_open_layer(const struct image *image, int store, size_t layer, const char *path)
{
    AUTO_FREE char *in_store = path_in_store(image, layer, path);

    return open_beneath(store, in_store, O_PATH | O_DIRECTORY, 0);
}

int image_folder_layers(const struct image *image, int store, const char *path,
                        struct layer_numbers *layers)
{
    struct image_place place = {image, store};

    if (go_straight(&place, path) < 0)
        return -1;
    *layers = place.layers;
    return S_ISDIR(place.type) ? 0 : with_errno(ENOTDIR);
}
