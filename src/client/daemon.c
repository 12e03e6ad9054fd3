#include "client/daemon.h"

#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/channel.h"
#include "lib/os/spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

int daemon_request(const struct long_lived_box *box, const struct message *request)
{
    AUTO_FD int connection = socket_connect_at(box->fd, BOX_DAEMON_SOCKET, SOCK_SEQPACKET);

    if (connection < 0 || channel_send(connection, request, NULL, 0) < 0)
        return fail("box '%s' has just ended", box->name);
    return take_fd(&connection);
}

int daemon_send(const struct long_lived_box *box, enum daemon_message type, const char *text)
{
    struct message request = {(int)type};

    snprintf(request.text, sizeof request.text, "%s", text);
    return daemon_request(box, &request);
}

int daemon_read_reply(const struct message *message, struct daemon_reply *reply)
{
    if (message->type == DAEMON_STDERR)
        return 0;
    errno = message->type == DAEMON_REFUSED ? message->value : EPIPE;
    if (message->type == DAEMON_REFUSED)
        return fail("%s", message->text);
    if (message->type != DAEMON_READY && message->type != DAEMON_ENDED)
        return fail("the box daemon is no longer running; `motte runs` shows what the box left");
    *reply = (struct daemon_reply){message->type == DAEMON_READY, message->value,
                                   .state = (enum box_state)message->extra,
                                   .expires_ms = (int64_t)message->id};
    snprintf(reply->run, sizeof reply->run, "%.*s", RUN_ID_LENGTH, message->text);
    return 1;
}

int daemon_receive(int connection, struct daemon_reply *reply)
{
    AUTO_STRV struct strv held = {0};
    struct message message;

    while (channel_receive(connection, &message, NULL) > 0 && message.type == DAEMON_STDERR)
        if (say_is_quiet())
            strv_add(&held, message.text);
        else
            text_print(stderr, message.text, strlen(message.text), "\n");
    if (daemon_read_reply(&message, reply) <= 0)
        return -1;
    STRV_FOREACH (text, &held)
        if (reply->status)
            text_print(stderr, text, strlen(text), "\n");
    return 0;
}

int daemon_await(int connection, struct daemon_reply *reply)
{
    AUTO_FD int taken = connection;

    return daemon_receive(taken, reply);
}

static int print_stderr(void *context)
{
    struct pollfd *waits = context;
    struct message message;

    while (poll(waits, 2, -1) > 0 && !waits[1].revents &&
           channel_receive(waits[0].fd, &message, NULL) > 0 && message.type == DAEMON_STDERR)
        text_print(stderr, message.text, strlen(message.text), "\n");
    return 0;
}

/* A pipe ends the child, since Landlock holds back the death signal of a confined parent. */
int daemon_follow_stderr(const struct long_lived_box *box)
{
    AUTO_FD int connection = daemon_send(box, DAEMON_LISTEN, "");
    int ends[2];

    if (connection < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    spawn(&(struct spawn){.function = print_stderr,
                          .context = (struct pollfd[]){{connection, POLLIN}, {ends[0], POLLIN}},
                          .keep = FDS(connection, ends[0], STDERR_FILENO)},
          NULL);
    close(ends[0]);
    return ends[1];
}
