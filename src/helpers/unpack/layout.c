#include "helpers/unpack/layout.h"

#include "helpers/unpack/tar.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/image.h"
#include "lib/proto/image_index.h"

#define ALGORITHM "sha256:"

enum { DOCUMENT_MAX = 4 << 20, DOCUMENTS_MAX = 1024 };

struct manifest_search {
    int folder;
    const char *tag;
    bool has_tag;
    size_t documents;
    struct strv tags;
    struct strv others; /* the platforms that were skipped */
    /* the best image for this machine */
    int rank;
    bool is_tied;
    json_t *config;
    json_t *layers; /* descriptors, or in the older form paths */
    char *digest, *manifest;
};

static void forget_image(struct manifest_search *search)
{
    json_decref(search->config);
    json_decref(search->layers);
    free(search->digest);
    free(search->manifest);
}

/* The older form has links between its layers. */
static int open_member(int folder, const char *path)
{
    AUTO_FD int fd = open_in_root(folder, path, O_RDONLY | O_NONBLOCK);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return fail("cannot open %.200s: %s" SAVE_AGAIN, path, strerror(errno));
    if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size > IMAGE_BYTES_MAX)
        return fail("%.200s is not a file, or is too large", path);
    return take_fd(&fd);
}

static int check_digest(const char *path, const char *expected, const struct hash *found)
{
    const char *digits = text_after(expected, ALGORITHM);

    if (!digits || !text_is(digits, found->hex))
        return fail("%.200s is damaged or altered: its digest is " ALGORITHM "%s, and should be "
                    "%.80s; save the image again",
                    path, found->hex, expected);
    return 0;
}

/* `digest` is NULL for the document at the top, which nothing vouches for. */
static int read_document(int folder, const char *path, const char *digest, json_t **document)
{
    AUTO_FD int fd = open_member(folder, path);
    AUTO_FREE char *text = NULL;
    json_error_t error;
    size_t size;

    if (fd < 0)
        return -1;
    if (read_all(fd, DOCUMENT_MAX, &text, &size) < 0)
        return fail_errno("cannot read %.200s", path);

    struct hash found = hash_bytes(text, size);
    if (digest && check_digest(path, digest, &found) < 0)
        return -1;
    *document = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error);
    return *document ? 0 : fail("%.200s is not JSON: %s", path, error.text);
}

static int blob_path(const json_t *descriptor, char **path)
{
    const char *digest = json_word(descriptor, "digest"), *digits = text_after(digest, ALGORITHM);

    if (!digits || !*digits || digits[strspn(digits, "0123456789abcdef")])
        return fail("'%.80s' is not a SHA-256 digest, the only kind that motte can check", digest);
    *path = path_join("blobs/sha256", digits);
    return 0;
}

/* An index names the variant more often than the configuration does, so its `rank` wins. */
static int consider(struct manifest_search *search, const char *path, const char *digest,
                    json_t *layers, const char *manifest, int rank)
{
    json_auto_t *config = NULL;

    if (read_document(search->folder, path, digest, &config) < 0)
        return -1;

    int own_rank = image_platform_rank(config, &search->others);
    rank = rank ?: own_rank;
    if (!own_rank || rank < search->rank || (search->digest && text_is(search->digest, digest)))
        return 0;
    search->is_tied = rank == search->rank;
    search->rank = rank;
    forget_image(search);
    search->config = json_incref(config);
    search->layers = json_incref(layers);
    search->digest = xstrdup(digest);
    search->manifest = manifest ? xstrdup(manifest) : NULL;
    return 0;
}

/* `name` is a bare tag or a whole name, and so may the wanted tag be. */
static bool note_tag(struct manifest_search *search, const char *name)
{
    size_t length = strlen(name), wanted = strlen(search->tag ?: "");

    if (length)
        strv_add_once(&search->tags, name);
    return search->tag && length >= wanted && text_is(name + length - wanted, search->tag) &&
           (length == wanted || strchr("/:", name[length - wanted - 1]));
}

static bool is_wanted(struct manifest_search *search, const struct strv *names)
{
    bool matches = false;

    STRV_FOREACH (name, names)
        matches |= note_tag(search, name);
    search->has_tag |= matches;
    return matches || !search->tag;
}

static bool is_wanted_entry(struct manifest_search *search, const json_t *descriptor)
{
    const json_t *annotations = json_object_get(descriptor, "annotations");
    AUTO_STRV struct strv names = {0};

    strv_add(&names, json_word(annotations, "org.opencontainers.image.ref.name"));
    strv_add(&names, json_word(annotations, "io.containerd.image.name"));
    return is_wanted(search, &names);
}

static int search_index(struct manifest_search *search, const json_t *index, bool is_top);

static int search_descriptor(struct manifest_search *search, const json_t *descriptor)
{
    const json_t *platform = json_object_get(descriptor, "platform");
    const char *digest = json_word(descriptor, "digest");
    AUTO_FREE char *path = NULL, *config_path = NULL;
    json_auto_t *document = NULL;
    int rank = image_platform_rank(platform, &search->others);

    if (!image_index_knows(descriptor) || (json_is_object(platform) && !rank))
        return 0;
    if (blob_path(descriptor, &path) < 0 ||
        read_document(search->folder, path, digest, &document) < 0)
        return -1;
    if (json_object_get(document, "manifests"))
        return search_index(search, document, false);

    const json_t *config = json_object_get(document, "config");
    if (image_config_is_artifact(config))
        return 0;
    if (blob_path(config, &config_path) < 0)
        return -1;
    return consider(search, config_path, json_word(config, "digest"),
                    json_object_get(document, "layers"), digest, rank);
}

static int search_index(struct manifest_search *search, const json_t *index, bool is_top)
{
    const json_t *manifests = json_object_get(index, "manifests");

    for (size_t i = 0; i < json_array_size(manifests); i++) {
        const json_t *descriptor = json_array_get(manifests, i);

        if (++search->documents > DOCUMENTS_MAX)
            return fail("it has more than %d manifests", DOCUMENTS_MAX);
        if ((!is_top || is_wanted_entry(search, descriptor)) &&
            search_descriptor(search, descriptor) < 0)
            return -1;
    }
    return 0;
}

/* There a configuration is named by its digest: DIGITS.json, or blobs/sha256/DIGITS. */
static int search_older(struct manifest_search *search)
{
    json_auto_t *images = NULL;

    if (read_document(search->folder, "manifest.json", NULL, &images) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(images) && i < DOCUMENTS_MAX; i++) {
        const json_t *image = json_array_get(images, i);
        const char *path = json_word(image, "Config");
        const char *name = text_after(path_name(path), ALGORITHM) ?: path_name(path);
        AUTO_FREE char *digest = xformat(ALGORITHM "%.*s", (int)strcspn(name, "."), name);
        AUTO_STRV struct strv names = {0};

        json_to_strv(json_object_get(image, "RepoTags"), &names);
        if (is_wanted(search, &names) &&
            consider(search, path, digest, json_object_get(image, "Layers"), NULL, 0) < 0)
            return -1;
    }
    return 0;
}

static bool has_member(int folder, const char *name)
{
    return faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) == 0;
}

bool is_layout(int folder)
{
    json_auto_t *images = NULL;

    return has_member(folder, "oci-layout") ||
           (read_document(folder, "manifest.json", NULL, &images) == 0 &&
            json_object_get(json_array_get(images, 0), "Layers"));
}

static int find_image(struct manifest_search *search)
{
    json_auto_t *index = NULL;

    if (has_member(search->folder, "oci-layout") &&
        (read_document(search->folder, "index.json", NULL, &index) < 0 ||
         search_index(search, index, true) < 0))
        return -1;
    /* Some releases of Docker leave the index empty. */
    if (!search->documents && has_member(search->folder, "manifest.json") &&
        search_older(search) < 0)
        return -1;

    AUTO_FREE char *tags = strv_join(&search->tags, ", ");
    if (search->tag && !search->has_tag)
        return fail("it has no tag '%.200s'%s%.500s", search->tag, *tags ? ", only " : "", tags);
    if (search->is_tied)
        return fail("it contains more than one image for this machine; %s%.500s",
                    *tags ? "write PATH:TAG with one of " : "save only the one to use", tags);
    return search->digest ? 0 : image_platform_refuse(&search->others);
}

static int add_layer(int folder, const json_t *layer, const char *plain_digest, struct tree *tree)
{
    AUTO_FREE char *path = json_to_bytes(layer);
    json_auto_t *fresh = json_object();
    struct tar_digests found;

    if (!path && blob_path(layer, &path) < 0)
        return -1;

    AUTO_FD int file = open_member(folder, path);
    if (file < 0)
        return -1;
    tree->fresh = fresh;

    int result = tar_unpack(file, tree, &found);
    tree->fresh = NULL;
    if (json_is_object(layer) && check_digest(path, json_word(layer, "digest"), &found.stored) < 0)
        return -1;
    return result < 0 ? -1 : check_digest(path, plain_digest, &found.plain);
}

static int add_layers(const struct manifest_search *search, struct tree *tree)
{
    const json_t *digests = json_object_get(json_object_get(search->config, "rootfs"), "diff_ids");
    size_t count = json_array_size(search->layers);

    if (count > IMAGE_LAYERS_MAX)
        return fail("it has %zu layers, and the maximum is %d", count, IMAGE_LAYERS_MAX);
    if (count != json_array_size(digests))
        return fail("it has %zu layers, but digests for %zu", count, json_array_size(digests));
    for (size_t i = 0; i < count; i++)
        if (add_layer(search->folder, json_array_get(search->layers, i),
                      json_string_value(json_array_get(digests, i)) ?: "", tree) < 0)
            return fail_context("layer %zu", i + 1);
    return 0;
}

static void search_free(struct manifest_search *search)
{
    strv_free(&search->tags);
    strv_free(&search->others);
    forget_image(search);
}

int layout_unpack(int folder, const char *tag, struct tree *tree, json_t *facts)
{
    SCOPED(search_free) struct manifest_search search = {folder, tag};

    if (find_image(&search) < 0)
        return -1;
    json_object_update_new(facts, json_pack("{ss ss ss* sO*}", "kind", "layout", "digest",
                                            search.digest, "manifest", search.manifest, "config",
                                            json_object_get(search.config, "config")));
    return add_layers(&search, tree);
}
