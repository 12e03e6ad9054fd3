/*
 * The guest has a loopback of its own. These listeners join it to the container's, port by port:
 * outward for a rule that names localhost, and inward for a published port.
 */
#include "guest/microvm/init.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/filter.h"
#include "lib/os/spawn.h"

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

int forward_step(enum root_step step, const char *port, const char *detail)
{
    bool inward = step == STEP_PUBLISHED;
    uint16_t number = (uint16_t)strtoul(port, NULL, 10);
    uint16_t listen_port = inward ? (uint16_t)strtoul(detail, NULL, 10) : number;

    for (const char *const *host = inward ? own : loopback; *host; host++) {
        int fd = count < LISTENERS_MAX ? open_socket(*host, listen_port, true) : -1;

        if (fd < 0)
            return fail_errno("cannot forward port %s", port);
        listeners[count] = (struct pollfd){fd, POLLIN};
        destinations[count++] = (struct destination){inward ? loopback : router, number};
    }
    return 0;
}

static int pump(void *ends)
{
    int from = ((int *)ends)[0], to = ((int *)ends)[1];
    char bytes[1 << 16];
    ssize_t got;

    while ((got = read(from, bytes, sizeof bytes)) > 0 && write_all(to, bytes, (size_t)got) == 0)
        continue;
    shutdown(to, got ? SHUT_RDWR : SHUT_WR);
    return 0;
}

/* Each ends with its connection or with the guest. */
static pid_t start(int (*function)(void *fds), int *fds)
{
    return spawn(
        &(struct spawn){
            .function = function, .context = fds, .keeps_all = true, .outlives_parent = true},
        NULL);
}

/* `context` has a connection, and the number of its listener. */
static int join(void *context)
{
    const struct destination *destination = &destinations[((int *)context)[1]];
    int near = *(int *)context, far = -1;

    for (const char *const *host = destination->hosts; *host && far < 0; host++)
        far = open_socket(*host, destination->port, false);
    return far < 0 || start(pump, (int[]){far, near}) < 0 ? -1 : pump((int[]){near, far});
}

static uid_t user = NOBODY;

void forwards_stay_root(void)
{
    user = 0;
}

static int serve(void *context __attribute__((unused)))
{
    int kept[LISTENERS_MAX];

    for (size_t i = 0; i < count; i++)
        kept[i] = listeners[i].fd;
    close_all_but(kept, count);
    if (setgid(user) < 0 || setuid(user) < 0 || capabilities_clear() < 0)
        return -1;
    signal(SIGCHLD, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    while (poll(listeners, count, -1) > 0)
        for (size_t i = 0; i < count; i++) {
            AUTO_FD int near = listeners[i].revents ? accept(listeners[i].fd, NULL, NULL) : -1;

            if (near >= 0)
                start(join, (int[]){near, (int)i});
        }
    return -1;
}

int forwards_start(void)
{
    int result = count && start(serve, NULL) < 0 ? fail_errno("cannot forward ports") : 0;

    while (count)
        close(listeners[--count].fd);
    return result;
}
