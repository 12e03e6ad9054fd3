#include "guest/wasm/restrict.h"

#include "guest/wasm/layout.h"
#include "lib/base/error.h"
#include "lib/os/confine.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/syscall.h>

int restrict_files(const struct strv *folders, const char *code)
{
    enum { READ = LANDLOCK_READ | PATH_OPTIONAL, CHANGE = READ | LANDLOCK_WRITE };

    return confine_self(PROFILE_WASMER,
                        PATH_RULES({READ | LANDLOCK_EXECUTE, RUNTIME_PATH}, {READ, code},
                                   {CHANGE, WASMER_HOME}, {CHANGE, .paths = folders->items}));
}

/* The call seems to succeed. The box's filter has checked the architecture. */
int restrict_sigint(void)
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
