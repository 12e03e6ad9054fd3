#include "lib/os/program.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/os/channel.h"
#include "lib/os/confine.h"
#include "lib/os/spawn.h"

#include <gnu/lib-names.h>
#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

char *system_program(const char *name)
{
    static const char *const folders[] = {"/usr/local/bin", "/usr/bin", "/bin"};

    for (size_t i = 0; i < COUNT(folders); i++) {
        AUTO_FREE char *path = path_join(folders[i], name);

        if (access(path, X_OK) == 0)
            return take(&path);
    }
    errno = ENOENT;
    return NULL;
}

/* Each processor's ABI fixes this path. */
char *system_loader(void)
{
#ifdef __x86_64__
    return realpath("/lib64/" LD_SO, NULL);
#else
    return realpath("/lib/" LD_SO, NULL);
#endif
}

/* Beside the loader, but in Fedora and openSUSE for arm64. */
char *system_libraries(void)
{
    AUTO_FREE char *loader = system_loader(), *folder = loader ? path_parent(loader) : NULL;
    AUTO_FREE char *beside = folder ? path_join(folder, LIBC_SO) : NULL;

    return beside && access(beside, F_OK) == 0 ? take(&folder) : realpath("/lib64", NULL);
}

char *own_program(const char *name)
{
    static const char *const places[] = {".", MOTTE_LIBEXEC_FROM_BIN};
    char self[PATH_MAX] = "";

    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
        (void)fail_errno("cannot determine where motte is installed: /proc/self/exe");
        return NULL;
    }

    AUTO_FREE char *folder = path_parent(self);
    for (size_t i = 0; i < COUNT(places); i++) {
        AUTO_FREE char *path = xformat("%s/%s/%s", folder, places[i], name);

        if (access(path, X_OK) == 0)
            return realpath(path, NULL);
    }
    (void)fail("%s is missing from %s/" MOTTE_LIBEXEC_FROM_BIN "; install motte again", name,
               folder);
    return NULL;
}

/* It keeps root's way through closed folders, and Landlock says where it may write. */
static int become_owner(const char *folder)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    enum { KEPT = 1 << CAP_DAC_OVERRIDE };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{KEPT, KEPT, KEPT}};
    struct stat status;

    if (!folder || geteuid() != 0 || stat(folder, &status) < 0 || status.st_uid == 0)
        return 0;
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0 || setgroups(0, NULL) < 0 ||
        setgid(status.st_gid) < 0 || setuid(status.st_uid) < 0 ||
        syscall(SYS_capset, &header, sets) < 0 ||
        prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_DAC_OVERRIDE, 0, 0) < 0)
        return fail_errno("cannot work as the owner of %s", folder);
    return 0;
}

static int confine_helper(void *context)
{
    const struct helper_spec *spec = context;

    if (become_owner(spec->writable[0]) < 0)
        return -1;
    return confine_self(spec->profile, PATH_RULES({LANDLOCK_WRITE, spec->writable[0]},
                                                  {LANDLOCK_WRITE, spec->writable[1]}));
}

int helper_start(const struct helper_spec *spec, struct helper *helper)
{
    AUTO_FD int errors = memory_file("", 0);
    int ends[2] = {-1, -1};

    if (errors < 0 || spec->input < 0 || (!spec->output && pipe2(ends, O_CLOEXEC) < 0))
        return fail_errno("cannot start %s", *spec->argv);

    AUTO_FD int reading = ends[0], writing = ends[1];
    const int fds[] = {spec->input, spec->output ?: writing, errors, spec->held};
    /* With no terminal of its own, it has none to type into. */
    struct spawn child = {spec->argv,
                          spec->env,
                          .no_wait = true,
                          .prepare = confine_helper,
                          .context = (void *)spec,
                          .fds = {fds, COUNT(fds) - !spec->held},
                          .dir = spec->dir ?: "/",
                          .group = GROUP_NEW_SESSION,
                          .signals = SIGNALS_UNBLOCKED,
                          .outlives_parent = spec->held,
                          .seconds = spec->seconds};
    pid_t pid = spawn(&child, NULL);
    if (pid < 0)
        return -1;
    *helper = (struct helper){pid, take_fd(&reading), take_fd(&errors)};
    return 0;
}

int helper_finish(struct helper *helper, size_t limit, char **output, size_t *length)
{
    AUTO_FREE char *text = NULL;
    int result = 0;

    if (output && read_all(helper->output, limit, &text, length) < 0)
        result = fail_errno("cannot read a helper's output");
    fd_close(&helper->output);

    int status = spawn_wait(helper->pid);
    if (status < 0 || result < 0)
        return -1;
    if (output)
        *output = take(&text);
    return status;
}

int own_program_start(const char *name, pid_t *pid, int *channel)
{
    AUTO_FREE char *program = own_program(name);
    AUTO_FD int far_end = -1;

    if (!program)
        return -1;
    if (channel_pair(channel, &far_end) < 0)
        return fail_errno("cannot make a channel to it");

    /* Out of the way of Ctrl-C. It ends with its channel, once it has finished its work. */
    pid_t started = spawn(
        &(struct spawn){(char *[]){program, NULL}, (char *[]){NULL},
                        .fds = FDS(SPAWN_NULL, SPAWN_NULL, SPAWN_NULL, [HELPER_CHANNEL] = far_end),
                        .group = GROUP_NEW_SESSION, .outlives_parent = true},
        NULL);
    if (started < 0)
        return -1;
    *pid = started;
    return 0;
}
