#include "boundary/container/refusal.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/mount_table.h"

#include <errno.h>
#include <unistd.h>

#define OR_PROCESS "; or use the weaker `--boundary process`, which does not need user namespaces"
#define APPARMOR_LABEL "proc/self/attr/apparmor/current"
#define UBUNTUS_SETTING "proc/sys/kernel/apparmor_restrict_unprivileged_userns"

enum { FILE_MAX = 1 << 20 };
enum obstacle { SECCOMP, APPARMOR, MASKED_PROC, OBSTACLE_COUNT };
enum place { POD, DOCKER, PODMAN, ELSEWHERE };

static const struct {
    const char *opening, *remedies[OBSTACLE_COUNT], *closing;
} places[] = {
    [POD] = {"motte runs in a Kubernetes pod, which needs ",
             {"a `seccompProfile` that allows namespaces and mounts",
              "an `appArmorProfile` that allows user namespaces and mounts",
              "`procMount: Unmasked` with `hostUsers: false`"},
             "; motte's Helm chart sets that up"},
    [DOCKER] = {"motte runs in Docker; start the container with ",
                {"`--security-opt seccomp=unconfined`", "`--security-opt apparmor=unconfined`",
                 "`--security-opt systempaths=unconfined`"},
                ""},
    [PODMAN] = {"motte runs in Podman; start the container with ",
                {"`--security-opt seccomp=unconfined`", "`--security-opt apparmor=unconfined`",
                 "`--security-opt unmask=ALL`"},
                ""},
    [ELSEWHERE] = {"to make user namespaces and mounts, motte needs ",
                   {"a seccomp filter that allows them (systemd: no RestrictNamespaces= or "
                    "SystemCallFilter=)",
                    "an AppArmor profile that allows them",
                    "a /proc with no part covered (systemd: no ProtectKernelTunables= or "
                    "ProtectKernelLogs=)"},
                   ""},
};

static char *read_or_empty(int root, const char *path)
{
    char *text;

    return read_file(root, path, FILE_MAX, &text, NULL) < 0 ? xstrdup("") : text;
}

static bool holds(int root, const char *path, const char *value)
{
    AUTO_FREE char *text = read_or_empty(root, path);

    return text_after(text, value);
}

/* A pod may have neither variables nor a token of Kubernetes, but the kubelet writes its hosts. */
static enum place find_place(int root)
{
    if (holds(root, "etc/hosts", "# Kubernetes-managed") ||
        faccessat(root, "var/run/secrets/kubernetes.io", F_OK, 0) == 0)
        return POD;
    if (faccessat(root, "run/.containerenv", F_OK, 0) == 0)
        return PODMAN;
    return faccessat(root, ".dockerenv", F_OK, 0) == 0 ? DOCKER : ELSEWHERE;
}

/* The name of the profile that is enforced on this process, or NULL. */
static char *apparmor_profile(int root)
{
    AUTO_FREE char *label = read_or_empty(root, APPARMOR_LABEL);
    const char *mode = strstr(label, " (enforce)");

    return mode ? xstrndup(label, (size_t)(mode - label)) : NULL;
}

/* As Ubuntu does for a program that has no profile. */
static bool is_restricted_by_apparmor(int root)
{
    AUTO_FREE char *label = read_or_empty(root, APPARMOR_LABEL);

    return holds(root, UBUNTUS_SETTING, "1\n") && !strstr(label, " (");
}

/* The kernel mounts a new /proc only where one is in full view. Empty folders may be covered. */
static bool has_masked_proc(int root)
{
    AUTO_STRV struct strv points = {0};

    mount_table_read(root, "proc/self/mountinfo", NULL, &points, NULL);
    STRV_FOREACH (point, &points)
        if (text_after(point, "/proc/") && !text_is(point, "/proc/sys/fs/binfmt_misc") &&
            !text_is(point, "/proc/fs/nfsd"))
            return true;
    return false;
}

/* A setting of the kernel that forbids user namespaces, and how to change it; or NULL. */
static const char *forbidding_setting(int root, enum place place)
{
    if (place == ELSEWHERE && is_restricted_by_apparmor(root))
        return "AppArmor restricts user namespaces here; allow them for motte alone with `sudo "
               "cp " MOTTE_DATA_DIR "/apparmor/motte /etc/apparmor.d/ && sudo apparmor_parser -r "
               "/etc/apparmor.d/motte`";
    if (holds(root, "proc/sys/user/max_user_namespaces", "0\n"))
        return "user namespaces are disabled; enable them with `sudo sysctl "
               "user.max_user_namespaces=16384`";
    if (holds(root, "proc/sys/kernel/unprivileged_userns_clone", "0\n"))
        return "user namespaces are restricted to root; allow them with `sudo sysctl "
               "kernel.unprivileged_userns_clone=1`";
    return NULL;
}

/* A filter or a profile cannot be asked what it allows, so each that is there is named. */
static void list_remedies(int root, enum place place, int reason, struct strv *list)
{
    const char *const *remedies = places[place].remedies;
    AUTO_FREE char *status = read_or_empty(root, "proc/self/status");
    AUTO_FREE char *profile = apparmor_profile(root);

    if (reason != EACCES && strstr(status, "\nSeccomp:\t2"))
        strv_add(list, remedies[SECCOMP]);
    if (profile && reason != ENOSYS)
        strv_take(list,
                  xformat("%s (AppArmor now confines it as `%s`)", remedies[APPARMOR], profile));
    else if (is_restricted_by_apparmor(root) && reason != ENOSYS)
        strv_add(list,
                 place == POD ? remedies[APPARMOR] : "an AppArmor profile that has `userns,`");
    if ((reason == EPERM || list->count) && has_masked_proc(root))
        strv_add(list, remedies[MASKED_PROC]);
}

char *refusal_remedy(int root, int reason)
{
    if (reason != EPERM && reason != EACCES && reason != ENOSYS && reason != ENOSPC)
        return NULL;

    enum place place = find_place(root);
    const char *setting = reason == ENOSYS ? NULL : forbidding_setting(root, place);
    if (setting)
        return xformat("%s%s" OR_PROCESS, setting, place == ELSEWHERE ? "" : " on the host");
    if (reason == ENOSPC)
        return xstrdup("there are too many namespaces; see the limits in /proc/sys/user");

    AUTO_STRV struct strv remedies = {0};
    list_remedies(root, place, reason, &remedies);
    if (!remedies.count && reason != EPERM)
        return NULL;
    if (!remedies.count)
        return xstrdup("if motte runs inside another sandbox, that one must allow user namespaces "
                       "and a new /proc" OR_PROCESS);

    AUTO_FREE char *all = strv_join(&remedies, " and ");
    return xformat("%s%s%s" OR_PROCESS, places[place].opening, all, places[place].closing);
}
