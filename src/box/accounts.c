#include "box/accounts.h"

#include "image/lookup.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

enum { ACCOUNTS_MAX = 1 << 20 };

static const char *id_field(const char *line)
{
    const char *second = strchr(line, ':'), *third = second ? strchr(second + 1, ':') : NULL;

    return third ? third + 1 : "";
}

static bool same_field(const char *left, const char *right)
{
    return strncmp(left, right, strcspn(left, ":") + 1) == 0;
}

char *accounts_merge(const char *own, const char *others, bool drops_id)
{
    AUTO_STRV struct strv lines = {0}, kept = {0};

    strv_add(&kept, own);
    strv_split(&lines, text_after(others, "\xef\xbb\xbf") ?: others, "\r\n");
    STRV_FOREACH (line, &lines)
        if (!same_field(own, line) && !(drops_id && same_field(id_field(own), id_field(line))))
            strv_add(&kept, line);
    strv_add(&kept, "");
    return strv_join(&kept, "\n");
}

char *accounts_home(const struct image *image, const char *user)
{
    enum { FIELDS_BEFORE_HOME = 5 };
    AUTO_FREE char *wanted = xformat("%.*s:", (int)strcspn(user, ":"), user), *text = NULL;
    AUTO_STRV struct strv lines = {0};

    if (text_is(wanted, ":") || text_is(wanted, "0:") || text_is(wanted, "root:"))
        return xstrdup("/root");
    if (image_read_file(image, "/etc/passwd", ACCOUNTS_MAX, &text) == 0)
        strv_split(&lines, text, "\r\n");
    STRV_FOREACH (line, &lines) {
        const char *home =
            same_field(wanted, line) || same_field(wanted, id_field(line)) ? line : NULL;

        for (int i = 0; home && i < FIELDS_BEFORE_HOME; i++)
            home = strchr(home, ':') ? strchr(home, ':') + 1 : NULL;
        if (home)
            return xstrndup(home, strcspn(home, ":"));
    }
    return NULL;
}

static int add_file(struct mount_plan *mounts, const char *path, const char *own,
                    const char *otherwise, bool drops_id)
{
    AUTO_FREE char *of_image = NULL;

    if (mounts->image && image_read_file(mounts->image, path, ACCOUNTS_MAX, &of_image) < 0 &&
        errno == EFBIG)
        return fail("the image's %s is larger than %s", path, text_size(ACCOUNTS_MAX).text);

    AUTO_FREE char *text = accounts_merge(own, of_image ?: otherwise, drops_id);
    mount_plan_add(mounts, MOUNT_TEXT, path, text);
    return 0;
}

/* An image's group keeps its name even if the user has its number: dpkg may know files by it. */
int accounts_add(struct mount_plan *mounts, const struct identity *user, const char *home)
{
    AUTO_FREE char *account = xformat("%s:x:%u:%u::%s:/bin/sh", user->name, user->uid, user->gid,
                                      strpbrk(home, ":\n") ? "/" : home);
    AUTO_FREE char *group = xformat("%s:x:%u:", user->name, user->gid);

    if (add_file(mounts, "/etc/passwd", account,
                 "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false",
                 true) < 0)
        return -1;
    return add_file(mounts, "/etc/group", group, "root:x:0:\nnogroup:x:65534:", false);
}
