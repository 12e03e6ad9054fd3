#include "supervisor/approvals/approver.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "supervisor/secrets/source.h"
#include "supervisor/session.h"

#include <sys/pidfd.h>
#include <sys/wait.h>

enum { ANSWER_MAX = 64 };

void approver_stop(struct approver *approver)
{
    if (approver->pid > 0) {
        kill(-approver->pid, SIGKILL);
        kill(approver->pid, SIGKILL);
        waitpid(approver->pid, NULL, 0);
    }
    fd_close(&approver->pidfd);
    fd_close(&approver->output);
    *approver = (struct approver)APPROVER_CLOSED;
}

static int decide(struct session *session, struct decision decision)
{
    unsigned number = session->approver.number;

    approver_stop(&session->approver);
    decision.by = "approver";
    return approvals_decide(session, number, decision) < 0 ? -1 : 0;
}

static int start(struct session *session, const struct pending *pending)
{
    struct approver *approver = &session->approver;
    json_auto_t *request = approvals_describe(session, pending);
    AUTO_FD int input = json_file(request);

    approver->number = pending->number;
    approver->output = memory_file("", 0);
    approver->pid = input < 0 || approver->output < 0
                        ? -1
                        : source_start_apart(&session->policy->approver, input, approver->output);
    return approver->pid < 0 ? -1 : (approver->pidfd = pidfd_open(approver->pid, 0));
}

int approver_follow(struct session *session)
{
    const struct approvals *approvals = &session->approvals;

    while (session->approver.number != (approvals->count ? approvals->pending->number : 0)) {
        approver_stop(&session->approver);
        if (approvals->count && start(session, approvals->pending) < 0 &&
            decide(session,
                   (struct decision){REASON_UNANSWERED, .detail = "it could not be started"}) < 0)
            return -1;
    }
    return 0;
}

/* Only status 0 is a yes, and only with nothing on stdout but for how long. */
int approver_hear(struct session *session)
{
    const struct approver *approver = &session->approver;
    siginfo_t end = {0};
    char said[ANSWER_MAX] = "";
    double for_s = FOR_ONCE;

    if (waitid(P_PID, (id_t)approver->pid, &end, WEXITED | WNOWAIT) < 0 ||
        pread(approver->output, said, sizeof said - 1, 0) < 0)
        return fail_errno("cannot hear the approver");
    for (size_t length = strlen(said); length && strchr("\r\n", said[length - 1]);)
        said[--length] = '\0';

    AUTO_FREE char *fault = NULL;
    if (end.si_code != CLD_EXITED || end.si_status)
        fault = xformat("it ended with %s %d", end.si_code == CLD_EXITED ? "status" : "signal",
                        end.si_status);
    else if (*said && approvals_parse_span(said, &for_s) < 0)
        fault = xformat("what it printed: %s", error_text());
    return decide(session,
                  (struct decision){fault ? REASON_REFUSED : REASON_NONE, for_s, .detail = fault});
}
