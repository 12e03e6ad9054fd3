#include "workspace/apply/attributes.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/node.h"

#include <linux/limits.h>
#include <nettle/base16.h>
#include <sys/xattr.h>

static const char acl[] = "system.posix_acl_access";

/* These three are dropped, because they certify the old content or give it rights. */
static bool is_carried(const char *name)
{
    return !text_is(name, "security.capability") && !text_is(name, "security.ima") &&
           !text_is(name, "security.evm");
}

static json_t *read_extended(const char *path)
{
    static char names[XATTR_LIST_MAX];
    static uint8_t value[XATTR_SIZE_MAX];
    ssize_t length = llistxattr(path, names, sizeof names);
    json_t *list = length > 0 ? json_array() : NULL;

    for (const char *name = names; list && name < names + length; name += strlen(name) + 1) {
        ssize_t size = is_carried(name) ? lgetxattr(path, name, value, sizeof value) : -1;
        AUTO_FREE char *hex = size < 0 ? NULL : xalloc(BASE16_ENCODE_LENGTH((size_t)size) + 1);

        if (hex) {
            base16_encode_update(hex, (size_t)size, value);
            json_array_append_new(list, json_pack("[os]", json_bytes(name), hex));
        }
    }
    return list;
}

json_t *attributes_read(int dir, const char *name)
{
    AUTO_FREE char *path = path_join(fd_path(dir).text, name);
    struct stat status;

    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return NULL;
    return json_pack("{sI sI sI so*}", "uid", (json_int_t)status.st_uid, "gid",
                     (json_int_t)status.st_gid, "time_ns", (json_int_t)file_time_of(&status),
                     "extended", read_extended(path));
}

int64_t attributes_time(const json_t *attributes)
{
    return json_integer_value(json_object_get(attributes, "time_ns"));
}

/* Labels that only an administrator may set are skipped. Without its ACL, a file is more open. */
static int write_extended(int fd, const json_t *pair)
{
    AUTO_FREE char *name = json_to_bytes(json_array_get(pair, 0));
    const char *hex = json_string_value(json_array_get(pair, 1)) ?: "";
    AUTO_FREE uint8_t *value = xalloc(BASE16_DECODE_LENGTH(strlen(hex)) + 1);
    struct base16_decode_ctx decoder;
    size_t size = 0;

    base16_decode_init(&decoder);
    if (!name || !base16_decode_update(&decoder, &size, value, strlen(hex), hex) ||
        fsetxattr(fd, name, value, size, 0) == 0)
        return 0;
    return text_after(name, "user.") || text_after(name, "system.") ? -1 : 0;
}

static int set_owner(int dir, const char *name, const json_t *attributes)
{
    struct stat like;

    if (attributes) {
        like.st_uid = (uid_t)json_integer_value(json_object_get(attributes, "uid"));
        like.st_gid = (gid_t)json_integer_value(json_object_get(attributes, "gid"));
    } else if (geteuid() != 0 || fstat(dir, &like) < 0)
        return 0;
    if (fchownat(dir, name, like.st_uid, like.st_gid, AT_SYMLINK_NOFOLLOW) == 0 ||
        (errno == EPERM && fchownat(dir, name, (uid_t)-1, like.st_gid, AT_SYMLINK_NOFOLLOW) == 0))
        return 0;
    return errno == EPERM || errno == EINVAL ? 0 : -1; /* others can at most keep a file's group */
}

int attributes_write(int dir, const char *name, int fd, const json_t *attributes)
{
    const json_t *extended = json_object_get(attributes, "extended");

    if (set_owner(dir, name, attributes) < 0)
        return -1;
    if (fd < 0 || !attributes)
        return 0;
    fremovexattr(fd, acl); /* one that it inherited from its folder */
    /* The ACL comes last, since it may take away the right to set the others. */
    for (int is_last = 0; is_last <= 1; is_last++)
        for (size_t i = 0; i < json_array_size(extended); i++) {
            const json_t *pair = json_array_get(extended, i);

            if (text_is(json_string_value(json_array_get(pair, 0)) ?: "", acl) == is_last &&
                write_extended(fd, pair) < 0)
                return -1;
        }
    return 0;
}
