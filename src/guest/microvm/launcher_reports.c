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

static bool forward_report(int agent, int supervisor)
{
    AUTO_STRV struct strv strings = {0};
    struct agent_report report;

    if (!reports_receive(agent, &report, &strings))
        return false;
    if (report.kind == REPORT_PUBLISHED)
        return channel_send_value(LAUNCHER_CHANNEL, GUEST_PUBLISH, 0) == 0;
    if (report.kind == REPORT_FLUSHED)
        return channel_send_value(supervisor, MACHINE_FLUSHED, 0) == 0;
    if (report.kind == REPORT_EXEC)
        launcher_report_exec(report.pid, *strings.items, strings.items + 1);
    else
        launcher_report_limit(report.kind == REPORT_MEMORY_HIT ? GUEST_LIMIT_MEMORY
                              : report.kind == REPORT_DISK_HIT ? GUEST_LIMIT_DISK
                                                               : GUEST_LIMIT_PROCESSES);
    return send(agent, "", 1, MSG_NOSIGNAL) == 1;
}

static bool forward_request(int supervisor, int agent)
{
    struct message message;

    if (channel_receive(supervisor, &message, NULL) <= 0)
        return false;

    char kind = message.type == MACHINE_FREEZE ? AGENT_FREEZE : AGENT_THAW;
    return send(agent, &kind, 1, MSG_NOSIGNAL) == 1;
}

static int forward_reports(void *context)
{
    int agent = *(int *)context;
    AUTO_FD int supervisor = -1, far_end = -1;

    if (channel_pair(&supervisor, &far_end) < 0 ||
        channel_send(LAUNCHER_CHANNEL, &(struct message){GUEST_MACHINE}, &far_end, 1) < 0)
        return -1;
    fd_close(&far_end);
    for (struct pollfd waits[] = {{agent, POLLIN}, {supervisor, POLLIN}};;) {
        if (poll(waits, COUNT(waits), -1) < 0)
            continue;
        if (waits[0].revents && !forward_report(agent, supervisor))
            return 0;
        if (waits[1].revents && !forward_request(supervisor, agent))
            waits[1].fd = -1;
    }
}

/* In a session of its own, out of the way of the job's signals. */
int reports_start(int agent)
{
    struct spawn child = {.function = forward_reports,
                          .context = &agent,
                          .keep = FDS(agent, LAUNCHER_CHANNEL),
                          .group = GROUP_NEW_SESSION,
                          .outlives_parent = true};

    return spawn(&child, NULL) < 0 ? fail_errno("cannot listen to the guest") : 0;
}
