/*
 * The guest has a loopback of its own. These listeners join it to the container's, port by port:
 * outward for a rule that names localhost, and inward for a published port.
 */
#include "guest/microvm/init.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

enum { NOBODY = 65534, LISTENERS_MAX = 2 * FORWARDS_MAX };

static const char *const loopback[] = {"127.0.0.1", "::1", NULL};
static const char *const router[] = {GUEST_ROUTER, NULL};
static const char *const own[] = {GUEST_ADDRESS, NULL};

static struct pollfd listeners[LISTENERS_MAX];
static struct destination {
    const char *const *hosts; /* to try in turn */
    uint16_t port;
} destinations[LISTENERS_MAX];
static size_t count;

static int open_socket(const char *host, uint16_t port, bool listens)
{
    struct sockaddr_in v4 = {AF_INET, htons(port)};
    struct sockaddr_in6 v6 = {AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    bool is_v4 = inet_pton(AF_INET, host, &v4.sin_addr);
    const struct sockaddr *place = is_v4 ? (struct sockaddr *)&v4 : (struct sockaddr *)&v6;
    socklen_t size = is_v4 ? sizeof v4 : sizeof v6;
    AUTO_FD int fd = socket(place->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        (listens ? bind(fd, place, size) < 0 || listen(fd, SOMAXCONN) < 0
                 : connect(fd, place, size) < 0))
        return -1;
    return take_fd(&fd);
}

int forward_step(enum layout_step step, const char *port, const char *detail)
{
    bool inward = step == STEP_PUBLISHED;
    uint16_t number = (uint16_t)strtoul(port, NULL, 10);
    uint16_t heard_on = inward ? (uint16_t)strtoul(detail, NULL, 10) : number;

    for (const char *const *host = inward ? own : loopback; *host; host++) {
        int fd = count < LISTENERS_MAX ? open_socket(*host, heard_on, true) : -1;

        if (fd < 0)
            return fail_errno("cannot forward port %s", port);
        listeners[count] = (struct pollfd){fd, POLLIN};
        destinations[count++] = (struct destination){inward ? loopback : router, number};
    }
    return 0;
}

__attribute__((noreturn)) static void pump(int from, int to)
{
    char bytes[1 << 16];
    ssize_t got;

    while ((got = read(from, bytes, sizeof bytes)) > 0 && write_all(to, bytes, (size_t)got) == 0)
        continue;
    shutdown(to, got ? SHUT_RDWR : SHUT_WR);
    _exit(0);
}

__attribute__((noreturn)) static void join(int near, const struct destination *destination)
{
    int far = -1;

    for (const char *const *host = destination->hosts; *host && far < 0; host++)
        far = open_socket(*host, destination->port, false);

    pid_t pid = far < 0 ? -1 : fork();
    if (pid < 0)
        _exit(0);
    pump(pid ? near : far, pid ? far : near);
}

__attribute__((noreturn)) static void serve(void)
{
    signal(SIGCHLD, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    while (poll(listeners, count, -1) > 0)
        for (size_t i = 0; i < count; i++) {
            AUTO_FD int near = listeners[i].revents ? accept(listeners[i].fd, NULL, NULL) : -1;

            if (near >= 0 && fork() == 0)
                join(near, &destinations[i]);
        }
    _exit(EXIT_ERROR);
}

int forwards_start(int port, int listener)
{
    pid_t pid = count ? fork() : 1;

    if (pid < 0)
        return fail_errno("cannot forward ports");
    if (pid > 0)
        return 0;
    if (close(port) < 0 || close(listener) < 0 || setgid(NOBODY) < 0 || setuid(NOBODY) < 0)
        _exit(EXIT_ERROR);
    serve();
}
