#include "lib/os/process_tree.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"

#include <string.h>

enum { FILE_MAX = 64 << 20, GENERATIONS_MAX = 1 << 16 };

struct process_ids process_ids_of(pid_t pid)
{
    AUTO_FREE char *path = xformat("/proc/%d/stat", pid), *text = NULL;
    /* The name may hold anything, but ends at the last bracket. A letter for the state follows. */
    char *rest = read_file(AT_FDCWD, path, FILE_MAX, &text, NULL) < 0 ? NULL : strrchr(text, ')');
    struct process_ids ids = {0};

    if (rest && strlen(rest) > strlen(") S")) {
        ids.state = rest[strlen(") ")];
        ids.is_stopped = ids.state == 'T';
        ids.parent = (pid_t)strtol(rest + strlen(") S"), &rest, 10);
        ids.group = (pid_t)strtol(rest, NULL, 10);
    }
    return ids;
}

bool process_descends(pid_t pid, pid_t ancestor)
{
    for (int i = 0; pid > 1 && i < GENERATIONS_MAX; i++)
        if ((pid = process_ids_of(pid).parent) == ancestor)
            return true;
    return false;
}

void process_children(const char *pid, struct strv *pids)
{
    AUTO_FREE char *path = xformat("/proc/%s/task", pid);
    AUTO_FD int tasks = open(path, O_PATH | O_CLOEXEC);
    AUTO_STRV struct strv threads = {0};

    list_dir(tasks, "", &threads);
    STRV_FOREACH (thread, &threads) {
        AUTO_FREE char *file = xformat("%s/children", thread), *text = NULL;

        if (read_file(tasks, file, FILE_MAX, &text, NULL) == 0)
            strv_split(pids, text, " ");
    }
}

void process_descendants(pid_t ancestor, struct strv *pids)
{
    AUTO_FREE char *first = xformat("%d", ancestor);
    size_t done = pids->count;

    process_children(first, pids);
    while (done < pids->count)
        process_children(pids->items[done++], pids);
}
