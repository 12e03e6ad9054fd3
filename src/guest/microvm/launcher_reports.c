/*
 * Forwards the guest agent's reports. They are only as trustworthy as the guest's kernel, and are
 * recorded as the guest's.
 */
#include "guest/ask.h"
#include "guest/microvm/launcher.h"
#include "lib/base/error.h"
#include "lib/os/spawn.h"
#include "lib/proto/init.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

static bool receive(int agent, void *data, size_t size)
{
    return !size || recv(agent, data, size, MSG_WAITALL) == (ssize_t)size;
}

bool reports_receive(int agent, struct agent_report *report, struct strv *strings)
{
    static char text[REPORT_BYTES_MAX + 1];

    if (!receive(agent, report, sizeof *report) || report->size > REPORT_BYTES_MAX ||
        !receive(agent, text, report->size))
        return false;
    text[report->size] = '\0';
    strv_add(strings, text);
    for (const char *string = text; (string += strlen(string) + 1) < text + report->size;)
        strv_add(strings, string);
    return true;
}

struct report_relay {
    const struct qemu *qemu;
    const struct machine *machine;
    int supervisor;
    int memory; /* the file that the guest's is to go to once it is frozen, or -1 */
    bool is_stopped;
};

static bool report_flushed(struct report_relay *relay, bool can_be_saved)
{
    AUTO_FD int file = take_fd(&relay->memory);
    struct message message = {MACHINE_FLUSHED};

    if (file >= 0 && can_be_saved) {
        relay->is_stopped = true;
        message.value = memory_save(relay->qemu, relay->machine, file) == 0;
    } else
        (void)fail("a port has been published since it started");
    if (file >= 0 && !message.value)
        snprintf(message.text, sizeof message.text, "%.1000s", error_text());
    return channel_send(relay->supervisor, &message, NULL, 0) == 0;
}

static bool forward_report(struct report_relay *relay)
{
    AUTO_STRV struct strv strings = {0};
    struct agent_report report;

    if (!reports_receive(relay->qemu->agent, &report, &strings))
        return false;
    if (report.kind == REPORT_PUBLISHED)
        return channel_send_value(LAUNCHER_CHANNEL, GUEST_PUBLISH, 0) == 0;
    if (report.kind == REPORT_FLUSHED)
        return report_flushed(relay, report.pid);
    if (report.kind == REPORT_EXEC)
        launcher_report_exec(report.pid, *strings.items, strings.items + 1);
    else
        launcher_report_limit(report.kind == REPORT_MEMORY_HIT ? GUEST_LIMIT_MEMORY
                              : report.kind == REPORT_DISK_HIT ? GUEST_LIMIT_DISK
                                                               : GUEST_LIMIT_PROCESSES);
    return send(relay->qemu->agent, "", 1, MSG_NOSIGNAL) == 1;
}

static bool forward_request(struct report_relay *relay)
{
    char bytes[1 + sizeof(struct timespec)] = {AGENT_THAW};
    int fds[MESSAGE_FDS_MAX];
    struct message message;
    struct timespec now;

    if (channel_receive(relay->supervisor, &message, fds) <= 0)
        return false;
    fd_close(&relay->memory);
    relay->memory = fds[0];
    if (message.type == MACHINE_FREEZE)
        return monitor_lock(relay->qemu) == 0 &&
               send(relay->qemu->agent, &(char){AGENT_FREEZE}, 1, MSG_NOSIGNAL) == 1;
    if (relay->is_stopped && memory_continue(relay->qemu) < 0)
        kill(relay->qemu->pid, SIGKILL); /* or the box would hang */
    relay->is_stopped = false;
    clock_gettime(CLOCK_REALTIME, &now);
    memcpy(bytes + 1, &now, sizeof now);

    bool is_sent = send(relay->qemu->agent, bytes, sizeof bytes, MSG_NOSIGNAL) > 0;
    monitor_unlock(relay->qemu);
    return is_sent;
}

static int forward_reports(void *context)
{
    struct report_relay *relay = context;

    for (struct pollfd waits[] = {{relay->qemu->agent, POLLIN}, {relay->supervisor, POLLIN}};;) {
        if (poll(waits, COUNT(waits), -1) < 0)
            continue;
        if (waits[0].revents && !forward_report(relay))
            return 0;
        if (waits[1].revents && !forward_request(relay))
            waits[1].fd = -1;
    }
}

/* In a session of its own, out of the way of the job's signals. */
int reports_start(const struct qemu *qemu, const struct machine *machine, int supervisor)
{
    struct spawn child = {.function = forward_reports,
                          .context = &(struct report_relay){qemu, machine, supervisor, -1},
                          .keep = FDS(qemu->agent, qemu->monitor, supervisor, LAUNCHER_CHANNEL),
                          .group = GROUP_NEW_SESSION,
                          .outlives_parent = true};

    return spawn(&child, NULL) < 0 ? fail_errno("cannot listen to the guest") : 0;
}
