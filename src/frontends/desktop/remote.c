#include "frontends/desktop/remote.h"

#include "frontends/desktop/screenshot.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/channel.h"
#include "state/control.h"

#include <poll.h>
#include <sys/socket.h>

enum { CONNECT_TRIES = 20, CONNECT_PAUSE_MS = 50 };

/* A box is ready a moment before its screen server listens. */
int remote_connect(const struct run *run)
{
    for (int tries = 0; tries < CONNECT_TRIES; tries++) {
        int connection = socket_connect_at(run->fd, RUN_SCREEN, SOCK_SEQPACKET);

        if (connection >= 0 || errno != ENOENT)
            return connection < 0 ? fail_errno("cannot reach the desktop") : connection;
        poll(NULL, 0, CONNECT_PAUSE_MS);
    }
    return fail("this box has no screen; use `motte desktop` to start a box with one");
}

static enum screen_outcome receive_reply(int connection, struct remote_screenshot *screenshot)
{
    struct message reply;
    int fds[MESSAGE_FDS_MAX];

    if (channel_receive(connection, &reply, fds) <= 0)
        return fail("the desktop has ended");

    AUTO_FD int png = *fds;
    if (reply.type != SCREEN_DONE) {
        (void)fail("%s", reply.text);
        return reply.type;
    }
    *screenshot = (struct remote_screenshot){.width = reply.value, .height = reply.extra};
    if (read_all(png, PNG_BYTES_MAX, &screenshot->png, &screenshot->size) < 0)
        return fail_errno("the action was performed, but the screenshot cannot be read");
    return SCREEN_DONE;
}

enum screen_outcome remote_request(int connection, enum verb verb, const json_t *arguments,
                                   const char *via, int cancelled,
                                   struct remote_screenshot *screenshot)
{
    struct pollfd waits[] = {{connection, POLLIN}, {cancelled, POLLIN}};

    if (control_put(connection, json_pack("{ss ss sO}", "verb", verb_name(verb), "via", via,
                                          "arguments", arguments)) < 0)
        return fail_errno("cannot reach the desktop");
    TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), -1));
    return waits[0].revents ? receive_reply(connection, screenshot)
                            : fail("the call was cancelled");
}

void remote_screenshot_free(struct remote_screenshot *screenshot)
{
    free(take(&screenshot->png));
}
