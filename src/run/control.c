#include "run/control.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "run/session.h"

#include <sys/socket.h>

#define SOCKET_NAME "control"

enum { BACKLOG = 16, ORDER_S = 1, ANSWER_S = 10, DOCUMENT_MAX = 16 << 20 };

/* The state folder's own path may be too long for an address. */
static struct sockaddr_un address_in(int run_dir)
{
    struct sockaddr_un address = {AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "%s/" SOCKET_NAME, fd_path(run_dir).text);
    return address;
}

static int send_document(int line, json_t *document)
{
    AUTO_FD int file = json_file(document);

    json_decref(document);
    return file < 0 ? -1 : channel_send(line, &(struct message){0}, &file, 1);
}

static json_t *receive_document(int line, time_t patience_s)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    setsockopt(line, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){patience_s},
               sizeof(struct timeval));
    return channel_receive(line, &message, fds) > 0 ? json_from_file(fds[0], DOCUMENT_MAX) : NULL;
}

int control_open(const struct run *run)
{
    struct sockaddr_un address = address_in(run->fd);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, BACKLOG) < 0)
        return fail_errno("cannot make the socket for `motte approve` and `motte grant`");
    return take_fd(&fd);
}

void control_close(const struct run *run, int *control)
{
    if (*control >= 0)
        unlinkat(run->fd, SOCKET_NAME, 0);
    fd_close(control);
}

/* Returns as approvals_decide does. */
static int carry_out(struct session *session, const json_t *order, json_t *requests)
{
    const char *verb = json_word(order, "do");
    double for_s = json_number_value(json_object_get(order, "for_s"));
    bool yes = json_is_true(json_object_get(order, "yes"));

    if (text_is(verb, "grant"))
        return grants_give(session, order, for_s, "command")
                   ?: approvals_release_granted(session, order, for_s);
    if (text_is(verb, "revoke"))
        return grants_revoke(session, order, "command");
    if (text_is(verb, "decide"))
        return approvals_decide(
            session, (unsigned)json_integer_value(json_object_get(order, "number")),
            (struct decision){yes ? REASON_NONE : REASON_REFUSED, for_s, "command"});
    for (size_t i = 0; i < session->approvals.count; i++)
        json_array_append_new(requests,
                              approvals_describe(session, &session->approvals.pending[i]));
    return 0;
}

/* What the user may not expect of an order that was carried out; or NULL. */
static const char *remark_on(struct session *session, const json_t *order)
{
    if (text_is(json_word(order, "do"), "grant") && grants_would_lift(session, order))
        return "that lifts the limits on methods and paths that the policy has for it";
    if (text_is(json_word(order, "do"), "revoke") && grants_still_allow(session, order))
        return "another rule still allows it; revoke that too if you mean to";
    return NULL;
}

int control_serve(struct session *session)
{
    AUTO_FD int line = accept4(session->control, NULL, NULL, SOCK_CLOEXEC);
    json_auto_t *order = line < 0 ? NULL : receive_document(line, ORDER_S);
    json_auto_t *requests = json_array();

    /* One that has given up waiting has told its user that nothing was done. */
    if (!order || poll(&(struct pollfd){line, POLLRDHUP}, 1, 0) > 0)
        return 0;

    int result = carry_out(session, order, requests);
    AUTO_FREE char *error = result ? xstrdup(error_text()) : NULL;
    send_document(line, json_pack("{sO ss* so*}", "requests", requests, "remark",
                                  result ? NULL : remark_on(session, order), "error",
                                  error ? json_bytes(error) : NULL));
    return result < 0 ? fail("%s", error) : 0;
}

json_t *control_call(const struct state *state, const char *run_id, json_t *order)
{
    AUTO_FREE char *folder = xformat("runs/%s", run_id);
    AUTO_FD int dir = open_beneath(state->fd, folder, O_PATH | O_DIRECTORY, 0);
    AUTO_FD int line = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = address_in(dir);
    json_auto_t *taken = order;

    setsockopt(line, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ANSWER_S}, sizeof(struct timeval));
    if (connect(line, (struct sockaddr *)&address, sizeof address) < 0 && errno != EAGAIN) {
        errno = ESRCH;
        (void)fail("run %s is not running", run_id);
        return NULL;
    }

    json_auto_t *answer =
        send_document(line, json_incref(taken)) < 0 ? NULL : receive_document(line, ANSWER_S);
    AUTO_FREE char *error = json_to_bytes(json_object_get(answer, "error"));
    if (answer && !error)
        return json_incref(answer);
    errno = EIO;
    (void)(error ? fail("%s", error)
                 : fail("run %s does not answer; if it is suspended, resume it", run_id));
    return NULL;
}
