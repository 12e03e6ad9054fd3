/* show_changes and list_checkpoints. Each prints in a child, which a cancellation can end. */
#include "client/owned_box.h"
#include "frontends/mcp/tools.h"
#include "inspect/checkpoints.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/mcp/clip.h"
#include "lib/os/spawn.h"
#include "supervisor/conclude.h"
#include "workspace/pending.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>

struct printing {
    const struct tool_call *call;
    int (*print)(const struct tool_call *call, const struct state *state, struct run *run);
    const char *field; /* of the result; it also says in an error what was to be shown */
    const char *if_empty;
};

static const char *run_id_of(const struct tool_call *call)
{
    return json_word(((const struct owned_box *)call->context)->info, "run");
}

/* It is quiet, so it writes on stderr only if it fails. */
static int be_printer(void *context)
{
    const struct printing *job = context;
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;

    say_set_quiet(true);
    if (state_open(&state) < 0 || run_open(&state, run_id_of(job->call), &run) < 0 ||
        run_recover(&state, &run) < 0 || job->print(job->call, &state, &run) < 0)
        return say_error();
    return fflush(stdout) == 0 ? 0 : -1;
}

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

/* Returns the child's status. */
static int run_printer(struct printing *job, struct clip *clip)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("cannot make a pipe");

    AUTO_FD int output = ends[0];
    pid_t pid = spawn(&(struct spawn){.function = be_printer,
                                      .context = job,
                                      .fds = FDS(SPAWN_NULL, ends[1], ends[1])},
                      NULL);
    close(ends[1]);
    if (pid < 0)
        return -1;
    if (!read_to_end(output, job->call->cancelled, clip))
        kill(pid, SIGKILL);
    return spawn_wait(pid);
}

static int answer_with_output(struct printing job, struct answer *answer)
{
    struct clip clip = {0};
    uint64_t omitted;
    int status = run_printer(&job, &clip);
    AUTO_FREE char *text = clip_text(&clip, &omitted);

    if (status)
        return status < 0 ? -1 : fail("cannot show the %s: %s", job.field, text);
    answer->fields =
        json_pack("{ss so so*}", "run", run_id_of(job.call), job.field, json_bytes(text),
                  "omitted_bytes", omitted ? json_integer((json_int_t)omitted) : NULL);
    strv_add(&answer->paragraphs, *text ? text : job.if_empty);
    return 0;
}

#define RUN_FIELD                                                                  \
    {                                                                              \
        "run", "The run id, for `motte diff` and `motte apply`.", FIELD_TEXT, true \
    }
#define OMITTED_FIELD                                                                         \
    {                                                                                         \
        "omitted_bytes", "How much was omitted from the middle of the output.", FIELD_INTEGER \
    }

/* Only a diff that the user has read may decide which moment their `motte apply` takes. */
static int print_diff(const struct tool_call *call, const struct state *state, struct run *run)
{
    struct diff_options options = {.stat = json_is_true(json_object_get(call->arguments, "stat")),
                                   .is_unread = true};

    return pending_diff(state, run, &options, stdout);
}

static int show_changes(const struct tool_call *call, struct answer *answer)
{
    return answer_with_output(
        (struct printing){call, print_diff, "changes", "There are no changes."}, answer);
}

const struct mcp_tool show_changes_tool = {
    "show_changes",
    "Show the changes",
    "Show your changes to the workspace as the user will review them: a diff in git's format. "
    "Changes that the user has applied are left out, unless the workspace is kept in sync. A file "
    "is marked sensitive if the user's machine would execute it or load it as settings; the user "
    "must accept such files separately. You cannot apply changes.",
    TOOL_ONLY_READS | TOOL_IS_IDEMPOTENT,
    (const struct tool_field[]){{"stat", "Show only one line for each change.", FIELD_BOOLEAN},
                                {0}},
    (const struct tool_field[]){
        RUN_FIELD,
        {"changes", "The changes; empty if there are none.", FIELD_TEXT, true},
        OMITTED_FIELD,
        {0}},
    show_changes,
};

/* The programs come from the record, which also has those of the tools' own boxes. */
static int print_checkpoints(const struct tool_call *call __attribute__((unused)),
                             const struct state *state, struct run *run)
{
    json_auto_t *list = NULL;

    if (checkpoints_describe(state, run, &list) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(list); i++)
        json_object_del(json_array_get(list, i), "programs");
    if (json_array_size(list))
        checkpoints_print(stdout, list);
    return 0;
}

static int list_checkpoints(const struct tool_call *call, struct answer *answer)
{
    return answer_with_output(
        (struct printing){call, print_checkpoints, "checkpoints", "There are no checkpoints."},
        answer);
}

const struct mcp_tool list_checkpoints_tool = {
    "list_checkpoints",
    "List the checkpoints",
    "List the saved states of the workspace, oldest first, each with its number, its name if it "
    "has one, and what changed since the one before. One is taken automatically after each burst "
    "of changes.",
    TOOL_ONLY_READS | TOOL_IS_IDEMPOTENT,
    (const struct tool_field[]){{0}},
    (const struct tool_field[]){RUN_FIELD,
                                {"checkpoints",
                                 "A table with one line for each; empty if there are none.",
                                 FIELD_TEXT, true},
                                OMITTED_FIELD,
                                {0}},
    list_checkpoints,
};
