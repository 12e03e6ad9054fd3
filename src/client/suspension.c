#include "client/suspension.h"

#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/os/process_tree.h"
#include "lib/os/spawn.h"

#include <fcntl.h>
#include <poll.h>

enum { RECHECK_MS = 500 }; /* only its parent is told when a process stops */

struct followed_run {
    pid_t supervisor;
    const char *id;
    int wanted; /* a pipe, closed when the client is done */
};

int suspension_refuse(pid_t supervisor, const char *run_id)
{
    if (process_ids_of(supervisor).is_stopped)
        return fail("run %s is suspended; resume it with `fg` in its terminal", run_id);
    return 0;
}

static int follow(void *context)
{
    const struct followed_run *run = context;

    for (bool was = false; poll(&(struct pollfd){run->wanted, POLLIN}, 1, RECHECK_MS) == 0;) {
        bool is = suspension_refuse(run->supervisor, run->id) < 0;

        if (is && !was)
            say_problem("%s, and this command will go on", error_text());
        was = is;
    }
    return 0;
}

/* A pipe ends the child, since Landlock holds back the death signal of a confined parent. */
int suspension_follow(pid_t supervisor, const char *run_id)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    spawn(&(struct spawn){.function = follow,
                          .context = &(struct followed_run){supervisor, run_id, ends[0]},
                          .keep = FDS(ends[0], STDERR_FILENO)},
          NULL);
    close(ends[0]);
    return ends[1];
}
