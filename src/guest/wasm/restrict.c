#include "guest/wasm/restrict.h"

#include "guest/wasm/layout.h"
#include "lib/base/error.h"
#include "lib/os/landlock.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/syscall.h>

enum {
    TO_RUN = LANDLOCK_READ | LANDLOCK_EXECUTE,
    TO_CHANGE = LANDLOCK_READ | LANDLOCK_WRITE,
};

static const struct {
    const char *path;
    unsigned rights;
} own[] = {
    {RUNTIME_PATH, TO_RUN},   {"/usr", TO_RUN},
    {"/lib", TO_RUN},         {"/lib64", TO_RUN},
    {"/etc", LANDLOCK_READ},  {"/proc", LANDLOCK_READ},
    {"/sys", LANDLOCK_READ},  {"/dev", TO_CHANGE | LANDLOCK_DEVICE},
    {WASMER_HOME, TO_CHANGE},
};

static int allow(const struct landlock *rules, const char *path, unsigned rights)
{
    AUTO_FD int fd = open(path, O_PATH | O_CLOEXEC);

    if (fd < 0 ? errno != ENOENT : landlock_allow(rules, fd, rights) < 0)
        return fail_errno("cannot let wasmer use %s", path);
    return 0;
}

int fence_enter(const struct strv *folders, const char *code)
{
    struct landlock rules;

    if (landlock_begin(&rules) < 0 || (code && allow(&rules, code, LANDLOCK_READ) < 0))
        return -1;
    for (size_t i = 0; i < COUNT(own); i++)
        if (allow(&rules, own[i].path, own[i].rights) < 0)
            return -1;
    STRV_FOREACH (folder, folders)
        if (allow(&rules, folder, TO_CHANGE) < 0)
            return -1;
    return landlock_enforce(&rules);
}

/* The call seems to succeed. The box's filter has checked the architecture. */
int fence_keep_interrupt(void)
{
    static struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigaction, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SIGINT, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0,
                &(struct sock_fprog){COUNT(steps), steps}) < 0)
        return fail_errno("cannot keep SIGINT from wasmer");
    return 0;
}
