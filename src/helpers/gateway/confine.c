/*
 * An attacker who took over the gateway would have the run's secrets and the host's network, but no
 * more: it can read only the system's files, write none but the kept logins, start no program and
 * open no Unix socket.
 */
#include "helpers/gateway/confine.h"

#include "helpers/gateway/config.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/confine.h"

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
        return fail_errno("cannot drop root privileges");
    /* This comes after the change of user, which would undo it. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail_errno("cannot drop its privileges");
    return 0;
}

/* The resolver's settings are often a link into /run. */
int confine_gateway(void)
{
    if (drop_privilege() < 0)
        return -1;

    AUTO_FREE char *resolver = realpath("/etc/resolv.conf", NULL);
    AUTO_FREE char *its_folder = path_parent(resolver ?: "/etc/");
    return confine_self(PROFILE_GATEWAY,
                        PATH_RULES({LANDLOCK_READ | PATH_OPTIONAL,
                                    text_after(its_folder, "/run/") ? its_folder : resolver}));
}
