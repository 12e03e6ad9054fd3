#include "lib/mcp/worker.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/spawn.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct work {
    const struct mcp_tool *tool;
    const struct tool_call *call;
    struct answer *answer;
};

static int work(void *context)
{
    const struct work *job = context;
    const struct tool_call *call = job->call;
    struct answer *answer = job->answer;

    if (job->tool->run(call, answer) < 0)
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

    AUTO_FD int ours = pair[0], theirs = pair[1];
    call.cancelled = theirs;

    /* The end of the server cancels the call, which the worker then ends cleanly. */
    pid_t pid = spawn(&(struct spawn){.function = work,
                                      .context = &(struct work){tool, &call, answer},
                                      .fds = FDS(SPAWN_NULL, SPAWN_NULL, STDERR_FILENO),
                                      .keep = FDS(theirs),
                                      .outlives_parent = true},
                      NULL);
    if (pid < 0)
        return fail_errno("cannot start the call");
    *worker = (struct worker){pid, take_fd(&ours)};
    return 0;
}

bool worker_read(struct worker *worker)
{
    char chunk[64 << 10];
    ssize_t got = TEMP_FAILURE_RETRY(read(worker->connection, chunk, sizeof chunk));

    if (got > 0)
        buffer_add(&worker->output, chunk, (size_t)got);
    return got <= 0;
}

void worker_cancel(const struct worker *worker)
{
    shutdown(worker->connection, SHUT_WR);
}

json_t *worker_finish(struct worker *worker)
{
    struct span output = buffer_span(&worker->output);
    json_t *result = json_loadb(output.data, output.length, 0, NULL);

    buffer_free(&worker->output);
    SCOPED(answer_free) struct answer answer = {0};

    fd_close(&worker->connection);
    kill(worker->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(worker->pid, NULL, 0));
    if (result)
        return result;
    (void)fail("motte's process for this call died; the call may have been carried out in part");
    answer_fail(&answer);
    return answer_describe(&answer);
}
