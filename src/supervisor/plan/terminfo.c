#include "supervisor/plan/terminfo.h"

#include "boundary/boundary.h"
#include "image/lookup.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "policy/installed.h"
#include "workspace/hide.h"

#define TERMINFO_PATH "/.motte/terminfo"
#define SYSTEM_FOLDERS "/etc/terminfo:/lib/terminfo:/usr/share/terminfo:/usr/lib/terminfo"

/* The path of the entry below a folder, such as x/xterm; or NULL. */
static char *entry_name(void)
{
    const char *name = getenv("TERM") ?: "";

    return *name && *name != '.' && !strchr(name, '/') ? xformat("%c/%s", *name, name) : NULL;
}

static char *find_in(const char *list, const char *entry, const struct image *image)
{
    AUTO_STRV struct strv folders = {0};

    strv_split(&folders, list, ":");
    STRV_FOREACH (folder, &folders) {
        AUTO_FREE char *path = path_join(folder, entry);
        AUTO_FREE char *in_image = image ? image_find_file(image, path) : NULL;

        if (image ? in_image != NULL : *path == '/' && access(path, R_OK) == 0)
            return take(&path);
    }
    return NULL;
}

/* In the order of ncurses. */
static char *find_entry(const char *entry, const struct image *image)
{
    AUTO_FREE char *own = xformat("%s:%s/.terminfo:%s", getenv("TERMINFO") ?: "", user_home(),
                                  getenv("TERMINFO_DIRS") ?: "");
    char *path = find_in(own, entry, NULL);

    if (path || !image)
        return path;

    AUTO_FREE char *images = find_in(SYSTEM_FOLDERS, entry, image);
    return images ? NULL : find_in(SYSTEM_FOLDERS, entry, NULL);
}

/* By the two magic numbers of term(5), so that no other file gets into a box this way. */
static bool is_compiled_entry(const char *path)
{
    char magic[2];
    AUTO_FD int fd = open_if_regular(path);

    return fd >= 0 && read(fd, magic, sizeof magic) == sizeof magic &&
           (memcmp(magic, "\x1a\x01", sizeof magic) == 0 ||
            memcmp(magic, "\x1e\x02", sizeof magic) == 0);
}

static bool may_show(const struct policy *policy, const char *workspace, const char *path,
                     const char *real)
{
    AUTO_STRV struct strv untrusted = {0};

    installed_list_foreign(policy, workspace, &untrusted);
    return (text_is(path, real) ? !path_within_any(real, &untrusted)
                                : installed_is_trusted(path, &untrusted)) &&
           is_compiled_entry(real) && !hide_covers(policy, workspace, path);
}

void terminfo_plan(const struct policy *policy, const char *workspace, struct mount_plan *mounts)
{
    const struct boundary_caps *caps = caps_of(policy);
    AUTO_FREE char *entry = caps->runs == RUNS_PROGRAMS ? entry_name() : NULL;
    AUTO_FREE char *path = entry ? find_entry(entry, mounts->image) : NULL;
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;

    if (!real || !may_show(policy, workspace, path, real))
        return;

    AUTO_FREE char *place = path_join(TERMINFO_PATH, entry);
    boundary_add_own(mounts, caps->has_namespaces ? place : real, real);
    if (!caps->has_namespaces)
        mount_plan_add(mounts, MOUNT_LINK, place, real);
}

const char *terminfo_folder(const struct mount_plan *mounts)
{
    FOREACH (mount, mounts)
        if (path_within(mount->path, TERMINFO_PATH))
            return TERMINFO_PATH;
    return NULL;
}
