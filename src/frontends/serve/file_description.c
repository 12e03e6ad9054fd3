#include "frontends/serve/file_description.h"

#include "frontends/serve/message.h"
#include "frontends/serve/server.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"

#include <ctype.h>
#include <string.h>

#define METADATA_FIELD "X-Metadata-"

enum { KEY_MAX = XATTR_NAME_MAX - (sizeof METADATA_XATTR - 1) };

static json_t *permissions_of(uint32_t mode)
{
    char text[] = "-rwxrwxrwx";

    text[0] = S_ISDIR(mode) ? 'd' : S_ISLNK(mode) ? 'L' : '-';
    for (int i = 0; i < 9; i++)
        if (!(mode & (S_IRUSR >> i)))
            text[1 + i] = '-';
    return json_string(text);
}

/* Only the box knows its users' names, except for the one that clients call `user`. */
static json_t *name_of(uint32_t id, uint32_t own)
{
    return id == own ? json_string("user") : json_sprintf("%u", id);
}

/* A link counts as what it leads to, if that is there. */
json_t *file_describe(const struct entry *entry)
{
    const struct entry_head *head = &entry->head;
    uint32_t mode = head->target_mode ?: head->mode;
    const char *type = S_ISDIR(mode)   ? "FILE_TYPE_DIRECTORY"
                       : S_ISLNK(mode) ? "FILE_TYPE_SYMLINK"
                                       : "FILE_TYPE_FILE";

    return json_pack(
        "{so ss so so si so so so so so* so*}", "name", json_bytes(path_name(entry->path)), "type",
        type, "path", json_bytes(entry->path), "size",
        json_sprintf("%ju", (uintmax_t)(head->size & INT64_MAX)), "mode", (int)(mode & ACCESSPERMS),
        "permissions", permissions_of(head->mode), "owner", name_of(head->uid, server.identity.uid),
        "group", name_of(head->gid, server.identity.gid), "modifiedTime",
        message_time((struct timespec){head->changed_s, head->changed_ns}), "symlinkTarget",
        S_ISLNK(head->mode) ? json_bytes(entry->resolved) : NULL, "metadata",
        file_describe_metadata(entry));
}

json_t *file_describe_metadata(const struct entry *entry)
{
    AUTO_FREE char *lines = xstrdup(entry->metadata);
    json_t *metadata = *lines ? json_object() : NULL;

    for (char *rest = lines, *value; (value = strsep(&rest, "\n"));) {
        json_auto_t *key = json_bytes(strsep(&value, "="));

        if (value)
            json_object_set_new(metadata, json_string_value(key), json_bytes(value));
    }
    return metadata;
}

json_t *file_describe_change(const struct entry *entry, const char *folder, bool includes_entry)
{
    static const char *const types[] = {
        [CHANGE_CREATED] = "EVENT_TYPE_CREATE",   [CHANGE_WRITTEN] = "EVENT_TYPE_WRITE",
        [CHANGE_REMOVED] = "EVENT_TYPE_REMOVE",   [CHANGE_MOVED_AWAY] = "EVENT_TYPE_RENAME",
        [CHANGE_ATTRIBUTES] = "EVENT_TYPE_CHMOD",
    };
    uint32_t change = entry->head.change;
    bool exists = entry->head.mode && change != CHANGE_REMOVED && change != CHANGE_MOVED_AWAY;
    json_t *description = includes_entry && exists ? file_describe(entry) : NULL;
    AUTO_FREE char *path = path_join(folder, entry->path);

    json_object_set_new(description, "path", json_bytes(path));
    return json_pack("{so ss so*}", "name", json_bytes(entry->path), "type",
                     change < COUNT(types) ? types[change] : NULL, "entry", description);
}

static bool is_printable(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

char *file_metadata_of(const struct http *request)
{
    AUTO_BUFFER struct buffer lines = {0};
    json_auto_t *seen = json_object();
    size_t size = 0;

    FIELDS_FOREACH (field, request) {
        if (strncasecmp(field->name, METADATA_FIELD, strlen(METADATA_FIELD)) != 0)
            continue;

        AUTO_FREE char *key = xstrdup(field->name + strlen(METADATA_FIELD));
        for (char *at = key; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        if (json_object_get(seen, key))
            continue;
        size += strlen(METADATA_XATTR) + strlen(key) + strlen(field->value);
        if (!*key || strlen(key) > KEY_MAX || size > METADATA_MAX || !is_printable(field->value)) {
            (void)fail(
                "metadata must be printable ASCII, with keys of 1 to %d bytes, and %d bytes in all",
                KEY_MAX, METADATA_MAX);
            return NULL;
        }
        json_object_set_new(seen, key, json_true());
        buffer_add_text(&lines, key, "=", field->value, "\n");
    }
    return xstrndup(buffer_span(&lines).data, buffer_length(&lines));
}
