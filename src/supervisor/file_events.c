#include "supervisor/file_events.h"

#include "lib/base/fs.h"
#include "workspace/changeset/changeset.h"

/* The hash of a file would let a secret in it be guessed, so it stays only if there is none. */
static void check_file(const struct record *record, const struct content *content, json_t *event)
{
    struct node node = {.kind = KIND_FILE,
                        .size = (uint64_t)json_integer_value(json_object_get(event, "size"))};
    AUTO_FREE char *bytes = NULL;
    size_t length = 0;

    snprintf(node.hash.hex, sizeof node.hash.hex, "%s", json_word(event, "hash"));

    bool is_unread = node.size <= CONTENT_SHOWN_MAX &&
                     content_read(content, &node, CONTENT_SHOWN_MAX, &bytes, &length) < 0;
    bool has_secret = secret_set_finds(record_secrets(record), bytes, length) ||
                      record_finds_secret(record, event);
    if (has_secret)
        json_object_set_new(event, "has_secret", json_true());
    if (has_secret || is_unread)
        json_object_del(event, "hash");
}

int file_events_record(const struct run *run, struct record *record, const json_t *changes)
{
    AUTO_FD int folder = -1;
    SCOPED(content_close) struct content content = CONTENT_CLOSED;
    bool has_secrets = secret_set_has_any(record_secrets(record));
    size_t count = json_array_size(changes);

    /* The secrets of a killed run went with it, so nothing can tell which names hold one. */
    if (count && !has_secrets && json_object_get(run->info, "has_secrets"))
        return record_add(record, SOURCE_SUPERVISOR, "file",
                          json_pack("{sI}", "omitted", (json_int_t)count));
    if (count && has_secrets &&
        (folder = open_beneath(run->fd, CHANGESET_DIR, O_PATH | O_DIRECTORY, 0)) >= 0)
        content_open(folder, &content);
    for (size_t i = 0; i < count; i++) {
        json_t *event = json_copy(json_array_get(changes, i));

        if (has_secrets)
            check_file(record, &content, event);
        if (record_add(record, SOURCE_SUPERVISOR, "file", event) < 0)
            return -1;
    }
    return 0;
}
