#include "helpers/data/rows.h"

#include "helpers/data/fault.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"

#include <sys/param.h>

void put_quoted(struct buffer *out, const char *bytes, size_t length)
{
    buffer_add_text(out, "\"");
    for (const char *quote; (quote = memchr(bytes, '"', length)); bytes = quote + 1) {
        buffer_add(out, bytes, (size_t)(quote - bytes));
        buffer_add_text(out, "\"\"");
        length -= (size_t)(quote + 1 - bytes);
    }
    buffer_add(out, bytes, length);
    buffer_add_text(out, "\"");
}

/* Passes up to `most` of the bytes in `set`, and tells how many. */
static size_t skip_set(const char **at, const char *end, const char *set, size_t most)
{
    size_t count = 0;

    for (; count < most && *at < end && **at && strchr(set, **at); ++*at)
        count++;
    return count;
}

bool is_number(const char *bytes, size_t length)
{
    static const char digits[] = "0123456789";
    const char *end = bytes + length;

    skip_set(&bytes, end, "-", 1);
    if ((!skip_set(&bytes, end, "0", 1) && !skip_set(&bytes, end, digits, length)) ||
        (skip_set(&bytes, end, ".", 1) && !skip_set(&bytes, end, digits, length)))
        return false;
    if (!skip_set(&bytes, end, "eE", 1))
        return bytes == end;
    skip_set(&bytes, end, "+-", 1);
    return skip_set(&bytes, end, digits, length) && bytes == end;
}

static bool is_utf8(const char *bytes, size_t length)
{
    uint32_t code;

    for (size_t at = 0, size; at < length; at += size)
        if (!(size = text_decode(bytes + at, length - at, &code)))
            return false;
    return true;
}

static int put_piece(const char *bytes, size_t length, void *out)
{
    buffer_add(out, bytes, length);
    return 0;
}

static void put_json(struct buffer *out, json_t *value)
{
    json_dump_callback(allocated(value), put_piece, out, JSON_ENCODE_ANY);
    json_decref(value);
}

static void put_json_cell(struct buffer *out, enum cell_kind kind, const char *bytes, size_t length)
{
    if (kind == CELL_NULL)
        buffer_add_text(out, "null");
    else if (kind == CELL_TEXT)
        put_json(out, json_stringn_nocheck(bytes, length));
    else if (kind == CELL_BLOB) {
        buffer_add_text(out, "{\"base64\":\"");
        buffer_add_base64(out, bytes, length);
        buffer_add_text(out, "\"}");
    } else
        buffer_add(out, bytes, length);
}

/* Empty text is quoted to tell it from NULL, and a first # to tell it from the note of a cut. */
static void put_csv_cell(struct buffer *out, enum cell_kind kind, const char *bytes, size_t length)
{
    bool is_plain = kind == CELL_NULL || (length && *bytes != '#');

    if (kind == CELL_BLOB) {
        buffer_add_text(out, "\\x");
        for (size_t i = 0; i < length; i++) {
            buffer_add_number(out, (unsigned char)bytes[i] >> 4, 16);
            buffer_add_number(out, (unsigned char)bytes[i] & 0xfU, 16);
        }
        return;
    }
    for (size_t i = 0; i < length && is_plain; i++)
        is_plain = !strchr(",\"\r\n", bytes[i]);
    if (is_plain)
        buffer_add(out, bytes, length);
    else
        put_quoted(out, bytes, length);
}

uint64_t rows_begin(struct rows *rows)
{
    const struct query *query = rows->query;

    buffer_add_text(&rows->out, query->as_csv ? "" : "{\"columns\":[");
    for (size_t i = 0; i < query->names.count; i++) {
        const char *name = query->names.items[i];

        buffer_add_text(&rows->out, i ? "," : "");
        if (query->as_csv)
            put_csv_cell(&rows->out, CELL_TEXT, name, strlen(name));
        else
            put_json(&rows->out, json_bytes(name));
    }
    buffer_add_text(&rows->out, query->as_csv ? "\n" : "],\"rows\":[");
    rows->whole_bytes = buffer_length(&rows->out);
    return MIN(query->limit, rows->max_rows) + 1;
}

static void cut(struct rows *rows, const char *key)
{
    rows->has_more = true;
    rows->cut_by = key;
    rows->out.end = rows->whole_bytes;
}

static void put_cell(struct rows *rows, enum cell_kind kind, const char *bytes, size_t length)
{
    const struct query *query = rows->query;
    bool is_last = rows->cell + 1 == query->names.count;

    if (kind == CELL_NUMBER && (query->numbers_as_text || !is_number(bytes, length)))
        kind = CELL_TEXT;
    if (kind != CELL_BLOB && !is_utf8(bytes, length))
        kind = CELL_BLOB;
    if (query->as_csv) {
        /* Most readers skip an empty line, and the row with it. */
        put_csv_cell(&rows->out, kind == CELL_NULL && is_last && !rows->cell ? CELL_TEXT : kind,
                     bytes, length);
        buffer_add_text(&rows->out, is_last ? "\n" : ",");
        return;
    }
    buffer_add_text(&rows->out, rows->cell ? "," : rows->count ? ",\n{" : "\n{");
    put_json(&rows->out, json_bytes(query->names.items[rows->cell]));
    buffer_add_text(&rows->out, ":");
    put_json_cell(&rows->out, kind, bytes, length);
    buffer_add_text(&rows->out, is_last ? "}" : "");
}

void rows_add(struct rows *rows, enum cell_kind kind, const char *bytes, size_t length)
{
    if (rows->has_more)
        return;
    if (rows->count == MIN(rows->query->limit, rows->max_rows)) {
        cut(rows, rows->count == rows->query->limit ? NULL : "max_rows");
        return;
    }
    if (length <= rows->max_bytes)
        put_cell(rows, kind, bytes ?: "", length);
    if (length > rows->max_bytes || buffer_length(&rows->out) > rows->max_bytes)
        cut(rows, "max_result_mb");
    else if (++rows->cell == rows->query->names.count) {
        rows->cell = 0;
        rows->count++;
        rows->whole_bytes = buffer_length(&rows->out);
    }
}

int rows_end(struct rows *rows)
{
    AUTO_FREE char *next = xformat("%ju", (uintmax_t)(rows->query->offset + rows->count));
    struct buffer *out = &rows->out;

    if (rows->cut_by && !rows->count)
        return refuse(FAULT_TOO_LARGE,
                      "a single row is larger than the result limit of %s; select fewer columns",
                      text_size(rows->max_bytes).text);
    if (rows->query->as_csv) {
        if (rows->cut_by)
            buffer_add_text(out, "# truncated by ", rows->cut_by, "; go on with offset=", next,
                            "\n");
        return 0;
    }
    buffer_add_text(out, "\n],\"truncated\":", rows->cut_by ? "true" : "false");
    if (rows->cut_by)
        buffer_add_text(out, ",\"truncated_by\":\"", rows->cut_by, "\"");
    buffer_add_text(out, ",\"next_offset\":", rows->has_more ? next : "null", "}\n");
    return 0;
}
