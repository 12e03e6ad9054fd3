/*
 * Nothing that skopeo delivers is taken on trust. The digest of the first manifest is the image's,
 * and all else is checked against a digest that leads back to it.
 */
#include "builder/pull.h"

#include "builder/pull_box.h"
#include "builder/pull_manifest.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

#define BLOBS "blobs/sha256"

enum { INDEX_DEPTH_MAX = 4, BAR_WIDTH = 30 };

struct pull {
    const struct pull_request *request;
    const struct image_name *name;
    struct pull_box box;
    char *digest, *manifest_digest;
    struct manifest manifest;
    struct layer download; /* a draft, which is never kept */
    struct layer layers[IMAGE_LAYERS_MAX];
    uint64_t wanted_bytes;
    bool has_bar;
};

/* Progress */

static void draw_bar(struct pull *pull, const char *step, uint64_t done)
{
    uint64_t total = pull->wanted_bytes, shown = done < total ? done : total;
    char bar[BAR_WIDTH + 1] = "";

    if (say_is_quiet() || !total || !isatty(STDERR_FILENO))
        return;
    memset(bar, '#', shown * BAR_WIDTH / total);
    fprintf(stderr, "\r  %-11s [%-*s] %s of %s\033[K", step, BAR_WIDTH, bar, text_size(shown).text,
            text_size(total).text);
    pull->has_bar = true;
}

static uint64_t bytes_in(int dir, const char *path)
{
    AUTO_FD int folder = open_beneath(dir, path, O_PATH | O_DIRECTORY, 0);
    AUTO_STRV struct strv names = {0};
    struct stat status;
    uint64_t bytes = 0;

    list_dir(folder, "", &names);
    STRV_FOREACH (name, &names)
        if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode))
            bytes += (uint64_t)status.st_size;
    return bytes;
}

/* skopeo writes each blob at the top, and then moves it. */
static void show_download(void *context)
{
    struct pull *pull = context;
    int draft = pull->download.hold;

    draw_bar(pull, "downloading",
             bytes_in(draft, LAYER_ROOT "/" BLOBS) + bytes_in(draft, LAYER_ROOT));
}

/* Manifests */

static char *pinned_name(const struct pull *pull, const char *digest)
{
    return xformat("%s@%s", pull->name->repository, digest);
}

static int check_document(const char *text, size_t length, const char *expected, char **digest)
{
    *digest = xformat("sha256:%s", hash_bytes(text, length).hex);
    if (expected && !text_is(*digest, expected))
        return fail("the registry sent %s in place of %s", *digest, expected);
    return 0;
}

/* Stops early if the store has the image, which it then opens. */
static int find_manifest(struct pull *pull, struct image **image)
{
    AUTO_FREE char *wanted = pull->name->digest ? xstrdup(pull->name->digest) : NULL;

    for (int depth = 0; depth < INDEX_DEPTH_MAX; depth++) {
        AUTO_FREE char *name = wanted ? pinned_name(pull, wanted) : xstrdup(pull->name->whole);
        AUTO_FREE char *text = NULL, *digest = NULL;
        size_t length;

        if (pull_box_manifest(&pull->box, name, &text, &length) < 0 ||
            check_document(text, length, wanted, &digest) < 0)
            return -1;

        int found = depth ? 0 : image_open(pull->request->store, digest, image);
        if (found != 0)
            return found;
        pull->digest = pull->digest ?: xstrdup(digest);
        free(take(&wanted));
        if (manifest_parse(text, length, &wanted, &pull->manifest) < 0)
            return -1;
        if (!wanted) {
            pull->manifest_digest = take(&digest);
            return 0;
        }
    }
    return fail("it has more than %d indexes inside one another", INDEX_DEPTH_MAX - 1);
}

/* Layers */

static char *blob_path(const struct manifest_blob *blob)
{
    return xformat(LAYER_ROOT "/" BLOBS "/%s", text_after(blob->digest, "sha256:"));
}

static int open_stored_layer(struct pull *pull, size_t number)
{
    return layer_open_blob(pull->request->store, pull->manifest.layers[number].digest,
                           &pull->layers[number]);
}

static bool comes_earlier(const struct manifest *manifest, size_t number)
{
    for (size_t i = 0; i < number; i++)
        if (text_is(manifest->layers[i].digest, manifest->layers[number].digest))
            return true;
    return false;
}

/* Root's box is another user. The draft itself keeps everyone else out. */
static int make_shared_folder(int draft, const char *path)
{
    AUTO_FD int folder = make_beneath(draft, path, ACCESSPERMS);

    return folder < 0 ? -1 : fchmod(folder, ACCESSPERMS);
}

/* skopeo does not fetch a blob for which it finds a file, so an empty one stands for each layer. */
static int prepare_download(struct pull *pull)
{
    if (layer_begin(pull->request->store, &pull->download) < 0)
        return -1;
    if (make_shared_folder(pull->download.hold, LAYER_ROOT "/blobs") < 0 ||
        make_shared_folder(pull->download.hold, LAYER_ROOT "/" BLOBS) < 0)
        return fail_errno("cannot prepare the download");
    for (size_t i = 0; i < pull->manifest.count; i++) {
        AUTO_FREE char *path = blob_path(&pull->manifest.layers[i]);
        int found = open_stored_layer(pull, i);

        if (found < 0)
            return -1;
        if (found && mknodat(pull->download.hold, path, 0600, 0) < 0 && errno != EEXIST)
            return fail_errno("cannot prepare the download");
        if (!found && !comes_earlier(&pull->manifest, i))
            pull->wanted_bytes += pull->manifest.layers[i].size;
    }
    return 0;
}

/* The file has no name after this, so its space is free again once it is closed. */
static int take_blob(const struct pull *pull, const struct manifest_blob *blob)
{
    AUTO_FREE char *path = blob_path(blob);
    AUTO_FD int folder =
        open_beneath(pull->download.hold, LAYER_ROOT "/" BLOBS, O_PATH | O_DIRECTORY, 0);
    AUTO_FD int file = open_beneath(folder, path_name(path), O_RDONLY | O_NONBLOCK, 0);
    struct stat status;

    if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode) ||
        (uint64_t)status.st_size != blob->size)
        return fail("the registry did not send the %s of %s", text_size(blob->size).text,
                    blob->digest);
    unlinkat(folder, path_name(path), 0);
    return take_fd(&file);
}

static int read_config(const struct pull *pull, json_t **config)
{
    AUTO_FD int file = take_blob(pull, &pull->manifest.config);
    AUTO_FREE char *text = NULL, *digest = NULL;
    size_t length;

    if (file < 0)
        return -1;
    if (read_all(file, MANIFEST_BYTES_MAX, &text, &length) < 0)
        return fail_errno("cannot read its configuration");
    return check_document(text, length, pull->manifest.config.digest, &digest) < 0
               ? -1
               : manifest_parse_config(text, length, config);
}

static int unpack_layers(struct pull *pull)
{
    uint64_t done = 0, bytes = 0, files = 0;

    for (size_t i = 0; i < pull->manifest.count; i++) {
        const struct manifest_blob *blob = &pull->manifest.layers[i];
        struct layer *layer = &pull->layers[i];
        int found = layer->folder ? 1 : open_stored_layer(pull, i);

        draw_bar(pull, "unpacking", done);

        AUTO_FD int file = found ? -1 : take_blob(pull, blob);
        if (found < 0 ||
            (!found && (file < 0 || layer_unpack_blob(pull->request->store, file, blob->digest,
                                                      IMAGE_BYTES_MAX, layer) < 0)))
            return fail_context("layer %zu", i + 1);
        done += found ? 0 : blob->size;
        if (!comes_earlier(&pull->manifest, i) &&
            image_check_size(i + 1, bytes += layer->bytes, files += layer->files) < 0)
            return -1;
    }
    return 0;
}

static int download_image(struct pull *pull, struct image **image)
{
    AUTO_FREE char *name = pinned_name(pull, pull->manifest_digest);
    json_auto_t *config = NULL;

    if (prepare_download(pull) < 0)
        return -1;

    AUTO_FREE char *folder =
        xformat("%s/%s/" LAYER_ROOT, pull->request->store->path, pull->download.folder);
    const struct pull_download download = {name, folder, pull->wanted_bytes, show_download, pull};
    if (pull_box_download(&pull->box, &download) < 0 || read_config(pull, &config) < 0 ||
        unpack_layers(pull) < 0)
        return -1;

    json_auto_t *facts = json_pack("{ss ss ss}", "kind", "registry", "source", pull->name->whole,
                                   "manifest", pull->manifest_digest);
    return image_create(pull->request->store,
                        &(struct image_parts){pull->digest, NULL, pull->layers,
                                              pull->manifest.count, config, facts},
                        image);
}

/* The whole */

static void pull_free(struct pull **pointer)
{
    AUTO_FREE struct pull *pull = take(pointer);

    if (pull->has_bar)
        fputs("\r\033[K", stderr);
    for (size_t i = 0; i < COUNT(pull->layers); i++)
        layer_close(&pull->layers[i]);
    layer_close(&pull->download);
    pull_box_close(&pull->box);
    free(pull->manifest_digest);
    free(pull->digest);
}

static int pull_and_name(const struct pull_request *request, const struct image_name *name)
{
    SCOPED(pull_free) struct pull *pull = xalloc(sizeof *pull);
    AUTO_IMAGE struct image *image = NULL;

    pull->request = request;
    pull->name = name;
    pull->download.hold = -1;
    for (size_t i = 0; i < COUNT(pull->layers); i++)
        pull->layers[i].hold = -1;
    if (pull_box_open(request, name, &pull->box) < 0)
        return -1;
    say_progress("pulling %s", name->whole);
    if (find_manifest(pull, &image) < 0 || (!image && download_image(pull, &image) < 0))
        return -1;
    return image_set_name(request->store, name->whole, image);
}

int image_pull(const struct pull_request *request, struct image **image)
{
    AUTO_IMAGE_NAME struct image_name name = {0};
    const struct image_store *store = request->store;
    int found = image_name_parse(request->name, &name) < 0 ? -1
                : request->is_explicit                     ? 0
                                                           : image_open(store, name.whole, image);

    if (found != 0)
        return found < 0 ? -1 : 0;

    /* Whoever has to wait here may then find that the image has come. */
    AUTO_FD int claim = image_store_claim(store, name.whole);
    if (claim < 0 || (!request->is_explicit && (found = image_open(store, name.whole, image)) < 0))
        return -1;
    if (found)
        return 0;
    /* The sweep takes what the name stood for before. */
    if (pull_and_name(request, &name) < 0 || image_store_sweep(store, NULL) < 0 ||
        (image_open(store, name.whole, image) ?: fail("its name was removed meanwhile")) < 0)
        return fail_context("cannot pull %s", name.whole);
    return 0;
}
