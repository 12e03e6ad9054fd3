/* `filesystem.etc`: settings for programs that take them from no variable. */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "policy/types.h"

enum { ETC_TEXT_MAX = 4096 };

/* In a folder, so that it is none of the files that motte writes there itself. */
static int check_name(const char *name)
{
    const char *slash = strchr(name, '/');

    if (!slash)
        return fail("'%.64s' is in no folder; write one like tool/config.toml", name);

    AUTO_FREE char *folder = xstrndup(name, (size_t)(slash - name));
    return check_label("a folder in etc", folder) < 0 ? -1
                                                      : check_label("a file in etc", slash + 1);
}

static int set_etc(const struct setting *setting)
{
    struct strv *files = field_of(setting);
    AUTO_FREE char *start = xformat("%s=", setting->name);
    AUTO_FREE char *file = xformat("%s%s", start, setting->text);

    if (check_name(setting->name) < 0)
        return -1;
    if (strlen(setting->text) > ETC_TEXT_MAX)
        return fail("a file in etc holds at most %d bytes; grant a longer one with `read`",
                    ETC_TEXT_MAX);
    for (size_t i = 0; i < files->count; i++)
        if (text_after(files->items[i], start)) {
            free(files->items[i]);
            files->items[i] = take(&file);
            return 0;
        }
    return add_item(setting, file);
}

static json_t *describe_etc(const struct key *key, const void *field)
{
    return ((const struct strv *)field)->count ? variables_type.describe(key, field) : NULL;
}

// clang-format off
const struct type etc_type = {SHAPE_TABLE, set_etc, describe_etc,
    SCHEMA({"type": ["object", "null"],
            "propertyNames": {"pattern": "^[A-Za-z0-9_][A-Za-z0-9._-]{0,63}/[A-Za-z0-9_][A-Za-z0-9._-]{0,63}$"},
            "additionalProperties": {"type": ["string", "number", "boolean"]}}),
    .release = release_list};
// clang-format on
