#include "supervisor/oversight.h"

#include "lib/base/clock.h"
#include "state/control.h"
#include "supervisor/control.h"
#include "supervisor/secrets/source.h"
#include "supervisor/session.h"

#include <sys/param.h>
#include <sys/stat.h>

enum { CONTROL, CLIENT, ASK_SOCKET, APPROVER, PROMPT };
enum { LONGEST_WAIT_MS = 60 * 60 * 1000 };

static bool has_approver(const struct session *session)
{
    return session->policy->approver.command.count;
}

int oversight_begin(struct session *session)
{
    AUTO_STRV struct strv paths = {0};
    struct stat status;

    source_paths(&session->policy->approver, &paths);
    if (has_approver(session) && (!paths.count || access(*paths.items, X_OK) < 0 ||
                                  stat(*paths.items, &status) < 0 || !S_ISREG(status.st_mode)))
        return fail("approvals.command: %s is not a program that can be run",
                    *session->policy->approver.command.items);
    if (source_check_reach(&session->policy->approver, &session->mount_plan) < 0)
        return fail_context("approvals.command");
    if (session->request->name && (session->client = control_open(session->run, RUN_CLIENT)) < 0)
        return -1;
    return session->control = control_open(session->run, RUN_CONTROL);
}

int oversight_follow(struct session *session)
{
    if (approvals_expire(session) < 0 || grants_expire(session) < 0)
        return -1;
    if (has_approver(session))
        return approver_follow(session);
    prompt_follow(session);
    return 0;
}

void oversight_waits(const struct session *session, struct pollfd *waits, int *timeout)
{
    const struct approvals *approvals = &session->approvals;
    int64_t due = MIN(grants_next_expiry(&session->grants),
                      approvals->count ? approvals->pending->deadline_ns : INT64_MAX);

    waits[CONTROL] = (struct pollfd){session->control, POLLIN};
    waits[CLIENT] = (struct pollfd){session->client, POLLIN};
    waits[ASK_SOCKET] = (struct pollfd){session->ask_socket, POLLIN};
    waits[APPROVER] = (struct pollfd){session->approver.pidfd, POLLIN};
    waits[PROMPT] =
        (struct pollfd){session->prompt.number ? session->terminal.control : -1, POLLIN};
    if (due == INT64_MAX)
        return;

    int left = (int)MIN(MAX(due - clock_ns(), 0) / NS_PER_MS + 1, LONGEST_WAIT_MS);
    *timeout = *timeout < 0 ? left : MIN(*timeout, left);
}

/* One at a time, and whoever has the oldest request first: any of these may change which that is.
 */
int oversight_serve(struct session *session, const struct pollfd *waits)
{
    if (waits[PROMPT].revents)
        return prompt_hear(session);
    if (waits[APPROVER].revents)
        return approver_hear(session);
    if (waits[CONTROL].revents)
        return control_serve(session, session->control);
    if (waits[CLIENT].revents)
        return control_serve(session, session->client);
    return waits[ASK_SOCKET].revents ? ask_socket_serve(session) : 0;
}

void oversight_end(struct session *session)
{
    prompt_end(session);
    approver_stop(&session->approver);
    control_close(session->run, RUN_CONTROL, &session->control);
    control_close(session->run, RUN_CLIENT, &session->client);
    fd_close(&session->ask_socket);
}
