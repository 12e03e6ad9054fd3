/* The calls for a live screen. Each is one request of lib/proto/live_screen.h. */
#include "frontends/console/answer.h"
#include "frontends/console/calls.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/channel.h"
#include "lib/proto/live_screen.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>

static struct message request_of(const struct console_call *call)
{
    static const char *const names[] = {
        [LIVE_FRAME] = "frame",   [LIVE_SET_MODE] = "mode", [LIVE_POINTER] = "pointer",
        [LIVE_SCROLL] = "scroll", [LIVE_KEY] = "key",       [LIVE_TEXT] = "type"};
    const char *id = strv_get(&call->fields, "frame") ?: strv_get(&call->fields, "buttons");
    struct message request = {LIVE_STATE, (int)console_call_number(call, "value"),
                              (int)console_call_number(call, "extra"),
                              strtoull(id ?: "0", NULL, 16)};

    for (int type = LIVE_FRAME; type <= LIVE_TEXT; type++)
        if (text_is(call->name, names[type]))
            request.type = type;
    snprintf(request.text, sizeof request.text, "%s", strv_get(&call->fields, "text") ?: "");
    return request;
}

/* Its sender reads what a box sends, and so may have been taken over. */
static json_t *read_frame(int file)
{
    AUTO_FREE char *bytes = NULL;
    struct stat status;
    size_t length;

    if (fstat(file, &status) < 0 || !S_ISREG(status.st_mode) ||
        read_all(file, LIVE_FRAME_MAX, &bytes, &length) < 0)
        return NULL;
    return answer_picture(bytes, length);
}

/* Replaces `message` with the reply. */
static int exchange(const struct run *run, struct message *message, int *fds, int timeout_ms)
{
    AUTO_FD int connection =
        socket_connect_at(run->fd, RUN_LIVE_SCREEN, SOCK_SEQPACKET | SOCK_NONBLOCK);

    if (connection < 0 || channel_send(connection, message, NULL, 0) < 0)
        return fail("run %s has no screen now", run->id);
    if (poll(&(struct pollfd){connection, POLLIN}, 1, timeout_ms) <= 0 ||
        channel_receive(connection, message, fds) <= 0)
        return fail("the screen of run %s does not answer", run->id);
    return message->type == LIVE_DONE ? 0 : fail("%s", message->text);
}

json_t *console_screen_mode(const struct run *run)
{
    struct message message = {LIVE_STATE};

    if (faccessat(run->fd, RUN_LIVE_SCREEN, F_OK, 0) < 0)
        return NULL;
    return json_integer(exchange(run, &message, NULL, CONSOLE_PATIENCE_MS) < 0 ? -1
                                                                               : message.value);
}

int console_use_screen(struct console_call *call)
{
    struct message message = request_of(call);
    AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX];

    memset(fds, -1, sizeof fds);
    if (exchange(&call->run, &message, fds, LIVE_REPLY_S * 1000) < 0)
        return -1;

    AUTO_FREE char *id = xformat("%" PRIx64, message.id);
    answer_put(json_pack("{si ss so so*}", "mode", message.value, "frame", id, "address",
                         json_bytes(message.text), "picture", read_frame(fds[0])));
    return 0;
}
