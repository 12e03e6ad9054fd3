#include "lib/os/mount_table.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"

enum { MOUNT_TABLE_MAX = 64 << 20, DEVICE_FIELD = 2, MOUNT_POINT_FIELD = 4 };

/* The table writes a space, a tab, a newline and a backslash as three octal digits. */
static char *unescape(const char *field)
{
    char *path = xstrdup(field), *end = path;

    for (; *field; field++)
        if (*field == '\\' && strspn(field + 1, "01234567") >= 3) {
            *end++ = (char)((field[1] - '0') << 6 | (field[2] - '0') << 3 | (field[3] - '0'));
            field += 3;
        } else
            *end++ = *field;
    *end = '\0';
    return path;
}

int mount_table_read(int dir, const char *path, const char *type, struct strv *points,
                     struct strv *devices)
{
    AUTO_FREE char *table = NULL, *wanted = type ? xformat(" - %s ", type) : NULL;
    AUTO_STRV struct strv lines = {0};

    if (read_file(dir, path, MOUNT_TABLE_MAX, &table, NULL) < 0)
        return -1;
    strv_split(&lines, table, "\n");
    STRV_FOREACH (line, &lines) {
        AUTO_STRV struct strv fields = {0};

        if (!wanted || strstr(line, wanted))
            strv_split(&fields, line, " ");
        if (fields.count <= MOUNT_POINT_FIELD)
            continue;
        strv_take(points, unescape(fields.items[MOUNT_POINT_FIELD]));
        if (devices)
            strv_add(devices, fields.items[DEVICE_FIELD]);
    }
    return 0;
}
