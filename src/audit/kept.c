#include "audit/kept.h"

#include "audit/action.h"
#include "base/alloc.h"
#include "base/error.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"

enum { RUN_BYTES_MAX = 1 << 30 };

/* A copy, since a client that has not finished may go on writing to its own. */
static json_t *store(int run_dir, const char *file, uint64_t *total)
{
    AUTO_FD int arriving = open_beneath(run_dir, KEPT_ARRIVING, O_PATH | O_DIRECTORY, 0);
    AUTO_FD int kept = make_beneath(run_dir, KEPT_FOLDER, 0700);
    AUTO_FREE char *bytes = NULL;
    size_t length;

    if (kept < 0 || read_file(arriving, file, ACTION_FILE_BYTES_MAX, &bytes, &length) < 0)
        return NULL;

    struct hash hash = hash_bytes(bytes, length);
    bool is_new = faccessat(kept, hash.hex, F_OK, 0) < 0;
    bool is_dropped = is_new && *total + length > RUN_BYTES_MAX;
    if (is_new && !is_dropped) {
        if (replace_file(kept, hash.hex, bytes, length) < 0)
            return NULL;
        *total += length;
    }
    unlinkat(arriving, file, 0);
    return json_pack("{ss sI so*}", "hash", hash.hex, "size", (json_int_t)length, "dropped",
                     is_dropped ? json_true() : NULL);
}

int kept_take(int run_dir, const json_t *files, json_t *fields, uint64_t *total)
{
    json_auto_t *kept = json_object();
    const char *name;
    json_t *omitted;

    json_object_foreach ((json_t *)files, name, omitted) {
        AUTO_FREE char *file = xformat("%s.%s", json_word(fields, "id"), name);
        json_t *about = store(run_dir, path_name(file), total);

        if (!about)
            return fail_errno("cannot keep the %s with the record", name);
        if (json_integer_value(omitted))
            json_object_set(about, "omitted", omitted);
        json_object_set_new(kept, name, about);
    }
    return json_object_size(kept) ? json_object_set(fields, "kept", kept) : 0;
}

int kept_take_rest(int run_dir, struct record *record)
{
    AUTO_STRV struct strv files = {0};
    uint64_t total = 0;

    if (list_dir(run_dir, KEPT_ARRIVING, &files) < 0)
        return 0;
    STRV_FOREACH (file, &files) {
        size_t length = strcspn(file, ".");
        json_t *fields =
            json_pack("{ss# sb s{so}}", "id", file, (int)length, "unfinished", true, "kept",
                      file + length + !!file[length], store(run_dir, file, &total));

        if (fields && record_add(record, SOURCE_SUPERVISOR, "action", fields) < 0)
            return -1;
    }
    remove_tree(run_dir, KEPT_ARRIVING);
    return 0;
}

int kept_read(int run_dir, const char *hash, char **bytes, size_t *length)
{
    AUTO_FD int kept = open_beneath(run_dir, KEPT_FOLDER, O_PATH | O_DIRECTORY, 0);
    AUTO_FREE char *found = NULL;

    if (kept < 0 || read_file(kept, path_name(hash), ACTION_FILE_BYTES_MAX, &found, length) < 0)
        return fail_errno("cannot read " KEPT_FOLDER "/%.64s", hash);
    if (!text_is(hash_bytes(found, *length).hex, hash))
        return fail(KEPT_FOLDER "/%.64s was changed", hash);
    *bytes = take(&found);
    return 0;
}

char *kept_fault(int run_dir, const json_t *event)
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
