/*
 * Process 1 and the command are in one cgroup of the guest's. So its page cache gives way to the
 * memory limit, which the host would see only as QEMU's own.
 */
#include "guest/microvm/init.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"

#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#define WORK "/cgroup/work"
#define OOM_SCORE "/proc/self/oom_score_adj"

enum { ANSWER_MS = 2000, FREEZE_TRIES = 2000, TRY_US = 2000 };

static int work = -1; /* that cgroup, opened early too */

static struct {
    const char *path, *label;
    struct agent_report report;
    int fd; /* opened early, since the final root does not have it */
} counters[] = {
    {WORK "/memory.events", "oom_kill ", {REPORT_MEMORY_HIT}},
    {WORK "/pids.events", "max ", {REPORT_PROCESSES_HIT}},
};

/* Process 1 is never killed for memory, and its children must not inherit that. */
static void reset_oom_score(void)
{
    static bool is_reset; /* an exec server forks again, and can no longer open the file */

    if (!is_reset && write_setting(AT_FDCWD, OOM_SCORE, "0") < 0)
        _exit(EXIT_ERROR);
    is_reset = true;
}

int limits_prepare(void)
{
    if (write_setting(AT_FDCWD, OOM_SCORE, "-1000") < 0 ||
        pthread_atfork(NULL, NULL, reset_oom_score))
        return fail_errno("cannot protect the guest's first process");
    if (write_setting(AT_FDCWD, "/cgroup/cgroup.subtree_control", "+memory +pids") < 0 ||
        mkdir(WORK, 0755) < 0 || write_setting(AT_FDCWD, WORK "/cgroup.procs", "1") < 0 ||
        (work = open(WORK, O_PATH | O_CLOEXEC)) < 0)
        return fail_errno("cannot make the guest's cgroup");
    for (size_t i = 0; i < COUNT(counters); i++)
        if ((counters[i].fd = open(counters[i].path, O_RDONLY | O_CLOEXEC)) < 0)
            return fail_errno("cannot open %s", counters[i].path);
    return 0;
}

static int set(const char *path, uint64_t value)
{
    AUTO_FREE char *text = xformat("%ju", (uintmax_t)value);

    return value && write_setting(AT_FDCWD, path, text) < 0 ? fail_errno("cannot set %s", path) : 0;
}

int limits_set(const struct agent_config *config)
{
    struct rlimit file_size = {config->file_bytes, config->file_bytes};

    if (config->file_bytes && prlimit(1, RLIMIT_FSIZE, &file_size, NULL) < 0)
        return fail_errno("cannot limit the size of files");
    return disk_limit(config->scratch_bytes) < 0 ||
                   set(WORK "/memory.max", config->memory_bytes) < 0
               ? -1
               : set(WORK "/pids.max", config->processes);
}

/* A process that is slow to leave the kernel is not waited for: it will run no more of its code. */
void limits_freeze(bool is_frozen)
{
    write_setting(work, "cgroup.freeze", is_frozen ? "1" : "0");
    for (int tries = 0; is_frozen && tries < FREEZE_TRIES; tries++, usleep(TRY_US)) {
        AUTO_FREE char *events = NULL;

        if (read_file(work, "cgroup.events", PIPE_BUF, &events, NULL) < 0 ||
            strstr(events, "frozen 1"))
            return;
    }
}

static bool send_report(int port, const struct agent_report *report)
{
    char answer;

    return write_all(port, report, sizeof *report) == 0 &&
           poll(&(struct pollfd){port, POLLIN}, 1, ANSWER_MS) > 0 && read(port, &answer, 1) > 0;
}

void limits_report(int port)
{
    struct statvfs scratch;

    for (size_t i = 0; i < COUNT(counters); i++) {
        char text[256] = "";
        const char *count = read(counters[i].fd, text, sizeof text - 1) > 0
                                ? strstr(text, counters[i].label)
                                : NULL;

        if (!count || count[strlen(counters[i].label)] == '0')
            continue;
        if (counters[i].report.kind == REPORT_MEMORY_HIT) /* a long-lived box goes on from it */
            disk_flush();
        if (!send_report(port, &counters[i].report))
            return;
    }
    if (disk_is_full() || (statvfs("/dev", &scratch) == 0 && !scratch.f_bavail))
        send_report(port, &(struct agent_report){REPORT_DISK_HIT});
}
