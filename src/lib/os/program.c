#include "lib/os/program.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/os/channel.h"
#include "lib/os/landlock.h"

#include <dlfcn.h>
#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/auxv.h>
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

/* The real path of the file that this process has mapped at `address`, or NULL. */
static char *file_at(uintptr_t address)
{
    Dl_info info;

    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return dladdr((void *)address, &info) ? realpath(info.dli_fname, NULL) : NULL;
}

char *system_loader(void)
{
    return file_at(getauxval(AT_BASE));
}

char *system_libraries(void)
{
    AUTO_FREE char *libc = file_at((uintptr_t)getauxval);

    return libc ? path_parent(libc) : NULL;
}

char *own_program(const char *name)
{
    static const char *const places[] = {".", MOTTE_LIBEXEC_FROM_BIN};
    char self[PATH_MAX] = "";

    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
        (void)fail_errno("cannot tell where motte is installed: /proc/self/exe");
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

static int allow(const struct landlock *rules, const char *path, unsigned rights)
{
    AUTO_FD int fd = open(path, O_PATH | O_CLOEXEC);

    if (fd < 0 || landlock_allow(rules, fd, rights) < 0)
        return fail_errno("cannot let a helper use %s", path);
    return 0;
}

int helper_confine(const char *const writable[], size_t count, enum filter filter)
{
    struct landlock rules;

    if (landlock_begin(&rules) < 0 || allow(&rules, "/", LANDLOCK_READ | LANDLOCK_EXECUTE) < 0 ||
        allow(&rules, "/dev/null", LANDLOCK_WRITE) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (writable[i] && allow(&rules, writable[i], LANDLOCK_WRITE) < 0)
            return -1;
    if (landlock_enforce(&rules) < 0)
        return -1;
    return filter_load(filter) < 0 ? fail_errno("cannot load a helper's system call filter") : 0;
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

__attribute__((noreturn)) static void become_helper(const struct helper_spec *spec, int output,
                                                    int errors)
{
    sigset_t none;

    sigemptyset(&none);
    alarm(spec->seconds);
    /* With no terminal of its own, it has none to type into. */
    if (setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 || chdir(spec->dir ?: "/") < 0 ||
        dup2(spec->input, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
        dup2(errors, STDERR_FILENO) < 0 ||
        close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0 ||
        (spec->held && dup(spec->held) < 0))
        (void)fail_errno("cannot start it in %s", spec->dir ?: "/");
    else if (become_owner(spec->writable[0]) == 0 &&
             prctl(PR_SET_PDEATHSIG, spec->held ? 0 : SIGKILL) == 0 &&
             helper_confine(spec->writable, COUNT(spec->writable), spec->filter) == 0) {
        execve(*spec->argv, spec->argv, spec->env);
        (void)fail_errno("cannot start %s", *spec->argv);
    }
    write_all(errors, error_text(), strlen(error_text()));
    _exit(EXIT_CANNOT_RUN);
}

int helper_start(const struct helper_spec *spec, struct helper *helper)
{
    AUTO_FD int errors = memory_file("", 0);
    int ends[2] = {-1, -1};

    if (errors < 0 || spec->input < 0 || (!spec->output && pipe2(ends, O_CLOEXEC) < 0))
        return fail_errno("cannot start %s", *spec->argv);

    AUTO_FD int reading = ends[0], writing = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno("cannot start %s", *spec->argv);
    if (pid == 0)
        become_helper(spec, spec->output ?: writing, errors);
    *helper = (struct helper){pid, take_fd(&reading), take_fd(&errors)};
    return 0;
}

int helper_finish(struct helper *helper, size_t limit, char **output, size_t *length)
{
    AUTO_FREE char *text = NULL;
    int status, result = 0;

    if (output && read_all(helper->output, limit, &text, length) < 0)
        result = fail_errno("cannot read a helper's output");
    fd_close(&helper->output);
    if (TEMP_FAILURE_RETRY(waitpid(helper->pid, &status, 0)) < 0)
        return fail_errno("cannot wait for a helper");
    if (result < 0)
        return -1;
    if (output)
        *output = take(&text);
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
}

int own_program_start(const char *name, pid_t *pid, int *channel)
{
    AUTO_FREE char *program = own_program(name);
    AUTO_FD int far_end = -1;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    if (!program)
        return -1;
    if (channel_pair(channel, &far_end) < 0)
        return fail_errno("cannot make a channel to it");
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID); /* out of the way of Ctrl-C */
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, far_end, HELPER_CHANNEL);
    posix_spawn_file_actions_addclosefrom_np(&actions, HELPER_CHANNEL + 1);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    errno = posix_spawn(pid, program, &actions, &attributes, (char *[]){program, NULL},
                        (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return errno ? fail_errno("cannot start %s", program) : 0;
}
