#include "frontends/serve/shared/blobs.h"

#include "frontends/serve/server.h"
#include "frontends/serve/shared/manifest_list.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/base/walk.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"

#define PACKED "packed"
#define UNPACKED "unpacked"

enum { PLAIN_DEPTH_MAX = 16 };

void blob_store_close(struct blob_store *store)
{
    json_decref(store->reusable);
}

/* It adds the names to `argv`. */
static int run_packer(struct strv *argv, const struct strv *names, int folder, int archive)
{
    AUTO_FREE char *program = own_program("motte-pack"), *text = NULL;

    STRV_FOREACH (name, names)
        strv_add(argv, name);

    struct spawn child = {argv->items, (char *[]){NULL}, program,
                          .fds = FDS(SPAWN_NULL, SPAWN_CAPTURED, SPAWN_NULL, folder, archive)};
    int status = program ? spawn_capture(&child, ERROR_MAX, &text, NULL) : -1;
    if (status <= 0)
        return status;
    return *text ? fail("%s", text) : fail("%s ended with status %d", program, status);
}

static int hash_file(int dir, const char *name, struct hash *hash)
{
    static uint8_t block[1 << 16];
    AUTO_FD int fd = open_beneath(dir, name, O_RDONLY, 0);
    struct sha256_ctx context;
    ssize_t got = -1;

    sha256_init(&context);
    while (fd >= 0 && (got = read(fd, block, sizeof block)) > 0)
        sha256_update(&context, (size_t)got, block);
    *hash = hash_finish(&context);
    return got < 0 ? fail_errno("cannot read %s", name) : 0;
}

/* A layer's note */

static struct hash read_layer_note(const struct tenant *tenant, int layer)
{
    AUTO_FREE char *name = xformat(PACKED "-%s", tenant->name), *text = NULL;
    struct hash hash = {""};

    if (read_file(layer, name, sizeof hash.hex, &text, NULL) == 0)
        snprintf(hash.hex, sizeof hash.hex, "%s", text);
    return hash;
}

bool blob_is_in_layer(const struct tenant *tenant, const char *blob, int layer)
{
    struct hash noted = read_layer_note(tenant, layer);

    return *noted.hex && text_after(blob, noted.hex) == strchr(blob, '.');
}

void blob_note_in_layer(const struct tenant *tenant, const char *blob, int layer)
{
    AUTO_FREE char *name = xformat(PACKED "-%s", tenant->name);

    replace_file(layer, name, blob, strcspn(blob, "."));
}

/* To the store */

int blob_pack(int folder, const struct strv *names, const struct staging *into, const char *name)
{
    AUTO_FD int archive =
        open_beneath(into->fd, name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    AUTO_STRV struct strv argv = {0}, present = {0};

    if (folder < 0 || archive < 0)
        return fail_errno("cannot pack files");
    STRV_FOREACH (wanted, names)
        if (faccessat(folder, wanted, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            strv_add(&present, wanted);
    strv_split(&argv, "motte-pack pack", " ");
    return run_packer(&argv, &present, folder, archive);
}

static int add_reusable(const struct tenant *tenant, const char *kind, json_t *reusable)
{
    AUTO_MANIFEST_LIST struct manifest_list list = {0};
    AUTO_STRV struct strv blobs = {0};
    const char *name;
    json_t *manifest;

    if (manifest_list_open(tenant, kind, &list) < 0 ||
        manifest_list_read(&list, objects_now() - SHARED_GRACE_US / 2) < 0)
        return -1;
    json_object_foreach (list.manifests, name, manifest)
        shared_manifest_list_blobs(manifest, &blobs);
    STRV_FOREACH (blob, &blobs)
        json_object_setn_new(reusable, blob, strcspn(blob, "."), json_string(blob));
    return 0;
}

static int find_reusable(struct blob_store *store)
{
    if (store->reusable)
        return 0;
    store->reusable = json_object();
    return add_reusable(store->tenant, SHARED_INDEX, store->reusable) < 0
               ? -1
               : add_reusable(store->tenant, SHARED_BOXES, store->reusable);
}

json_t *blob_put(struct blob_store *store, int folder, const char *names)
{
    AUTO_STAGING struct staging staging = STAGING_CLOSED;
    AUTO_STRV struct strv list = {0};
    struct hash hash;

    strv_split(&list, names, " ");
    if (staging_open(&staging) < 0 || blob_pack(folder, &list, &staging, PACKED) < 0 ||
        hash_file(staging.fd, PACKED, &hash) < 0)
        return NULL;
    if (json_object_get(store->reusable, hash.hex))
        return json_incref(json_object_get(store->reusable, hash.hex));

    AUTO_FREE char *blob = object_name_make(hash.hex, objects_now(), BLOB_SUFFIX);
    AUTO_FREE char *blobs = objects_folder(store->tenant, SHARED_BLOBS);
    if (renameat(staging.fd, PACKED, staging.fd, blob) < 0) {
        (void)fail_errno("cannot name an archive");
        return NULL;
    }
    return objects_put(blobs, &staging) < 0 ? NULL : json_string(blob);
}

json_t *blob_put_layer(struct blob_store *store, int layer, const char *name)
{
    if (find_reusable(store) < 0)
        return NULL;

    json_t *blob =
        json_incref(json_object_get(store->reusable, read_layer_note(store->tenant, layer).hex));
    if (!blob && (blob = blob_put(store, layer, name)))
        blob_note_in_layer(store->tenant, json_string_value(blob), layer);
    return blob;
}

/* From the store */

static int refuse_unreadable(void *context __attribute__((unused)), const struct walk_entry *entry)
{
    return fail_errno("cannot read %.200s", entry->path);
}

static int check_entry(void *for_box, const struct walk_entry *entry)
{
    mode_t mode = entry->status.st_mode;

    if (*(bool *)for_box ? !S_ISDIR(mode) : !S_ISDIR(mode) && !S_ISREG(mode))
        return fail("the archive has %.200s, which is of the wrong type", entry->path);
    return *(bool *)for_box ? WALK_SKIP : 0;
}

static int unpack_blob(const struct staging *staging, const char *blob, const struct strv *names,
                       int into, enum blob_kind kind)
{
    AUTO_FD int archive = open_beneath(staging->fd, blob, O_RDONLY, 0);
    AUTO_STRV struct strv argv = {0};
    struct hash hash;

    if (archive < 0 && errno == ENOENT)
        return fail("it is missing");
    if (hash_file(staging->fd, blob, &hash) < 0)
        return -1;
    if (!text_after(blob, hash.hex))
        return fail("it is damaged or altered: its hash is not the one in its name");
    strv_split(&argv, "motte-pack unpack", " ");
    strv_take(&argv, xformat("%u", kind == BLOB_OF_BOX ? server.identity.host_uid : geteuid()));
    strv_take(&argv, xformat("%u", kind == BLOB_OF_BOX ? server.identity.host_gid : getegid()));
    return run_packer(&argv, names, into, archive);
}

/* The unpacker gets a folder of its own, and only what was asked for leaves that. */
int blob_get(const struct tenant *tenant, const char *blob, int folder, const char *names,
             enum blob_kind kind)
{
    bool for_box = kind != BLOB_OF_MOTTE;
    const struct walk check = {check_entry, &for_box, PLAIN_DEPTH_MAX, .error = refuse_unreadable};
    AUTO_FREE char *blobs = objects_folder(tenant, SHARED_BLOBS);
    AUTO_STAGING struct staging staging = STAGING_CLOSED;
    AUTO_STRV struct strv wanted = {0}, list = {0};

    strv_add(&wanted, blob);
    strv_split(&list, names, " ");
    if (staging_open(&staging) < 0 || objects_get(blobs, &wanted, &staging) < 0)
        return -1;

    AUTO_FD int unpacked = make_beneath(staging.fd, UNPACKED, S_IRWXU);
    if (unpack_blob(&staging, blob, &list, unpacked, kind) < 0)
        return fail_context("%s/%s", blobs, blob);
    STRV_FOREACH (name, &list) {
        if (!for_box && faccessat(unpacked, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (walk_at(&check, unpacked, name, name) < 0)
            return fail_context("%s/%s", blobs, blob);
        if (renameat(unpacked, name, folder, name) < 0)
            return fail_errno("cannot keep the files of %s", blob);
    }
    return 0;
}
