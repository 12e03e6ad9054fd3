#include "frontends/serve/shared/contents.h"

#include "boundary/boundary.h"
#include "frontends/serve/builds/store.h"
#include "frontends/serve/server.h"
#include "frontends/serve/shared/manifest.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/image.h"
#include "lib/proto/image_name.h"
#include "state/long_lived_box.h"
#include "supervisor/plan/image.h"

#define KEPT_IMAGES TEMPLATE_IMAGES ":shared-"

/* Images */

static int put_layers(struct blob_store *store, int within, const struct strv *paths,
                      const char *name, json_t *blobs)
{
    for (size_t i = paths->count; i-- > 0;) {
        AUTO_FD int layer = open_beneath(within, paths->items[i], O_PATH | O_DIRECTORY, 0);

        if (json_array_append_new(blobs, blob_put_layer(store, layer, name)) < 0)
            return -1;
    }
    return 0;
}

/* The image also gets the digest that the other servers will know it by. */
int contents_put_image(struct blob_store *store, const char *digest, json_t *manifest)
{
    AUTO_IMAGE_STORE struct image_store images = IMAGE_STORE_CLOSED;
    AUTO_IMAGE struct image *image = NULL, *alias = NULL;

    if (!*digest)
        return 0;
    if (images_open_store(&server.state, &images) < 0)
        return -1;
    if (!is_image_digest(digest) || image_open(&images, digest, &image) <= 0)
        return fail("the image %.80s is gone", digest);

    AUTO_FD int layers = open_beneath(images.fd, "layers", O_PATH | O_DIRECTORY, 0);
    json_t *described = json_pack("{s[] sO}", "layers", "config", image->config);
    json_object_set_new(manifest, "image", described);
    if (put_layers(store, layers, &image->layers, LAYER_ROOT,
                   json_object_get(described, "layers")) < 0)
        return -1;

    AUTO_FREE char *shared = shared_image_digest(store->tenant->name, described);
    return image_create(&images, &(struct image_parts){shared, image, .config = image->config},
                        &alias);
}

/* It is checked as the result of a build step is. */
static int get_image_layer(const struct tenant *tenant, const struct image_store *images,
                           const char *blob, struct layer *layer)
{
    AUTO_FREE char *key = xformat("%s %.*s", tenant->name, (int)strcspn(blob, "."), blob);
    AUTO_FD int claim = image_store_claim(images, key);
    int found = claim < 0 ? -1 : layer_open_packed(images, key, layer);

    if (found)
        return found < 0 ? -1 : 0;
    if (layer_begin(images, layer) < 0 ||
        blob_get(tenant, blob, layer->hold, LAYER_ROOT, BLOB_OF_BOX) < 0)
        return -1;
    blob_note_in_layer(tenant, blob, layer->hold);
    return layer_commit_packed(layer, key);
}

static int get_image(const struct tenant *tenant, const struct image_store *images,
                     const json_t *described, struct image **image)
{
    const json_t *blobs = json_object_get(described, "layers");
    AUTO_FREE char *digest = shared_image_digest(tenant->name, described);
    struct layer layers[IMAGE_LAYERS_MAX];
    int result = image_open(images, digest, image);
    size_t count = 0;

    for (; result == 0 && count < json_array_size(blobs); count++) {
        layers[count] = (struct layer)LAYER_CLOSED;
        result = get_image_layer(tenant, images, json_string_value(json_array_get(blobs, count)),
                                 &layers[count]);
    }
    if (result == 0)
        result = image_create(images,
                              &(struct image_parts){digest, NULL, layers, count,
                                                    json_object_get(described, "config")},
                              image);
    while (count)
        layer_close(&layers[--count]);
    return result < 0 ? -1 : 0;
}

int contents_get_image(const struct tenant *tenant, const json_t *manifest, struct image **image)
{
    AUTO_IMAGE_STORE struct image_store images = IMAGE_STORE_CLOSED;
    const json_t *described = json_object_get(manifest, "image");

    if (!described)
        return 0;
    return images_open_store(&server.state, &images) < 0
               ? -1
               : get_image(tenant, &images, described, image);
}

static char *kept_name(const struct tenant *tenant, const json_t *manifest)
{
    AUTO_FREE char *digest = shared_image_digest(tenant->name, json_object_get(manifest, "image"));

    return xformat(KEPT_IMAGES "%.32s.%s", text_after(digest, "sha256:"), tenant->name);
}

int contents_keep_image(const struct tenant *tenant, const json_t *manifest)
{
    AUTO_IMAGE_STORE struct image_store images = IMAGE_STORE_CLOSED;
    AUTO_IMAGE struct image *image = NULL;

    if (!json_object_get(manifest, "image"))
        return 0;

    AUTO_FREE char *name = kept_name(tenant, manifest);
    if (images_open_store(&server.state, &images) < 0)
        return -1;
    if (image_open(&images, name, &image) > 0)
        return 0;
    return get_image(tenant, &images, json_object_get(manifest, "image"), &image) < 0
               ? -1
               : image_set_name(&images, name, image);
}

int contents_release_images(const struct tenant *tenant, json_t *manifests)
{
    AUTO_IMAGE_STORE struct image_store images = IMAGE_STORE_CLOSED;
    AUTO_STRV struct strv names = {0}, wanted = {0};
    const char *key;
    json_t *manifest;

    if (images_open_store(&server.state, &images) < 0 || image_list_names(&images, &names) < 0)
        return -1;
    json_object_foreach (manifests, key, manifest)
        if (json_object_get(manifest, "image"))
            strv_take(&wanted, kept_name(tenant, manifest));
    STRV_FOREACH (name, &names) {
        const char *dot = strchr(text_after(name, KEPT_IMAGES) ?: "", '.');

        if (dot && text_is(dot + 1, tenant->name) && !strv_has(&wanted, name) &&
            image_remove_name(&images, name) < 0)
            return -1;
    }
    return 0;
}

/* Saved files. A guest's memory stays behind, since it holds the state of one machine's processor.
 */

static int put_part(struct blob_store *store, int folder, const char *name, json_t *manifest)
{
    return faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT
               ? 0
               : json_object_set_new(manifest, name, blob_put(store, folder, name));
}

int contents_put_saved(struct blob_store *store, int folder, json_t *saved, json_t *manifest)
{
    AUTO_STRV struct strv layers = {0};

    json_object_update_new(manifest, json_pack("{sO s[]}", "saved", saved, "layers"));
    if (saved_list_layers(folder, &layers) < 0 ||
        put_layers(store, server.state.fd, &layers, SAVED_FILES,
                   json_object_get(manifest, "layers")) < 0 ||
        put_part(store, folder, SAVED_FILES, manifest) < 0 ||
        (json_object_get(saved, "created") && put_part(store, folder, SAVED_CHANGES, manifest) < 0))
        return -1;
    return contents_put_image(store, json_word(saved, "image"), manifest);
}

/* An overlay takes a layer only once, so one that the draft has already is not used again. */
static bool reuse_saved_layer(const struct tenant *tenant, const char *blob, int draft)
{
    AUTO_STRV struct strv ids = {0}, own = {0};

    (void)saved_list_layers(draft, &own);
    list_dir(server.state.fd, SAVED_LAYERS, &ids);
    STRV_FOREACH (id, &ids) {
        AUTO_FREE char *path = path_join(SAVED_LAYERS, id);
        AUTO_FD int layer = open_beneath(server.state.fd, path, O_PATH | O_DIRECTORY, 0);

        if (!strv_has(&own, path) && blob_is_in_layer(tenant, blob, layer) &&
            saved_use_layer(&server.state, id, draft) == 0)
            return true;
    }
    return false;
}

static enum blob_kind kind_of_files(const json_t *saved)
{
    const struct boundary *boundary = boundary_named(json_word(saved, "boundary"));

    return boundary && !boundary->caps.has_namespaces ? BLOB_OF_PLAIN_BOX : BLOB_OF_BOX;
}

static int get_saved_layer(const struct tenant *tenant, const char *blob, enum blob_kind kind,
                           int draft)
{
    if (reuse_saved_layer(tenant, blob, draft))
        return 0;

    AUTO_FREE char *path = saved_add_layer(&server.state, draft);
    AUTO_FD int layer = path ? open_beneath(server.state.fd, path, O_PATH | O_DIRECTORY, 0) : -1;
    if (!path || blob_get(tenant, blob, layer, SAVED_FILES, kind) < 0)
        return -1;
    blob_note_in_layer(tenant, blob, layer);
    return 0;
}

int contents_get_saved(const struct tenant *tenant, const json_t *manifest,
                       const struct staging *draft)
{
    enum blob_kind kind = kind_of_files(json_object_get(manifest, "saved"));
    const json_t *layers = json_object_get(manifest, "layers");
    const char *files = json_word(manifest, SAVED_FILES),
               *changes = json_word(manifest, SAVED_CHANGES);
    AUTO_IMAGE struct image *image = NULL;

    for (size_t i = 0; i < json_array_size(layers); i++)
        if (get_saved_layer(tenant, json_string_value(json_array_get(layers, i)), kind, draft->fd) <
            0)
            return -1;
    if ((*files && blob_get(tenant, files, draft->fd, SAVED_FILES, kind) < 0) ||
        (*changes && blob_get(tenant, changes, draft->fd, SAVED_CHANGES, BLOB_OF_MOTTE) < 0) ||
        contents_get_image(tenant, manifest, &image) < 0 ||
        box_note_write(draft->fd, json_object_get(manifest, "note")) < 0)
        return -1;
    return json_write_at(draft->fd, SAVED_INFO, json_object_get(manifest, "saved"));
}
