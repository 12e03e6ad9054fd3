#include "state/state.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/base/path.h"
#include "lib/os/account.h"
#include "state/space.h"

#include <string.h>

const char *user_home(void)
{
    static char *home;

    if (home)
        return home;

    const char *named = getenv("HOME");
    if (!named || *named != '/') {
        const struct passwd *account = own_account();
        named = account ? account->pw_dir : "";
    }
    if (*named == '/')
        home = path_absolute("/", named);
    else
        (void)fail("cannot determine your home folder; set HOME to its absolute path");
    return home;
}

static char *state_location(void)
{
    const char *named = getenv("MOTTE_STATE_DIR"), *xdg = getenv("XDG_STATE_HOME");

    if (named && *named)
        return xstrdup(named);
    if (xdg && *xdg == '/')
        return path_join(xdg, "motte");
    return user_home() ? path_join(user_home(), ".local/state/motte") : NULL;
}

bool state_exists(void)
{
    AUTO_FREE char *named = state_location();

    return named && access(named, F_OK) == 0;
}

/* mkdir -p. Unlike make_beneath it follows links: the user named this path. */
static int make_private(const char *path)
{
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        return 0;

    AUTO_FREE char *parent = path_parent(path);
    if (errno != ENOENT || !*parent || make_private(parent) < 0)
        return -1;
    return mkdir(path, 0700) == 0 || errno == EEXIST ? 0 : -1;
}

int state_open(struct state *state)
{
    AUTO_FREE char *named = state_location();
    struct stat status;

    if (!named)
        return -1;

    AUTO_FREE char *path = make_private(named) < 0 ? NULL : realpath(named, NULL);
    AUTO_FD int fd = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail("cannot open the state folder %s: %s; set MOTTE_STATE_DIR to a folder that "
                    "you can write",
                    named, strerror(errno));
    /* A sticky folder is a shared one, such as /tmp, and must not be made private. */
    if (status.st_uid != geteuid() || (status.st_mode & S_ISVTX))
        return fail("the state folder %s is not private to you; set MOTTE_STATE_DIR to one that is",
                    path);
    if ((status.st_mode & 077) && fchmod(fd, 0700) < 0)
        return fail_errno("cannot make the state folder %s private", path);
    reserve_release_if_needed(fd);
    *state = (struct state){.path = take(&path), .fd = take_fd(&fd)};
    return 0;
}

void state_close(struct state *state)
{
    if (state->fd >= 0)
        reserve_restore(state->fd);
    free(take(&state->path));
    fd_close(&state->fd);
}

char *state_workspace_dir(const char *workspace)
{
    return xformat("workspaces/%.24s", hash_bytes(workspace, strlen(workspace)).hex);
}
