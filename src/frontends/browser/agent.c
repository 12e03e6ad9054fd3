#include "frontends/browser/agent.h"

#include "frontends/browser/admission.h"
#include "frontends/browser/chromium.h"
#include "frontends/browser/download.h"
#include "frontends/browser/frontend.h"
#include "frontends/browser/page.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/http/reader.h"
#include "lib/http/websocket.h"

#include <sys/socket.h>

enum {
    AGENTS_MAX = 32,
    TOKEN_BYTES = 16,
    READ_BYTES = 256 << 10,
    HANDSHAKE_MS = 10 * 1000,
    BACKLOG_MAX = 16 << 20, /* past this, either way, an agent's commands wait */
    UNREAD_MAX = 512 << 20, /* and past this, the agent is dropped */
    INVALID_REQUEST = -32600,
    REFUSED = -32000,
    NO_SESSION = -32001,
};

static struct agent {
    enum { UNUSED_SLOT, HANDSHAKING, ATTACHING, CONNECTED, CLOSING } phase;
    int fd;
    int64_t deadline; /* unless it is connected */
    struct buffer in, out;
    struct http http;
    struct websocket_inbox inbox;
    int attachment; /* the id of the command that makes `session` */
    struct devtools_id session;
    json_t *targets; /* by session, for all that it has */
} agents[AGENTS_MAX];

static int server_socket = -1;
static char token[2 * TOKEN_BYTES + 1], *endpoint, *about;

const char *agents_open(int listener, const char *url, const json_t *version)
{
    for (size_t i = 0; i < TOKEN_BYTES; i++)
        snprintf(token + 2 * i, 3, "%02x", arc4random() & UINT8_MAX);
    server_socket = listener;
    endpoint = xformat("ws%s/?token=%s", url + strlen("http"), token);

    json_auto_t *fields =
        json_pack("{ss ss ss ss}", "Browser", json_word(version, "product"), "Protocol-Version",
                  json_word(version, "protocolVersion"), "User-Agent",
                  json_word(version, "userAgent"), "webSocketDebuggerUrl", endpoint);
    about = allocated(json_dumps(fields, JSON_INDENT(2)));
    return endpoint;
}

static void detach(struct devtools_id session)
{
    pages_defer(chromium_command(NULL, "Target.detachFromTarget",
                                 json_pack("{ss}", "sessionId", session.text)));
}

static void drop(struct agent *agent)
{
    if (*agent->session.text)
        detach(agent->session);
    close(agent->fd);
    buffer_free(&agent->in);
    buffer_free(&agent->out);
    buffer_free(&agent->inbox.message);
    http_free(&agent->http);
    json_decref(agent->targets);
    *agent = (struct agent){UNUSED_SLOT};
}

static void begin_closing(struct agent *agent)
{
    agent->phase = CLOSING;
    agent->deadline = frontend_deadline(HANDSHAKE_MS);
}

/* Whoever has not shown the token makes way, so that others cannot keep an agent out. */
static struct agent *find_room(void)
{
    struct agent *oldest = NULL;

    for (struct agent *agent = agents; agent < agents + AGENTS_MAX; agent++)
        if (agent->phase == UNUSED_SLOT)
            return agent;
        else if ((agent->phase == HANDSHAKING || agent->phase == CLOSING) &&
                 (!oldest || agent->deadline < oldest->deadline))
            oldest = agent;
    if (oldest)
        drop(oldest);
    return oldest;
}

static void take_connection(void)
{
    AUTO_FD int fd = accept4(server_socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct agent *agent = fd < 0 ? NULL : find_room();

    if (!agent)
        return;
    *agent = (struct agent){HANDSHAKING, take_fd(&fd), frontend_deadline(HANDSHAKE_MS)};
    http_begin(&agent->http, HTTP_REQUEST);
}

static void read_handshake(struct agent *agent)
{
    int result = http_read_head(&agent->http, &agent->in);

    if (result == 0)
        return;
    if (result < 0)
        admission_put_response(&agent->out, 400, "text/plain", error_text());

    enum admission admission =
        result < 0 ? ADMIT_NOBODY : admission_check(&agent->http, token, &agent->out);
    if (admission == ADMIT_VERSION)
        admission_put_response(&agent->out, 200, "application/json", about);
    if (admission != ADMIT_SOCKET) {
        begin_closing(agent);
        return;
    }
    agent->phase = ATTACHING;
    agent->attachment = chromium_ask(NULL, "Target.attachToBrowserTarget", NULL);
}

/* It sends the pending error. */
static void send_error(struct agent *agent, const json_t *command, int code)
{
    double id = json_number_value(json_object_get(command, "id"));
    AUTO_FREE char *words = xformat("motte: %s", error_text());
    json_auto_t *reply = json_pack(
        "{so* s{si so} sO*}", "id",
        json_object_get(command, "id") && id >= INT32_MIN && id <= INT32_MAX ? json_integer((int)id)
                                                                             : NULL,
        "error", "code", code, "message", json_bytes(words), "sessionId",
        json_object_get(command, "sessionId"));
    AUTO_FREE char *text = allocated(json_dumps(reply, JSON_COMPACT));

    websocket_put_text(&agent->out, (struct span){text, strlen(text)});
}

static void refuse(struct agent *agent, const json_t *command)
{
    const char *url = json_word(json_object_get(command, "params"), "url");
    json_t *fields =
        json_pack("{ss ss so* so}", "decision", "deny", "method", json_word(command, "method"),
                  "url", *url ? devtools_excerpt(url) : NULL, "error", json_bytes(error_text()));

    send_error(agent, command, REFUSED);
    frontend_record("command", fields, NULL, 0);
}

/* What goes on is written afresh from what was checked. */
static void take_command(struct agent *agent, struct span text)
{
    json_auto_t *given = devtools_parse(text);

    if (!given || devtools_check_form(given) < 0) {
        send_error(agent, given, INVALID_REQUEST);
        return;
    }

    struct devtools_id session = json_string_length(json_object_get(given, "sessionId"))
                                     ? devtools_id_of(given, "sessionId")
                                     : agent->session;
    if (!json_object_get(agent->targets, session.text)) {
        (void)fail("Session with given id not found.");
        send_error(agent, given, NO_SESSION);
        return;
    }

    json_auto_t *command = json_pack("{sO sO sO* ss}", "id", json_object_get(given, "id"), "method",
                                     json_object_get(given, "method"), "params",
                                     json_object_get(given, "params"), "sessionId", session.text);
    downloads_rewrite(command);
    if (devtools_check_reach(command) < 0 ||
        pages_pass(command, text.length, devtools_id_of(agent->targets, session.text)) < 0)
        refuse(agent, given);
}

static void take_commands(struct agent *agent)
{
    int result;

    while ((result = websocket_read(&agent->inbox, &agent->in, &agent->out)) > 0) {
        take_command(agent, buffer_span(&agent->inbox.message));
        buffer_free(&agent->inbox.message);
    }
    buffer_free_if_empty(&agent->in);
    if (result < 0)
        begin_closing(agent);
}

static void receive(struct agent *agent)
{
    ssize_t got = read(agent->fd, buffer_reserve(&agent->in, READ_BYTES), READ_BYTES);

    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        drop(agent);
        return;
    }
    agent->in.end += got > 0 ? (size_t)got : 0;
    if (agent->phase == HANDSHAKING)
        read_handshake(agent);
    else if (agent->phase == CONNECTED)
        take_commands(agent);
}

static void flush(struct agent *agent)
{
    struct span out = buffer_span(&agent->out);
    ssize_t sent = out.length ? send(agent->fd, out.data, out.length, MSG_NOSIGNAL) : 0;
    bool is_broken = sent < 0 && errno != EAGAIN;

    buffer_take(&agent->out, sent > 0 ? (size_t)sent : 0);
    buffer_free_if_empty(&agent->out);
    if (is_broken || buffer_length(&agent->out) > UNREAD_MAX ||
        (agent->phase == CLOSING && !buffer_length(&agent->out)) ||
        (agent->phase != CONNECTED && agent->deadline <= clock_ns()))
        drop(agent);
}

static bool wants_input(const struct agent *agent)
{
    return agent->phase == HANDSHAKING ||
           (agent->phase == CONNECTED && buffer_length(&agent->out) < BACKLOG_MAX &&
            chromium_backlog() + pages_backlog() < BACKLOG_MAX);
}

int64_t agents_flush(void)
{
    int64_t next = 0;
    bool has_agent = false;

    for (struct agent *agent = agents; agent < agents + AGENTS_MAX; agent++) {
        if (agent->phase != UNUSED_SLOT)
            flush(agent);
        has_agent |= agent->phase == CONNECTED;
        if (agent->phase != UNUSED_SLOT && agent->phase != CONNECTED)
            next = sooner(next, agent->deadline);
    }
    if (!has_agent)
        pages_dismiss_dialogs();
    return next;
}

static int on_ready(void *agent, const struct pollfd *wait)
{
    if (!agent)
        take_connection();
    else if (wait->revents & ~POLLOUT)
        receive(agent);
    return 0;
}

/* The listener comes last, since a new connection may take the place of another. */
void agents_watch(struct poller *poller)
{
    for (struct agent *agent = agents; agent < agents + AGENTS_MAX; agent++)
        if (agent->phase != UNUSED_SLOT)
            poller_add(poller, agent->fd,
                       (short)((wants_input(agent) ? POLLIN : 0) |
                               (buffer_length(&agent->out) ? POLLOUT : 0)),
                       on_ready, agent);
    poller_add(poller, server_socket, POLLIN, on_ready, NULL);
}

static void note_event(struct agent *agent, struct span text)
{
    json_auto_t *event = devtools_parse(text);
    const json_t *params = json_object_get(event, "params");
    struct devtools_id session = devtools_id_of(params, "sessionId");

    if (text_is(json_word(event, "method"), "Target.detachedFromTarget"))
        json_object_del(agent->targets, session.text);
    else if (text_is(json_word(event, "method"), "Target.attachedToTarget") && *session.text)
        json_object_set_new(
            agent->targets, session.text,
            json_string(devtools_id_of(json_object_get(params, "targetInfo"), "targetId").text));
    downloads_on_event(event); /* so the file is in its place when the agent learns of it */
}

bool agents_relay(struct span text, struct devtools_id session)
{
    for (struct agent *agent = agents; agent < agents + AGENTS_MAX; agent++) {
        if (agent->phase != CONNECTED || !json_object_get(agent->targets, session.text))
            continue;
        if (devtools_is_event(text, "Target.") || devtools_is_event(text, "Browser.download"))
            note_event(agent, text);
        websocket_put_text(&agent->out, text_is(session.text, agent->session.text)
                                            ? devtools_drop_session(text)
                                            : text);
        return true;
    }
    return false;
}

void agents_on_message(const json_t *message)
{
    struct devtools_id session = devtools_id_of(json_object_get(message, "result"), "sessionId");

    if (text_is(json_word(message, "method"), "Target.detachedFromTarget"))
        downloads_configure();
    if (!*session.text)
        return;
    for (struct agent *agent = agents; agent < agents + AGENTS_MAX; agent++)
        if (agent->phase == ATTACHING && chromium_answers(message, agent->attachment)) {
            agent->phase = CONNECTED;
            agent->session = session;
            agent->targets = json_pack("{ss}", session.text, "");
            websocket_accept(&agent->http, &agent->out);
            return;
        }
    detach(session); /* its agent did not wait */
}
