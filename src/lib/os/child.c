#include "lib/os/child.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"

#include <string.h>
#include <sys/wait.h>

int child_run(int (*work)(void *context, int report), void *context)
{
    AUTO_FD int report = memory_file("", 0);
    char message[ERROR_MAX] = "";
    pid_t pid = report < 0 ? -1 : fork();
    int status;

    if (pid == 0) {
        int result = work(context, report);

        if (result < 0)
            write_all(report, error_text(), strlen(error_text()));
        _exit(result < 0);
    }
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno("cannot start a process");
    if (WIFSIGNALED(status))
        return fail("the process that did it was ended by SIG%s", sigabbrev_np(WTERMSIG(status)));
    if (status && pread(report, message, sizeof message - 1, 0) <= 0)
        return fail("the process that did it ended with status %d", WEXITSTATUS(status));
    return status ? fail("%s", message) : 0;
}
