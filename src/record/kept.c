#include "record/kept.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <sys/param.h>

enum {
    RUN_BYTES_MAX = 1 << 30,
    KEPT_BYTES_MAX = ARRIVING_BYTES_MAX,
    SPELLING_MAX = 96 << 10, /* the longest secret, with every byte escaped */
};

/* A file that was cut may end in a part of a secret, which is one line of printable ASCII. */
static size_t before_last_line(const char *bytes, size_t length)
{
    size_t end = length;

    while (end && length - end < SPELLING_MAX && isprint((unsigned char)bytes[end - 1]))
        end--;
    return end;
}

static json_t *if_any(uint64_t count)
{
    return count ? json_integer((json_int_t)count) : NULL;
}

static void add_reference(json_t *fields, const char *name, json_t *about)
{
    if (!json_object_get(fields, "kept"))
        json_object_set_new(fields, "kept", json_object());
    json_object_set_new(json_object_get(fields, "kept"), name, about);
}

/* Returns 0 if only the hash is to be kept. */
static int put(struct kept_store *store, const char *bytes, size_t length, const struct hash *hash)
{
    if (store->only_hashes)
        return 0;

    AUTO_FD int kept = make_beneath(store->run_dir, KEPT_FOLDER, 0700);
    if (kept < 0 || faccessat(kept, hash->hex, F_OK, 0) == 0)
        return kept < 0 ? -1 : 1;
    if (store->total + length > RUN_BYTES_MAX)
        return 0;
    store->total += length;
    return replace_file(kept, hash->hex, bytes, length) < 0 ? -1 : 1;
}

/* The hash is of the redacted bytes, so no guess at a secret can be tried against it. */
int kept_add(struct kept_store *store, const char *name, const char *bytes, size_t length,
             uint64_t omitted, json_t *fields)
{
    const struct secret_set *secrets = record_secrets(store->record);
    struct redacted redacted = {.length = length};

    if (secret_set_has_any(secrets))
        redacted = secret_set_redact(secrets, bytes, length, 0);

    AUTO_FREE char *copy = redacted.bytes;
    size_t size = MIN(redacted.length, KEPT_BYTES_MAX);
    if (copy && (omitted || json_object_get(fields, "unfinished")))
        size = before_last_line(copy, size);

    struct hash hash = hash_bytes(copy ?: bytes, size);
    int is_kept = put(store, copy ?: bytes, size, &hash);
    if (is_kept < 0)
        return -1;
    add_reference(fields, name,
                  json_pack("{ss sI so* so* so*}", "hash", hash.hex, "size", (json_int_t)size,
                            "dropped", is_kept ? NULL : json_true(), "omitted",
                            if_any(omitted + redacted.length - size), "redacted",
                            if_any(redacted.count)));
    return redacted.count > 0;
}

/* The fields of its event, or NULL if there is nothing to tell. */
static json_t *take_unfinished(struct kept_store *store, const char *file, bool with_screenshots)
{
    size_t id_length = strcspn(file, "."), length;
    const char *name = file + id_length + !!file[id_length];
    json_auto_t *fields = json_pack("{ss# sb}", "id", file, (int)id_length, "unfinished", true);
    AUTO_FREE char *bytes = NULL;

    if (!fields || (!with_screenshots && text_is(name, "screenshot")))
        return NULL;
    if (arriving_take(store->run_dir, &store->key, file, &bytes, &length) == 0)
        (void)kept_add(store, name, bytes, length, 0, fields);
    else if (errno == ENOKEY)
        add_reference(fields, name, json_pack("{sb}", "dropped", true));
    return json_object_get(fields, "kept") ? json_incref(fields) : NULL;
}

int kept_take_rest(struct kept_store *store, bool with_screenshots)
{
    AUTO_STRV struct strv files = {0};

    if (list_dir(store->run_dir, ARRIVING_FOLDER, &files) < 0)
        return 0;
    STRV_FOREACH (file, &files) {
        json_t *fields = take_unfinished(store, file, with_screenshots);

        if (fields && record_add(store->record, SOURCE_SUPERVISOR, "action", fields) < 0)
            return -1;
    }
    arriving_end(store->run_dir);
    return 0;
}

int kept_read(int run_dir, const char *hash, char **bytes, size_t *length)
{
    AUTO_FD int kept = open_beneath(run_dir, KEPT_FOLDER, O_PATH | O_DIRECTORY, 0);
    AUTO_FREE char *found = NULL;

    if (kept < 0 || read_file(kept, path_name(hash), KEPT_BYTES_MAX, &found, length) < 0)
        return fail_errno("cannot read " KEPT_FOLDER "/%.64s", hash);
    if (!text_is(hash_bytes(found, *length).hex, hash))
        return fail(KEPT_FOLDER "/%.64s was changed", hash);
    *bytes = take(&found);
    return 0;
}

char *kept_find_damage(int run_dir, const json_t *event)
{
    const char *name;
    json_t *about;

    json_object_foreach (json_object_get(event, "kept"), name, about) {
        AUTO_FREE char *bytes = NULL;
        size_t length;

        if (!json_is_true(json_object_get(about, "dropped")) &&
            kept_read(run_dir, json_word(about, "hash"), &bytes, &length) < 0)
            return text_escape(error_text());
    }
    return NULL;
}
