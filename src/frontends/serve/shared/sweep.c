#include "frontends/serve/shared/sweep.h"

#include "frontends/serve/server.h"
#include "frontends/serve/shared/claims.h"
#include "frontends/serve/shared/contents.h"
#include "frontends/serve/shared/moves.h"
#include "frontends/serve/shared/records.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "supervisor/plan/image.h"

/* A key stays gone until a listing can no longer show what it has replaced. */
static int sweep_manifests(const struct manifest_list *list, int64_t before)
{
    json_auto_t *replacing = json_object();
    AUTO_STRV struct strv unwanted = {0};
    struct object_name name;
    const char *text;
    json_t *value;

    json_object_foreach (list->ends, text, value)
        if (object_name_parse(text, &name) && json_integer_value(value) != INT64_MAX)
            json_object_set_new(replacing, name.key, json_true());
    json_object_foreach (list->sizes, text, value) {
        if (!object_name_parse(text, &name) || name.time >= before)
            continue;
        if (json_integer_value(json_object_get(list->ends, text)) < before ||
            (text_is(name.suffix, GONE_SUFFIX) && !json_object_get(replacing, name.key)))
            strv_add(&unwanted, text);
    }
    return objects_remove(list->folder, &unwanted);
}

static void note_blobs(const struct manifest_list *list, json_t *named)
{
    AUTO_STRV struct strv blobs = {0};
    const char *name;
    json_t *manifest;

    json_object_foreach (list->manifests, name, manifest)
        shared_manifest_list_blobs(manifest, &blobs);
    STRV_FOREACH (blob, &blobs)
        json_object_set_new(named, blob, json_true());
}

/* A manifest that cannot be read, such as a newer motte's, may name any blob. */
static int sweep_blobs(const struct manifest_list *index, const struct manifest_list *boxes,
                       int64_t before)
{
    if (index->lacks_some || boxes->lacks_some)
        return 0;

    AUTO_FREE char *folder = objects_folder(index->tenant, SHARED_BLOBS);
    json_auto_t *named = json_object(), *listing = objects_list(folder, 1);
    AUTO_STRV struct strv unwanted = {0};
    struct object_name name;
    const char *text;
    json_t *size;

    note_blobs(index, named);
    note_blobs(boxes, named);
    json_object_foreach (listing, text, size)
        if (object_name_parse(text, &name) && name.time < before && !json_object_get(named, text))
            strv_add(&unwanted, text);
    return listing ? objects_remove(folder, &unwanted) : -1;
}

static int expire_boxes(const struct manifest_list *boxes, json_t *waiting)
{
    const char *text;
    json_t *manifest;

    json_object_foreach (boxes->manifests, text, manifest) {
        const char *id = json_word(manifest, "id");

        if (json_integer_value(json_object_get(boxes->ends, text)) != INT64_MAX)
            continue;
        json_object_set_new(waiting, id, json_true());
        if (!move_has_expired(boxes->tenant, text, manifest))
            continue;
        if (manifest_list_put(boxes, id, manifest_list_next_time(boxes, id), NULL) < 0)
            return -1;
        say("removed sandbox %s, which has waited past its timeout or its keep_paused", id);
    }
    return 0;
}

static int sweep_tenant(const struct tenant *tenant, json_t *waiting, bool *lacks_boxes)
{
    AUTO_MANIFEST_LIST struct manifest_list index = {0}, boxes = {0};
    int64_t before = objects_now() - SHARED_GRACE_US;

    if (manifest_list_open(tenant, SHARED_INDEX, &index) < 0 ||
        manifest_list_read(&index, before) < 0 ||
        contents_release_images(tenant, index.manifests) < 0 ||
        manifest_list_open(tenant, SHARED_BOXES, &boxes) < 0 ||
        manifest_list_read(&boxes, before) < 0)
        return -1;
    *lacks_boxes |= boxes.lacks_some;
    if (expire_boxes(&boxes, waiting) < 0 || sweep_manifests(&index, before) < 0 ||
        sweep_manifests(&boxes, before) < 0 || sweep_blobs(&index, &boxes, before) < 0)
        return -1;
    return shared_records_trim(tenant);
}

int shared_sweep(void)
{
    AUTO_IMAGE_STORE struct image_store images = IMAGE_STORE_CLOSED;
    json_auto_t *waiting = json_object();
    bool lacks_boxes = false;

    box_snapshot_remove_drafts(&server.state);
    saved_sweep(&server.state, NULL);
    TENANTS_FOREACH (tenant, &server.config)
        if (sweep_tenant(tenant, waiting, &lacks_boxes) < 0)
            return -1;
    if ((!lacks_boxes && claims_sweep(waiting) < 0) ||
        images_open_store(&server.state, &images) < 0)
        return -1;
    return image_store_sweep(&images, NULL);
}
