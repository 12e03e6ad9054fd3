#include "supervisor/approvals/approver.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "record/request.h"
#include "supervisor/secrets/source.h"

#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { ANSWER_MAX = 8192 };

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

static void stop(struct approver_process *process)
{
    if (!process->number)
        return;
    source_stop(process->pid);
    fd_close(&process->pidfd);
    fd_close(&process->output);
    process->number = 0;
}

void approver_stop(struct approver *approver)
{
    for (size_t i = 0; i < PENDING_MAX; i++)
        stop(&approver->processes[i]);
}

static int decide(struct approver_process *process, struct decision decision)
{
    unsigned number = process->number;

    stop(process);
    decision.by = "approver";
    return approvals_decide(process->approvals, number, decision) < 0 ? -1 : 0;
}

/* So that a program need not know each kind of request to show it to a person. */
static json_t *describe_with_text(const struct approvals *approvals, const struct pending *pending)
{
    json_t *request = approvals_describe(approvals, pending);
    AUTO_STRV struct strv lines = {0};

    strv_take(&lines, request_action(request));
    strv_add(&lines, request_cause(request));
    request_details(request, &lines);
    json_object_set_new(request, "text", json_bytes_list(lines.items));
    return request;
}

static int start(struct approver *approver, struct approver_process *process,
                 const struct pending *pending)
{
    json_auto_t *request = describe_with_text(approver->approvals, pending);
    AUTO_FD int input = json_file(request);

    *process = (struct approver_process){pending->number, approver->approvals,
                                         .output = memory_file("", 0)};
    process->pid = input < 0 || process->output < 0
                       ? -1
                       : source_start(approver->command, input, process->output);
    return process->pidfd = process->pid < 0 ? -1 : pidfd_open(process->pid, 0);
}

/*
 * Reads a duration, or an object, which *document then holds. A member that motte does not know is
 * an error, since it may be meant as a denial.
 */
static int read_answer(const char *printed, json_t **document, struct decision *decision)
{
    const char *duration = printed;
    struct decision read = {.for_s = FOR_ONCE};
    json_error_t error;

    if (*printed == '{') {
        duration = "";
        if (!(*document = json_loads(printed, JSON_REJECT_DUPLICATES, &error)) ||
            json_unpack_ex(*document, &error, JSON_STRICT, "{s?s s?s s?s}", "for", &duration,
                           "name", &read.who, "reason", &read.why) < 0)
            return fail("%s", error.text);
    }
    if ((*duration && grant_duration_parse(duration, &read.for_s) < 0) || decision_check(read) < 0)
        return -1;
    *decision = read;
    return 0;
}

/* Only status 0 is an approval, and only if all that was printed is understood. */
static int on_exit_of_approver(void *context, const struct pollfd *wait __attribute__((unused)))
{
    struct approver_process *process = context;
    siginfo_t end = {0};
    char printed[ANSWER_MAX + 1] = "";
    ssize_t length;

    if (waitid(P_PID, (id_t)process->pid, &end, WEXITED | WNOWAIT) < 0 ||
        (length = pread(process->output, printed, ANSWER_MAX, 0)) < 0)
        return fail_errno("cannot read the approver's output");

    bool is_whole = length < ANSWER_MAX && strlen(printed) == (size_t)length;
    while (length && strchr("\r\n", printed[length - 1]))
        printed[--length] = '\0';

    json_auto_t *document = NULL;
    struct decision decision = {0};
    int result = is_whole ? read_answer(printed, &document, &decision)
                          : fail("it is too long, or is not text");
    AUTO_FREE char *problem = NULL;

    if (end.si_code != CLD_EXITED || end.si_status)
        problem = xformat("it ended with %s %d", end.si_code == CLD_EXITED ? "status" : "signal",
                          end.si_status);
    else if (result < 0)
        problem = xformat("what it printed: %s", error_text());
    decision.answer = problem ? REASON_REFUSED : REASON_NONE;
    decision.detail = decision.who ? NULL : problem;
    return decide(process, decision);
}

static struct approver_process *process_for(struct approver *approver, unsigned number)
{
    for (size_t i = 0; i < PENDING_MAX; i++)
        if (approver->processes[i].number == number)
            return &approver->processes[i];
    return NULL;
}

int approver_follow(struct approver *approver)
{
    const struct approvals *approvals = approver->approvals;

    for (size_t i = 0; i < PENDING_MAX; i++)
        if (!approvals_find(approvals, approver->processes[i].number))
            stop(&approver->processes[i]);
    for (size_t i = 0; i < approvals->count; i++) {
        if (process_for(approver, approvals->pending[i].number))
            continue;

        struct approver_process *process = process_for(approver, 0);
        if (start(approver, process, &approvals->pending[i]) < 0) /* this changes the list */
            return decide(process,
                          (struct decision){REASON_UNANSWERED, .detail = "it could not be started"})
                       ?: approver_follow(approver);
    }
    return 0;
}

void approver_watch(struct approver *approver, struct poller *poller)
{
    for (size_t i = 0; i < PENDING_MAX; i++)
        if (approver->processes[i].number)
            poller_add(poller, approver->processes[i].pidfd, POLLIN, on_exit_of_approver,
                       &approver->processes[i]);
}
