#include "box/sudo_files.h"

#include "image/lookup.h"
#include "lib/base/path.h"
#include "lib/proto/init.h"

/* A login shell sets its own PATH, on which /usr/local/bin comes before /usr/bin. */
static const char *const programs[] = {
    "/usr/bin/sudo",
    "/usr/local/bin/sudo",
    "/usr/local/bin/su",
    "/usr/local/bin/runuser",
};

/* A Dockerfile may well copy all of /usr/local/bin, or change its modes. */
static const char *const programs_in_builds[] = {"/usr/bin/sudo", "/bin/su", "/sbin/runuser"};

/* It refuses to remove a home that is not the user's, and each file seems to be root's. */
static const char userdel_script[] = "#!/bin/sh\nexec /usr/sbin/userdel -f \"$@\"\n";

/*
 * apt checks that it has become its sandbox user, which it cannot, and in gVisor it cannot give
 * dpkg a terminal. The scripts of packages get a PATH of their own, and should find motte's su too.
 */
static const char apt_settings[] = "APT::Sandbox::User \"root\";\n"
                                   "DPkg::Use-Pty \"false\";\n"
                                   "DPkg::Path \"" GUEST_BIN ":/usr/sbin:/usr/bin:/sbin:/bin\";\n";

static bool image_has(const struct mount_plan *mounts, const char *path)
{
    AUTO_FREE char *found = image_find_file(mounts->image, path);

    return found;
}

static void replace_program(struct mount_plan *mounts, const char *program)
{
    AUTO_FREE char *folder = path_parent(program), *real = image_find_folder(mounts->image, folder);
    AUTO_FREE char *path = path_join(real ?: folder, path_name(program));

    mount_plan_add(mounts, MOUNT_LINK, path, GUEST_PATH)->replaces = true;
}

void sudo_files_add(struct mount_plan *mounts)
{
    mount_plan_add(mounts, MOUNT_LINK, GUEST_BIN "/sudo", GUEST_PATH);
    if (!mounts->has_sudo || !mounts->image)
        return;
    mount_plan_add(mounts, MOUNT_LINK, GUEST_BIN "/su", GUEST_PATH);
    mount_plan_add(mounts, MOUNT_LINK, GUEST_BIN "/runuser", GUEST_PATH);
    for (size_t i = 0; !mounts->is_build_step && i < COUNT(programs); i++)
        replace_program(mounts, programs[i]);
    for (size_t i = 0; mounts->is_build_step && i < COUNT(programs_in_builds); i++)
        if (image_has(mounts, programs_in_builds[i]))
            replace_program(mounts, programs_in_builds[i]);
    if (image_has(mounts, "/usr/sbin/userdel") && !image_has(mounts, "/usr/local/sbin/userdel"))
        mount_plan_add(mounts, MOUNT_TEXT, "/usr/local/sbin/userdel", userdel_script)->is_script =
            true;
    if (image_has(mounts, "/usr/bin/apt-get"))
        mount_plan_add(mounts, MOUNT_TEXT, "/etc/apt/apt.conf.d/00motte", apt_settings);
    /* An image that is being built keeps the real sudo, which a later box hides again. */
    if (!mounts->is_build_step && image_has(mounts, "/usr/bin/dpkg"))
        mount_plan_add(mounts, MOUNT_TEXT, "/etc/dpkg/dpkg.cfg.d/motte",
                       "path-exclude=/usr/bin/sudo\n");
}
