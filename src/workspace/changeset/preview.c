#include "workspace/changeset/preview.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "workspace/changeset/capture.h"

#include <sys/file.h>

static const char glimpses[] = "glimpses";

void glimpses_sweep(int run_dir)
{
    AUTO_FD int fd = open_folder(run_dir, glimpses);

    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        remove_tree(run_dir, glimpses);
}

static int open_store(struct glimpse *glimpse)
{
    struct stat status = {0};

    while (status.st_nlink == 0) { /* it may be swept away while we wait for it */
        fd_close(&glimpse->folder);
        glimpse->folder = make_beneath(glimpse->run->fd, glimpses, S_IRWXU);
        if (glimpse->folder < 0 || TEMP_FAILURE_RETRY(flock(glimpse->folder, LOCK_SH)) < 0 ||
            fstat(glimpse->folder, &status) < 0)
            return -1;
    }

    AUTO_FREE char *pattern = path_join(fd_path(glimpse->folder).text, "XXXXXX");
    if (!mkdtemp(pattern))
        return -1;
    glimpse->name = path_join(glimpses, path_name(pattern));
    return 0;
}

int glimpse_take(const struct state *state, const struct run *run, struct glimpse *glimpse)
{
    AUTO_PLAN struct plan plan = {0};

    glimpse->run = run;
    if (plan_read(run, &plan) < 0)
        return errno == ENOENT ? 0 : -1;
    if (open_store(glimpse) < 0)
        return fail_errno("cannot make room for the changes of run %s", run->id);

    int result = capture(&(struct capture_request){state, run, &plan, glimpse->name, true});
    /* Sealing writes the changes before it clears away what was being read here. */
    if (changeset_exists(run) || !plan_exists(run))
        return 0;
    if (result < 0 || changeset_make(run->fd, glimpse->name, run->id, &glimpse->set) < 0)
        return -1;
    return changeset_read(&glimpse->set) < 0 && errno != ENOENT ? -1 : 1;
}

void glimpse_close(struct glimpse *glimpse)
{
    if (glimpse->name)
        remove_tree(glimpse->folder, path_name(glimpse->name));
    free(glimpse->name);
    changeset_close(&glimpse->set);
    if (glimpse->folder < 0)
        return;
    fd_close(&glimpse->folder);
    glimpses_sweep(glimpse->run->fd);
}
