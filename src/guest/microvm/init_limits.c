/*
 * Process 1 and the command are in one cgroup of the guest's. So its page cache gives way to the
 * memory limit, which the host would see only as QEMU's own.
 */
#include "guest/microvm/init.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/statvfs.h>

#define WORK "/cgroup/work"
#define OOM_SCORE "/proc/self/oom_score_adj"

enum { ANSWER_MS = 2000 };

static struct {
    const char *path, *label;
    struct agent_report news;
    int fd; /* opened early, since the final root does not have it */
} tallies[] = {
    {WORK "/memory.events", "oom_kill ", {NEWS_MEMORY_HIT}},
    {WORK "/pids.events", "max ", {NEWS_PROCESSES_HIT}},
};

/* Process 1 is never killed for memory, and its children must not inherit that. */
static void become_mortal(void)
{
    if (write_setting(AT_FDCWD, OOM_SCORE, "0") < 0)
        _exit(EXIT_ERROR);
}

int limits_prepare(void)
{
    if (write_setting(AT_FDCWD, OOM_SCORE, "-1000") < 0 ||
        pthread_atfork(NULL, NULL, become_mortal))
        return fail_errno("cannot protect the guest's first process");
    if (write_setting(AT_FDCWD, "/cgroup/cgroup.subtree_control", "+memory +pids") < 0 ||
        mkdir(WORK, 0755) < 0 || write_setting(AT_FDCWD, WORK "/cgroup.procs", "1") < 0)
        return fail_errno("cannot make the guest's cgroup");
    for (size_t i = 0; i < COUNT(tallies); i++)
        if ((tallies[i].fd = open(tallies[i].path, O_RDONLY | O_CLOEXEC)) < 0)
            return fail_errno("cannot open %s", tallies[i].path);
    return 0;
}

static int set(const char *path, uint64_t value)
{
    AUTO_FREE char *text = xformat("%ju", (uintmax_t)value);

    return value && write_setting(AT_FDCWD, path, text) < 0 ? fail_errno("cannot set %s", path) : 0;
}

int limits_set(const struct welcome *welcome)
{
    return set(WORK "/memory.max", welcome->memory_bytes) < 0
               ? -1
               : set(WORK "/pids.max", welcome->processes);
}

static bool tell(int port, const struct agent_report *news)
{
    char answer;

    return write_all(port, news, sizeof *news) == 0 &&
           poll(&(struct pollfd){port, POLLIN}, 1, ANSWER_MS) > 0 && read(port, &answer, 1) > 0;
}

void limits_report(int port)
{
    struct statvfs scratch;

    for (size_t i = 0; i < COUNT(tallies); i++) {
        char text[256] = "";
        const char *count =
            read(tallies[i].fd, text, sizeof text - 1) > 0 ? strstr(text, tallies[i].label) : NULL;

        if (count && count[strlen(tallies[i].label)] != '0' && !tell(port, &tallies[i].news))
            return;
    }
    if (statvfs("/", &scratch) == 0 && !scratch.f_bavail)
        tell(port, &(struct agent_report){NEWS_DISK_HIT});
}
