/* motte-microvm's main program: see launcher.h. */
#include "guest/microvm/launcher.h"
#include "guest/mux/launch.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/proto/init.h"

#include <poll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <time.h>

enum { MARKER_WAIT_MS = 120 * 1000 };

/* Returns the command. */
static char **read_settings(char **words, struct launcher_settings *settings)
{
    uint64_t emulated = 0, writable = 0, memory_mb = 0, cores = 0;
    const struct {
        const char *key;
        uint64_t *number;
        struct strv *list;
    } keys[] = {
        {"emulated=", &emulated},
        {"size=", &memory_mb},
        {"cores=", &cores},
        {"memory=", &settings->memory_bytes},
        {"disk=", &settings->disk_bytes},
        {"file=", &settings->file_bytes},
        {"processes=", &settings->processes},
        {"nest=", &settings->may_nest},
        {"root=", &settings->has_root},
        {"contained=", &settings->is_contained},
        {"lasting=", &settings->is_lasting},
        {"writable=", &writable},
        {"scratch=", NULL, &settings->scratch},
        {"on_disk=", NULL, &settings->on_disk},
        {"live=", NULL, &settings->live},
        {"await=", NULL, &settings->awaited},
        {"renew=", NULL, &settings->renewed},
        {"localhost=", NULL, &settings->host_ports},
        {"publish=", NULL, &settings->published},
    };

    for (; *words && !text_is(*words, "--"); words++)
        for (size_t i = 0; i < COUNT(keys); i++) {
            const char *value = text_after(*words, keys[i].key);

            if (value && keys[i].list)
                strv_add(keys[i].list, value);
            else if (value)
                *keys[i].number = strtoull(value, NULL, 10);
        }
    settings->writable_root = writable;
    settings->machine = (struct machine){emulated, (unsigned)memory_mb, (unsigned)cores};
    return *words && words[1] && memory_mb ? words + 1 : NULL;
}

static void add_ports(struct root_plan *plan, const struct launcher_settings *settings)
{
    STRV_FOREACH (port, &settings->host_ports)
        root_plan_add(plan, STEP_HOST_PORT, port, "");
    for (size_t i = 0; i < settings->published.count; i++) {
        AUTO_FREE char *through = xformat("%zu", published_through(i));

        root_plan_add(plan, STEP_PUBLISHED, settings->published.items[i], through);
    }
}

/* If QEMU has gone, the wait that follows says so, and why. */
static void send_to_agent(int port, const void *data, size_t size)
{
    (void)send(port, data, size, MSG_NOSIGNAL);
}

/* Nothing follows the marker until this side has spoken. */
static int skip_old_mux(int mux, const uint8_t marker[MARKER_BYTES])
{
    uint8_t bytes[MARKER_BYTES + PIPE_BUF] = {0};

    while (memcmp(bytes, marker, MARKER_BYTES) != 0) {
        ssize_t got = poll(&(struct pollfd){mux, POLLIN}, 1, MARKER_WAIT_MS) > 0
                          ? read(mux, bytes + MARKER_BYTES, PIPE_BUF)
                          : -1;

        if (got <= 0)
            return fail("the restored guest does not answer");
        memmove(bytes, bytes + got, MARKER_BYTES);
    }
    return 0;
}

static int configure_guest(const struct qemu *qemu, const struct launcher_settings *settings,
                           struct span steps)
{
    struct agent_config config = {.memory_bytes = settings->memory_bytes,
                                  .scratch_bytes = settings->disk_bytes,
                                  .file_bytes = settings->file_bytes,
                                  .processes = settings->processes,
                                  .uid = getuid(),
                                  .gid = getgid(),
                                  .may_nest = settings->may_nest,
                                  .has_root = settings->has_root,
                                  .has_disk = settings->has_disk,
                                  .is_contained = settings->is_contained,
                                  .steps_size = steps.length};
    struct agent_status status;
    struct timespec now;

    if (getrandom(config.seed, sizeof config.seed, 0) != sizeof config.seed ||
        getrandom(config.marker, sizeof config.marker, 0) != sizeof config.marker)
        return fail_errno("cannot generate a random seed for the guest");
    STRV_FOREACH (path, &settings->awaited)
        close(open(path, O_RDONLY | O_CLOEXEC));
    if (settings->memory >= 0)
        send_to_agent(qemu->agent, &(char){AGENT_RESTORE}, 1);
    send_to_agent(qemu->agent, &config, sizeof config);
    send_to_agent(qemu->agent, steps.data, config.steps_size);
    if (machine_await(qemu, &status, 1) < 0)
        return -1;
    clock_gettime(CLOCK_REALTIME, &now);
    send_to_agent(qemu->agent, &now, sizeof now);
    if ((settings->memory >= 0 && skip_old_mux(qemu->mux, config.marker) < 0) ||
        machine_await(qemu, &status, sizeof status) < 0)
        return -1;
    return *status.error ? fail("%.*s", (int)sizeof status.error, status.error) : 0;
}

/* Returns the channel. Only a guest that is contained waits for an answer. */
static int greet_supervisor(struct launcher_settings *settings)
{
    AUTO_FD int ours = -1, theirs = -1;
    int fds[MESSAGE_FDS_MAX] = {-1};

    if (channel_pair(&ours, &theirs) < 0 ||
        channel_send(LAUNCHER_CHANNEL, &(struct message){GUEST_MACHINE}, &theirs, 1) < 0 ||
        (settings->is_contained && channel_receive(ours, &(struct message){0}, fds) <= 0))
        return fail_errno("cannot reach the supervisor");
    settings->memory = fds[0];
    return take_fd(&ours);
}

static int launch(struct launcher_settings *settings, char **command)
{
    static struct root_plan plan;
    AUTO_QEMU struct qemu qemu = QEMU_CLOSED;
    AUTO_FD int supervisor = greet_supervisor(settings);
    int planned = supervisor < 0 ? -1 : root_plan_make(&plan, settings);

    settings->has_disk = access(VM_DISK, F_OK) == 0;
    add_ports(&plan, settings);
    STRV_FOREACH (path, &settings->renewed)
        if (settings->has_disk)
            root_plan_add(&plan, STEP_RENEW, path, "");
    if (buffer_length(&plan.steps) > STEPS_MAX)
        return fail("the box has too many separate paths; grant whole folders");
    if (planned < 0 || restore_start(settings, &plan.shared, &qemu) < 0 ||
        configure_guest(&qemu, settings, buffer_span(&plan.steps)) < 0 ||
        reports_start(&qemu, &settings->machine, supervisor) < 0)
        return -1;

    struct exec_spec request = exec_spec_inherit(command);
    request.reports_execs = true;

    struct port_forwarder forwarder = {ports_forward,
                                       &(struct late_ports){&qemu, &settings->published}};
    int status = mux_launch(qemu.mux, qemu.mux, &request, &forwarder);
    return status < 0 ? qemu_explain(&qemu) : status;
}

int main(int argc, char **argv)
{
    static struct launcher_settings settings;
    char **command = argc ? read_settings(argv + 1, &settings) : NULL;
    int status = command ? launch(&settings, command)
                         : fail("the launcher is an internal program that only motte can start");

    if (status >= 0)
        mux_exit_like(status);
    (void)fail_context("boundary microvm");
    return say_error();
}
