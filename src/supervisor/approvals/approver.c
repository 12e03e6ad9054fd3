#include "supervisor/approvals/approver.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "supervisor/secrets/source.h"

#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { ANSWER_MAX = 64 };

int approver_check(const struct secret_source *command, const struct mount_plan *mounts)
{
    AUTO_STRV struct strv paths = {0};
    struct stat status;

    source_paths(command, &paths);
    if (command->command.count && (!paths.count || access(*paths.items, X_OK) < 0 ||
                                   stat(*paths.items, &status) < 0 || !S_ISREG(status.st_mode)))
        return fail("approvals.command: %s is not a program that can be run",
                    *command->command.items);
    return source_check_reach(command, mounts) < 0 ? fail_context("approvals.command") : 0;
}

void approver_stop(struct approver *approver)
{
    if (!approver->number)
        return;
    source_stop(approver->pid);
    fd_close(&approver->pidfd);
    fd_close(&approver->output);
    approver->number = 0;
}

static int decide(struct approver *approver, struct decision decision)
{
    unsigned number = approver->number;

    approver_stop(approver);
    decision.by = "approver";
    return approvals_decide(approver->approvals, number, decision) < 0 ? -1 : 0;
}

static int start(struct approver *approver, const struct pending *pending)
{
    json_auto_t *request = approvals_describe(approver->approvals, pending);
    AUTO_FD int input = json_file(request);

    approver->number = pending->number;
    approver->output = memory_file("", 0);
    approver->pid = input < 0 || approver->output < 0
                        ? -1
                        : source_start(approver->command, input, approver->output);
    return approver->pidfd = approver->pid < 0 ? -1 : pidfd_open(approver->pid, 0);
}

/* Only status 0 is an approval, and only with nothing on stdout but a duration. */
static int on_exit_of_approver(void *context, const struct pollfd *wait __attribute__((unused)))
{
    struct approver *approver = context;
    siginfo_t end = {0};
    char printed[ANSWER_MAX] = "";
    double for_s = FOR_ONCE;

    if (waitid(P_PID, (id_t)approver->pid, &end, WEXITED | WNOWAIT) < 0 ||
        pread(approver->output, printed, sizeof printed - 1, 0) < 0)
        return fail_errno("cannot read the approver's output");
    for (size_t length = strlen(printed); length && strchr("\r\n", printed[length - 1]);)
        printed[--length] = '\0';

    AUTO_FREE char *problem = NULL;
    if (end.si_code != CLD_EXITED || end.si_status)
        problem = xformat("it ended with %s %d", end.si_code == CLD_EXITED ? "status" : "signal",
                          end.si_status);
    else if (*printed && grant_duration_parse(printed, &for_s) < 0)
        problem = xformat("what it printed: %s", error_text());
    return decide(approver, (struct decision){problem ? REASON_REFUSED : REASON_NONE, for_s,
                                              .detail = problem});
}

int approver_follow(struct approver *approver)
{
    const struct approvals *approvals = approver->approvals;

    while (approver->number != approvals_oldest(approvals)) {
        approver_stop(approver);
        if (approvals->count && start(approver, approvals->pending) < 0 &&
            decide(approver,
                   (struct decision){REASON_UNANSWERED, .detail = "it could not be started"}) < 0)
            return -1;
    }
    return 0;
}

void approver_watch(struct approver *approver, struct poller *poller)
{
    if (approver->number)
        poller_add(poller, approver->pidfd, POLLIN, on_exit_of_approver, approver);
}
