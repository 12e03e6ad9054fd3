#include "state/control.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/channel.h"

#include <poll.h>
#include <sys/socket.h>

enum { REPLY_S = 10, DOCUMENT_MAX = 16 << 20 };

int control_put(int connection, json_t *document)
{
    AUTO_FD int file = json_file(document);

    json_decref(document);
    return file < 0 ? -1 : channel_send(connection, &(struct message){0}, &file, 1);
}

json_t *control_receive(int connection, time_t timeout_s)
{
    struct message message;
    AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX];

    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){timeout_s},
               sizeof(struct timeval));
    if (channel_receive(connection, &message, fds) <= 0)
        return NULL;
    return json_from_file(take_fd(&fds[0]), DOCUMENT_MAX);
}

static int not_running(const char *run_id)
{
    errno = ESRCH;
    return fail("run %s is not running", run_id);
}

static int no_reply(const char *run_id)
{
    errno = EIO;
    return fail("run %s does not answer; if it is suspended, resume it", run_id);
}

int control_send(int connection, const char *run_id, json_t *request)
{
    json_auto_t *document = request;
    AUTO_FD int taken = connection;

    if (taken >= 0 && control_put(taken, json_incref(document)) == 0)
        return take_fd(&taken);
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
        return fail_errno("cannot reach run %s", run_id);
    return errno == EAGAIN ? no_reply(run_id) : not_running(run_id);
}

json_t *control_await(int connection, const char *run_id)
{
    AUTO_FD int taken = connection;
    json_auto_t *reply = control_receive(taken, REPLY_S);
    AUTO_FREE char *error = json_to_bytes(json_object_get(reply, "error"));

    if (reply && !error)
        return json_incref(reply);
    errno = EIO;
    if (error)
        (void)fail("%s", error);
    else
        (poll(&(struct pollfd){taken, POLLRDHUP}, 1, 0) > 0 ? not_running : no_reply)(run_id);
    return NULL;
}

static int connect_as_owner(const struct state *state, const char *run_id, int flags)
{
    AUTO_FREE char *folder = xformat("runs/%s", run_id);
    AUTO_FD int dir = open_beneath(state->fd, folder, O_PATH | O_DIRECTORY, 0);

    return socket_connect_at(dir, RUN_CONTROL, SOCK_SEQPACKET | flags);
}

pid_t control_find_supervisor(const struct state *state, const char *run_id)
{
    AUTO_FD int connection = connect_as_owner(state, run_id, SOCK_NONBLOCK);
    struct ucred peer = {0};

    if (connection < 0)
        return errno == EAGAIN ? 0 : -1;
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.pid;
}

json_t *control_call(const struct state *state, const char *run_id, json_t *request)
{
    int connection = control_send(connect_as_owner(state, run_id, 0), run_id, request);

    return connection < 0 ? NULL : control_await(connection, run_id);
}
