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

static enum screen_outcome take_reply(const struct message *reply, int png,
                                      struct remote_answer *answer)
{
    answer->width = reply->value;
    answer->height = reply->extra;
    if (png >= 0 && read_all(png, PNG_BYTES_MAX, &answer->png, &answer->size) < 0)
        return fail_errno("the action was performed, but the screenshot cannot be read");
    if (reply->type != SCREEN_DONE)
        (void)fail("%s", reply->text);
    return reply->type;
}

enum screen_outcome remote_call(int connection, const struct remote_request *request,
                                struct remote_answer *answer)
{
    struct pollfd waits[] = {{connection, POLLIN}, {request->cancelled, POLLIN}};

    if (control_put(connection, json_pack("{ss ss sO si}", "verb", verb_name(request->verb), "via",
                                          request->via, "arguments", request->arguments,
                                          "patience_ms", request->patience_ms)) < 0)
        return fail_errno("cannot reach the desktop");
    while (TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), -1)) > 0 && waits[0].revents) {
        struct message reply;
        AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX];

        if (channel_receive(connection, &reply, fds) <= 0)
            return fail("the desktop has ended");
        if (reply.type < SCREEN_NOTE)
            return take_reply(&reply, *fds, answer);
        if (reply.type == SCREEN_NOTE)
            strv_add(&answer->notes, reply.text);
        else if (request->on_asking)
            request->on_asking(reply.text);
    }
    return fail("the call was cancelled");
}

void remote_answer_free(struct remote_answer *answer)
{
    strv_free(&answer->notes);
    free(take(&answer->png));
}
