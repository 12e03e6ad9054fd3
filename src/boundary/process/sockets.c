/*
 * The box can make only stream sockets, and can neither bind nor connect one. The syscall broker
 * makes a socket that is bound or connected, and puts it in the place of the box's.
 *
 * The box's servers listen on a loopback address of the run's own, which its `localhost` stands
 * for. Every other connection is one end of a pair, whose other end goes to the gateway.
 */
#include "boundary/process/socket_address.h"
#include "boundary/process/syscall_broker.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/os/spawn.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/un.h>

enum { TYPE_MASK = 0xf, INFO_MAX = 4096, HANDSHAKE_MS = 50 };

int check_socket(struct brokered_call *brokered)
{
    const __u64 *arguments = brokered->call->data.args;
    int family = (int)arguments[0], protocol = (int)arguments[2];

    if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
        return -EAFNOSUPPORT;
    brokered->outcome->wanted_udp = family != AF_UNIX && (arguments[1] & TYPE_MASK) == SOCK_DGRAM;
    return (arguments[1] & TYPE_MASK) == SOCK_STREAM && (!protocol || protocol == IPPROTO_TCP)
               ? SYSCALL_CONTINUE
               : -EACCES;
}

static int new_socket(int family)
{
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    /* What the box had set on its own socket is lost. These two are what most programs set. */
    if (family == AF_INET) {
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    return fd;
}

/* Takes `made`, which may be -1 with errno. */
static int substitute(const struct brokered_call *brokered, int made)
{
    AUTO_FD int fd = made;
    int number = (int)brokered->call->data.args[0];

    if (fd < 0)
        return -errno;

    AUTO_FREE char *path = xformat("/proc/%d/fdinfo/%d", brokered->memory.pid, number),
                   *info = NULL;
    const char *label =
        read_file(AT_FDCWD, path, INFO_MAX, &info, NULL) < 0 ? NULL : strstr(info, "flags:");
    if (!label)
        return -EBADF;

    unsigned flags = (unsigned)strtoul(label + strlen("flags:"), NULL, 8);
    struct seccomp_notif_addfd addfd = {brokered->call->id, SECCOMP_ADDFD_FLAG_SETFD, (unsigned)fd,
                                        (unsigned)number, flags & O_CLOEXEC};
    if (fcntl(fd, F_SETFL, flags & O_NONBLOCK) < 0 ||
        ioctl(brokered->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &addfd) < 0)
        return -errno;
    return 0;
}

static int read_address(struct brokered_call *brokered, struct box_address *address)
{
    const __u64 *arguments = brokered->call->data.args;
    socklen_t length = (socklen_t)arguments[2];
    struct sockaddr_un bytes;

    if (length > sizeof bytes ||
        !process_memory_read(&brokered->memory, arguments[1], &bytes, length))
        return -EINVAL;
    return box_address_parse(&bytes, length, brokered->broker->run_id, address);
}

/* TCP */

static int listen_at(struct in_addr host, in_port_t port)
{
    struct sockaddr_in place = {AF_INET, port, host};
    AUTO_FD int fd = new_socket(AF_INET);

    return bind(fd, (struct sockaddr *)&place, sizeof place) < 0 || listen(fd, SOMAXCONN) < 0
               ? -1
               : take_fd(&fd);
}

/* Over the loopback it is made at once, unless the server is too busy to take it. */
static int connect_to(struct sockaddr_in place)
{
    AUTO_FD int fd = new_socket(AF_INET);
    int error = ETIMEDOUT;

    if (connect(fd, (struct sockaddr *)&place, sizeof place) < 0 && errno != EINPROGRESS)
        return -1;
    if (poll(&(struct pollfd){fd, POLLOUT}, 1, HANDSHAKE_MS) > 0)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    errno = error;
    return error ? -1 : take_fd(&fd);
}

/* Servers over IPv6 get a second address, since a program may bind one port in both families. */
enum loopback_use { FOR_IPV4, FOR_BIND_TEST, FOR_IPV6 };

static struct in_addr own_address(const struct syscall_broker *broker, enum loopback_use use)
{
    return (struct in_addr){broker->loopback.s_addr ^ htonl(use)};
}

/* A host's server that listens on every address has the box's too. Then no other can be bound. */
static int connect_within(const struct syscall_broker *broker, in_port_t port)
{
    struct sockaddr_in beside = {AF_INET, port, own_address(broker, FOR_BIND_TEST)};
    AUTO_FD int test = new_socket(AF_INET);

    if (bind(test, (struct sockaddr *)&beside, sizeof beside) < 0) {
        errno = ECONNREFUSED;
        return -1;
    }

    int fd = connect_to((struct sockaddr_in){AF_INET, port, own_address(broker, FOR_IPV4)});
    return fd >= 0 || errno != ECONNREFUSED
               ? fd
               : connect_to((struct sockaddr_in){AF_INET, port, own_address(broker, FOR_IPV6)});
}

/* Over TCP, since programs set options that only that has. Nobody else may slip in between. */
static int connect_pair(const struct syscall_broker *broker, int *far_end)
{
    AUTO_FD int listener = listen_at(broker->loopback, 0);
    struct sockaddr_in place = {0}, near = {0}, seen = {0};

    if (listener < 0 ||
        getsockname(listener, (struct sockaddr *)&place, &(socklen_t){sizeof place}) < 0)
        return -1;

    AUTO_FD int fd = connect_to(place);
    if (fd < 0 || getsockname(fd, (struct sockaddr *)&near, &(socklen_t){sizeof near}) < 0)
        return -1;
    poll(&(struct pollfd){listener, POLLIN}, 1, HANDSHAKE_MS);

    AUTO_FD int far = accept4(listener, (struct sockaddr *)&seen, &(socklen_t){sizeof seen},
                              SOCK_NONBLOCK | SOCK_CLOEXEC);
    errno = ECONNRESET;
    if (far < 0 || seen.sin_port != near.sin_port || seen.sin_addr.s_addr != near.sin_addr.s_addr)
        return -1;
    *far_end = take_fd(&far);
    return take_fd(&fd);
}

static int connect_tcp(const struct brokered_call *brokered, union socket_address place)
{
    struct syscall_outcome *outcome = brokered->outcome;
    enum box_route route = box_address_route(&place, brokered->broker->allow);

    *outcome = (struct syscall_outcome){-1, route == ROUTE_TO_PROXY, place};
    if (route == ROUTE_WITHIN_BOX)
        return connect_within(brokered->broker, place.v4.sin_port);
    return connect_pair(brokered->broker, &outcome->fd);
}

/* Unix sockets */

struct bind_job {
    int socket, directory;
    struct landlock rules;
    const struct box_address *address;
};

static int bind_confined(void *context)
{
    struct bind_job *job = context;

    umask(S_IRWXG | S_IRWXO);
    if (fchdir(job->directory) < 0 || landlock_enforce(&job->rules) < 0 ||
        bind(job->socket, &job->address->ip.any, job->address->length) < 0)
        return errno;
    return listen(job->socket, SOMAXCONN) < 0 ? errno : 0;
}

/* In a process that is confined as the box is, so that the name leads wherever the box's would. */
static int bind_unix(const struct brokered_call *brokered, const struct box_address *address)
{
    AUTO_FD int fd = new_socket(AF_UNIX), here = brokered_open(brokered, AT_FDCWD, "", true);
    struct bind_job job = {fd, here, brokered->broker->rules, address};
    int status = fd < 0 || here < 0
                     ? -1
                     : spawn_run(&(struct spawn){
                           .function = bind_confined, .context = &job, .keeps_all = true});

    if (status > 0)
        errno = status > EXIT_SIGNAL_BASE ? EIO : status;
    return status ? -1 : take_fd(&fd);
}

static int connect_unix(const struct brokered_call *brokered, struct box_address address)
{
    char *name = address.local.sun_path;
    AUTO_FD int fd = new_socket(AF_UNIX),
                file = *name ? brokered_open(brokered, AT_FDCWD, name, true) : -1;

    if (*name) {
        AUTO_FREE char *path = file < 0 ? NULL : path_of_fd(file);

        if (!path)
            return -1;
        errno = EACCES;
        if (!path_within_any(path, &brokered->broker->own) &&
            !strv_has(&brokered->broker->sockets, path))
            return -1;
        snprintf(name, sizeof address.local.sun_path, "%s", fd_path(file).text);
        address.length = sizeof address.local;
    }
    return connect(fd, &address.ip.any, address.length) < 0 ? -1 : take_fd(&fd);
}

int bind_socket(struct brokered_call *brokered)
{
    struct box_address address;
    const struct sockaddr_in *place = &address.ip.v4;
    int result = read_address(brokered, &address);

    if (result < 0)
        return result;
    if (place->sin_family == AF_UNIX)
        return substitute(brokered, bind_unix(brokered, &address));
    if ((result = box_address_check_bind(&address.ip)) < 0)
        return result;
    return substitute(
        brokered,
        listen_at(own_address(brokered->broker, place->sin_family == AF_INET ? FOR_IPV4 : FOR_IPV6),
                  place->sin_port));
}

int connect_socket(struct brokered_call *brokered)
{
    struct box_address address;
    int result = read_address(brokered, &address);

    if (result < 0)
        return result;
    return substitute(brokered, address.local.sun_family == AF_UNIX
                                    ? connect_unix(brokered, address)
                                    : connect_tcp(brokered, address.ip));
}
