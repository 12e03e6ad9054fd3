/* The type of `filesystem.image`, whose value is either a path or the name of an image. */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/proto/image_name.h"
#include "policy/types.h"

#include <fcntl.h>

static bool exists_in(const char *folder, const char *text, size_t length, const char *beneath)
{
    AUTO_FREE char *path = xformat("%s/%.*s%s", folder, (int)length, text, beneath);

    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* A mistyped path must not be sent to a registry, where anyone may have taken that name. */
static bool is_image_path(const char *folder, const char *text)
{
    static const char *const endings[] = {".tar", ".tgz", ".txz", ".tbz2", ".gz",  ".bz2",  ".xz",
                                          ".zst", ".oci", ".img", ".raw",  ".iso", ".qcow2"};
    size_t untagged = strcspn(text, ":"), first = strcspn(text, "/");

    for (size_t i = 0; i < COUNT(endings); i++)
        if (untagged >= strlen(endings[i]) &&
            text_after(text + untagged - strlen(endings[i]), endings[i]))
            return true;
    if (strchr("./~", *text) || text[strlen(text) - 1] == '/')
        return true;
    return folder && (exists_in(folder, text, strlen(text), "") ||
                      exists_in(folder, text, untagged, "/oci-layout") ||
                      (text[first] && exists_in(folder, text, first, "/")));
}

/* Many projects have a folder called app, debian or python. */
static bool is_other_folder(const char *folder, const char *text)
{
    static const char *const signs[] = {"/bin", "/usr", "/oci-layout", "/manifest.json"};

    for (size_t i = 0; i < COUNT(signs); i++)
        if (exists_in(folder, text, strlen(text), signs[i]))
            return false;
    return exists_in(folder, text, strlen(text), "/");
}

static int set_image(const struct setting *setting)
{
    AUTO_IMAGE_NAME struct image_name name = {0};
    char **image = field_of(setting);
    bool is_digest = is_image_digest(setting->text);
    bool is_name = image_name_parse(setting->text, &name) == 0;

    if (is_name && setting->folder && !strchr(setting->text, '/') &&
        is_other_folder(setting->folder, setting->text))
        return fail("%s is a folder here, but does not look like a root file system; write %s for "
                    "the image of that name, or ./%s for the folder",
                    setting->text, name.whole, setting->text);
    /* No file, which a repository may have brought, can stand in for a pinned image. */
    if (!is_digest && !name.digest && is_image_path(setting->folder, setting->text))
        return file_type.set(setting);
    if (!is_digest && !is_name)
        return fail_context("there is no such file or folder");
    free(*image);
    *image = xstrdup(name.whole ?: setting->text);
    return 0;
}

// clang-format off
const struct type image_type = {SHAPE_TEXT, set_image, describe_text,
    SCHEMA({"type": "string", "minLength": 1}), .release = release_text};
// clang-format on
