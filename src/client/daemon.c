#include "client/daemon.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/channel.h"

#include <sys/socket.h>

int daemon_send(const struct long_lived_box *box, enum daemon_message order)
{
    AUTO_FD int line = socket_connect_at(box->fd, BOX_DAEMON_SOCKET, SOCK_SEQPACKET);

    if (line < 0 || channel_tell(line, (int)order, 0) < 0)
        return fail("box '%s' has just ended", box->name);
    return take_fd(&line);
}

int daemon_await(int line, struct daemon_reply *answer)
{
    AUTO_FD int taken = line;
    AUTO_STRV struct strv held = {0};
    struct message message;

    while (channel_receive(taken, &message, NULL) > 0 && message.type == DAEMON_STDERR)
        if (say_is_quiet())
            strv_add(&held, message.text);
        else
            text_print(stderr, message.text, strlen(message.text), "\n");
    if (message.type != DAEMON_READY && message.type != DAEMON_ENDED)
        return fail("the process that holds the box has gone; `motte runs` shows what it left");
    *answer = (struct daemon_reply){message.type == DAEMON_READY, message.value};
    snprintf(answer->run, sizeof answer->run, "%.*s", RUN_ID_LENGTH, message.text);
    STRV_FOREACH (words, &held)
        if (answer->status)
            text_print(stderr, words, strlen(words), "\n");
    return 0;
}
