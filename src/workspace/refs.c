#include "workspace/refs.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"

#include <limits.h>

enum { SHA1_HEX = 40, SHA256_HEX = 64, REF_MODE = 0644, REF_NAME_MAX = 900, REF_DEPTH_MAX = 32 };

static size_t id_length(const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");

    return length == SHA1_HEX || length == SHA256_HEX ? length : 0;
}

/* A name from packed-refs becomes a path, so it must not be able to leave refs/. */
bool ref_name_is_valid(const char *name)
{
    size_t length = strlen(name), depth = 0;

    if (!text_after(name, "refs/") || length > REF_NAME_MAX || name[length - 1] == '/' ||
        strpbrk(name, " ~^:?*[\\\x7f") || git_part_of(name, false) == GIT_LOCK)
        return false;
    for (const char *c = name; *c; c++)
        if ((unsigned char)*c < ' ')
            return false;
    for (const char *part = name; *part; part = next_part(part))
        if (*part == '.' || *part == '/' || strcspn(part, "/") > NAME_MAX ||
            ++depth > REF_DEPTH_MAX)
            return false;
    return true;
}

bool ref_text_is_valid(const char *text)
{
    AUTO_FREE char *line = xstrndup(text, strcspn(text, "\n"));
    const char *name = text_after(line, "ref: ");

    if (!text_is(text + strlen(line), "\n"))
        return false;
    return name ? ref_name_is_valid(name) : *line && id_length(line) == strlen(line);
}

/* The name on a line of packed-refs, or NULL. */
static char *packed_name(const char *line)
{
    size_t id = id_length(line);

    return id && line[id] == ' ' ? xstrndup(line + id + 1, strcspn(line + id + 1, "\n")) : NULL;
}

static const char *next_line(const char *line)
{
    const char *end = strchrnul(line, '\n');

    return *end ? end + 1 : end;
}

json_t *refs_parse_packed(const char *text)
{
    json_t *refs = allocated(json_object());

    for (const char *line = text; line && *line; line = next_line(line)) {
        AUTO_FREE char *name = packed_name(line);

        if (name && ref_name_is_valid(name))
            json_object_set_new_nocheck(refs, name,
                                        json_sprintf("%.*s\n", (int)id_length(line), line));
    }
    return refs;
}

char *refs_remove_packed(const char *text, const char *name)
{
    char *rest = xalloc(strlen(text) + 1), *end = rest;
    bool is_removed = false;

    for (const char *line = text; *line; line = next_line(line)) {
        AUTO_FREE char *found = packed_name(line);

        if (*line != '^') /* that line belongs to the tag above it */
            is_removed = found && text_is(found, name);
        if (!is_removed)
            end = mempcpy(end, line, (size_t)(next_line(line) - line));
    }
    return rest;
}

/* Leaves *text NULL if no file is there. */
static int read_if_any(int root, const char *folder, const char *name, size_t limit, char **text)
{
    AUTO_FREE char *path = path_join(folder, name);

    if (read_regular(root, path, limit, text) == 0)
        return 0;
    return errno == ENOENT || errno == ENOTDIR || errno == EISDIR ? 0 : -1;
}

static int load_packed(struct ref_reader *reader, const char *folder)
{
    AUTO_FREE char *text = NULL;

    if (reader->folder && text_is(reader->folder, folder))
        return 0;
    if (read_if_any(reader->root, folder, "packed-refs", PACKED_REFS_MAX, &text) < 0)
        return -1;
    ref_reader_free(reader);
    reader->folder = xstrdup(folder);
    reader->packed = refs_parse_packed(text);
    return 0;
}

void ref_reader_free(struct ref_reader *reader)
{
    free(take(&reader->folder));
    json_decref(take(&reader->packed));
}

static const char *value_of(const char *loose, const json_t *packed, const char *name)
{
    return loose ? loose : json_string_value(json_object_get(packed, name));
}

static struct node node_of_value(const char *value)
{
    return value ? node_of_text(KIND_FILE, REF_MODE, value) : (struct node){0};
}

static int read_value(struct ref_reader *reader, const struct change *change, char **value)
{
    AUTO_FREE char *folder = change_git_folder(change), *loose = NULL;
    const char *name = change->path + change->git_offset;

    if (read_if_any(reader->root, folder, name, REF_TEXT_MAX, &loose) < 0 ||
        load_packed(reader, folder) < 0)
        return -1;

    const char *found = value_of(loose, reader->packed, name);
    *value = found ? xstrdup(found) : NULL;
    return 0;
}

int ref_read(struct ref_reader *reader, const struct change *change, struct node *node)
{
    AUTO_FREE char *value = NULL;

    if (read_value(reader, change, &value) < 0)
        return -1;
    *node = node_of_value(value);
    return 0;
}

static struct ref_id id_of_value(const char *value)
{
    struct ref_id id = {0};

    if (value)
        memcpy(id.hex, value, id_length(value));
    return id;
}

struct ref_id ref_read_id(struct ref_reader *reader, const struct change *change)
{
    AUTO_FREE char *value = NULL;

    return id_of_value(read_value(reader, change, &value) < 0 ? NULL : value);
}

struct ref_id ref_id_in(const struct content *content, const struct node *node)
{
    AUTO_FREE char *value = content_text(content, node, REF_TEXT_MAX);

    return id_of_value(value);
}

struct restating {
    struct changes *changes;
    size_t tree;
    const struct content *content;
    struct ref_reader before;
    json_t *packed; /* as the box left them */
    json_t *loose;  /* by name, those that the box changed: the text, null if gone, or false */
};

/* Takes in what a change says of refs. Returns whether nothing else is to be had from it. */
static bool absorb(struct restating *job, const struct change *change, const char *name)
{
    const struct node *before = &change->before, *after = &change->after;
    bool is_packed = text_is(name, "packed-refs");

    if (!is_packed && !path_within(name, "refs"))
        return false;

    AUTO_FREE char *text =
        content_text(job->content, after, is_packed ? PACKED_REFS_MAX : REF_TEXT_MAX);
    bool is_plain = before->kind != KIND_LINK && after->kind != KIND_LINK && !change->left_out &&
                    (after->kind != KIND_FILE || text);
    if (is_packed) {
        if (!is_plain || after->kind == KIND_DIR)
            return false;
        json_decref(job->packed);
        job->packed = refs_parse_packed(text);
        return true;
    }
    if (is_plain && before->kind != KIND_FILE && !text)
        return after->kind == KIND_NONE; /* a folder: git prunes the empty ones */

    bool is_ref = is_plain && ref_name_is_valid(name) && (!text || ref_text_is_valid(text));
    json_object_set_new_nocheck(job->loose, name,
                                !is_ref ? json_false()
                                : text  ? json_string_nocheck(text)
                                        : json_null());
    return is_ref;
}

static int restate_ref(struct restating *job, const char *name, struct changes *restated)
{
    const json_t *changed = json_object_get(job->loose, name);
    AUTO_FREE char *loose = NULL, *path = path_join(job->before.folder, name);

    if (json_is_false(changed) ||
        read_if_any(job->before.root, job->before.folder, name, REF_TEXT_MAX, &loose) < 0)
        return 0;

    const char *before = value_of(loose, job->before.packed, name);
    const char *after = value_of(changed ? json_string_value(changed) : loose, job->packed, name);
    if (before && after ? text_is(before, after) : before == after)
        return 0;
    if ((before && content_keep_text(job->content, before) < 0) ||
        (after && content_keep_text(job->content, after) < 0))
        return fail_errno("cannot keep %s", path);

    struct change *change = changes_add(restated, job->tree, path);
    change->before = node_of_value(before);
    change->after = node_of_value(after);
    return 0;
}

static void absorb_all(struct restating *job)
{
    struct changes *changes = job->changes;
    size_t kept = 0;

    for (size_t i = 0; i < changes->count; i++) {
        struct change *change = &changes->items[i];
        const char *name = path_within(change->path, job->before.folder);

        if (change->tree == job->tree && name && absorb(job, change, name))
            change_free(change);
        else
            changes->items[kept++] = *change;
    }
    changes->count = kept;
}

/* A restated ref takes the place of a folder that the box left at its path. */
static void merge_in(struct changes *changes, const struct changes *restated)
{
    struct changes sorted = *changes;

    for (size_t i = 0; i < restated->count; i++) {
        const struct change *ref = &restated->items[i];

        sorted.items = changes->items;

        struct change *change = changes_find(&sorted, ref->tree, ref->path)
                                    ?: changes_add(changes, ref->tree, ref->path);
        change->before = ref->before;
        change->after = ref->after;
    }
    changes_sort(changes);
}

int refs_restate(struct changes *changes, size_t tree, const char *folder, int lower,
                 const struct content *content)
{
    struct restating job = {changes, tree, content, {lower}};
    AUTO_CHANGES struct changes restated = {0};
    json_auto_t *loose = job.loose = json_object(), *names = json_object();
    const char *name;
    json_t *value;
    int result = 0;

    if (load_packed(&job.before, folder) < 0)
        return 0;
    job.packed = json_incref(job.before.packed);
    absorb_all(&job);
    json_object_update(names, loose);
    if (job.packed != job.before.packed) {
        json_object_update(names, job.packed);
        json_object_update(names, job.before.packed);
    }
    json_object_foreach (names, name, value)
        if (result == 0)
            result = restate_ref(&job, name, &restated);
    merge_in(changes, &restated);
    json_decref(job.packed);
    ref_reader_free(&job.before);
    return result;
}
