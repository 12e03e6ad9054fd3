#include "frontends/mcp/file_call.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"

#include <limits.h>
#include <string.h>

enum { CHORE_TIMEOUT_S = 50 };

static int judge(const struct box_job *job, const char *verb, const char *path)
{
    uint64_t omitted;
    AUTO_FREE char *said = clip_text(&job->err, &omitted);

    if (job->ending == JOB_HAD_ENOUGH || (job->ending == JOB_EXITED && !job->status))
        return 0;
    if (job->ending == JOB_TIMED_OUT)
        return fail("cannot %s %s within %d s", verb, path, CHORE_TIMEOUT_S);
    if (!*said)
        return fail("cannot %s %s: it ended with status %d", verb, path, job->status);
    return fail("%.*s", (int)strcspn(said, "\n"), said);
}

int chore_run(const struct tool_call *call, const char *verb, const char *more, struct box_job *job)
{
    AUTO_SORTIE struct sortie sortie = SORTIE_CLOSED;
    AUTO_FREE char *path = argument_bytes(call, "path") ?: xstrdup(".");
    const char *argv[] = {verb, path, more, NULL};

    if (!*path || strlen(path) >= PATH_MAX)
        return fail("`path` must have 1 to %d bytes", PATH_MAX - 1);
    if (sortie_open(call, verb, &sortie) < 0 ||
        sortie_begin(&sortie, json_pack("{so}", "path", json_bytes(path)),
                     job->input ? "content" : NULL, job->input, job->input_length) < 0)
        return -1;
    job->order = (struct client_order){(char *const *)argv, .is_file_op = true};
    job->timeout_s = CHORE_TIMEOUT_S;

    int result = sortie_run(&sortie, job);
    job->order.argv = NULL;
    return result < 0 || sortie_end(&sortie, job) < 0 ? -1 : judge(job, verb, path);
}
