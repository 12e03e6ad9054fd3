/* motte-console: the confined HTTP server of console.h. A connection carries one request. */
#include "frontends/console/admission.h"
#include "frontends/console/console.h"
#include "frontends/console/page.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/http/query.h"
#include "lib/http/reader.h"
#include "lib/net/local_user.h"
#include "lib/os/channel.h"
#include "lib/os/poller.h"
#include "lib/os/program.h"

#include <signal.h>

enum { REQUEST_S = 10, TICKET_S = 120, READ_BYTES = 64 << 10 };

#define ANSWER_TYPE "text/plain; charset=utf-8"

static struct visitor {
    enum { UNUSED, READS_HEAD, READS_FORM, ANSWERS, LINGERS } phase;
    int socket, answer; /* the second is the pipe of its call, or -1 */
    union socket_address peer;
    int64_t deadline_ns; /* INT64_MAX for a call that was admitted, which may go on all day */
    struct http request;
    struct buffer in, out;
} visitors[CONSOLE_CONNECTIONS_MAX];

static struct console_keys keys;
static int64_t ticket_deadline_ns;

static void drop(struct visitor *visitor)
{
    if (visitor->phase == UNUSED)
        return;
    fd_close(&visitor->socket);
    fd_close(&visitor->answer);
    http_free(&visitor->request);
    buffer_free(&visitor->in);
    buffer_free(&visitor->out);
    *visitor = (struct visitor){UNUSED};
}

/* False at the end of the input. */
static bool read_into(struct buffer *buffer, int fd)
{
    ssize_t got = read(fd, buffer_reserve(buffer, READ_BYTES), READ_BYTES);

    if (got > 0)
        buffer->end += (size_t)got;
    return got > 0 || (got < 0 && errno == EAGAIN);
}

/* Requests */

static void trade_ticket(struct visitor *visitor)
{
    if (clock_ns() > ticket_deadline_ns || !local_user_owns(&visitor->peer)) {
        console_refuse(&visitor->out, 401, "open the link that `motte console` printed");
        return;
    }
    keys.ticket = NULL;
    console_put_head(&visitor->out, 200, ANSWER_TYPE, keys.proof);
    buffer_add_text(&visitor->out, keys.secret);
}

static int fields_file(struct span form)
{
    AUTO_FREE char *text = xstrndup(form.data, form.length);
    AUTO_QUERY_PAIRS struct query_pairs pairs = query_decode(text);
    AUTO_STRV struct strv fields = {0};
    char *const none[] = {NULL};

    FOREACH (pair, &pairs)
        strv_take(&fields, xformat("%s=%s", pair->name, pair->value ?: ""));
    return strings_file("", 0, fields.items ?: none, none);
}

static void begin_call(struct visitor *visitor)
{
    struct message call = {CONSOLE_CALL};
    AUTO_FD int fields = fields_file(buffer_take(&visitor->in, visitor->request.length));
    int ends[2] = {-1, -1};
    bool is_ready = fields >= 0 && pipe2(ends, O_CLOEXEC) == 0;
    AUTO_FD int reading = ends[0], writing = ends[1];

    snprintf(call.text, sizeof call.text, "%s",
             http_start(&visitor->request) + strlen(CONSOLE_CALL_PREFIX));
    visitor->phase = ANSWERS;
    if (!is_ready || channel_send(HELPER_CHANNEL, &call, (int[]){fields, writing}, 2) < 0) {
        console_refuse(&visitor->out, 503, "the console cannot start that call now");
        return;
    }
    visitor->answer = take_fd(&reading);
    visitor->deadline_ns = INT64_MAX;
    console_put_head(&visitor->out, 200, ANSWER_TYPE, keys.proof);
}

static void read_head(struct visitor *visitor)
{
    int result = http_read_head(&visitor->request, &visitor->in);

    if (!result)
        return;

    enum console_admission admission = result < 0
                                           ? console_refuse(&visitor->out, 400, error_text())
                                           : console_admit(&visitor->request, &keys, &visitor->out);
    if (admission == CONSOLE_FOR_FILE)
        console_put_file(&visitor->out, http_start(&visitor->request));
    if (admission == CONSOLE_FOR_TICKET)
        trade_ticket(visitor);
    visitor->phase = admission == CONSOLE_FOR_CALL ? READS_FORM : ANSWERS;
}

/* Connections. These return false if it is to be dropped. */

/* It is read to its end, since that is how a call learns that nobody waits for it any more. */
static bool receive(struct visitor *visitor)
{
    if (!read_into(&visitor->in, visitor->socket))
        return false;
    if (visitor->phase == READS_HEAD)
        read_head(visitor);
    if (visitor->phase == READS_FORM && buffer_length(&visitor->in) >= visitor->request.length)
        begin_call(visitor);
    if (visitor->phase >= ANSWERS)
        buffer_free(&visitor->in);
    return true;
}

static bool transmit(struct visitor *visitor)
{
    struct span waiting = buffer_span(&visitor->out);
    ssize_t sent = waiting.length ? write(visitor->socket, waiting.data, waiting.length) : 0;

    if (sent < 0)
        return errno == EAGAIN;
    buffer_take(&visitor->out, (size_t)sent);
    buffer_free_if_empty(&visitor->out);
    if (visitor->phase != ANSWERS || visitor->answer >= 0 || buffer_length(&visitor->out))
        return true;
    /* To close it with input unread would reset it, and the response could be lost. */
    visitor->phase = LINGERS;
    visitor->deadline_ns = clock_ns() + (int64_t)REQUEST_S * NS_PER_S;
    return shutdown(visitor->socket, SHUT_WR) == 0;
}

static int on_visitor(void *context, const struct pollfd *waits)
{
    struct visitor *visitor = context;

    if (waits[1].revents && !read_into(&visitor->out, visitor->answer))
        fd_close(&visitor->answer);
    if ((waits[0].revents & ~POLLOUT && !receive(visitor)) || !transmit(visitor) ||
        visitor->deadline_ns <= clock_ns())
        drop(visitor);
    return 0;
}

/* An answer is read only as fast as the browser takes it. */
static void watch_visitor(struct visitor *visitor, struct poller *poller)
{
    struct pollfd *waits = poller_add_group(poller, 2, on_visitor, visitor);
    bool has_output = buffer_length(&visitor->out);

    waits[0] = (struct pollfd){visitor->socket, has_output ? POLLIN | POLLOUT : POLLIN};
    waits[1] = (struct pollfd){has_output ? -1 : visitor->answer, POLLIN};
    poller_deadline(poller, visitor->deadline_ns);
}

/* The oldest connection that is no call makes room, so idle ones cannot keep the person out. */
static int on_listener(void *context __attribute__((unused)), const struct pollfd *wait)
{
    union socket_address peer;
    AUTO_FD int socket =
        accept4(wait->fd, &peer.any, &(socklen_t){sizeof peer}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct visitor *place = visitors;

    for (size_t i = 0; i < COUNT(visitors); i++)
        if (visitors[i].deadline_ns < place->deadline_ns)
            place = &visitors[i];
    if (socket < 0 || place->deadline_ns == INT64_MAX)
        return 0;
    drop(place);
    *place = (struct visitor){READS_HEAD, take_fd(&socket), -1, peer,
                              clock_ns() + (int64_t)REQUEST_S * NS_PER_S};
    http_begin(&place->request, HTTP_REQUEST);
    return 0;
}

/* The broker sends nothing more, so it has ended. */
static int on_broker(void *context __attribute__((unused)),
                     const struct pollfd *wait __attribute__((unused)))
{
    return 1;
}

static void serve(int listener)
{
    struct poller poller;

    do {
        poller_begin(&poller);
        poller_add(&poller, HELPER_CHANNEL, POLLIN, on_broker, NULL);
        for (size_t i = 0; i < COUNT(visitors); i++)
            if (visitors[i].phase != UNUSED)
                watch_visitor(&visitors[i], &poller);
        poller_add(&poller, listener, POLLIN, on_listener, NULL); /* last: it may drop one */
    } while (poller_run(&poller) == 0);
}

int main(void)
{
    static struct message begin;
    struct message report = {CONSOLE_READY};
    AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX];
    char *words = begin.text;

    signal(SIGPIPE, SIG_IGN);
    if (channel_receive(HELPER_CHANNEL, &begin, fds) <= 0 || begin.type != CONSOLE_BEGIN)
        return EXIT_ERROR;
    keys.host = strsep(&words, " ");
    keys.secret = strsep(&words, " ");
    keys.proof = strsep(&words, " ");
    keys.ticket = strsep(&words, " ");
    ticket_deadline_ns = clock_ns() + (int64_t)TICKET_S * NS_PER_S;
    local_user_open(fds[0]);
    if (confine_self(PROFILE_CONSOLE, NULL) < 0) {
        report.type = CONSOLE_FAILED;
        snprintf(report.text, sizeof report.text, "%s", error_text());
    }
    if (channel_send(HELPER_CHANNEL, &report, NULL, 0) < 0 || report.type != CONSOLE_READY)
        return EXIT_ERROR;
    serve(fds[0]);
    return 0;
}
