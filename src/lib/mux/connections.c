#include "lib/mux/connections.h"

#include "lib/base/error.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

static int first_stream(int number)
{
    return STREAM_CONNECTIONS + 2 * number;
}

static bool is_free(const struct mux *mux, int number)
{
    return stream_is_free(&mux->of[first_stream(number)]) &&
           stream_is_free(&mux->of[first_stream(number) + 1]);
}

int connection_first_free(const struct mux *mux, int least)
{
    int number = least;

    while (number < CONNECTIONS_MAX && !is_free(mux, number))
        number++;
    return number;
}

void connection_offer(struct mux *mux, int number, int socket)
{
    AUTO_FD int fd = socket;
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

    if (copy < 0)
        return;
    transport_send_value(&mux->transport, FRAME_CONNECT, number);
    stream_open_source(mux, first_stream(number), take_fd(&fd));
    stream_open_sink(mux, first_stream(number) + 1, copy);
}

int connection_take(struct mux *mux, int number, int most)
{
    int ends[2];

    if (number < 0 || number >= most || !is_free(mux, number))
        return fail("an unexpected call came across the boundary");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("cannot accept a call across the boundary");
    stream_open_sink(mux, first_stream(number), ends[0]);
    stream_open_source(mux, first_stream(number) + 1, fcntl(ends[0], F_DUPFD_CLOEXEC, 0));
    return ends[1];
}

struct stream *connection_sink(struct mux *mux, int number)
{
    return &mux->of[first_stream(number)];
}

bool connection_is_answerable(const struct mux *mux, int number)
{
    return mux->of[first_stream(number) + 1].is_open;
}

void connection_redirect(struct mux *mux, int number, int socket)
{
    for (int i = first_stream(number); i <= first_stream(number) + 1; i++)
        if (mux->of[i].is_open && dup3(socket, mux->of[i].fd, O_CLOEXEC) < 0)
            stream_end(mux, i);
}

void connection_refuse(int socket, const char *why)
{
    struct frame frame = {FRAME_FAILED, 0, (uint16_t)strlen(why)};
    struct iovec parts[] = {{&frame, sizeof frame}, {(void *)why, frame.length}};

    sendmsg(socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = COUNT(parts)}, MSG_NOSIGNAL);
}
