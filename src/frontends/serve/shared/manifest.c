#include "frontends/serve/shared/manifest.h"

#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/proto/daemon.h"
#include "lib/proto/image.h"
#include "policy/types.h"
#include "state/long_lived_box.h"

#define TYPE(type) (1U << (type))

enum {
    AN_OBJECT = TYPE(JSON_OBJECT),
    A_LIST = TYPE(JSON_ARRAY),
    A_TEXT = TYPE(JSON_STRING),
    A_SWITCH = TYPE(JSON_TRUE) | TYPE(JSON_FALSE),
    OR_NONE = TYPE(JSON_NULL),
    SEED_LENGTH = 40,
};

static int check_member(const json_t *object, const char *key, unsigned types)
{
    const json_t *value = json_object_get(object, key);

    return types & TYPE(value ? json_typeof(value) : JSON_NULL)
               ? 0
               : fail("its `%s` is malformed", key);
}

static int check_range(const json_t *object, const char *key, json_int_t most)
{
    json_int_t value = json_integer_value(json_object_get(object, key));

    return value >= 0 && value <= most ? 0 : fail("its `%s` is out of range", key);
}

static int check_texts(const json_t *object, const char *key)
{
    const char *name;
    json_t *value;

    json_object_foreach (json_object_get(object, key), name, value)
        if (!json_is_string(value))
            return fail("its `%s` is malformed", key);
    return check_member(object, key, AN_OBJECT | OR_NONE);
}

static void add_blobs(const json_t *list, struct strv *blobs)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        strv_add(blobs, json_string_value(json_array_get(list, i)) ?: "");
}

void shared_manifest_list_blobs(const json_t *manifest, struct strv *blobs)
{
    static const char *const singles[] = {"files", "changes", "run"};

    add_blobs(json_object_get(manifest, "layers"), blobs);
    add_blobs(json_object_get(json_object_get(manifest, "image"), "layers"), blobs);
    for (size_t i = 0; i < COUNT(singles); i++)
        if (json_object_get(manifest, singles[i]))
            strv_add(blobs, json_word(manifest, singles[i]));
}

static int check_blobs(const json_t *manifest)
{
    const json_t *image = json_object_get(manifest, "image");
    AUTO_STRV struct strv blobs = {0};
    struct object_name name;

    if (json_array_size(json_object_get(manifest, "layers")) > SAVED_LAYERS_MAX + 1 ||
        json_array_size(json_object_get(image, "layers")) > IMAGE_LAYERS_MAX)
        return fail("it has too many layers");
    if (image && check_member(image, "config", AN_OBJECT) < 0)
        return -1;
    shared_manifest_list_blobs(manifest, &blobs);
    STRV_FOREACH (blob, &blobs)
        if (!object_name_parse(blob, &name) || strlen(name.key) != sizeof name.key - 1 ||
            !text_is(name.suffix, BLOB_SUFFIX))
            return fail("'%.100s' is not the name of a blob", blob);
    return 0;
}

char *shared_image_digest(const char *tenant, const json_t *image)
{
    AUTO_FREE char *config =
        allocated(json_dumps(json_object_get(image, "config"), JSON_SORT_KEYS | JSON_COMPACT));
    AUTO_BUFFER struct buffer text = {0};
    AUTO_STRV struct strv blobs = {0};

    add_blobs(json_object_get(image, "layers"), &blobs);
    buffer_add_text(&text, "shared ", tenant, " ", config, " ");
    STRV_FOREACH (blob, &blobs)
        buffer_add(&text, blob, strcspn(blob, "."));
    return xformat("sha256:%s", hash_bytes(text.data, buffer_length(&text)).hex);
}

static void set_image(json_t *holder, const char *digest)
{
    if (digest)
        json_object_set_new(holder, "image", json_string(digest));
    else
        json_object_del(holder, "image");
}

static int check_key(const char *key, bool is_snapshot, const char *name, const char *tag)
{
    return check_label("its name", name) == 0 && *tag &&
                   text_is(key, index_key(is_snapshot, name, tag).hex)
               ? 0
               : fail("it is stored under another name than its own");
}

static int check_note(const json_t *note, bool is_box)
{
    const json_int_t time_max_ms = INT64_MAX / 2 / 1000000;
    const json_t *options = json_object_get(note, "options");

    if (is_box && strlen(json_word(note, "seed")) != SEED_LENGTH)
        return fail("its `seed` is malformed");
    return check_member(note, "options", AN_OBJECT) < 0 ||
                   check_member(options, "narrow", AN_OBJECT) < 0 ||
                   check_member(options, "built", AN_OBJECT | OR_NONE) < 0 ||
                   check_texts(json_object_get(options, "built"), "variables") < 0 ||
                   check_texts(options, "variables") < 0 || check_texts(note, "metadata") < 0 ||
                   check_member(note, "network", AN_OBJECT | OR_NONE) < 0 ||
                   check_member(note, "internet", A_SWITCH | OR_NONE) < 0 ||
                   check_range(note, "on_expire", EXPIRE_SAVE) < 0 ||
                   check_range(note, "serial", time_max_ms * 1000) < 0 ||
                   check_range(note, "running_since_ms", time_max_ms) < 0 ||
                   check_range(note, "timeout_ms", time_max_ms / 4) < 0
               ? -1
               : 0;
}

static int check_saved(json_t *manifest, const char *tenant, const char *digest, bool is_box)
{
    json_t *note = json_object_get(manifest, "note"), *saved = json_object_get(manifest, "saved");
    json_t *built = json_object_get(json_object_get(note, "options"), "built");
    AUTO_FREE char *run = run_folder(json_word(saved, "run"));

    if (!run || strlen(json_word(saved, "run")) != RUN_ID_LENGTH)
        return fail("its `run` is malformed");
    if (long_lived_box_check_name(json_word(manifest, "id"), "box") < 0 ||
        check_note(note, is_box) < 0 || check_member(saved, "workspace", A_TEXT) < 0 ||
        check_member(saved, "boundary", A_TEXT) < 0 || check_member(saved, "hide", A_LIST) < 0)
        return -1;
    json_object_set_new(note, "tenant", json_string(tenant));
    json_object_del(saved, "grants");
    set_image(saved, digest);
    if (json_object_get(built, "image"))
        set_image(built, digest);
    return 0;
}

int shared_manifest_check(json_t *manifest, const char *tenant, const char *key, bool is_box)
{
    json_t *built = json_object_get(manifest, "built"), *note = json_object_get(manifest, "note");
    const json_t *image = json_object_get(manifest, "image");

    if (check_blobs(manifest) < 0)
        return -1;
    if (!json_is_object(built) == !json_is_object(note) || (built && (note || is_box)))
        return fail("it describes neither a template, a snapshot nor a box");

    AUTO_FREE char *digest = image ? shared_image_digest(tenant, image) : NULL;
    if (built) {
        set_image(built, digest);
        return check_texts(built, "variables") < 0
                   ? -1
                   : check_key(key, false, json_word(built, "name"), json_word(manifest, "tag"));
    }
    if (is_box && !text_is(key, json_word(manifest, "id")))
        return fail("it is stored under another id than its own");
    if (!is_box && check_key(key, true, json_word(note, "name"), json_word(note, "tag")) < 0)
        return -1;
    return check_saved(manifest, tenant, digest, is_box);
}
