#include "frontends/serve/builds/unpack.h"

#include "frontends/serve/builds/store.h"
#include "image/lookup.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

static int unpack_upload(struct builder *builder, const struct upload_copy *copy,
                         const struct image **unpacked)
{
    AUTO_FD int tar = template_store_make_spool();
    AUTO_LAYER struct layer layer = LAYER_CLOSED;
    struct sha256_ctx hash;
    struct image *image;
    uint8_t block[1 << 16];

    sha256_init(&hash);
    for (int64_t done = 0, got; done < copy->length; done += got) {
        got = pread(copy->spool, block, (size_t)MIN(copy->length - done, (int64_t)sizeof block),
                    copy->offset + done);
        if (got <= 0 || pwrite(tar, block, (size_t)got, done) != got)
            return fail_errno("cannot read the upload");
        sha256_update(&hash, (size_t)got, block);
    }

    AUTO_FREE char *digest = xformat("sha256:%s", hash_finish(&hash).hex);
    if (layer_unpack_blob(&builder->store, tar, digest, *copy->room, &layer) < 0 ||
        image_derive(&builder->store, NULL, &layer, NULL, &image) < 0)
        return fail_context("the upload of %.200s", copy->source);
    *copy->room -= MIN(image->bytes, *copy->room);
    *unpacked = builder_hold(builder, image);
    return 0;
}

/* The builder's copy would take what the link leads to, which was not uploaded. */
static int add_link(struct builder *builder, const struct upload_copy *copy, const char *target,
                    const struct image **files)
{
    AUTO_FREE char *folder = image_find_folder(*files, copy->to);
    AUTO_FREE char *place =
        path_join(copy->to, folder || !*path_name(copy->to) ? path_name(copy->source) : "");

    return step_run_script(builder, "mkdir -p \"${2%/*}/\"; ln -sfn -- \"$1\" \"$2\"", target,
                           place, files);
}

/* The tar has only what the pattern matched, so the folder before its first wildcard is copied. */
int upload_copy_step(struct builder *builder, const struct upload_copy *copy,
                     const struct image **files)
{
    AUTO_COPY_STEP struct copy_step step = {0};
    AUTO_FREE char *source = path_absolute("/", copy->source), *above = path_parent(source);
    char target[PATH_MAX] = "";

    if (unpack_upload(builder, copy, &step.image) < 0)
        return -1;

    AUTO_FD int store = image_open_store(step.image);
    AUTO_FD int folder = image_open_layer(step.image, store, 0, above);
    if (readlinkat(folder, path_name(source), target, sizeof target - 1) > 0)
        return add_link(builder, copy, target, files);

    char *wildcard = strpbrk(source, "*?[{(");
    if (wildcard && image_reach(step.image, store, source) < 0)
        memcpy(memrchr(source, '/', (size_t)(wildcard - source)), "/", sizeof "/");

    AUTO_FREE char *pattern = glob_escape(source);
    step.request = json_pack("{s[o] so ss*}", "sources", json_bytes(pattern), "to",
                             json_bytes(copy->to), "mode", copy->mode);
    return step_copy(builder, &step, files);
}
