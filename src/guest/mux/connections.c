#include "guest/mux/connections.h"

#include "lib/base/error.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

static int first_lane(int number)
{
    return LANE_CALLS + 2 * number;
}

static bool is_free(const struct lanes *lanes, int number)
{
    return lane_is_free(&lanes->of[first_lane(number)]) &&
           lane_is_free(&lanes->of[first_lane(number) + 1]);
}

int line_first_free(const struct lanes *lanes)
{
    int number = 0;

    while (number < LINES_MAX && !is_free(lanes, number))
        number++;
    return number;
}

void line_offer(struct lanes *lanes, int socket)
{
    AUTO_FD int fd = socket;
    int number = line_first_free(lanes), copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

    if (copy < 0)
        return;
    link_tell(&lanes->link, FRAME_CALL, number);
    lane_open_source(lanes, first_lane(number), take_fd(&fd));
    lane_open_sink(lanes, first_lane(number) + 1, copy);
}

int line_take(struct lanes *lanes, int number, int most)
{
    int ends[2];

    if (number < 0 || number >= most || !is_free(lanes, number))
        return fail("a call out of turn came through the wall");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("cannot take a call through the wall");
    lane_open_sink(lanes, first_lane(number), ends[0]);
    lane_open_source(lanes, first_lane(number) + 1, fcntl(ends[0], F_DUPFD_CLOEXEC, 0));
    return ends[1];
}

void line_refuse(int socket, const char *why)
{
    struct frame frame = {FRAME_FAILED, 0, (uint16_t)strlen(why)};
    struct iovec parts[] = {{&frame, sizeof frame}, {(void *)why, frame.length}};

    sendmsg(socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = COUNT(parts)}, MSG_NOSIGNAL);
}
