/* show_changes. It runs `motte diff`, so the model sees just what the user will. */
#include "client/owned_box.h"
#include "frontends/mcp/tools.h"
#include "lib/base/error.h"
#include "lib/mcp/clip.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

/* False if the call was cancelled first. */
static bool read_to_end(int fd, int cancelled, struct clip *clip)
{
    struct pollfd waits[] = {{fd, POLLIN}, {cancelled, POLLIN}};
    char chunk[BUFSIZ];

    while (TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), -1)) > 0 && !waits[1].revents) {
        ssize_t got = read(fd, chunk, sizeof chunk);

        if (got <= 0)
            return true;
        clip_add(clip, chunk, (size_t)got);
    }
    return false;
}

/* Returns the wait status. When quiet, it writes on stderr only if it fails. */
static int run_diff(const struct tool_call *call, const char *run, struct clip *clip)
{
    bool is_stat = json_is_true(json_object_get(call->arguments, "stat"));
    const char *argv[] = {"motte", "diff", "--quiet", run, is_stat ? "--stat" : NULL, NULL};
    int ends[2], status;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("cannot make a pipe");

    AUTO_FD int output = ends[0];
    pid_t pid = spawn_motte((char *const *)argv, (int[]){STDIN_FILENO, ends[1], ends[1]});
    close(ends[1]);
    if (pid < 0)
        return -1;
    if (!read_to_end(output, call->cancelled, clip))
        kill(pid, SIGKILL);
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno("cannot wait for `motte diff`");
    return status;
}

static int show_changes(const struct tool_call *call, struct answer *answer)
{
    const struct owned_box *owned = call->context;
    const char *run = json_word(owned->info, "run");
    struct clip clip = {0};
    uint64_t omitted;
    int status = run_diff(call, run, &clip);
    AUTO_FREE char *text = clip_text(&clip, &omitted);

    if (status)
        return status < 0 ? -1 : fail("cannot show the changes: %s", text);
    answer->fields = json_pack("{ss so so*}", "run", run, "changes", json_bytes(text),
                               "omitted_bytes", omitted ? json_integer((json_int_t)omitted) : NULL);
    strv_add(&answer->paragraphs, *text ? text : "There are no changes.");
    return 0;
}

const struct mcp_tool show_changes_tool = {
    "show_changes",
    "Show the changes",
    "Show what has changed in the workspace since the sandbox started, as the user will review it: "
    "a diff in git's format. A file is marked sensitive if the user's machine would execute it or "
    "load it as settings; the user must accept such files separately. You cannot apply changes.",
    TOOL_ONLY_READS | TOOL_IS_IDEMPOTENT,
    (const struct tool_field[]){{"stat", "Show only one line for each change.", FIELD_BOOLEAN},
                                {0}},
    (const struct tool_field[]){
        {"run", "The run id, for `motte diff` and `motte apply`.", FIELD_TEXT, true},
        {"changes", "The changes; empty if there are none.", FIELD_TEXT, true},
        {"omitted_bytes", "How much was omitted from the middle of the output.", FIELD_INTEGER},
        {0}},
    show_changes,
};
