/*
 * The guest agent is the guest's one unconfined process. After a restore it makes the guest fresh
 * and builds its root; from then on it tells the host of each program that is started.
 */
#include "guest/microvm/init.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/channel.h"
#include "lib/os/seccomp_listener.h"

#include <linux/random.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>

static struct {
    int mux, init; /* the other port, and the channel to process 1 */
    bool can_be_saved;
    bool is_frozen;   /* or is to be, once no report waits for its answer */
    bool is_detached; /* its view */
} agent;

static int receive(int port, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = read(port, (char *)data + done, size - done);

        if (got <= 0)
            return fail("the host has disconnected");
        done += (size_t)got;
    }
    return 0;
}

int agent_send_status(int port, int result)
{
    struct agent_status status = {""};

    if (result < 0)
        snprintf(status.error, sizeof status.error, "%s", error_text());
    return write_all(port, &status, sizeof status) < 0 ? -1 : result;
}

/*
 * Every run wakes with the same state in the kernel's generator, until this. The boot id is drawn
 * from it when first read, and nothing has read it yet.
 */
static int reseed(const struct agent_config *config)
{
    struct {
        int bits, bytes;
        uint8_t seed[sizeof config->seed];
    } entropy = {8 * sizeof entropy.seed, sizeof entropy.seed};
    AUTO_FD int random = open("/dev/urandom", O_WRONLY | O_CLOEXEC);

    memcpy(entropy.seed, config->seed, sizeof entropy.seed);
    if (ioctl(random, RNDADDENTROPY, &entropy) < 0 || ioctl(random, RNDRESEEDCRNG) < 0)
        return fail_errno("cannot give the guest fresh randomness");
    return 0;
}

/* Asked for, because the config has waited as long as the restore took. */
static int set_clock(int port)
{
    struct timespec now;

    if (write_all(port, "?", 1) < 0 || receive(port, &now, sizeof now) < 0 ||
        clock_settime(CLOCK_REALTIME, &now) < 0)
        return fail_errno("cannot set the guest's clock");
    return 0;
}

static int take_steps(const struct agent_config *config, const char *steps, bool is_in_root)
{
    for (const char *at = steps; at < steps + config->steps_size;) {
        const char *detail = at + strlen(at) + 1;
        enum root_step step = (enum root_step) * at;

        if (is_in_root && step == STEP_RENEW)
            root_renew(at + 1);
        if (!is_in_root && step != STEP_RENEW &&
            (step == STEP_HOST_PORT || step == STEP_PUBLISHED
                 ? forward_step(step, at + 1, detail)
                 : root_apply_step(config, step, at + 1, detail)) < 0)
            return -1;
        at = detail + strlen(detail) + 1;
    }
    return 0;
}

/* Returns the steps. */
static char *begin_run(int port, struct agent_config *config)
{
    if (receive(port, config, sizeof *config) < 0 || config->steps_size > STEPS_MAX) {
        (void)fail("the guest did not receive its startup message");
        return NULL;
    }

    AUTO_FREE char *steps = xalloc(config->steps_size + 2);
    return receive(port, steps, config->steps_size) < 0 || set_clock(port) < 0 || reseed(config) < 0
               ? NULL
               : take(&steps);
}

static int allow_namespaces(const struct agent_config *config, int init)
{
    if (((config->may_nest || config->has_root) &&
         write_setting(AT_FDCWD, "/proc/sys/user/max_user_namespaces", "1024") < 0) ||
        write_all(init, config, sizeof *config) < 0 || disk_send(init) < 0)
        return fail_errno("cannot configure user namespaces in the guest");
    return 0;
}

static int configure_guest(int port)
{
    struct agent_config config;
    AUTO_FREE char *steps = begin_run(port, &config);

    if (!steps || boot_finish(config.is_contained) < 0 ||
        (config.has_disk && disk_mount_again() < 0) || limits_set(&config) < 0 ||
        (config.is_contained && view_start() < 0) || take_steps(&config, steps, false) < 0 ||
        root_enter(&config) < 0 || take_steps(&config, steps, true) < 0 ||
        allow_namespaces(&config, agent.init) < 0)
        return -1;
    agent.can_be_saved = config.is_contained;
    if (config.has_root)
        forwards_stay_root();
    return forwards_start();
}

/* Its processes are frozen, so none of them sees the old time or the old state of the generator. */
static int go_on_as_copy(int port)
{
    struct agent_config config;
    AUTO_FREE char *steps = begin_run(port, &config);

    if (!steps || session_replace(agent.init, agent.mux, config.marker) < 0 ||
        view_attach(true) < 0)
        return -1;
    agent.is_frozen = agent.is_detached = false;
    return take_steps(&config, steps, true);
}

static int publish(int port)
{
    struct agent_port late;

    if (receive(port, &late, sizeof late) < 0)
        return -1;
    agent.can_be_saved = false; /* the launcher of a copy would not know of it */
    /* After a failure, connections to that port are closed, as if nothing listened there. */
    if (forward_step(STEP_PUBLISHED, late.port, late.through) == 0)
        forwards_start();
    return write_all(port, &(struct agent_report){REPORT_PUBLISHED}, sizeof(struct agent_report));
}

/* The guest's clock has stood still if its memory was saved. */
static int thaw(int port)
{
    struct timespec now;

    agent.is_frozen = false;
    return receive(port, &now, sizeof now) < 0 ? -1 : clock_settime(CLOCK_REALTIME, &now);
}

/* Reads one message. Returns 1 if it was the answer to a report. */
static int hear_host(int port)
{
    char kind;

    if (receive(port, &kind, 1) < 0)
        return -1;
    switch (kind) {
    case AGENT_PUBLISH:
        return publish(port);
    case AGENT_FREEZE:
        agent.is_frozen = true;
        return 0;
    case AGENT_THAW:
        return thaw(port);
    case AGENT_RESTORE:
        return agent_send_status(port, go_on_as_copy(port));
    default:
        return 1;
    }
}

/* With no writer left, the disk is then consistent although it has no journal. */
static int stay_frozen(int port)
{
    limits_freeze(true);
    sync();
    agent.is_detached = agent.can_be_saved && view_detach() == 0;
    if (write_all(port, &(struct agent_report){REPORT_FLUSHED, agent.is_detached},
                  sizeof(struct agent_report)) < 0)
        return -1;
    while (agent.is_frozen)
        if (hear_host(port) < 0)
            return -1;
    if (agent.is_detached && view_attach(false) < 0)
        return -1;
    limits_freeze(false);
    return 0;
}

static int report_exec(int port, struct syscall *call)
{
    static char text[sizeof(struct agent_report) + REPORT_BYTES_MAX];
    char *end = stpcpy(text + sizeof(struct agent_report), call->path ?: "") + 1;

    if (call->truncated)
        strv_add(&call->argv, ""); /* one more than the record takes, so that it says so */
    STRV_FOREACH (word, &call->argv)
        if (end + strlen(word) < text + sizeof text)
            end = stpcpy(end, word) + 1;

    size_t size = (size_t)(end - text);
    memcpy(text,
           &(struct agent_report){REPORT_EXEC, call->pid,
                                  (uint32_t)(size - sizeof(struct agent_report))},
           sizeof(struct agent_report));

    int heard = write_all(port, text, size);
    while (heard == 0)
        heard = hear_host(port);
    return heard;
}

/* Without its listener no program starts, so none starts that the host has not been told of. */
static void watch_execs(int port, int listener)
{
    AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);

    for (;;) {
        AUTO_SYSCALL struct syscall call = {0};
        struct pollfd waits[] = {{port, POLLIN}, {listener, POLLIN}};

        if (agent.is_frozen && stay_frozen(port) < 0)
            return;
        if (poll(waits, COUNT(waits), -1) > 0 && waits[0].revents && hear_host(port) < 0)
            return;
        if (!waits[1].revents || !seccomp_listener_next(listener, root, true, &call))
            continue;
        if (call.kind == SYSCALL_EXEC && report_exec(port, &call) < 0)
            return;
        seccomp_listener_allow(listener, call.id);
    }
}

void agent_main(int port, int mux, int init)
{
    int fds[MESSAGE_FDS_MAX];

    agent.mux = mux;
    agent.init = init;
    if (channel_receive(init, &(struct message){0}, fds) > 0 && agent_send_status(port, 0) == 0 &&
        agent_send_status(port, configure_guest(port)) == 0)
        watch_execs(port, fds[0]);
    _exit(EXIT_ERROR);
}
