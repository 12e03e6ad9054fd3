/*
 * A report is a header and a protocol buffer, ExecveInfo of gVisor's pkg/sentry/seccheck/points.
 * It holds the environment too, which is never passed on.
 */
#include "guest/gvisor/execs.h"

#include "guest/ask.h"
#include "guest/gvisor/layout.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"

#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

enum { REPORT_MAX = 128 << 10, REPORT_OF_EXEC = 3, DROPPED_REPORTED_MAX = 1000 };
enum { WIRE_NUMBER = 0, WIRE_BYTES = 2 };
enum { EXEC_CONTEXT = 1, EXEC_PATH, EXEC_ARGUMENT, CONTEXT_PID = 4, CONTEXT_DIRECTORY = 8 };

struct header {
    uint16_t size, type;
    uint32_t dropped;
};

struct proto_field {
    uint64_t id, number;
    struct reader bytes;
};

/* A field that runs past the end is cut there. */
static bool read_field(struct reader *message, struct proto_field *field)
{
    uint64_t tag = read_varint(message);

    field->id = tag / 8;
    field->number = read_varint(message);
    field->bytes =
        read_part(message, tag % 8 == WIRE_BYTES ? MIN(field->number, message->left) : 0);
    return !message->overrun && (tag % 8 == WIRE_NUMBER || tag % 8 == WIRE_BYTES);
}

static char *text_of(struct reader bytes)
{
    return xstrndup(bytes.left ? (const char *)bytes.at : "", bytes.left);
}

char *execs_parse(struct reader report, pid_t *pid, struct strv *argv)
{
    struct reader context = {0}, path = {0}, directory = {0};

    *pid = 0;
    for (struct proto_field field; read_field(&report, &field);)
        if (field.id == EXEC_CONTEXT)
            context = field.bytes;
        else if (field.id == EXEC_PATH)
            path = field.bytes;
        else if (field.id == EXEC_ARGUMENT)
            strv_take(argv, text_of(field.bytes));
    for (struct proto_field field; read_field(&context, &field);)
        if (field.id == CONTEXT_PID)
            *pid = (pid_t)field.number;
        else if (field.id == CONTEXT_DIRECTORY)
            directory = field.bytes;

    AUTO_FREE char *given = text_of(path), *base = text_of(directory);
    return path_join(*given == '/' ? "" : base, text_after(given, "./") ?: given);
}

static void forward(struct reader report)
{
    AUTO_STRV struct strv argv = {0};
    pid_t pid;
    AUTO_FREE char *path = execs_parse(report, &pid, &argv);

    launcher_report_exec(pid, path, argv.items);
}

/* Returns false when the command has ended and `fd` has nothing more. */
static bool wait_readable(int fd, int running)
{
    struct pollfd waits[] = {{fd, POLLIN}, {running, POLLIN}};

    return TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), -1)) > 0 && waits[0].revents;
}

static void follow(int listener, int running)
{
    static const char version_one[] = {1 * 8 + WIRE_NUMBER, 1};
    static char report[REPORT_MAX];
    AUTO_FD int fd =
        wait_readable(listener, running) ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
    struct header header;
    uint32_t dropped = 0;

    close(listener);
    if (recv(fd, report, sizeof report, 0) <= 0 ||
        write_all(fd, version_one, sizeof version_one) < 0)
        return;
    for (ssize_t got;
         wait_readable(fd, running) && (got = recv(fd, report, sizeof report, 0)) > 0;) {
        memcpy(&header, report, sizeof header);
        /* A report that is too long for the socket is only counted, in the next one. */
        for (int i = 0; dropped != header.dropped && i < DROPPED_REPORTED_MAX; i++, dropped++)
            launcher_report_exec(0, NULL, NULL);
        if (header.type == REPORT_OF_EXEC && header.size <= got)
            forward((struct reader){(uint8_t *)report + header.size, (size_t)got - header.size});
    }
}

int execs_listen(void)
{
    static const struct sockaddr_un address = {AF_UNIX, "\0" EXECS_SOCKET};
    AUTO_FD int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    if (fd < 0 ||
        bind(fd, (const struct sockaddr *)&address,
             sizeof address.sun_family + sizeof EXECS_SOCKET) < 0 ||
        listen(fd, 1) < 0)
        return fail_errno("cannot listen for gVisor's reports");
    return take_fd(&fd);
}

static int run_follower(void *context)
{
    const int *fds = context;

    follow(fds[0], fds[1]);
    return 0;
}

/* In a session of its own, out of the way of the job's signals. */
int execs_follow(struct execs *execs, int listener)
{
    AUTO_FD int owned = listener;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0 ||
        (execs->pid = spawn(&(struct spawn){.function = run_follower,
                                            .context = (int[]){owned, ends[0]},
                                            .keep = FDS(owned, ends[0]),
                                            .group = GROUP_NEW_SESSION},
                            NULL)) < 0)
        return fail_errno("cannot follow gVisor's reports");
    close(ends[0]);
    execs->running = ends[1];
    return 0;
}

void execs_finish(struct execs *execs)
{
    fd_close(&execs->running);
    waitpid(execs->pid, NULL, 0);
}
