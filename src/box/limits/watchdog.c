#include "box/limits/watchdog.h"

#include "box/limits/disk_reserve.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/channel.h"
#include "lib/os/spawn.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <time.h>

enum {
    CLOSE_WATCH_MS = 20, /* for a limit that only the watchdog can see, or a disk that is filling */
    LOOSE_WATCH_MS = 200,
    SLOWEST_WATCH_MS = 1000,
    REST_PER_WORK = 20, /* measuring takes a twentieth of a core at most, up to that */
    GRACE_MS = 500,
};

struct watchdog_state {
    const struct quota *quota;
    struct gauges gauges;
    struct beside *beside; /* NULL once that work is kept */
    struct floor_watch floor;
    int channel;
    int box, supervisor; /* pidfds */
    int64_t deadline;    /* or 0 */
    uint64_t memory_peak;
    bool watching, has_rights, hit[LIMIT_COUNT];
};

/* Asks first: the guest then reaps the others, and their use of the processor is not lost. A
 * process init is only ever asked, since the box does not die with it. */
static void end_box(const struct watchdog_state *watch)
{
    struct pollfd gone = {watch->box, POLLIN};

    if (watch->box < 0 || poll(&gone, 1, 0) > 0)
        return;
    pidfd_send_signal(watch->box, watch->watching || watch->gauges.init ? SIGTERM : SIGKILL, NULL,
                      0);
    if (!watch->gauges.init && poll(&gone, 1, GRACE_MS) <= 0)
        pidfd_send_signal(watch->box, SIGKILL, NULL, 0);
    poll(&gone, 1, -1);
}

static void report(struct watchdog_state *watch, enum limit limit, bool fatal)
{
    struct message message = {.type = WATCHDOG_HIT, .value = (int)limit, .extra = fatal};

    if (fatal || !watch->hit[limit])
        channel_send(watch->channel, &message, NULL, 0);
    watch->hit[limit] = true;
    if (fatal) {
        end_box(watch);
        watch->watching = false;
        pidfd_send_signal(watch->supervisor, SIGCONT, NULL, 0);
    }
}

static void check_kernel(struct watchdog_state *watch)
{
    struct cgroup_tally tally = cgroup_tally(&watch->quota->cgroup);

    if (tally.memory_kills)
        report(watch, LIMIT_MEMORY, false);
    if (tally.refused_forks)
        report(watch, LIMIT_PROCESSES, false);
    if (tally.memory_peak)
        watch->memory_peak = tally.memory_peak;
}

static void check_processes(struct watchdog_state *watch)
{
    const struct quota *quota = watch->quota;
    bool soft_memory = quota->of[LIMIT_MEMORY].by == BY_WATCHDOG;
    uint64_t limit = soft_memory ? quota_bytes(quota, LIMIT_MEMORY) : UINT64_MAX;
    struct usage usage;

    if (!soft_memory && quota->of[LIMIT_PROCESSES].by != BY_RLIMIT &&
        quota->of[LIMIT_PROCESSES].by != BY_WATCHDOG)
        return;
    usage_of_processes(&watch->gauges, limit, &usage);
    if (soft_memory && usage.memory > watch->memory_peak)
        watch->memory_peak = usage.memory;
    /* A fork that an rlimit refuses leaves no trace; a full house is the only sign. */
    if (quota->of[LIMIT_PROCESSES].by == BY_RLIMIT && usage.tasks >= quota_tasks(quota))
        report(watch, LIMIT_PROCESSES, false);
    if (quota->of[LIMIT_PROCESSES].by == BY_WATCHDOG && usage.tasks >= quota_tasks(quota))
        report(watch, LIMIT_PROCESSES, watch->watching);
    if (usage.memory > limit)
        report(watch, LIMIT_MEMORY, watch->watching);
}

/* With rights over the box's own files, a folder of mode 000 hides nothing from the count. */
static void take_rights(struct watchdog_state *watch)
{
    if (!watch->has_rights && geteuid() != 0)
        setns(watch->box, CLONE_NEWUSER);
    watch->has_rights = true;
}

/* The box ends before the supervisor hears of it, or it would take the reserve too. */
static void check_floor(struct watchdog_state *watch)
{
    if (!watch->gauges.folders.count || !floor_look(&watch->floor))
        return;
    take_rights(watch);
    if (!floor_blames(&watch->floor, &watch->gauges))
        return;

    struct message message = {WATCHDOG_DISK_RESERVE, LIMIT_DISK, watch->watching,
                              watch->floor.disk.floor.bytes};
    end_box(watch);
    watch->watching = false;
    channel_send(watch->channel, &message, NULL, 0);
    pidfd_send_signal(watch->supervisor, SIGCONT, NULL, 0);
}

static void check(struct watchdog_state *watch)
{
    uint64_t disk = quota_bytes(watch->quota, LIMIT_DISK);

    check_kernel(watch);
    check_processes(watch);
    if (disk && usage_of_disk(&watch->gauges) >= disk)
        report(watch, LIMIT_DISK, watch->watching);
    else
        check_floor(watch);
}

/* By processor time: a box that keeps the watchdog waiting for a core must not earn a longer rest.
 */
static int64_t interval_ns(const struct watchdog_state *watch, clock_t last_took)
{
    const struct quota *quota = watch->quota;
    int64_t ms = watch->floor.is_closing_in ? CLOSE_WATCH_MS : LOOSE_WATCH_MS;
    int64_t resting = last_took * REST_PER_WORK / (CLOCKS_PER_SEC / 1000);

    for (enum limit limit = LIMIT_MEMORY; limit <= LIMIT_DISK; limit++)
        if (quota->of[limit].asked && quota->of[limit].by != BY_CGROUP1 &&
            quota->of[limit].by != BY_CGROUP2)
            ms = CLOSE_WATCH_MS;
    return NS_PER_MS * (resting > SLOWEST_WATCH_MS ? SLOWEST_WATCH_MS
                        : resting > ms             ? resting
                                                   : ms);
}

static void start_watching(struct watchdog_state *watch, const int *fds)
{
    double seconds = watch->quota->of[LIMIT_WALL_CLOCK].value;

    watch->gauges.proc = fds[0];
    watch->gauges.scratch = fds[1];
    watch->deadline = seconds > 0 ? clock_ns() + (int64_t)(seconds * NS_PER_S) : 0;
    watch->watching = true;
    if (watch->quota->of[LIMIT_DISK].asked)
        take_rights(watch);
}

static void keep_beside(struct watchdog_state *watch)
{
    beside_keep(watch->beside, watch->gauges.scratch);
    watch->beside = NULL;
}

/* Returns false when the supervisor has no more to say. */
static bool on_message(struct watchdog_state *watch)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    if (channel_receive(watch->channel, &message, fds) <= 0)
        return false;
    if (message.type == WATCHDOG_BOX) {
        watch->box = fds[0];
        watch->gauges.init = message.value;
    }
    if (message.type == WATCHDOG_WATCH)
        start_watching(watch, fds);
    if (message.type == WATCHDOG_PLACED && watch->beside)
        strv_add(&watch->beside->placed, message.text);
    if (message.type != WATCHDOG_FINISH)
        return true;
    if (watch->watching) {
        watch->watching = false;
        check(watch);
    }
    keep_beside(watch);
    channel_send(watch->channel, &(struct message){.type = WATCHDOG_USED, .id = watch->memory_peak},
                 NULL, 0);
    return false;
}

static void keep_watch(struct watchdog_state *watch)
{
    int64_t next = clock_ns() + interval_ns(watch, 0);

    for (;;) {
        int64_t wake = watch->deadline && watch->deadline < next ? watch->deadline : next;
        int64_t ms = (wake - clock_ns() + NS_PER_MS - 1) / NS_PER_MS;
        struct pollfd waits[] = {{watch->channel, POLLIN}, {watch->supervisor, POLLIN}};

        if (poll(waits, COUNT(waits), !watch->watching ? -1 : ms > 0 ? (int)ms : 0) > 0) {
            if (!waits[0].revents || !on_message(watch))
                return;
            continue;
        }

        clock_t before = clock();
        if (watch->deadline && clock_ns() >= watch->deadline)
            report(watch, LIMIT_WALL_CLOCK, true);
        else
            check(watch);
        next = clock_ns() + interval_ns(watch, clock() - before);
    }
}

/* The inherited descriptor carries the run's lock, and a killed run would pass for a running one.
 */
static void drop_run_lock(int run)
{
    AUTO_FD int unlocked = open_beneath(run, "", O_RDONLY | O_DIRECTORY, 0);

    if (dup2(unlocked, run) < 0)
        close(run);
}

struct watchdog_job {
    struct watchdog_state *watch;
    const struct watchdog_spec *duty;
};

static int watchdog_main(void *context)
{
    struct watchdog_state *watch = ((struct watchdog_job *)context)->watch;
    const struct watchdog_spec *duty = ((struct watchdog_job *)context)->duty;

    drop_run_lock(duty->run);
    keep_watch(watch);
    terminal_restore(duty->terminal);
    end_box(watch);
    cgroup_remove(&watch->quota->cgroup);
    keep_beside(watch);
    return 0;
}

int watchdog_start(struct watchdog *watchdog, const struct watchdog_spec *duty)
{
    AUTO_FD int far_end = -1, self = pidfd_open(getpid(), 0);
    struct watchdog_state watch = {
        duty->quota, {-1, -1, duty->folders}, duty->beside, {duty->run}, .box = -1};

    if (duty->folders.count)
        floor_begin(&watch.floor);
    if (duty->quota->of[LIMIT_DISK].asked)
        watch.gauges.folder_base = usage_of_folders(&watch.gauges);
    if (self < 0 || channel_pair(&watchdog->channel, &far_end) < 0)
        return fail_errno("cannot start the warden");
    watch.channel = far_end;
    watch.supervisor = self;
    /* The name is out of the way of `killall motte`. Whoever reads stdout must not wait for it. */
    watchdog->pid = spawn(&(struct spawn){.function = watchdog_main,
                                          .name = "motte-watchdog",
                                          .context = &(struct watchdog_job){&watch, duty},
                                          .keep = FDS(far_end, self, duty->hold, duty->run,
                                                      duty->beside ? duty->beside->state : -1,
                                                      duty->terminal->control),
                                          .group = GROUP_NEW_SESSION,
                                          .signals = SIGNALS_BLOCKED,
                                          .outlives_parent = true},
                          NULL);
    return watchdog->pid < 0 ? -1 : 0;
}

bool watchdog_wait(struct watchdog *watchdog)
{
    int status = 0;

    fd_close(&watchdog->channel);
    if (watchdog->pid > 0)
        waitpid(watchdog->pid, &status, 0);
    watchdog->pid = 0;
    return status == 0;
}
