#include "guest/mux/arrivals.h"

#include "lib/base/alloc.h"
#include "lib/mux/connections.h"
#include "lib/os/channel.h"
#include "lib/os/spawn.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

enum { DIALS_WATCHED_MAX = POLLER_WAITS_MAX - STREAMS_WAITS - 1, CHILD_CHANNEL = 3 };

static void arrival_close(struct arrival *arrival)
{
    if (arrival->phase == ARRIVAL_NONE)
        return;
    fd_close(&arrival->connection);
    fd_close(&arrival->socket);
    arrival->phase = ARRIVAL_NONE;
}

int arrivals_add(struct arrivals *arrivals, int number)
{
    int connection = connection_take(arrivals->mux, number, CONNECTIONS_MAX);

    if (connection < 0)
        return -1;
    arrival_close(&arrivals->of[number]);
    arrivals->of[number] = (struct arrival){ARRIVAL_UNREAD, connection, -1};
    connection_sink(arrivals->mux, number)->paused = true;
    return 0;
}

/* Returns a socket that may still be connecting. */
static int connect_to_loopback(const struct arrival *arrival)
{
    struct sockaddr_in v4 = {AF_INET, htons((uint16_t)arrival->port), {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 v6 = {AF_INET6, v4.sin_port, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    AUTO_FD int fd = socket(arrival->family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 ||
        ((arrival->family == AF_INET ? connect(fd, (struct sockaddr *)&v4, sizeof v4)
                                     : connect(fd, (struct sockaddr *)&v6, sizeof v6)) < 0 &&
         errno != EINPROGRESS))
        return -1;
    return take_fd(&fd);
}

static int send_connected(void *arrival)
{
    prctl(PR_SET_DUMPABLE, 1);

    int fd = connect_to_loopback(arrival);
    return fd < 0 || channel_send(CHILD_CHANNEL, &(struct message){0}, &fd, 1) < 0;
}

/*
 * Behind the process boundary the supervisor connects for the box, and so must read the address
 * from the caller's memory. It cannot read this process's.
 */
static int connect_in_child(struct arrival *arrival)
{
    AUTO_FD int ours = -1, theirs = -1;
    AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX] = {-1, -1, -1, -1};
    struct message message;

    if (channel_pair(&ours, &theirs) < 0 ||
        spawn_run(&(struct spawn){
            .function = send_connected,
            .context = arrival,
            .fds = FDS(SPAWN_NULL, SPAWN_NULL, SPAWN_NULL, [CHILD_CHANNEL] = theirs)}) != 0)
        return -1;
    fd_close(&theirs);
    return channel_receive(ours, &message, fds) > 0 ? take_fd(&fds[0]) : -1;
}

static void dial(struct arrival *arrival, int family)
{
    fd_close(&arrival->socket);
    arrival->phase = ARRIVAL_DIALLING;
    arrival->family = family;
    if ((arrival->socket = connect_to_loopback(arrival)) < 0 && errno == EINVAL)
        arrival->socket = connect_in_child(arrival);
}

/* 1 if it is connected, 0 if that is not known yet, and -1 if it has failed. */
static int dial_result(const struct arrival *arrival)
{
    int error = ECONNREFUSED;

    if (arrival->socket >= 0 && poll(&(struct pollfd){arrival->socket, POLLOUT}, 1, 0) <= 0)
        return 0;
    getsockopt(arrival->socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error ? -1 : 1;
}

static void finish(struct arrivals *arrivals, int number)
{
    connection_sink(arrivals->mux, number)->paused = false;
    arrival_close(&arrivals->of[number]);
}

/* A server on `localhost` may have taken either of its addresses. */
static void follow_dial(struct arrivals *arrivals, int number)
{
    struct arrival *arrival = &arrivals->of[number];
    int result = dial_result(arrival);

    if (result < 0 && arrival->family == AF_INET) {
        dial(arrival, AF_INET6);
        result = dial_result(arrival);
    }
    if (result > 0) {
        setsockopt(arrival->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        connection_redirect(arrivals->mux, number, arrival->socket);
    } else if (result < 0) {
        connection_refuse(arrival->connection, "nothing in the box listens on it");
    }
    if (result)
        finish(arrivals, number);
}

static void read_first_frame(struct arrivals *arrivals, int number)
{
    struct stream *sink = connection_sink(arrivals->mux, number);
    struct arrival *arrival = &arrivals->of[number];
    struct frame frame;

    if (buffer_length(&sink->held) < sizeof frame) {
        if (!sink->is_wanted)
            finish(arrivals, number);
        return;
    }
    memcpy(&frame, buffer_span(&sink->held).data, sizeof frame);
    if (frame.type == FRAME_DIAL || frame.type == FRAME_REATTACH)
        buffer_take(&sink->held, sizeof frame);
    if (frame.type != FRAME_DIAL) {
        arrivals->start_call(arrival->connection, &frame);
        finish(arrivals, number);
        return;
    }
    arrival->port = (uint16_t)frame.value;
    dial(arrival, AF_INET);
}

static int wake(void *context __attribute__((unused)),
                const struct pollfd *wait __attribute__((unused)))
{
    return 0;
}

void arrivals_advance(struct arrivals *arrivals, struct poller *poller)
{
    size_t watched = 0;

    for (int number = 0; number < CONNECTIONS_MAX; number++) {
        struct arrival *arrival = &arrivals->of[number];

        if (arrival->phase == ARRIVAL_UNREAD)
            read_first_frame(arrivals, number);
        if (arrival->phase == ARRIVAL_DIALLING && !connection_is_answerable(arrivals->mux, number))
            finish(arrivals, number);
        if (arrival->phase == ARRIVAL_DIALLING)
            follow_dial(arrivals, number);
        if (arrival->phase == ARRIVAL_DIALLING && watched++ < DIALS_WATCHED_MAX)
            poller_add(poller, arrival->socket, POLLOUT, wake, NULL);
    }
}
