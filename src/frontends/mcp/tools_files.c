/* write_file and list_files. */
#include "frontends/mcp/box_call.h"
#include "frontends/mcp/tools.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/file_entry.h"

#include <nettle/base64.h>
#include <sys/stat.h>

enum { ENTRIES_MAX = 500, NAMES_BYTES_MAX = 32 << 10, DEPTH_MAX = 20 };

static int decode(const char *text, size_t *length, char **bytes)
{
    struct base64_decode_ctx decoder;

    *bytes = xalloc(BASE64_DECODE_LENGTH(*length) + 1);
    base64_decode_init(&decoder);
    if (!base64_decode_update(&decoder, length, (uint8_t *)*bytes, *length, text) ||
        !base64_decode_final(&decoder))
        return fail("`content` is not base64; nothing was written");
    return 0;
}

static int write_box_file(const struct tool_call *call, struct answer *answer)
{
    const json_t *content = json_object_get(call->arguments, "content");
    AUTO_FREE char *decoded = NULL;
    AUTO_BOX_CALL struct box_call box = {BOX_CALL_FOR(call), .input = json_string_value(content),
                                         .input_length = json_string_length(content)};

    if (text_is(json_word(call->arguments, "encoding"), "base64") &&
        decode(box.input, &box.input_length, &decoded) < 0)
        return -1;
    box.input = decoded ?: box.input;
    if (box_call_file_op(&box, "write", NULL) < 0)
        return -1;
    answer->fields = json_pack("{sI}", "bytes", (json_int_t)box.input_length);
    strv_take(&answer->paragraphs,
              xformat("Wrote %zu byte%s.", box.input_length, plural(box.input_length)));
    return 0;
}

const struct mcp_tool write_file_tool = {
    "write_file",
    "Write a file",
    "Create a file in the sandbox, or replace its whole content. Missing folders are created. To "
    "change part of a large file, use run_command or run_code.",
    TOOL_DESTROYS | TOOL_IS_IDEMPOTENT,
    (const struct tool_field[]){{"path", PATH_FIELD_TEXT, FIELD_TEXT, true},
                                {"content", "The complete content of the file.", FIELD_BYTES, true},
                                {"encoding", "The encoding of `content`. The default is text.",
                                 FIELD_TEXT,
                                 .choices = (const char *const[]){"text", "base64", NULL}},
                                {0}},
    (const struct tool_field[]){{"bytes", "The number of bytes written.", FIELD_INTEGER, true},
                                {0}},
    write_box_file,
};

struct listing {
    struct buffer unread;
    char *folder; /* the one that is listed, as the box spells it */
    json_t *entries;
    struct strv *lines;
    size_t names_bytes;
    bool is_cut, is_garbled;
};

static void add_entry(struct listing *listing, const struct entry *entry)
{
    uint32_t mode = entry->head.mode;
    const char *type = S_ISREG(mode)   ? "file"
                       : S_ISDIR(mode) ? "directory"
                       : S_ISLNK(mode) ? "symlink"
                                       : "other";

    if (!listing->folder) /* the first entry lies directly in it */
        listing->folder = path_parent(entry->path);

    const char *name = path_within(entry->path, listing->folder) ?: entry->path;
    json_int_t size = (json_int_t)(entry->head.size & INT64_MAX);
    AUTO_FREE char *line = S_ISREG(mode)   ? xformat("%s (%lld B)", name, size)
                           : S_ISLNK(mode) ? xformat("%s -> %s", name, entry->target)
                                           : xformat("%s%s", name, S_ISDIR(mode) ? "/" : "");
    json_array_append_new(listing->entries,
                          json_pack("{so ss so* so*}", "name", json_bytes(name), "type", type,
                                    "size", S_ISREG(mode) ? json_integer(size) : NULL, "target",
                                    S_ISLNK(mode) ? json_bytes(entry->target) : NULL));
    strv_take(listing->lines, text_escape(line));
    listing->names_bytes += strlen(line);
}

static bool take_entries(void *context, const char *bytes, size_t length)
{
    struct listing *listing = context;
    struct buffer *unread = &listing->unread;
    struct entry entry;
    ssize_t used;

    buffer_add(unread, bytes, length);
    while ((used = entry_parse(buffer_span(unread).data, buffer_length(unread), &entry)) > 0) {
        if (listing->lines->count == ENTRIES_MAX || listing->names_bytes > NAMES_BYTES_MAX)
            return !(listing->is_cut = true);
        unread->start += (size_t)used;
        add_entry(listing, &entry);
    }
    return !(listing->is_garbled = used < 0);
}

static int list_box_files(const struct tool_call *call, struct answer *answer)
{
    AUTO_FREE char *depth = xformat("%.0f", argument_number(call, "depth"));
    json_auto_t *entries = json_array();
    struct listing listing = {.entries = entries, .lines = &answer->paragraphs};
    AUTO_BOX_CALL struct box_call box = {BOX_CALL_FOR(call), .take = take_entries,
                                         .context = &listing};
    int result = box_call_file_op(&box, "list", depth);

    buffer_free(&listing.unread);
    free(listing.folder);
    if (result < 0 || listing.is_garbled)
        return result < 0 ? -1 : fail("the sandbox sent a listing that cannot be read");
    answer->fields = json_pack("{sO sb}", "entries", entries, "truncated", listing.is_cut);
    if (listing.is_cut)
        strv_take(&answer->notes, xformat("the list was truncated after %zu entries; name a "
                                          "subfolder, or give a smaller depth",
                                          json_array_size(entries)));
    if (!json_array_size(entries))
        strv_add(&answer->paragraphs, "The folder is empty.");
    return 0;
}

static const struct tool_field entry_fields[] = {
    {"name", "The entry's path, relative to the listed folder.", FIELD_TEXT, true},
    {"type", NULL, FIELD_TEXT, true,
     .choices = (const char *const[]){"file", "directory", "symlink", "other", NULL}},
    {"size", "The size of a file, in bytes.", FIELD_INTEGER},
    {"target", "The target of a symlink.", FIELD_TEXT},
    {0},
};

const struct mcp_tool list_files_tool = {
    "list_files",
    "List a folder",
    "List a folder in the sandbox, sorted by name and including dotfiles, up to 500 entries. To "
    "search, use find or grep with run_command.",
    TOOL_ONLY_READS | TOOL_IS_IDEMPOTENT,
    (const struct tool_field[]){
        {"path", PATH_FIELD_TEXT " The default is the workspace.", FIELD_TEXT},
        {"depth", "How many levels of folders to list.", FIELD_INTEGER, .least = 1,
         .most = DEPTH_MAX, .default_value = 1},
        {0}},
    (const struct tool_field[]){
        {"entries", NULL, FIELD_LIST, true, .items = entry_fields},
        {"truncated", "Whether there are more entries than were listed.", FIELD_BOOLEAN, true},
        {0}},
    list_box_files,
};
