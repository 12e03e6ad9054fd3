#include "workspace/changeset/preview.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "workspace/changeset/capture.h"

#include <sys/file.h>

static const char previews[] = "glimpses";

void previews_remove_stale(int run_dir)
{
    AUTO_FD int fd = open_folder(run_dir, previews);

    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        remove_tree(run_dir, previews);
}

static int open_store(struct preview *preview)
{
    struct stat status = {0};

    while (status.st_nlink == 0) { /* it may be removed while we wait for it */
        fd_close(&preview->folder);
        preview->folder = make_beneath(preview->run->fd, previews, S_IRWXU);
        if (preview->folder < 0 || TEMP_FAILURE_RETRY(flock(preview->folder, LOCK_SH)) < 0 ||
            fstat(preview->folder, &status) < 0)
            return -1;
    }

    AUTO_FREE char *pattern = path_join(fd_path(preview->folder).text, "XXXXXX");
    if (!mkdtemp(pattern))
        return -1;
    preview->name = path_join(previews, path_name(pattern));
    return 0;
}

int preview_take(const struct state *state, const struct run *run, struct preview *preview)
{
    AUTO_PLAN struct plan plan = {0};

    preview->run = run;
    if (plan_read(run, &plan) < 0)
        return errno == ENOENT ? 0 : -1;
    if (open_store(preview) < 0)
        return fail_errno("cannot make room for the changes of run %s", run->id);

    int result = capture(&(struct capture_request){state, run, &plan, preview->name, true});
    /* Finalizing writes the changes before it clears away what was being read here. */
    if (changeset_exists(run) || !plan_exists(run))
        return 0;
    if (result < 0 || changeset_make(run->fd, preview->name, run->id, &preview->set) < 0)
        return -1;
    return changeset_read(&preview->set) < 0 && errno != ENOENT ? -1 : 1;
}

void preview_close(struct preview *preview)
{
    if (preview->name)
        remove_tree(preview->folder, path_name(preview->name));
    free(preview->name);
    changeset_close(&preview->set);
    if (preview->folder < 0)
        return;
    fd_close(&preview->folder);
    previews_remove_stale(preview->run->fd);
}
