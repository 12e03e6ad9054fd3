#include "helpers/gateway/connection.h"

#include "helpers/gateway/client_hello.h"
#include "helpers/gateway/config.h"
#include "helpers/gateway/cookies.h"
#include "helpers/gateway/exchange.h"
#include "helpers/gateway/granted.h"
#include "helpers/gateway/names.h"
#include "helpers/gateway/proxy_request.h"
#include "helpers/gateway/taint.h"
#include "helpers/gateway/tls.h"
#include "helpers/gateway/tunnel.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/http/writer.h"

enum {
    STEPS_IN_A_TURN = 16,
    HANDSHAKE_MS = 30000,
    DENIED_SILENCE_MS = 5000, /* for a denied client to say what it wanted */
    BUFFERS_MAX = 128 << 20,
};

static size_t open_count, open_most;
static bool winding_down;

void connections_allow(size_t most)
{
    open_most = most;
}

size_t connections_open(void)
{
    return open_count;
}

void connections_wind_down(void)
{
    winding_down = true;
    loop_wake_all();
}

bool connections_are_winding_down(void)
{
    return winding_down;
}

enum progress connection_enter(struct connection *connection, phase *next, int64_t timeout_ms)
{
    connection->phase = next;
    task_allow(&connection->task, timeout_ms);
    return MOVED;
}

enum progress connection_abort(struct connection *connection)
{
    wire_reset(&connection->client);
    wire_reset(&connection->server);
    return FINISHED;
}

static void report_connection(struct connection *connection, struct event event)
{
    event.type = EVENT_CONNECT;
    event.host = connection->target.host;
    event.port = connection->target.port;
    connection->reported = true;
    report(&event);
}

void connection_deny(struct connection *connection, struct ruling ruling, const char *detail)
{
    connection->ruling = ruling;
    if (ruling.reason == REASON_EXPIRED && ruling.rule)
        detail = ruling.rule->expires;
    if (!connection->setback.reason && !connection->setback.text)
        connection->setback = (struct setback){ruling.reason, detail ? xstrdup(detail) : NULL};
    report_connection(connection, (struct event){.ruling = ruling, .detail = detail});
}

void connection_start_dial(struct connection *connection, enum dial_kind kind)
{
    const struct endpoint *target = &connection->target;

    connection->reported = true;
    connection->dial = (struct dial){
        .target = target,
        .rule = connection->ruling.rule,
        .route = rules_route(&config.rules, target->host, target->port, time(NULL)),
        .kind = kind,
        .wire = &connection->server,
        .task = &connection->task,
        .setback = &connection->setback,
    };
}

bool connection_is_answered(struct connection *connection)
{
    if (connection->client.watch.hung_up || winding_down)
        ask_withdraw(&connection->asking);
    return connection->asking.answered;
}

/* The phases before a tunnel or an exchange */

static enum progress shake_hands(struct connection *connection)
{
    struct wire *client = &connection->client;
    int result = wire_shake_hands(client);

    if (result > 0)
        return exchange_start(connection);
    if (result == 0)
        return STALLED;

    AUTO_FREE char *error =
        xformat("the client's TLS failed (%s); on an inspected route it must speak HTTP/1.1, and "
                "trust the roots in $SSL_CERT_FILE",
                tls_fault(client->tls));
    if (!connection->reported)
        report_connection(connection, (struct event){.ruling = connection->ruling, .error = error});
    return FINISHED;
}

static enum progress answer_as(struct connection *connection, const char *host)
{
    SSL *tls = tls_towards_box(host);

    if (!tls) {
        report_connection(connection,
                          (struct event){.ruling = connection->ruling, .error = error_text()});
        return connection_abort(connection);
    }
    wire_secure(&connection->client, tls);
    return connection_enter(connection, shake_hands, HANDSHAKE_MS);
}

static enum progress dial_tunnel(struct connection *connection)
{
    int result = winding_down && connection->secure ? -1 : dial_advance(&connection->dial);

    if (result >= 0)
        return result ? tunnel_start(connection) : STALLED;
    /* The client has heard nothing yet, so one that speaks TLS can still be told why. */
    return connection->secure && !winding_down ? answer_as(connection, connection->target.host)
                                               : connection_abort(connection);
}

static enum progress start_dialling(struct connection *connection)
{
    connection_start_dial(connection, DIAL_RAW);
    connection->dial.approved = connection->unlisted;
    connection->dial.untrusted =
        caution_note_reading((struct attempt){connection->target.host, connection->target.port});
    return connection_enter(connection, dial_tunnel, 0);
}

static enum progress await_approval(struct connection *connection)
{
    const struct endpoint *target = &connection->target;

    if (!connection_is_answered(connection))
        return STALLED;
    if (connection->asking.answer) {
        connection_deny(connection, (struct ruling){connection->asking.answer}, NULL);
        return connection->secure ? answer_as(connection, target->host)
                                  : connection_abort(connection);
    }

    /* A yes that lasts has become a rule, and the connection must end with that. */
    struct ruling now =
        rules_judge(&config.rules, (struct attempt){target->host, target->port}, time(NULL));
    connection->ruling.rule = now.reason ? NULL : now.rule;
    return start_dialling(connection);
}

static enum progress start_tunnel(struct connection *connection)
{
    if (!connection->unlisted)
        return start_dialling(connection);
    ask(&connection->asking, &connection->task,
        json_pack("{ss ss si}", "cause", "unlisted", "host", connection->target.host, "port",
                  connection->target.port));
    return connection_enter(connection, await_approval, 0);
}

static enum progress judge_hello(struct connection *connection, const char *name)
{
    const char *host = connection->target.host;
    /* TLS has no way to name an address. */
    bool agrees = *name ? text_is(name, host) : host_is_address(host) || text_is(host, LOCALHOST);
    AUTO_FREE char *detail =
        *name ? xformat("TLS asks for %s", name) : xstrdup("TLS asks for no name");

    connection->secure = true;
    if (!agrees && !connection->ruling.reason)
        connection_deny(connection, (struct ruling){REASON_MISMATCH}, detail);
    if (connection->ruling.reason || connection->inspected)
        return answer_as(connection, *name ? name : host);
    return start_tunnel(connection);
}

/* Plain HTTP is always taken apart, since each request on a connection names its host anew. */
static enum progress listen_first(struct connection *connection)
{
    struct wire *client = &connection->client;
    bool moved = wire_receive(client);
    struct span start = buffer_span(&client->in);
    struct endpoint name;

    if (!start.length)
        return client->ended ? FINISHED : STALLED;
    if (*start.data != TLS_HANDSHAKE)
        return exchange_start(connection);

    int whole = hello_read(start, &name);
    if (whole > 0)
        return judge_hello(connection, name.host);
    if (whole < 0 || client->ended) {
        connection_deny(connection, (struct ruling){REASON_MALFORMED}, "a TLS hello");
        return connection_abort(connection);
    }
    if (!connection->task.deadline)
        task_allow(&connection->task, HANDSHAKE_MS);
    return moved ? MOVED : STALLED;
}

static enum progress judge_target(struct connection *connection)
{
    const struct endpoint *target = &connection->target;
    struct ruling *ruling = &connection->ruling;

    *ruling = rules_judge(&config.rules, (struct attempt){target->host, target->port}, time(NULL));
    if ((connection->unlisted = caution_may_ask(target->host, target->port, *ruling)))
        *ruling = (struct ruling){0};
    if (!ruling->reason && !meter_upload_left())
        *ruling = (struct ruling){REASON_UPLOAD};
    if (ruling->reason)
        connection_deny(connection, *ruling, NULL);
    connection->scrubbed = cookies_are_kept(target);
    connection->inspected =
        connection->scrubbed || rules_route(&(struct rulebook){config.named, config.rules.deny},
                                            target->host, target->port, time(NULL))
                                    .narrowed;
    if (port_is_web(target->port) || connection->inspected || connection->is_single)
        return connection_enter(connection, listen_first, ruling->reason ? DENIED_SILENCE_MS : 0);
    return ruling->reason ? connection_abort(connection) : start_tunnel(connection);
}

static enum progress confirm_tunnel(struct connection *connection)
{
    bool moved = wire_flush(&connection->client);

    return wire_is_clear(&connection->client) ? connection_enter(connection, judge_target, 0)
           : moved                            ? MOVED
                                              : STALLED;
}

static enum progress hear_target(struct connection *connection)
{
    struct wire *client = &connection->client;
    bool moved = wire_receive(client);
    enum proxy_request_kind front = front_read(&client->in, &connection->target);

    if (front == FRONT_PARTIAL && !client->ended)
        return moved ? MOVED : STALLED;
    if (front == FRONT_TUNNEL) {
        http_put_status(&client->out, HTTP_STATUS_OK, NULL);
        http_end_head(&client->out, false);
    }
    connection->is_single = front == FRONT_REQUEST;
    if (front == FRONT_TUNNEL || front == FRONT_REQUEST)
        return connection_enter(connection, confirm_tunnel, HANDSHAKE_MS);
    connection->target = (struct endpoint){"*"};
    connection_deny(connection, (struct ruling){REASON_MALFORMED}, "a request to the proxy");
    return connection_abort(connection);
}

/* Life and death */

static void close_connection(struct connection *connection)
{
    ask_withdraw(&connection->asking);
    if (!connection->reported)
        report_connection(connection,
                          (struct event){.ruling = connection->unlisted
                                                       ? (struct ruling){REASON_UNLISTED}
                                                       : connection->ruling});
    exchange_free(connection->exchange);
    tunnel_free(connection);
    wire_close(&connection->client);
    wire_close(&connection->server);
    fd_close(&connection->visitor_sockets[0]);
    fd_close(&connection->visitor_sockets[1]);
    loop_remove(&connection->task);
    free(connection->setback.text);
    free(connection);
    open_count--;
}

static void run(struct task *task)
{
    struct connection *connection = (struct connection *)task;
    const struct ruling *ruling = &connection->ruling;
    enum progress progress = MOVED;

    /* Before another byte can pass. */
    if (ruling->rule && !ruling->reason && !granted_has(ruling->rule)) {
        connection_deny(connection, (struct ruling){REASON_REVOKED, ruling->rule}, NULL);
        progress = connection_abort(connection);
    }
    for (int steps = 0; progress == MOVED && steps < STEPS_IN_A_TURN; steps++)
        progress = connection->phase(connection);
    wire_rest(&connection->client);
    wire_rest(&connection->server);
    if (progress == STALLED && task_is_late(task))
        progress = connection_abort(connection);
    if (progress != FINISHED && buffers_held() > BUFFERS_MAX) {
        connection_deny(connection, (struct ruling){REASON_BUSY}, "too much is in transit");
        progress = connection_abort(connection);
    }
    if (progress == FINISHED)
        close_connection(connection);
    else if (progress == MOVED)
        loop_wake(task);
}

static enum progress turn_away(struct connection *connection)
{
    connection_deny(connection, (struct ruling){REASON_BUSY}, "too many connections");
    return connection_abort(connection);
}

static struct connection *open_connection(int fd, struct endpoint target, phase *first)
{
    struct connection *connection = xalloc(sizeof *connection);

    *connection =
        (struct connection){.target = target, .server = WIRE_CLOSED, .visitor_sockets = {-1, -1}};
    loop_add(&connection->task, run);
    connection->phase =
        wire_open(&connection->client, fd, &connection->task) < 0 || open_count >= open_most
            ? turn_away
            : first;
    open_count++;
    return connection;
}

void connection_accept(int fd)
{
    union socket_address dialled = {0};

    getsockname(fd, &dialled.any, &(socklen_t){sizeof dialled});
    open_connection(fd, names_target(socket_address_host(&dialled), socket_address_port(&dialled)),
                    judge_target);
}

void connection_adopt(int fd, const char *address, unsigned port)
{
    struct endpoint target = {"*"};

    if (*address && host_parse(address, &target) == 0)
        target.port = port;
    open_connection(fd, target, *address ? judge_target : hear_target);
}

void connection_visit(unsigned port, const int fds[])
{
    struct connection *connection =
        open_connection(fds[VISITOR_ITSELF], (struct endpoint){LOCALHOST, port}, dial_tunnel);

    connection_start_dial(connection, DIAL_RAW);
    connection->visitor_sockets[0] = fds[VISITOR_V4];
    connection->visitor_sockets[1] = fds[VISITOR_V6];
    connection->dial.sockets = connection->visitor_sockets;
    connection->dial.route = (struct route){0};
}
