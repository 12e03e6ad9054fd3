/*
 * Whoever took the gateway over would have the run's secrets and the host's network, but no more:
 * it can read only the system's files, write none but the kept logins, start no program and open no
 * Unix socket.
 */
#include "helpers/gateway/confine.h"

#include "helpers/gateway/config.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/filter.h"
#include "lib/os/landlock.h"

#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>

static int drop_privilege(void)
{
    uid_t uid = config.uid;
    gid_t gid = config.gid;

    if (uid &&
        (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0))
        return fail_errno("cannot stop being root");
    /* The last two come after the change of user, which would undo them. */
    if (capabilities_clear() < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail_errno("cannot drop its privileges");
    return 0;
}

/* What the resolver and OpenSSL read. The first's settings are often a link into /run. */
static int limit_files(void)
{
    AUTO_FREE char *resolver = realpath("/etc/resolv.conf", NULL);
    AUTO_FREE char *its_folder = path_parent(resolver ?: "/etc/");
    const char *const paths[] = {"/etc", "/usr", "/lib", "/lib64", text_after(its_folder, "/run/") ? its_folder : resolver ?: "/etc"};
    struct landlock rules;

    if (landlock_begin(&rules) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(paths); i++) {
        AUTO_FD int fd = open(paths[i], O_PATH | O_CLOEXEC);

        if (fd >= 0 && landlock_allow(&rules, fd, LANDLOCK_READ) < 0)
            return fail_errno("cannot keep the right to read %s", paths[i]);
    }
    return landlock_enforce(&rules);
}

int confine_gateway(void)
{
    return drop_privilege() < 0 || limit_files() < 0 ? -1 : filter_load(FILTER_GATEWAY);
}
