#include "lib/os/channel.h"

#include "lib/base/fs.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { CONNECT_S = 10 };

union attachment {
    struct cmsghdr header;
    char space[CMSG_SPACE(MESSAGE_FDS_MAX * sizeof(int))];
};

int channel_pair(int *one, int *other)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    *one = ends[0];
    *other = ends[1];
    return 0;
}

int channel_send(int channel, const struct message *message, const int *fds, size_t fd_count)
{
    union attachment attachment = {0};
    struct iovec body = {(void *)message, offsetof(struct message, text) + strlen(message->text)};
    struct msghdr packet = {.msg_iov = &body, .msg_iovlen = 1};

    if (fd_count > MESSAGE_FDS_MAX) {
        errno = EINVAL;
        return -1;
    }
    if (fd_count) {
        packet.msg_control = &attachment;
        packet.msg_controllen = CMSG_SPACE(fd_count * sizeof *fds);
        attachment.header.cmsg_len = CMSG_LEN(fd_count * sizeof *fds);
        attachment.header.cmsg_level = SOL_SOCKET;
        attachment.header.cmsg_type = SCM_RIGHTS;
        memcpy(attachment.space + CMSG_LEN(0), fds, fd_count * sizeof *fds);
    }
    return TEMP_FAILURE_RETRY(sendmsg(channel, &packet, MSG_NOSIGNAL)) < 0 ? -1 : 0;
}

int channel_send_value(int channel, int type, int value)
{
    return channel_send(channel, &(struct message){.type = type, .value = value}, NULL, 0);
}

int channel_receive(int channel, struct message *message, int *fds)
{
    union attachment attachment = {0};
    struct iovec body = {message, sizeof *message - 1};
    struct msghdr packet = {.msg_iov = &body, .msg_iovlen = 1};
    ssize_t got;

    if (fds) {
        packet.msg_control = &attachment;
        packet.msg_controllen = sizeof attachment;
        memset(fds, -1, MESSAGE_FDS_MAX * sizeof *fds);
    }
    memset(message, 0, sizeof *message);
    /*
     * A peer that closed with messages unread causes one ECONNRESET; its own last messages follow
     * that.
     */
    do
        got = recvmsg(channel, &packet, MSG_CMSG_CLOEXEC);
    while (got < 0 && (errno == EINTR || errno == ECONNRESET));
    if (got > 0 && fds && attachment.header.cmsg_type == SCM_RIGHTS)
        memcpy(fds, attachment.space + CMSG_LEN(0), attachment.header.cmsg_len - CMSG_LEN(0));
    return got < 0 ? -1 : got > 0;
}

static struct sockaddr_un address_at(int dir, const char *name)
{
    struct sockaddr_un address = {AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", fd_path(dir).text, name);
    return address;
}

int socket_listen_on(const void *address, size_t length, int type)
{
    AUTO_FD int fd = socket(((const struct sockaddr *)address)->sa_family, type | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, address, (socklen_t)length) < 0 ||
        ((type & ~SOCK_NONBLOCK) != SOCK_DGRAM && listen(fd, SOMAXCONN) < 0))
        return -1;
    return take_fd(&fd);
}

int socket_listen_at(int dir, const char *name, int type)
{
    struct sockaddr_un address = address_at(dir, name);

    return socket_listen_on(&address, sizeof address, type | SOCK_NONBLOCK);
}

int socket_connect_at(int dir, const char *name, int type)
{
    struct sockaddr_un address = address_at(dir, name);
    struct timeval timeout = {CONNECT_S};
    AUTO_FD int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    return take_fd(&fd);
}
