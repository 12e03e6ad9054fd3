#include "state/control.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/channel.h"

#include <poll.h>
#include <sys/socket.h>

enum { ANSWER_S = 10, DOCUMENT_MAX = 16 << 20 };

int control_put(int line, json_t *document)
{
    AUTO_FD int file = json_file(document);

    json_decref(document);
    return file < 0 ? -1 : channel_send(line, &(struct message){0}, &file, 1);
}

json_t *control_receive(int line, time_t timeout_s)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    setsockopt(line, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){timeout_s}, sizeof(struct timeval));
    if (channel_receive(line, &message, fds) <= 0)
        return NULL;
    for (size_t i = 1; i < COUNT(fds); i++)
        fd_close(&fds[i]);
    return json_from_file(fds[0], DOCUMENT_MAX);
}

static int not_running(const char *run_id)
{
    errno = ESRCH;
    return fail("run %s is not running", run_id);
}

static int no_answer(const char *run_id)
{
    errno = EIO;
    return fail("run %s does not answer; if it is suspended, resume it", run_id);
}

int control_send(int run_dir, const char *socket, const char *run_id, json_t *order)
{
    json_auto_t *taken = order;
    AUTO_FD int line = socket_connect_at(run_dir, socket, SOCK_SEQPACKET);

    if (line >= 0 && control_put(line, json_incref(taken)) == 0)
        return take_fd(&line);
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
        return fail_errno("cannot reach run %s", run_id);
    return errno == EAGAIN ? no_answer(run_id) : not_running(run_id);
}

json_t *control_await(int line, const char *run_id)
{
    AUTO_FD int taken = line;
    json_auto_t *answer = control_receive(taken, ANSWER_S);
    AUTO_FREE char *error = json_to_bytes(json_object_get(answer, "error"));

    if (answer && !error)
        return json_incref(answer);
    errno = EIO;
    if (error)
        (void)fail("%s", error);
    else
        (poll(&(struct pollfd){taken, POLLRDHUP}, 1, 0) > 0 ? not_running : no_answer)(run_id);
    return NULL;
}

json_t *control_call(const struct state *state, const char *run_id, json_t *order)
{
    AUTO_FREE char *folder = xformat("runs/%s", run_id);
    AUTO_FD int dir = open_beneath(state->fd, folder, O_PATH | O_DIRECTORY, 0);
    int line = control_send(dir, RUN_CONTROL, run_id, order);

    return line < 0 ? NULL : control_await(line, run_id);
}
