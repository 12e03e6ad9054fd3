#include "lib/mcp/worker.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

static int work(const struct mcp_tool *tool, const struct tool_call *call, struct answer *answer)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

    if (nothing < 0 || dup2(nothing, STDIN_FILENO) < 0 || dup2(nothing, STDOUT_FILENO) < 0)
        return EXIT_ERROR;
    close_all_but((int[]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, call->cancelled}, 4);
    if (tool->run(call, answer) < 0)
        answer_fail(answer);

    json_auto_t *result = answer_describe(answer);
    AUTO_FREE char *text = json_dumps(result, JSON_COMPACT);
    return text && write_all(call->cancelled, text, strlen(text)) == 0 ? 0 : EXIT_ERROR;
}

int worker_start(const struct mcp_tool *tool, struct tool_call call, struct answer *answer,
                 struct worker *worker)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno("cannot start the call");

    AUTO_FD int ours = pair[0], its = pair[1];
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno("cannot start the call");
    call.cancelled = its;
    if (pid == 0)
        _exit(work(tool, &call, answer));
    *worker = (struct worker){pid, take_fd(&ours)};
    return 0;
}

bool worker_hear(struct worker *worker)
{
    char chunk[64 << 10];
    ssize_t got = TEMP_FAILURE_RETRY(read(worker->line, chunk, sizeof chunk));

    if (got > 0)
        buffer_add(&worker->heard, chunk, (size_t)got);
    return got <= 0;
}

void worker_cancel(const struct worker *worker)
{
    shutdown(worker->line, SHUT_WR);
}

json_t *worker_finish(struct worker *worker)
{
    struct span heard = buffer_span(&worker->heard);
    json_t *result = json_loadb(heard.data, heard.length, 0, NULL);

    buffer_free(&worker->heard);
    SCOPED(answer_free) struct answer answer = {0};

    fd_close(&worker->line);
    kill(worker->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(worker->pid, NULL, 0));
    if (result)
        return result;
    (void)fail("motte's process for this call died; the call may have been carried out in part");
    answer_fail(&answer);
    return answer_describe(&answer);
}
