#include "frontends/browser/agent.h"

#include "frontends/browser/admission.h"
#include "frontends/browser/chromium.h"
#include "frontends/browser/command.h"
#include "frontends/browser/download.h"
#include "frontends/browser/frontend.h"
#include "frontends/browser/held.h"
#include "frontends/browser/live.h"
#include "frontends/browser/notice.h"
#include "frontends/browser/reattach.h"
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
};

static struct agent {
    enum { UNUSED_SLOT, HANDSHAKING, ATTACHING, CONNECTED, CLOSING } phase;
    int fd;
    int64_t deadline; /* unless it is connected */
    struct buffer in, out;
    struct http http;
    struct websocket_inbox inbox;
    int attachment; /* the id of the command that makes its first session */
    struct browser_driver driver;
} agents[AGENTS_MAX];

static int server_socket = -1;
static char token[2 * TOKEN_BYTES + 1], *endpoint, *about;

const char *agents_open(int listener, const char *url, const json_t *version)
{
    for (size_t i = 0; i < TOKEN_BYTES; i++)
        snprintf(token + 2 * i, 3, "%02x", arc4random() & UINT8_MAX);
    server_socket = listener;
    endpoint = xformat("ws%s/?token=%s", url + strlen("http"), token);

    json_auto_t *fields = json_pack(
        "{ss ss ss ss sO}", "Browser", json_word(version, "product"), "Protocol-Version",
        json_word(version, "protocolVersion"), "User-Agent", json_word(version, "userAgent"),
        "webSocketDebuggerUrl", endpoint, "Motte-Placeholders", frontend.placeholders);
    about = allocated(json_dumps(fields, JSON_INDENT(2)));
    return endpoint;
}

static void end_sessions(struct browser_driver *driver)
{
    const char *context;
    const json_t *unused;

    if (!driver->root)
        return;
    held_on_agent_gone(driver);
    json_object_foreach (driver->contexts, context, unused)
        pages_defer(chromium_command(NULL, "Target.disposeBrowserContext",
                                     json_pack("{ss}", "browserContextId", context)));
    if (*driver->root->real.text)
        pages_defer(chromium_command(NULL, "Target.detachFromTarget",
                                     json_pack("{ss}", "sessionId", driver->root->real.text)));
    session_free(take(&driver->root));
    json_decref(driver->contexts);
    free(driver->download_folder);
}

static void drop(struct agent *agent)
{
    end_sessions(&agent->driver);
    close(agent->fd);
    buffer_free(&agent->in);
    buffer_free(&agent->out);
    buffer_free(&agent->inbox.message);
    http_free(&agent->http);
    *agent = (struct agent){UNUSED_SLOT};
}

static void begin_closing(struct agent *agent)
{
    agent->phase = CLOSING;
    end_sessions(&agent->driver);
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
    bool has_id = json_object_get(command, "id") && id >= INT32_MIN && id <= INT32_MAX;
    AUTO_FREE char *words = xformat("motte: %s", error_text());
    json_t *reply = devtools_error(has_id ? (int)id : 0, code, words);

    if (!has_id)
        json_object_del(reply, "id");
    json_object_set(reply, "sessionId", json_object_get(command, "sessionId"));
    session_put(agent->driver.root, reply);
}

/* Only the members that are checked go on. */
static void take_command(struct agent *agent, struct span text)
{
    json_auto_t *given = devtools_parse(text);

    if (!given || devtools_check_form(given) < 0) {
        send_error(agent, given, DEVTOOLS_INVALID);
        return;
    }

    struct agent_session *session =
        json_string_length(json_object_get(given, "sessionId"))
            ? session_of_agent(&agent->driver, devtools_id_of(given, "sessionId"))
            : agent->driver.root;
    if (!session) {
        (void)fail("Session with given id not found.");
        send_error(agent, given, DEVTOOLS_NO_SESSION);
        return;
    }
    commands_take(session,
                  json_pack("{sO sO sO*}", "id", json_object_get(given, "id"), "method",
                            json_object_get(given, "method"), "params",
                            json_object_get(given, "params")),
                  text.length);
}

static void take_commands(struct agent *agent)
{
    int result;

    while ((result = websocket_read(&agent->inbox, &agent->in, &agent->out)) > 0) {
        take_command(agent, buffer_span(&agent->inbox.message));
        buffer_free(&agent->inbox.message);
    }
    buffer_free_if_empty(&agent->in);
    if (result < 0) {
        commands_run_due(); /* those that came before the end */
        begin_closing(agent);
    }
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
            chromium_backlog() + pages_backlog() + commands_backlog() < BACKLOG_MAX);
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
    if (!has_agent && !frontend.is_private)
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
                               (agent->phase == CONNECTED ? POLLRDHUP : 0) |
                               (buffer_length(&agent->out) ? POLLOUT : 0)),
                       on_ready, agent);
    poller_add(poller, server_socket, POLLIN, on_ready, NULL);
}

static void tell_placeholders(const struct agent_session *session)
{
    const json_t *secret;
    size_t i;

    json_array_foreach (frontend.placeholders, i, secret) {
        AUTO_FREE char *words =
            xformat("motte: to log in, type %s into the field '%s'",
                    json_word(secret, "placeholder"), json_word(secret, "field"));

        if (json_object_get(secret, "field"))
            notice_log(session, "info", words);
    }
}

static void note_event(struct agent_session *session, struct span text)
{
    if (devtools_is_event(text, "Page.javascriptDialog")) {
        notice_on_dialog(session, devtools_is_event(text, "Page.javascriptDialogOpening"));
    } else if (devtools_is_event(text, "Page.loadEventFired")) {
        tell_placeholders(session);
    } else if (devtools_is_event(text, "Browser.download")) {
        json_auto_t *event = devtools_parse(text);

        /* So the file is in its place when the agent learns of it. */
        downloads_on_event(event, session->driver->download_folder);
    }
}

bool agents_relay(struct span text, struct devtools_id real)
{
    struct agent_session *session = session_of_chromium(real);
    int id;

    if (!session || reattach_on_message(session, text))
        return session;
    if (devtools_is_reply(text, &id)) {
        commands_on_reply(session, id, text);
    } else if (devtools_is_event(text, "Target.")) {
        session_relay_target_event(session, text);
    } else {
        note_event(session, text);
        session_relay(session, text);
    }
    return true;
}

/* False if a person has the screen, or has paused it. */
static bool admit(struct agent *agent, struct devtools_id session)
{
    const char *client = "";

    if (live_obstacle()) {
        AUTO_FREE char *words = live_words("Connect again later.\n");

        admission_put_response(&agent->out, 503, "text/plain", words);
        begin_closing(agent);
        return false;
    }
    http_find(&agent->http, "User-Agent", &client);
    agent->phase = CONNECTED;
    agent->driver = (struct browser_driver){
        &agent->out, session_new(&agent->driver, NULL, session, (struct devtools_id){""}),
        .wait_ms = (int64_t)admission_wait_s(&agent->http) * 1000,
        .is_playwright = client && text_after(client, "Playwright"), .contexts = json_object()};
    websocket_accept(&agent->http, &agent->out);
    return true;
}

void agents_on_message(const json_t *message)
{
    struct devtools_id session = devtools_id_of(json_object_get(message, "result"), "sessionId");

    if (text_is(json_word(message, "method"), "Target.detachedFromTarget"))
        downloads_configure();
    if (!*session.text)
        return;
    for (struct agent *agent = agents; agent < agents + AGENTS_MAX; agent++)
        if (agent->phase == ATTACHING && chromium_answers(message, agent->attachment) &&
            admit(agent, session))
            return;
    /* Its agent did not wait, or must. */
    chromium_ask(NULL, "Target.detachFromTarget", json_pack("{ss}", "sessionId", session.text));
}
