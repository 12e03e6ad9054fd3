#include "lib/base/json.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"

#include <sys/param.h>

enum { RAW_BYTE_BASE = 0xef00, STORED_MAX = 1 << 30 };

static bool stands_for_byte(uint32_t code)
{
    return code >= RAW_BYTE_BASE + 0x80 && code <= RAW_BYTE_BASE + 0xff;
}

json_t *json_bytes(const char *bytes)
{
    size_t length = strlen(bytes);
    AUTO_FREE char *text = xalloc(3 * length + 1);
    char *end = text;

    for (size_t at = 0; at < length;) {
        uint32_t code;
        size_t size = text_decode(bytes + at, length - at, &code);

        if (size && !stands_for_byte(code)) {
            end = mempcpy(end, bytes + at, size);
            at += size;
            continue;
        }
        code = RAW_BYTE_BASE + (unsigned char)bytes[at++];
        *end++ = (char)(0xe0 | code >> 12);
        *end++ = (char)(0x80 | (code >> 6 & 0x3f));
        *end++ = (char)(0x80 | (code & 0x3f));
    }
    return allocated(json_stringn_nocheck(text, (size_t)(end - text)));
}

json_t *json_bytes_list(char *const list[])
{
    json_t *array = allocated(json_array());

    for (; list && *list; list++)
        json_array_append_new(array, json_bytes(*list));
    return array;
}

char *json_to_bytes(const json_t *value)
{
    const char *text = json_string_value(value);

    if (!text)
        return NULL;

    size_t length = strlen(text);
    char *bytes = xalloc(length + 1), *end = bytes;
    for (size_t at = 0, size = 1; at < length && size; at += size) {
        uint32_t code = 0;

        size = text_decode(text + at, length - at, &code);
        if (stands_for_byte(code))
            *end++ = (char)(code - RAW_BYTE_BASE);
        else
            end = mempcpy(end, text + at, size);
    }
    return bytes;
}

void json_to_strv(const json_t *array, struct strv *list)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_is_string(json_array_get(array, i)))
            strv_take(list, json_to_bytes(json_array_get(array, i)));
}

const char *json_word(const json_t *object, const char *key)
{
    const char *word = json_string_value(json_object_get(object, key));

    return word ? word : "";
}

int json_read_at(int dir, const char *name, int version, json_t **document)
{
    AUTO_FREE char *text = NULL;
    size_t length;
    json_error_t error;

    if (read_file(dir, name, STORED_MAX, &text, &length) < 0)
        return fail_errno("cannot read %s", name);

    json_auto_t *parsed = json_loadb(text, length, 0, &error);
    json_int_t found = json_integer_value(json_object_get(parsed, "version"));
    errno = EBADMSG;
    if (found < 1)
        return fail("%s is damaged: %s", name, parsed ? "it has no version" : error.text);
    if (found > version)
        return fail("%s has format version %lld, from a newer motte; upgrade to open it", name,
                    found);
    *document = json_incref(parsed);
    return 0;
}

int json_write_at(int dir, const char *name, const json_t *document)
{
    AUTO_FREE char *text = allocated(json_dumps(document, JSON_COMPACT));

    if (replace_file(dir, name, text, strlen(text)) < 0)
        return fail_errno("cannot write %s", name);
    return 0;
}

int json_file(const json_t *document)
{
    AUTO_FREE char *text = allocated(json_dumps(document, JSON_COMPACT));

    return memory_file(text, strlen(text));
}

json_t *json_from_file(int fd, size_t limit)
{
    AUTO_FD int file = fd;
    AUTO_FREE char *text = NULL;
    struct stat status;

    /* Its sender may not be trusted, and a pipe or a socket could keep this process waiting. */
    if (fstat(file, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;
    return read_all(file, limit, &text, NULL) < 0 ? NULL : json_loads(text, 0, NULL);
}

void json_print(FILE *out, const json_t *document)
{
    json_dumpf(document, out, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    fputc('\n', out);
}

json_t *json_excerpt(const char *bytes, size_t length, size_t most, const char *keep)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = allocated(open_memstream(&text, &size));

    text_print(out, bytes, MIN(length, most), keep);
    if (length > most)
        fprintf(out, " ... (%s more)", text_size(length - most).text);
    fclose(out);
    return json_bytes(text);
}
