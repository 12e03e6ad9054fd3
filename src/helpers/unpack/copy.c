/* motte-copy, which lib/proto/copy.h describes. Its box is what confines it. */
#include "lib/proto/copy.h"

#include "helpers/unpack/tar.h"
#include "image/sources.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/image.h"

#include <limits.h>
#include <sys/sendfile.h>

struct image_copier {
    const json_t *request;
    char *to;
    bool is_folder; /* `to` */
    struct tree tree;
    json_t *hard_links;
};

static bool is_asked(const struct image_copier *copier, const char *key)
{
    return json_is_true(json_object_get(copier->request, key));
}

/* A /./ in the pattern marks where the path that is kept begins. */
static const char *kept_path(const struct source *source)
{
    const char *pivot = strstr(source->pattern, "/./"), *path = source->path;
    AUTO_FREE char *before =
        xstrndup(source->pattern, pivot ? (size_t)(pivot - source->pattern) : 0);
    AUTO_FREE char *dropped = path_absolute("/", before);

    for (const char *part = dropped + 1; *part; part = next_part(part))
        path = next_part(path);
    return path;
}

/* Of a folder, Docker copies only what is in it. */
static char *place_of(const struct image_copier *copier, const struct source *source,
                      const struct walk_entry *entry)
{
    bool is_named = !entry->depth && !S_ISDIR(entry->status.st_mode) &&
                    (copier->is_folder || source->has_others);
    AUTO_FREE char *top =
        path_join(copier->to, is_asked(copier, "keeps_parents") ? kept_path(source)
                              : is_named                        ? path_name(source->path)
                                                                : "");

    return path_join(top, entry->path);
}

static int copy_content(const struct tree_entry *entry, int source, int *file)
{
    ssize_t copied = 1;

    for (uint64_t left = entry->size; left && copied > 0; left -= (uint64_t)copied)
        if ((copied = sendfile(*file, source, NULL, left)) < 0)
            return fail_errno("cannot write %.200s", entry->name);
    return tree_close(entry, file);
}

static int unpack_source(struct image_copier *copier, int file, const char *name)
{
    AUTO_FREE char *folder = path_absolute("/", copier->to);

    copier->tree.folder = folder;

    int result = tar_unpack(file, &copier->tree, &(struct tar_digests){0});
    copier->tree.folder = NULL;
    return result < 0 ? fail_context("%.200s", name) : 0;
}

static int add_source(void *context, const struct source *source, const struct walk_entry *found)
{
    struct image_copier *copier = context;
    const struct stat *status = &found->status;
    AUTO_FREE char *place = place_of(copier, source, found), *target = xalloc(PATH_MAX);
    bool is_file = S_ISREG(status->st_mode);
    AUTO_FD int content = is_file ? open_beneath(found->dir, found->name, O_RDONLY, 0) : -1;
    AUTO_FD int file = -1;

    if (is_file ? content < 0
                : S_ISLNK(status->st_mode) &&
                      readlinkat(found->dir, found->name, target, PATH_MAX - 1) < 0)
        return fail_errno("cannot read %.200s", path_name(place));
    if (is_file && !found->depth && is_asked(copier, "unpacks") && is_tar(content))
        return unpack_source(copier, content, source->path);

    const char *first = tree_hard_link(copier->hard_links, place, status);
    const struct tree_entry entry = {place,
                                     status->st_mode,
                                     target,
                                     first && !text_is(first, place) ? first : NULL,
                                     is_file ? (uint64_t)status->st_size : 0,
                                     status->st_mtim};
    if (tree_add(&copier->tree, &entry, &file) < 0)
        return -1;
    return file < 0 ? 0 : copy_content(&entry, content, &file);
}

static int add_texts(struct image_copier *copier)
{
    const char *name;
    json_t *value;

    json_object_foreach (json_object_get(copier->request, "texts"), name, value) {
        AUTO_FREE char *place = path_join(copier->to, copier->is_folder ? name : "");
        AUTO_FREE char *text = json_to_bytes(value);
        const struct tree_entry entry = {place, S_IFREG | 0644, .size = strlen(text),
                                         .modified.tv_nsec = UTIME_NOW};
        AUTO_FD int file = -1;

        if (tree_add(&copier->tree, &entry, &file) < 0)
            return -1;
        if (file >= 0 && write_all(file, text, entry.size) < 0)
            return fail_errno("cannot write %.200s", place);
    }
    return 0;
}

static int prepare_target(struct image_copier *copier)
{
    AUTO_FREE char *clean = path_absolute("/", copier->to), *above = path_parent(clean);
    AUTO_FD int parent = open_in_root(copier->tree.root, above, O_PATH | O_DIRECTORY);
    AUTO_FD int file = -1;

    if (is_asked(copier, "replaces") && parent >= 0 && remove_tree(parent, path_name(clean)) < 0)
        return fail_errno("cannot remove %.200s", clean);
    if (!*path_name(copier->to) &&
        tree_add(&copier->tree, &(struct tree_entry){clean, S_IFDIR | 0755}, &file) < 0)
        return -1;

    AUTO_FD int folder = open_in_root(copier->tree.root, clean, O_PATH | O_DIRECTORY);
    copier->is_folder = folder >= 0;
    return 0;
}

static int copy_all(const char *folder)
{
    json_auto_t *request = json_load_file(COPY_REQUEST_PATH, 0, NULL), *hard_links = json_object();
    AUTO_FREE char *to = json_to_bytes(json_object_get(request, "to"));
    struct image_copier copier = {
        request, to, .hard_links = hard_links,
        .tree = {open(COPY_TARGET_PATH, O_PATH | O_CLOEXEC), .merges = true}};
    SCOPED(sources_free)
    struct copy_sources sources =
        sources_of(folder ? open(folder, O_PATH | O_CLOEXEC) : -1, request);

    if (!to || copier.tree.root < 0)
        return fail("motte-copy is an internal program; use `motte image build`");
    umask(0);
    if (prepare_target(&copier) < 0)
        return -1;
    copier.tree.mode = json_string_value(json_object_get(request, "mode"));
    return sources_walk(&sources, add_source, &copier) < 0 ? -1 : add_texts(&copier);
}

/* The builder shows what this prints as the step's error. */
int main(int argc, char **argv)
{
    if (copy_all(argc > 1 ? argv[1] : NULL) == 0)
        return 0;
    fputs(error_text(), stdout);
    return 1;
}
