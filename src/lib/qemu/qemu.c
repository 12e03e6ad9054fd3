#include "lib/qemu/qemu.h"

#include "lib/base/error.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>

enum { MONITOR_TIMEOUT_S = 60, LOG_MAX = 1024 };

static int open_connection(int *ours, int *theirs, bool is_log)
{
    int ends[2];

    if ((is_log ? pipe2(ends, O_CLOEXEC | O_NONBLOCK)
                : socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) < 0)
        return fail_errno("cannot create the connections to QEMU");
    *ours = ends[0];
    *theirs = ends[1];
    return 0;
}

int qemu_start(struct qemu *qemu, struct spawn child, struct qemu_files files)
{
    AUTO_QEMU struct qemu theirs = QEMU_CLOSED;

    if (open_connection(&qemu->monitor, &theirs.monitor, false) < 0 ||
        open_connection(&qemu->log, &theirs.log, true) < 0 ||
        (files.has_ports && (open_connection(&qemu->agent, &theirs.agent, false) < 0 ||
                             open_connection(&qemu->mux, &theirs.mux, false) < 0)))
        return -1;
    if (setsockopt(qemu->monitor, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){MONITOR_TIMEOUT_S},
                   sizeof(struct timeval)) < 0)
        return fail_errno("cannot start QEMU");

    const int fds[] = {files.input,
                       theirs.log,
                       theirs.log,
                       [QEMU_MONITOR] = theirs.monitor,
                       [QEMU_FILE] = files.file,
                       [QEMU_AGENT] = theirs.agent,
                       [QEMU_MUX] = theirs.mux};
    child.fds = (struct fd_list){fds, files.has_ports ? COUNT(fds) : QEMU_AGENT};
    qemu->pid = spawn(&child, NULL);
    return qemu->pid < 0 ? -1 : 0;
}

void qemu_close(struct qemu *qemu)
{
    fd_close(&qemu->monitor);
    fd_close(&qemu->agent);
    fd_close(&qemu->mux);
    fd_close(&qemu->log);
}

int qemu_send(const struct qemu *qemu, const char *commands, int fd)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof fd)];
    } control = {.header = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){(char *)commands, strlen(commands)},
                             .msg_iovlen = 1,
                             .msg_control = fd < 0 ? NULL : &control,
                             .msg_controllen = fd < 0 ? 0 : sizeof control};

    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    return sendmsg(qemu->monitor, &message, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

int qemu_explain(const struct qemu *qemu)
{
    char log[LOG_MAX] = "";
    ssize_t length = read(qemu->log, log, sizeof log - 1);

    if (length <= 0)
        return -1;
    return fail("%s; QEMU said: %.*s", error_text(), (int)length - (log[length - 1] == '\n'), log);
}
