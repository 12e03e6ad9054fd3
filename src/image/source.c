/* Images that are given by a path. Each is unpacked as one layer, and again when it changes. */
#include "image/image.h"

#include "image/fingerprint.h"
#include "image/unpacker.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/base/walk.h"
#include "lib/proto/image.h"

static int add_entry(void *print, const struct walk_entry *entry)
{
    if (S_ISDIR(entry->status.st_mode) && entry->depth > IMAGE_DEPTH_MAX)
        return fail("it is more than %d folders deep", IMAGE_DEPTH_MAX);
    return entry->depth ? fingerprint_add(print, entry->name, &entry->status) : 0;
}

/* Covers a file, or a folder and all beneath it on the same mount. */
static int fingerprint_take(int source, struct fingerprint *print)
{
    struct stat status;

    if (fstat(source, &status) < 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return fail("it is neither a file nor a folder; save it to a file first");
    fingerprint_begin(print);
    fingerprint_add(print, "", &status);
    /* What cannot be read is skipped here, and the unpacker will report it. */
    if (S_ISDIR(status.st_mode) &&
        walk_at(&(struct walk){add_entry, print, IMAGE_DEPTH_MAX + 1, .stays_on_mount = true},
                source, ".", "") < 0)
        return -1;
    fingerprint_end(print);
    return 0;
}

#define SOURCES "sources"

struct image_source {
    const struct image_store *store;
    int fd;
    const char *tag;
    const char *key; /* PATH or PATH:TAG */
    struct fingerprint print;
};

/* From the path and the fingerprint, and so from nothing that the unpacker says. */
static struct hash id_of_source(const struct image_source *source)
{
    AUTO_FREE char *text = xformat("source %s %s", source->print.hash.hex, source->key);

    return hash_bytes(text, strlen(text));
}

static int open_unpacked(const struct image_source *source, struct image **image)
{
    AUTO_IMAGE struct image *found = NULL;
    int result = reference_open(source->store, SOURCES, source->key, &found);

    if (result <= 0 || !text_is(text_after(found->digest, "sha256:"), id_of_source(source).hex))
        return result < 0 ? -1 : 0;
    *image = take(&found);
    return 1;
}

static int fill_layer(const struct image_source *source, struct layer *layer, json_t **answer)
{
    struct fingerprint after;

    fingerprint_wait_for_tick(&source->print);
    if (layer_begin(source->store, layer) < 0 ||
        unpacker_run(UNPACK_IMAGE, layer, source->fd, source->tag, answer) < 0 ||
        fingerprint_take(source->fd, &after) < 0)
        return -1;
    if (!text_is(source->print.hash.hex, after.hash.hex))
        return fail("it changed while it was being unpacked; try again");

    const char *kind = json_word(*answer, "kind");
    if (!text_is(kind, "folder") && !text_is(kind, "tar") && !text_is(kind, "layout"))
        return fail("the unpacker sent an invalid reply");
    return layer_keep(layer, id_of_source(source), *answer);
}

static int unpack_source(const struct image_source *source, struct image **image)
{
    AUTO_LAYER struct layer layer = LAYER_CLOSED;
    AUTO_IMAGE struct image *made = NULL;
    json_auto_t *answer = NULL;

    say_progress("unpacking %s; later runs will reuse the result", source->key);
    /* What this path held before can never be wanted again. */
    if (reference_drop(source->store, SOURCES, source->key) < 0 ||
        image_store_sweep(source->store, NULL) < 0 || fill_layer(source, &layer, &answer) < 0)
        return -1;

    const char *manifest = json_word(answer, "manifest");
    json_auto_t *facts = json_pack("{ss ss ss* so}", "kind", json_word(answer, "kind"), "digest",
                                   json_word(answer, "digest"), "manifest",
                                   *manifest ? manifest : NULL, "source", json_bytes(source->key));
    AUTO_FREE char *digest = xformat("sha256:%s", layer.id.hex);
    struct image_parts parts = {digest, NULL, &layer, 1, json_object_get(answer, "config"), facts};
    if (image_create(source->store, &parts, &made) < 0 ||
        reference_set(source->store, SOURCES, source->key, made) < 0)
        return -1;
    *image = take(&made);
    return 0;
}

int image_open_path(const struct image_store *store, const char *real, const char *tag,
                    struct image **image)
{
    AUTO_FREE char *key = tag ? xformat("%s:%s", real, tag) : xstrdup(real);
    AUTO_FD int fd = open_resolved(AT_FDCWD, real, O_RDONLY | O_NONBLOCK, 0, RESOLVE_NO_SYMLINKS);
    struct image_source source = {store, fd, tag, key};

    if (fd < 0)
        return fail("%s", strerror(errno));

    int found = fingerprint_take(fd, &source.print) < 0 ? -1 : open_unpacked(&source, image);
    if (found != 0)
        return found < 0 ? -1 : 0;

    AUTO_FD int claim = image_store_claim(store, key);
    if (claim < 0 || (found = open_unpacked(&source, image)) < 0)
        return -1;
    return found ? 0 : unpack_source(&source, image);
}
