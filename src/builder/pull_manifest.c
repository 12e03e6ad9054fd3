#include "builder/pull_manifest.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/proto/image_index.h"
#include "lib/proto/image_name.h"

static json_t *parse_document(const char *what, const char *text, size_t length)
{
    json_error_t error;
    json_t *document = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);

    if (!document)
        (void)fail("its %s is not JSON: %s", what, error.text);
    return document;
}

static int read_blob(const json_t *descriptor, uint64_t limit, struct manifest_blob *blob)
{
    const char *digest = json_word(descriptor, "digest");
    json_int_t size = json_integer_value(json_object_get(descriptor, "size"));

    if (!is_image_digest(digest))
        return fail("'%.80s' is not a SHA-256 digest, the only kind that motte can check", digest);
    if (size < 0 || (uint64_t)size > limit)
        return fail("it is too large: %s is past the limit", digest);
    memcpy(blob->digest, digest, sizeof blob->digest);
    blob->size = (uint64_t)size;
    return 0;
}

/* Of equals the first wins, as the specification says. One that names no platform comes last. */
static int choose_entry(const json_t *entries, char **next)
{
    AUTO_STRV struct strv others = {0};
    const json_t *best = NULL;
    struct manifest_blob chosen;
    int best_score = 0;

    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const json_t *platform = json_object_get(entry, "platform");
        int score = platform ? 2 * image_platform_rank(platform, &others)
                             : !json_object_get(entry, "artifactType");

        if (image_index_knows(entry) && score > best_score) {
            best = entry;
            best_score = score;
        }
    }
    if (!best)
        return image_platform_refuse(&others);
    if (read_blob(best, MANIFEST_BYTES_MAX, &chosen) < 0)
        return -1;
    *next = xstrdup(chosen.digest);
    return 0;
}

static int read_layers(const json_t *layers, struct manifest *manifest)
{
    uint64_t left = IMAGE_BYTES_MAX;

    if (json_array_size(layers) > IMAGE_LAYERS_MAX)
        return fail("it has %zu layers, and the maximum is %d", json_array_size(layers),
                    IMAGE_LAYERS_MAX);
    for (manifest->count = 0; manifest->count < json_array_size(layers); manifest->count++) {
        const json_t *layer = json_array_get(layers, manifest->count);

        if (strstr(json_word(layer, "mediaType"), "+encrypted"))
            return fail("its layers are encrypted, which motte does not support");
        if (read_blob(layer, left, &manifest->layers[manifest->count]) < 0)
            return -1;
        left -= manifest->layers[manifest->count].size;
    }
    return 0;
}

int manifest_parse(const char *text, size_t length, char **next, struct manifest *manifest)
{
    json_auto_t *document = parse_document("manifest", text, length);
    const json_t *config = json_object_get(document, "config");

    if (!document)
        return -1;
    if (json_object_get(document, "manifests"))
        return choose_entry(json_object_get(document, "manifests"), next);
    if (json_object_get(document, "fsLayers"))
        return fail(
            "it has Docker's obsolete manifest of schema 1; push it again with a newer tool");
    if (!config || image_config_is_artifact(config))
        return fail("it is not a container image, but of the type '%.100s'",
                    json_word(config ?: document, "mediaType"));
    return read_blob(config, MANIFEST_BYTES_MAX, &manifest->config) < 0
               ? -1
               : read_layers(json_object_get(document, "layers"), manifest);
}

int manifest_parse_config(const char *text, size_t length, json_t **config)
{
    json_auto_t *document = parse_document("configuration", text, length);
    AUTO_STRV struct strv others = {0};

    if (!document)
        return -1;
    if (!image_platform_rank(document, &others))
        return image_platform_refuse(&others);
    *config = json_incref(json_object_get(document, "config"));
    return 0;
}
