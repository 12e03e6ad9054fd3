#include "image/layer.h"

#include "image/unpacker.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/image.h"

#include <sys/file.h>

#define SIZES "layer.json"

static int give_to_box(const struct image_store *store, int dir, const char *name, mode_t mode)
{
    return mkdirat(dir, name, mode) < 0 || fchmodat(dir, name, mode, 0) < 0
               ? -1
               : fchownat(dir, name, store->uid, store->gid, AT_SYMLINK_NOFOLLOW);
}

int layer_begin(const struct image_store *store, struct layer *layer)
{
    AUTO_FD int lock =
        store_remove_drafts(store->fd, NULL) < 0 ? -1 : store_lock(store->fd, LOCK_SH);

    if (lock < 0)
        return -1;
    *layer = (struct layer){store, store_draft_name(), -1};
    if (give_to_box(store, store->fd, layer->folder, 0700) < 0 ||
        (layer->hold = store_hold(store->fd, layer->folder)) < 0 ||
        give_to_box(store, layer->hold, LAYER_ROOT, 0755) < 0 ||
        give_to_box(store, layer->hold, LAYER_WORK, 0700) < 0)
        return fail_errno("cannot begin a layer in the image store");
    return 0;
}

void layer_close(struct layer *layer)
{
    AUTO_FREE char *folder = take(&layer->folder);

    if (folder && !*layer->id.hex)
        remove_tree(layer->store->fd, folder);
    fd_close(&layer->hold);
}

static uint64_t count_of(const json_t *sizes, const char *key, uint64_t limit)
{
    uint64_t count = (uint64_t)json_integer_value(json_object_get(sizes, key));

    return count < limit ? count : limit;
}

/* Under the store's lock. */
static int open_kept(const struct image_store *store, struct hash id, struct layer *layer)
{
    AUTO_FREE char *folder = path_join("layers", id.hex);
    AUTO_FD int hold = store_hold(store->fd, folder);
    json_auto_t *sizes = NULL;

    if (hold < 0)
        return errno == ENOENT ? 0 : -1;
    if (store_read(hold, SIZES, &sizes) < 0)
        return -1;
    *layer = (struct layer){store,
                            take(&folder),
                            take_fd(&hold),
                            id,
                            count_of(sizes, "bytes", IMAGE_BYTES_MAX),
                            count_of(sizes, "files", IMAGE_ENTRIES_MAX)};
    return 1;
}

/* If the store has such a layer already, `draft` stays a draft. */
static int move_in(struct layer *draft, struct hash id, struct layer *kept)
{
    int store = draft->store->fd;
    AUTO_FREE char *folder = path_join("layers", id.hex);
    AUTO_FD int lock = store_lock(store, LOCK_SH);

    if (lock < 0)
        return -1;
    if (renameat(store, draft->folder, store, folder) == 0)
        draft->id = id;
    else if (errno != ENOTEMPTY && errno != EEXIST)
        return fail_errno("cannot move a layer into the image store");
    return open_kept(draft->store, id, kept) > 0 ? 0 : -1;
}

int layer_keep(struct layer *layer, struct hash id, const json_t *answer)
{
    json_auto_t *sizes = json_pack("{sO* sO*}", "bytes", json_object_get(answer, "bytes"), "files",
                                   json_object_get(answer, "files"));
    struct layer kept;

    if (store_write(layer->hold, SIZES, sizes) < 0)
        return -1;
    if (remove_tree(layer->hold, LAYER_WORK) < 0 || syncfs(layer->hold) < 0)
        return fail_errno("cannot write a layer to the disk");
    if (move_in(layer, id, &kept) < 0)
        return -1;
    layer_close(layer);
    *layer = kept;
    return 0;
}

/* With a prefix, so that whatever the unpacker says, the id is not that of a blob. */
int layer_commit(struct layer *layer, bool is_unique)
{
    json_auto_t *answer = NULL;

    if (unpacker_run(UNPACK_CHECK, layer, layer->hold, NULL, &answer) < 0)
        return -1;

    AUTO_FREE char *key =
        xformat("tree %s %s", json_word(answer, "digest"), is_unique ? layer->folder : "");
    return layer_keep(layer, hash_bytes(key, strlen(key)), answer);
}

static struct hash id_of_blob(const char *digest)
{
    AUTO_FREE char *key = xformat("blob %s", digest);

    return hash_bytes(key, strlen(key));
}

int layer_open_blob(const struct image_store *store, const char *digest, struct layer *layer)
{
    AUTO_FD int lock = store_lock(store->fd, LOCK_SH);

    return lock < 0 ? -1 : open_kept(store, id_of_blob(digest), layer);
}

/* Here, and not in the unpacker: no other blob, whatever it does there, can take this one's id. */
static int check_blob(int blob, const char *digest)
{
    static uint8_t block[1 << 16];
    struct sha256_ctx context;
    ssize_t got;

    sha256_init(&context);
    for (off_t at = 0; (got = pread(blob, block, sizeof block, at)) > 0; at += got)
        sha256_update(&context, (size_t)got, block);
    if (got < 0)
        return fail_errno("cannot read it");
    return text_is(hash_finish(&context).hex, text_after(digest, "sha256:") ?: "")
               ? 0
               : fail("it is damaged or altered: its digest is not %.80s", digest);
}

int layer_unpack_blob(const struct image_store *store, int blob, const char *digest,
                      uint64_t bytes_max, struct layer *layer)
{
    AUTO_FREE char *limit = xformat("%ju", (uintmax_t)bytes_max);
    json_auto_t *answer = NULL;

    if (check_blob(blob, digest) < 0 || layer_begin(store, layer) < 0 ||
        unpacker_run(UNPACK_LAYER, layer, blob, limit, &answer) < 0)
        return -1;
    return layer_keep(layer, id_of_blob(digest), answer);
}

static struct hash id_of_packed(const char *key)
{
    AUTO_FREE char *text = xformat("packed %s", key);

    return hash_bytes(text, strlen(text));
}

int layer_commit_packed(struct layer *layer, const char *key)
{
    json_auto_t *answer = NULL;

    return unpacker_run(UNPACK_CHECK, layer, layer->hold, NULL, &answer) < 0
               ? -1
               : layer_keep(layer, id_of_packed(key), answer);
}

int layer_open_packed(const struct image_store *store, const char *key, struct layer *layer)
{
    AUTO_FD int lock = store_lock(store->fd, LOCK_SH);

    return lock < 0 ? -1 : open_kept(store, id_of_packed(key), layer);
}
