#include "box/limits/watchdog.h"

#include "box/limits/disk_reserve.h"
#include "box/limits/shared_limit.h"
#include "box/limits/shared_pages.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/os/channel.h"
#include "lib/os/spawn.h"
#include "state/control.h"
#include "state/saved.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <time.h>

enum {
    FAST_CHECK_MS = 20, /* for a limit that only the watchdog enforces, or a disk that is filling */
    USUAL_CHECK_MS = 200,
    SLOWEST_CHECK_MS = 1000,
    FASTEST_LOOK_MS = 4,   /* at a shared limit */
    STEPS_PER_MARGIN = 16, /* near that limit, each step of growth causes a check */
    IDLE_AFTER_MS = 1000,
    REST_PER_WORK = 20, /* measuring takes at most a twentieth of a core */
    GRACE_MS = 500,
    KILL_TRIES = 500,
    KILL_WAIT_US = 2000,
    REPORTED_KILLS_MAX = 100,
};

struct watchdog_state {
    const struct limit_set *limits;
    struct usage_sources sources;
    struct beside *beside; /* NULL once that work is kept */
    struct disk_reserve_watch reserve;
    int channel;
    int box, supervisor; /* pidfds */
    int64_t deadline;    /* or 0 */
    int64_t frozen_ns;   /* since when the box is frozen, or 0 */
    uint64_t memory_peak;
    struct shared_limit shared;
    double cores;
    struct {
        uint64_t shared_used; /* or the least since */
        uint64_t room;        /* what the box had left of its own limit */
        uint64_t processor_ms;
    } last_check;
    uint64_t used_when_first; /* of the shared limit, while this box has the highest rank; or 0 */
    int64_t started_ns, last_ran_ns;
    int system_v[MESSAGE_FDS_MAX];
    unsigned kills;
    bool watching, has_rights, has_lost_cgroup, hit[LIMIT_COUNT];
    const struct watchdog_spec *spec;
};

/*
 * SIGTERM comes first, so that the init reaps the other processes and their CPU time is counted.
 * The process boundary's init never gets SIGKILL, since its box would outlive it.
 */
static void end_box(const struct watchdog_state *watch)
{
    struct pollfd gone = {watch->box, POLLIN};

    if (watch->box < 0 || poll(&gone, 1, 0) > 0)
        return;
    pidfd_send_signal(watch->box, watch->watching || watch->sources.init ? SIGTERM : SIGKILL, NULL,
                      0);
    if (!watch->sources.init && poll(&gone, 1, GRACE_MS) <= 0)
        pidfd_send_signal(watch->box, SIGKILL, NULL, 0);
    poll(&gone, 1, -1);
}

/* The init may have to wait for a core, so the processes that take memory are killed from here. */
static void end_for_limit(struct watchdog_state *watch, enum limit limit)
{
    if (limit == LIMIT_MEMORY) {
        shared_limit_publish(&watch->shared, RANK_FIRST); /* until its files in memory are freed */
        usage_kill_all(&watch->sources);
    }
    end_box(watch);
    watch->watching = false;
    pidfd_send_signal(watch->supervisor, SIGCONT, NULL, 0);
}

static void report(struct watchdog_state *watch, enum limit limit, bool fatal)
{
    struct message message = {.type = WATCHDOG_HIT, .value = (int)limit, .extra = fatal};

    if (fatal || !watch->hit[limit])
        channel_send(watch->channel, &message, NULL, 0);
    watch->hit[limit] = true;
    if (fatal)
        end_for_limit(watch, limit);
}

static void check_kernel(struct watchdog_state *watch)
{
    struct cgroup_counters counters = cgroup_counters(&watch->limits->cgroup);

    if (counters.memory_kills)
        report(watch, LIMIT_MEMORY, false);
    if (counters.refused_forks)
        report(watch, LIMIT_PROCESSES, false);
    watch->memory_peak = MAX(watch->memory_peak, counters.memory_peak);
    watch->has_lost_cgroup |= watch->watching && limit_set_restore(watch->limits);
}

/* That takes a process, which a short run is spared unless it could harm others. */
static void find_system_v(struct watchdog_state *watch)
{
    if (watch->sources.system_v || watch->sources.init || !watch->watching ||
        (watch->shared.stat < 0 && clock_ns() - watch->started_ns < NS_PER_S))
        return;
    shared_pages_open_system_v(watch->box, watch->system_v);
    watch->sources.system_v = watch->system_v;
}

static bool is_idle(const struct watchdog_state *watch)
{
    return clock_ns() - watch->last_ran_ns > (int64_t)IDLE_AFTER_MS * NS_PER_MS;
}

static void note_activity(struct watchdog_state *watch)
{
    uint64_t before = watch->last_check.processor_ms;

    if ((watch->last_check.processor_ms = usage_of_processor(&watch->sources)) != before)
        watch->last_ran_ns = clock_ns();
}

static uint64_t shared_step(const struct watchdog_state *watch)
{
    return watch->shared.margin / STEPS_PER_MARGIN;
}

/* Whether memory is short and still being taken, so that there is no time to kill one by one. */
static bool is_losing_ground(struct watchdog_state *watch)
{
    uint64_t before = watch->shared.used;

    shared_limit_measure(&watch->shared);
    return shared_limit_is_within(&watch->shared, 1) &&
           watch->shared.used > before + shared_step(watch);
}

/*
 * As the kernel would in a cgroup, until the box is within its limit. It is measured after each
 * choice, so no process is killed for one that has just exited. Returns false if that does not
 * help.
 */
static bool kill_largest(struct watchdog_state *watch, uint64_t limit)
{
    for (int tries = 0, last = 0; tries < KILL_TRIES; tries++) {
        struct largest_process process;
        AUTO_FD int folder = usage_find_largest(&watch->sources, &process);
        struct usage usage;

        usage_of_processes(&watch->sources, limit, &usage);
        if (usage.memory <= limit || folder < 0)
            return usage.memory <= limit;
        if (is_losing_ground(watch) && tries)
            return false;

        struct message message = {WATCHDOG_KILLED, process.pid};
        snprintf(message.text, sizeof message.text, "%s", process.name);
        if (process.pid != last && watch->kills++ < REPORTED_KILLS_MAX)
            channel_send(watch->channel, &message, NULL, 0);
        pidfd_send_signal(folder, SIGKILL, NULL, 0);
        last = process.pid;
        usleep(KILL_WAIT_US);
    }
    return false;
}

/* The box is within its own limit, but the kernel is about to kill every box and motte too. */
static void make_way(struct watchdog_state *watch)
{
    struct largest_process process;
    AUTO_FD int folder =
        watch->spec->kills_largest ? usage_find_largest(&watch->sources, &process) : -1;
    struct message message = {WATCHDOG_SHARED_LIMIT, .extra = folder < 0,
                              .id = watch->shared.bytes};

    if (folder < 0 || watch->kills++ < REPORTED_KILLS_MAX)
        channel_send(watch->channel, &message, NULL, 0);
    if (folder < 0)
        end_for_limit(watch, LIMIT_MEMORY);
    else
        pidfd_send_signal(folder, SIGKILL, NULL, 0);
}

/*
 * The largest box that is not idle makes way. It must have been that at an earlier check, so the
 * others have had time to say what they hold, and memory must have been taken since.
 */
static void check_shared_limit(struct watchdog_state *watch, uint64_t memory)
{
    struct shared_limit *shared = &watch->shared;

    shared_limit_publish(shared, is_idle(watch) ? RANK_NONE : memory);
    if (!shared_limit_is_within(shared, 2) || !shared_limit_is_first(shared))
        watch->used_when_first = 0;
    else if (!watch->used_when_first || shared->used < watch->used_when_first)
        watch->used_when_first = shared->used;
    else if (shared_limit_is_within(shared, 1) &&
             shared->used > watch->used_when_first + shared_step(watch)) {
        make_way(watch);
        watch->used_when_first = shared->used;
    }
}

static void check_memory(struct watchdog_state *watch, struct usage *usage)
{
    uint64_t limit = limit_set_bytes(watch->limits, LIMIT_MEMORY);
    bool is_urgent = watch->shared.kills_all && shared_limit_is_within(&watch->shared, 2);

    find_system_v(watch);
    /* An exact count takes time, in which no other box is to make way for this one. */
    if (is_urgent)
        usage_of_processes(&watch->sources, UINT64_MAX, usage);
    if (is_urgent && usage->memory > limit)
        shared_limit_publish(&watch->shared, RANK_FIRST);
    usage_of_processes(&watch->sources, limit, usage);
    watch->memory_peak = MAX(watch->memory_peak, usage->memory);
    watch->last_check.room = limit - MIN(limit, usage->memory);
    if (usage->memory > limit) {
        shared_limit_publish(&watch->shared, RANK_FIRST);
        if (!(watch->watching && watch->spec->kills_largest && kill_largest(watch, limit)))
            report(watch, LIMIT_MEMORY, watch->watching);
    } else if (watch->watching && watch->shared.kills_all)
        check_shared_limit(watch, usage->memory);
}

static void check_processes(struct watchdog_state *watch)
{
    const struct limit_set *limits = watch->limits;
    enum enforcer tasks_by = limits->of[LIMIT_PROCESSES].by;
    uint64_t tasks = limit_set_tasks(limits);
    struct usage usage = {0};

    if (limits->of[LIMIT_MEMORY].by == BY_WATCHDOG || watch->has_lost_cgroup)
        check_memory(watch, &usage);
    else if (tasks_by == BY_RLIMIT || tasks_by == BY_WATCHDOG)
        usage_of_processes(&watch->sources, UINT64_MAX, &usage);
    /* A fork that an rlimit refuses leaves no trace; being at the limit is the only sign. */
    if (tasks_by == BY_RLIMIT && usage.tasks >= tasks)
        report(watch, LIMIT_PROCESSES, false);
    if ((tasks_by == BY_WATCHDOG && usage.tasks >= tasks) ||
        (watch->has_lost_cgroup && usage.tasks > tasks))
        report(watch, LIMIT_PROCESSES, watch->watching);
}

/* With rights over the box's own files, a folder of mode 000 hides nothing from the count. */
static void enter_user_namespace(struct watchdog_state *watch)
{
    if (!watch->has_rights && geteuid() != 0)
        setns(watch->box, CLONE_NEWUSER);
    watch->has_rights = true;
}

static bool writes_to_disk(const struct watchdog_spec *spec)
{
    return spec->folders.count || spec->scratch;
}

/* The box is ended before the supervisor is told, or it would use up the released reserve too. */
static void check_disk_reserve(struct watchdog_state *watch)
{
    if (!writes_to_disk(watch->spec) || !disk_reserve_is_low(&watch->reserve))
        return;
    enter_user_namespace(watch);
    if (!disk_reserve_is_taken_by_box(&watch->reserve, &watch->sources))
        return;

    struct message message = {WATCHDOG_DISK_RESERVE, LIMIT_DISK, watch->watching,
                              watch->reserve.disk.floor.bytes};
    end_box(watch);
    watch->watching = false;
    channel_send(watch->channel, &message, NULL, 0);
    pidfd_send_signal(watch->supervisor, SIGCONT, NULL, 0);
}

static bool has_soft_limit(const struct watchdog_state *watch)
{
    const struct limit_set *limits = watch->limits;

    for (enum limit limit = LIMIT_MEMORY; limit <= LIMIT_DISK; limit++)
        if (limits->of[limit].is_explicit && limits->of[limit].by != BY_CGROUP1 &&
            limits->of[limit].by != BY_CGROUP2)
            return true;
    return watch->has_lost_cgroup;
}

static void check(struct watchdog_state *watch)
{
    uint64_t disk = limit_set_bytes(watch->limits, LIMIT_DISK);

    check_kernel(watch);
    if (watch->watching &&
        (watch->shared.kills_all || (watch->limits->is_long_lived && has_soft_limit(watch))))
        note_activity(watch);
    watch->last_check.shared_used = watch->shared.used;
    check_processes(watch);
    if (disk && usage_of_disk(&watch->sources) >= disk)
        report(watch, LIMIT_DISK, watch->watching);
    else
        check_disk_reserve(watch);
}

/* By CPU time, so a box that keeps the watchdog waiting for a core is not checked less often. */
static int64_t interval_ns(const struct watchdog_state *watch, clock_t last_took)
{
    bool is_fast = watch->reserve.is_near_minimum ||
                   (has_soft_limit(watch) && !(watch->limits->is_long_lived && is_idle(watch)));
    int64_t ms = is_fast ? FAST_CHECK_MS : USUAL_CHECK_MS;
    int64_t resting = last_took * REST_PER_WORK / (CLOCKS_PER_SEC / 1000);

    return NS_PER_MS * MIN(MAX(resting, ms), SLOWEST_CHECK_MS);
}

static bool shares_limit(const struct limit_set *limits)
{
    return limits->has_outer_limit && !limits->cgroup.dirs[CONTROLLER_MEMORY];
}

/*
 * Much cheaper than a check, and so done as often as the room that is left calls for. Returns
 * whether the box must be checked at once, and sets the time of the next look.
 */
static bool look_at_shared_limit(struct watchdog_state *watch, int64_t *next_ns)
{
    const struct limit_setting *cpu = &watch->limits->of[LIMIT_CPU];
    struct shared_limit *shared = &watch->shared;

    if (watch->cores <= 0) {
        watch->cores = cpu->by == BY_AFFINITY ? cpu->value : get_nprocs();
        shared_limit_open(shared);
    }
    shared_limit_measure(shared);
    *next_ns = clock_ns() + MAX(shared_limit_safe_ns(shared, watch->cores),
                                (int64_t)FASTEST_LOOK_MS * NS_PER_MS);
    watch->last_check.shared_used = MIN(watch->last_check.shared_used, shared->used);

    uint64_t growth = shared->used - watch->last_check.shared_used;
    return growth > shared_step(watch) &&
           (growth > watch->last_check.room || shared_limit_is_within(shared, 2));
}

static void start_watching(struct watchdog_state *watch, const int *fds)
{
    double seconds = watch->limits->of[LIMIT_WALL_CLOCK].value;

    watch->sources.proc = fds[0];
    watch->sources.scratch = fds[1];
    watch->deadline = seconds > 0 ? clock_ns() + (int64_t)(seconds * NS_PER_S) : 0;
    watch->watching = true;
    if (watch->limits->of[LIMIT_DISK].is_explicit)
        enter_user_namespace(watch);
}

/* A client that asks often gets the same figures again, so that it cannot keep this process busy.
 */
static void tell_usage(const struct watchdog_state *watch, int client)
{
    static struct usage usage;
    static uint64_t processor_ms;
    static int64_t rests_until;
    AUTO_FD int connection = client;
    int64_t began = clock_ns();

    if (watch->watching && began >= rests_until) {
        usage_of_processes(&watch->sources, 0, &usage);
        usage.disk = usage_of_disk(&watch->sources);
        processor_ms = usage_of_processor(&watch->sources);
        rests_until = began + (clock_ns() - began) * REST_PER_WORK;
    }
    control_put(connection,
                json_pack("{sI sI sI}", "memory", (json_int_t)usage.memory, "disk",
                          (json_int_t)usage.disk, "processor_ms", (json_int_t)processor_ms));
}

static void keep_beside(struct watchdog_state *watch)
{
    beside_keep(watch->beside, watch->sources.scratch);
    watch->beside = NULL;
}

/* The wall clock stands still meanwhile. */
static void follow_freeze(struct watchdog_state *watch, bool is_frozen)
{
    if (watch->deadline && watch->frozen_ns)
        watch->deadline += clock_ns() - watch->frozen_ns;
    watch->frozen_ns = is_frozen ? clock_ns() : 0;
    if (watch->watching)
        shared_limit_publish(&watch->shared, RANK_NONE);
}

/* Returns false when the supervisor will send nothing more. */
static bool on_message(struct watchdog_state *watch)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    if (channel_receive(watch->channel, &message, fds) <= 0)
        return false;
    if (message.type == WATCHDOG_BOX) {
        watch->box = fds[0];
        watch->sources.init = message.value;
    }
    if (message.type == WATCHDOG_MEASURE)
        tell_usage(watch, fds[0]);
    if (message.type == WATCHDOG_WATCH)
        start_watching(watch, fds);
    if (message.type == WATCHDOG_FROZEN)
        follow_freeze(watch, message.value);
    if (message.type == WATCHDOG_PLACED && watch->beside)
        beside_add_placed(watch->beside, message.text, message.value);
    if (message.type != WATCHDOG_FINISH)
        return true;
    if (watch->watching) {
        watch->watching = false;
        check(watch);
    }
    keep_beside(watch);
    channel_send(watch->channel, &(struct message){.type = WATCHDOG_USED, .id = watch->memory_peak},
                 NULL, 0);
    return true;
}

static void watch_loop(struct watchdog_state *watch)
{
    bool looks = shares_limit(watch->limits);
    int64_t next_check = clock_ns() + interval_ns(watch, 0);
    int64_t next_look = looks ? clock_ns() + (int64_t)FAST_CHECK_MS * NS_PER_MS : INT64_MAX;

    for (;;) {
        int64_t wake = MIN(MIN(next_check, next_look), watch->deadline ?: INT64_MAX);
        int64_t ms = (wake - clock_ns() + NS_PER_MS - 1) / NS_PER_MS;
        struct pollfd waits[] = {{watch->channel, POLLIN}, {watch->supervisor, POLLIN}};

        if (poll(waits, COUNT(waits), !watch->watching || watch->frozen_ns ? -1 : (int)MAX(ms, 0)) >
            0) {
            if (!waits[0].revents || !on_message(watch))
                return;
        } else if (watch->deadline && clock_ns() >= watch->deadline)
            report(watch, LIMIT_WALL_CLOCK, true);
        else if ((looks && look_at_shared_limit(watch, &next_look)) || clock_ns() >= next_check) {
            clock_t before = clock();

            check(watch);
            next_check = clock_ns() + interval_ns(watch, clock() - before);
        }
    }
}

/* The inherited descriptor holds the run's lock, so a killed run would seem to be running. */
static void drop_run_lock(int run)
{
    AUTO_FD int unlocked = open_beneath(run, "", O_RDONLY | O_DIRECTORY, 0);

    if (dup2(unlocked, run) < 0)
        close(run);
}

static int watchdog_main(void *context)
{
    struct watchdog_state *watch = context;

    drop_run_lock(watch->spec->run);
    watch_loop(watch);
    terminal_restore(watch->spec->terminal);
    end_box(watch);
    cgroup_remove(&watch->limits->cgroup);
    keep_beside(watch);
    if (watch->spec->scratch && watch->spec->box < 0)
        remove_tree(watch->spec->run, path_name(watch->spec->scratch));
    else if (watch->spec->scratch && !saved_exists(watch->spec->box))
        remove_tree(watch->spec->box, SAVED_FILES);
    close(watch->spec->hold); /* an exit would first free the memory, while the supervisor waits */
    return 0;
}

int watchdog_start(struct watchdog *watchdog, const struct watchdog_spec *spec)
{
    AUTO_FD int far_end = -1, self = pidfd_open(getpid(), 0);
    struct watchdog_state watch = {
        spec->limits, {-1, -1, spec->folders, .is_nested = spec->is_nested, spec->scratch},
        spec->beside, {spec->run},
        .box = -1,    .shared.stat = -1,
        .spec = spec};

    watch.started_ns = watch.last_ran_ns = clock_ns();
    if (writes_to_disk(spec))
        disk_reserve_begin(&watch.reserve);
    if (spec->limits->of[LIMIT_DISK].is_explicit)
        usage_begin(&watch.sources, spec->run);
    if (self < 0 || channel_pair(&watchdog->channel, &far_end) < 0)
        return fail_errno("cannot start the watchdog");
    watch.channel = far_end;
    watch.supervisor = self;
    /* With its own name it survives `killall motte`. Whoever reads stdout must not wait for it. */
    watchdog->pid =
        spawn(&(struct spawn){.function = watchdog_main,
                              .name = "motte-watchdog",
                              .context = &watch,
                              .keep = FDS(far_end, self, spec->hold, spec->run, spec->box,
                                          spec->beside ? spec->beside->state : -1,
                                          spec->terminal->control),
                              .group = GROUP_NEW_SESSION,
                              .signals = SIGNALS_BLOCKED,
                              .outlives_parent = true},
              NULL);
    return watchdog->pid < 0 ? -1 : 0;
}

void watchdog_release(struct watchdog *watchdog)
{
    if (watchdog->channel >= 0) /* some child may still have a copy */
        shutdown(watchdog->channel, SHUT_WR);
    fd_close(&watchdog->channel);
}

bool watchdog_wait(struct watchdog *watchdog)
{
    int status = 0;

    watchdog_release(watchdog);
    if (watchdog->pid > 0)
        waitpid(watchdog->pid, &status, 0);
    watchdog->pid = 0;
    return status == 0;
}
