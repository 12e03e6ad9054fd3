#include "image/image.h"

#include "image/config.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/image.h"
#include "lib/proto/image_name.h"
#include "workspace/mirror/lower.h"

#include <sys/file.h>

/* Opening */

static uint64_t number_of(const json_t *document, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(document, key));
}

/* Under the store's lock. */
static int open_stored(const struct image_store *store, const char *digits, struct image **image)
{
    AUTO_FREE char *path = xformat("images/%s", digits);
    AUTO_FD int hold = store_hold(store->fd, path);
    json_auto_t *stored = NULL;

    if (hold < 0 || store_read(store->fd, path, &stored) < 0)
        return errno == ENOENT ? 0 : -1;

    struct image *made = *image = xalloc(sizeof *made);
    *made = (struct image){.digest = xformat("sha256:%s", digits),
                           .store = xstrdup(store->path),
                           .bytes = number_of(stored, "bytes"),
                           .files = number_of(stored, "files"),
                           .config = json_incref(json_object_get(stored, "config")),
                           .folders = json_object(),
                           .hold = take_fd(&hold),
                           .owner_pid = getpid()};
    made->facts = json_pack("{ss ss}", "kind", "built", "digest", made->digest);
    json_object_update(made->facts, json_object_get(stored, "facts"));
    json_to_strv(json_object_get(stored, "layers"), &made->layers);
    json_to_strv(json_object_get(made->config, "Env"), &made->env);
    return 1;
}

static char *reference_path(const char *folder, const char *key)
{
    return path_join(folder, hash_bytes(key, strlen(key)).hex);
}

int reference_open(const struct image_store *store, const char *folder, const char *key,
                   struct image **image)
{
    AUTO_FREE char *path = reference_path(folder, key);
    AUTO_FD int lock = store_lock(store->fd, LOCK_SH);
    json_auto_t *reference = NULL;

    if (lock < 0 || store_read(store->fd, path, &reference) < 0)
        return lock >= 0 && errno == ENOENT ? 0 : -1;
    utimensat(store->fd, path, NULL, 0);
    return open_stored(store, json_word(reference, "image"), image);
}

static int open_digest(const struct image_store *store, const char *digest, struct image **image)
{
    AUTO_FD int lock = store_lock(store->fd, LOCK_SH);

    return lock < 0 ? -1 : open_stored(store, text_after(digest, "sha256:"), image);
}

static int open_name(const struct image_store *store, const char *text, struct image **image)
{
    AUTO_IMAGE_NAME struct image_name name = {0};

    if (image_name_parse(text, &name) < 0)
        return -1;

    int found = name.digest ? open_digest(store, name.digest, image)
                            : reference_open(store, "names", name.whole, image);
    if (found > 0)
        json_object_set_new((*image)->facts, "source", json_string(name.whole));
    return found;
}

char *image_split_tag(const char *reference, const char **tag)
{
    *tag = NULL;
    for (const char *colon = access(reference, F_OK) < 0 ? strchr(reference, ':') : NULL; colon;
         colon = strchr(colon + 1, ':')) {
        AUTO_FREE char *path = xstrndup(reference, (size_t)(colon - reference));

        if (colon[1] && access(path, F_OK) == 0) {
            *tag = colon + 1;
            return take(&path);
        }
    }
    return xstrdup(reference);
}

int image_open(const struct image_store *store, const char *reference, struct image **image)
{
    const char *tag;

    if (*reference != '/')
        return (is_image_digest(reference) ? open_digest : open_name)(store, reference, image);

    AUTO_FREE char *path = image_split_tag(reference, &tag), *real = realpath(path, NULL);
    if (!real)
        return fail("%s", strerror(errno));
    return image_open_path(store, real, tag, image) < 0 ? -1 : 1;
}

int image_recall(const struct image_store *store, const char *key, struct image **image)
{
    return reference_open(store, "cache", key, image);
}

void image_free(struct image **image)
{
    AUTO_FREE struct image *old = take(image);

    if (!old)
        return;
    /* A tool runner has closed its copy, and used the number again. */
    if (old->owner_pid == getpid())
        fd_close(&old->hold);
    json_decref(old->folders);
    json_decref(old->facts);
    json_decref(old->config);
    strv_free(&old->env);
    strv_free(&old->layers);
    free(old->store);
    free(old->digest);
}

const char *image_variable(const struct image *image, const char *name)
{
    return strv_get(&image->env, name);
}

/* Making */

int image_check_size(size_t layers, uint64_t bytes, uint64_t files)
{
    if (layers > IMAGE_LAYERS_MAX)
        return fail("it has %zu layers, and the maximum is %d", layers, IMAGE_LAYERS_MAX);
    if (bytes > IMAGE_BYTES_MAX)
        return fail("the image unpacks to more than %s", text_size(IMAGE_BYTES_MAX).text);
    return files > IMAGE_ENTRIES_MAX ? fail("the image has more than %d files", IMAGE_ENTRIES_MAX)
                                     : 0;
}

/*
 * overlayfs takes a layer only once, and its highest place hides all that a lower one would add. It
 * also ignores that a layer's own root is opaque.
 */
static void stack_layers(const struct image_parts *parts, struct image *sum)
{
    for (size_t i = parts->layer_count; i-- > 0;) {
        const struct layer *layer = &parts->layers[i];
        AUTO_FD int root = open_beneath(layer->hold, LAYER_ROOT, O_RDONLY | O_DIRECTORY, 0);

        if (layer->files && !strv_has(&sum->layers, layer->id.hex)) {
            strv_add(&sum->layers, layer->id.hex);
            sum->bytes += layer->bytes;
            sum->files += layer->files;
        }
        if (is_marked_opaque(root))
            return;
    }
    if (!parts->parent)
        return;
    STRV_FOREACH (id, &parts->parent->layers)
        strv_add_once(&sum->layers, id);
    sum->bytes += parts->parent->bytes;
    sum->files += parts->parent->files;
}

static int describe_parts(const struct image_parts *parts, json_t **document)
{
    struct image sum = {0};
    json_auto_t *config = NULL;

    stack_layers(parts, &sum);

    AUTO_STRV struct strv layers = sum.layers;
    if (image_check_size(layers.count, sum.bytes, sum.files) < 0 ||
        image_config_check(parts->config, &config) < 0)
        return -1;
    *document = json_pack("{so sI sI sO sO*}", "layers", json_bytes_list(layers.items), "bytes",
                          (json_int_t)sum.bytes, "files", (json_int_t)sum.files, "config", config,
                          "facts", parts->facts);
    return 0;
}

/* The lock is exclusive, so that a file which someone holds is never replaced. */
int image_create(const struct image_store *store, const struct image_parts *parts,
                 struct image **image)
{
    json_auto_t *document = NULL;

    if (describe_parts(parts, &document) < 0)
        return -1;

    AUTO_FREE char *text = allocated(json_dumps(document, JSON_SORT_KEYS | JSON_COMPACT));
    struct hash own = hash_bytes(text, strlen(text));
    const char *digits = parts->digest ? text_after(parts->digest, "sha256:") : own.hex;
    AUTO_FREE char *path = path_join("images", digits);
    AUTO_FD int lock = store_lock(store->fd, LOCK_EX);
    int found = lock < 0 ? -1 : open_stored(store, digits, image);
    if (found == 0 && store_write(store->fd, path, document) == 0)
        found = open_stored(store, digits, image);
    return found > 0 ? 0 : -1;
}

int image_derive(const struct image_store *store, const struct image *parent,
                 const struct layer *layer, const json_t *config, struct image **image)
{
    return image_create(store, &(struct image_parts){NULL, parent, layer, !!layer, config}, image);
}

/* Names and keys */

int reference_set(const struct image_store *store, const char *folder, const char *key,
                  const struct image *image)
{
    AUTO_FREE char *path = reference_path(folder, key);
    AUTO_FD int lock = store_lock(store->fd, LOCK_SH);
    /* Another key may be long, or hold a build's arguments. */
    json_auto_t *reference = json_pack("{ss ss*}", "image", text_after(image->digest, "sha256:"),
                                       "name", text_is(folder, "names") ? key : NULL);

    return lock < 0 ? -1 : store_write(store->fd, path, reference);
}

int image_remember(const struct image_store *store, const char *key, const struct image *image)
{
    return reference_set(store, "cache", key, image);
}

int image_set_name(const struct image_store *store, const char *text, const struct image *image)
{
    AUTO_IMAGE_NAME struct image_name name = {0};

    if (image_name_parse(text, &name) < 0)
        return -1;
    if (name.digest && !text_is(name.digest, image->digest))
        return fail("%s has the digest of another image; leave out the @ and what follows", text);
    return reference_set(store, "names", name.whole, image);
}

int reference_drop(const struct image_store *store, const char *folder, const char *key)
{
    AUTO_FREE char *path = reference_path(folder, key);

    if (unlinkat(store->fd, path, 0) == 0)
        return 1;
    return errno == ENOENT ? 0 : fail_errno("cannot remove %s from the image store", path);
}

int image_remove_name(const struct image_store *store, const char *text)
{
    AUTO_IMAGE_NAME struct image_name name = {0};

    return image_name_parse(text, &name) < 0 ? -1 : reference_drop(store, "names", name.whole);
}

int image_list_names(const struct image_store *store, struct strv *names)
{
    AUTO_STRV struct strv files = {0};

    list_dir(store->fd, "names", &files);
    STRV_FOREACH (file, &files) {
        AUTO_FREE char *path = path_join("names", file);
        json_auto_t *reference = NULL;

        if (*file != '.' && store_read(store->fd, path, &reference) < 0 && errno != ENOENT)
            return -1;
        if (reference)
            strv_add(names, json_word(reference, "name"));
    }
    strv_sort(names);
    return 0;
}
