#include "helpers/gateway/connections/connection.h"

#include "helpers/gateway/allow_rules.h"
#include "helpers/gateway/config.h"
#include "helpers/gateway/connections/address_check.h"
#include "helpers/gateway/connections/client_hello.h"
#include "helpers/gateway/connections/http.h"
#include "helpers/gateway/connections/name_map.h"
#include "helpers/gateway/connections/proxy_request.h"
#include "helpers/gateway/connections/server_pool.h"
#include "helpers/gateway/connections/tls.h"
#include "helpers/gateway/connections/tunnel.h"
#include "helpers/gateway/host_rules.h"
#include "helpers/gateway/meter.h"
#include "helpers/gateway/secrets/cookies.h"
#include "helpers/gateway/taint.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/http/writer.h"

#include <netinet/tcp.h>

enum {
    STEPS_IN_A_TURN = 8,
    HANDSHAKE_MS = 30000,
    DENIED_SILENCE_MS = 5000, /* for a denied client to say what it wanted */
};

static size_t open_count, open_limit;
static bool draining;

void connections_set_limit(size_t most)
{
    open_limit = most;
}

size_t connections_count(void)
{
    return open_count;
}

void connections_drain(void)
{
    draining = true;
    loop_wake_all();
}

bool connections_are_draining(void)
{
    return draining;
}

enum progress connection_enter(struct connection *connection, phase *next, int64_t timeout_ms)
{
    connection->phase = next;
    task_set_timeout(&connection->task, timeout_ms);
    return MOVED;
}

enum progress connection_abort(struct connection *connection)
{
    sock_reset(&connection->client);
    sock_reset(&connection->server);
    return FINISHED;
}

static LIST_HEAD(, connection) inbound_connections;

static void report_connection(struct connection *connection, struct event event)
{
    event.type = EVENT_CONNECT;
    event.host = connection->target.host;
    event.port = connection->target.port;
    connection->reported = true;
    report(&event);
}

void connection_deny(struct connection *connection, struct rule_decision decision,
                     const char *detail)
{
    connection->decision = decision;
    if (decision.reason == REASON_EXPIRED && decision.rule)
        detail = decision.rule->expires;
    if (!connection->failure.reason && !connection->failure.text)
        connection->failure =
            (struct dial_failure){decision.reason, detail ? xstrdup(detail) : NULL};
    report_connection(connection, (struct event){.decision = decision, .detail = detail});
}

static void prepare_dial(struct connection *connection)
{
    const struct endpoint *target = &connection->target;

    connection->reported = true;
    connection->dial = (struct dial){
        .target = target,
        .rule = connection->decision.rule,
        .route = rules_route(host_rules(target->host), target->host, target->port, time(NULL)),
        .kind = DIAL_RAW,
        .sock = &connection->server,
        .task = &connection->task,
        .failure = &connection->failure,
    };
}

static bool is_answered(struct connection *connection)
{
    if (connection->client.watch.hung_up || draining)
        ask_withdraw(&connection->pending_ask);
    return connection->pending_ask.answered;
}

/* The phases before a tunnel or an exchange */

static enum progress await_first_bytes(struct connection *connection)
{
    struct sock *client = &connection->client;
    bool moved = sock_flush(client);

    moved |= sock_receive(client);
    if (!buffer_length(&client->in) && !client->at_eof)
        return moved ? MOVED : STALLED;
    rejection_check_start(connection);
    return connection_serve_http(connection);
}

static enum progress handshake(struct connection *connection)
{
    int result = sock_handshake(&connection->client);

    if (result >= 0)
        return result ? connection_enter(connection, await_first_bytes, 0) : STALLED;
    rejection_check_handshake(connection);
    return FINISHED;
}

static enum progress accept_tls_as(struct connection *connection, const char *host)
{
    SSL *tls = tls_for_box(host);

    if (!tls) {
        report_connection(connection,
                          (struct event){.decision = connection->decision, .error = error_text()});
        return connection_abort(connection);
    }
    connection->tls_client.seen_ns = clock_ns();
    sock_start_tls(&connection->client, tls);
    return connection_enter(connection, handshake, HANDSHAKE_MS);
}

static enum progress dial_tunnel(struct connection *connection)
{
    int result = draining && connection->secure ? -1 : dial_advance(&connection->dial);

    if (result >= 0)
        return result ? tunnel_start(connection) : STALLED;
    /* Nothing has been sent to the client yet, so one that speaks TLS can still be told why. */
    return connection->secure && !draining ? accept_tls_as(connection, connection->target.host)
                                           : connection_abort(connection);
}

static enum progress start_dialling(struct connection *connection)
{
    prepare_dial(connection);
    connection->dial.approved = connection->unlisted;
    connection->dial.untrusted =
        taint_note_read((struct attempt){connection->target.host, connection->target.port});
    return connection_enter(connection, dial_tunnel, 0);
}

static enum progress await_approval(struct connection *connection)
{
    const struct endpoint *target = &connection->target;

    if (!is_answered(connection))
        return STALLED;
    if (connection->pending_ask.answer) {
        connection_deny(connection, (struct rule_decision){connection->pending_ask.answer},
                        connection->pending_ask.detail);
        return connection->secure ? accept_tls_as(connection, target->host)
                                  : connection_abort(connection);
    }

    /* A lasting approval has become a rule, and the connection must end when that rule does. */
    struct rule_decision now = rules_decide(
        host_rules(target->host), (struct attempt){target->host, target->port}, time(NULL));
    connection->decision.rule = now.reason ? NULL : now.rule;
    return start_dialling(connection);
}

static enum progress start_tunnel(struct connection *connection)
{
    if (!connection->unlisted)
        return start_dialling(connection);
    ask_supervisor(&connection->pending_ask, &connection->task,
                   json_pack("{ss ss si}", "cause", "unlisted", "host", connection->target.host,
                             "port", connection->target.port));
    return connection_enter(connection, await_approval, 0);
}

static enum progress check_server_name(struct connection *connection,
                                       const struct client_hello *hello)
{
    const char *host = connection->target.host, *name = hello->name.host;
    /* TLS has no way to name an address. */
    bool agrees = *name ? text_is(name, host) : host_is_address(host) || text_is(host, LOCALHOST);
    AUTO_FREE char *detail =
        *name ? xformat("TLS asks for %s", name) : xstrdup("TLS asks for no name");

    connection->secure = true;
    rejection_begin(connection, hello);
    if (!agrees && !connection->decision.reason)
        connection_deny(connection, (struct rule_decision){REASON_MISMATCH}, detail);
    if (connection->decision.reason || connection->inspected)
        return accept_tls_as(connection, *name ? name : host);

    const struct rule *tunnel =
        rules_route(host_rules(host), host, connection->target.port, time(NULL)).tunnel;
    if (!tunnel && config.box_trusts_ca)
        return accept_tls_as(connection, host);
    /* The tunnel must end with the rule that asks for it, even if another allows the host. */
    connection->decision.rule = tunnel ?: connection->decision.rule;
    return start_tunnel(connection);
}

/* Plain HTTP is always parsed, since each request on a connection names its host anew. */
static enum progress detect_protocol(struct connection *connection)
{
    struct sock *client = &connection->client;
    bool moved = sock_receive(client);
    struct span start = buffer_span(&client->in);
    struct client_hello hello;

    if (!start.length)
        return client->at_eof ? FINISHED : STALLED;
    if (*start.data != TLS_HANDSHAKE)
        return connection_serve_http(connection);

    int whole = client_hello_read(start, &hello);
    if (whole > 0)
        return check_server_name(connection, &hello);
    if (whole < 0 || client->at_eof) {
        connection_deny(connection, (struct rule_decision){REASON_MALFORMED}, "a TLS hello");
        return connection_abort(connection);
    }
    if (!connection->task.deadline)
        task_set_timeout(&connection->task, HANDSHAKE_MS);
    return moved ? MOVED : STALLED;
}

static enum progress check_target(struct connection *connection)
{
    const struct endpoint *target = &connection->target;
    const struct rule_set *rules = host_rules(target->host);
    struct rule_decision *decision = &connection->decision;

    *decision = rules_decide(rules, (struct attempt){target->host, target->port}, time(NULL));
    if ((connection->unlisted = ask_is_offered(target->host, target->port, *decision)))
        *decision = (struct rule_decision){0};
    if (!decision->reason && !meter_upload_left())
        *decision = (struct rule_decision){REASON_UPLOAD};
    if (decision->reason)
        connection_deny(connection, *decision, NULL);
    connection->scrubbed = cookies_are_kept(target);
    connection->inspected =
        connection->scrubbed || rules_route(&(struct rule_set){rules->original, rules->deny},
                                            target->host, target->port, time(NULL))
                                    .narrowed;
    if (port_is_web(target->port) || connection->inspected || connection->is_single)
        return connection_enter(connection, detect_protocol,
                                decision->reason ? DENIED_SILENCE_MS : 0);
    return decision->reason ? connection_abort(connection) : start_tunnel(connection);
}

static enum progress confirm_tunnel(struct connection *connection)
{
    bool moved = sock_flush(&connection->client);

    return sock_is_flushed(&connection->client) ? connection_enter(connection, check_target, 0)
           : moved                              ? MOVED
                                                : STALLED;
}

static enum progress read_proxy_request(struct connection *connection)
{
    struct sock *client = &connection->client;
    bool moved = sock_receive(client);
    enum proxy_request_kind kind = proxy_request_read(&client->in, &connection->target);

    if (kind == PROXY_REQUEST_PARTIAL && !client->at_eof)
        return moved ? MOVED : STALLED;
    if (kind == PROXY_REQUEST_CONNECT) {
        http_put_status(&client->out, HTTP_STATUS_OK, NULL);
        http_end_head(&client->out, false);
    }
    connection->is_single = kind == PROXY_REQUEST_PLAIN;
    if (kind == PROXY_REQUEST_CONNECT || kind == PROXY_REQUEST_PLAIN)
        return connection_enter(connection, confirm_tunnel, HANDSHAKE_MS);
    connection->target = (struct endpoint){"*"};
    connection_deny(connection, (struct rule_decision){REASON_MALFORMED}, "a request to the proxy");
    return connection_abort(connection);
}

/* Opening, running and closing */

static void close_connection(struct connection *connection)
{
    ask_free(&connection->pending_ask);
    if (!connection->reported)
        report_connection(connection,
                          (struct event){.decision = connection->unlisted
                                                         ? (struct rule_decision){REASON_UNLISTED}
                                                         : connection->decision});
    connection_free_http(connection);
    tunnel_free(connection);
    rejection_end(connection);
    sock_close(&connection->client);
    sock_close(&connection->server);
    fd_close(&connection->inbound_sockets[0]);
    fd_close(&connection->inbound_sockets[1]);
    if (connection->inbound.host_port)
        LIST_REMOVE(connection, inbound.in_all);
    loop_remove(&connection->task);
    free(connection->failure.text);
    free(connection);
    open_count--;
}

static const struct rule *find_exclusion(const struct connection *connection)
{
    static const struct rule approval = {(char *)"(approved)"};
    const struct endpoint *target = &connection->target;
    struct rule_decision now = rules_decide(
        host_rules(target->host), (struct attempt){target->host, target->port}, time(NULL));

    if (now.reason == REASON_DENY_RULE)
        return now.rule;
    if (!rules_leave(config.rules.only, target->host, target->port))
        return connection->decision.rule ?: &approval;
    return address_check_again(&connection->dial)
               ?: connection->servers ? server_pool_check_again(connection->servers)
                                      : NULL;
}

bool connection_is_narrowed_out(struct connection *connection)
{
    const struct rule_decision *decision = &connection->decision;

    if (connection->narrowings != allow_rules_narrowings() && !connection->revoked &&
        !connection->inbound.host_port &&
        ((decision->rule && !decision->reason) || connection->unlisted))
        connection->revoked = find_exclusion(connection);
    connection->narrowings = allow_rules_narrowings();
    return connection->revoked;
}

static void run(struct task *task)
{
    struct connection *connection = (struct connection *)task;
    const struct rule_decision *decision = &connection->decision;
    enum progress progress = MOVED;

    /* A revoked rule or port must end the connection before another byte can pass. */
    if (decision->rule && !decision->reason && !allow_rules_have(decision->rule))
        connection->revoked = decision->rule;
    if (connection->inbound.is_revoked) {
        progress = connection_abort(connection);
    } else if (connection_is_narrowed_out(connection)) {
        connection_deny(connection, (struct rule_decision){REASON_REVOKED, connection->revoked},
                        NULL);
        progress = connection_abort(connection);
    }
    for (int steps = 0; progress == MOVED && steps < STEPS_IN_A_TURN; steps++)
        progress = connection->phase(connection);
    sock_free_idle(&connection->client);
    sock_free_idle(&connection->server);
    if (progress == STALLED && task_timed_out(task))
        progress = connection_abort(connection);
    if (progress != FINISHED && buffers_held() > BUFFERS_MAX) {
        connection_deny(connection, (struct rule_decision){REASON_BUSY},
                        "too much data is in transit");
        progress = connection_abort(connection);
    }
    if (progress == FINISHED)
        close_connection(connection);
    else if (progress == MOVED)
        loop_wake(task);
}

static enum progress refuse_as_busy(struct connection *connection)
{
    connection_deny(connection, (struct rule_decision){REASON_BUSY}, "too many connections");
    return connection_abort(connection);
}

static struct connection *open_connection(int fd, struct endpoint target, phase *first)
{
    struct connection *connection = xalloc(sizeof *connection);

    /* This hop loses no packet, and a default such as BBR would pace it. */
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    *connection =
        (struct connection){.target = target, .server = SOCK_CLOSED, .inbound_sockets = {-1, -1}};
    loop_add(&connection->task, run);
    connection->phase =
        sock_open(&connection->client, fd, &connection->task) < 0 || open_count >= open_limit
            ? refuse_as_busy
            : first;
    open_count++;
    return connection;
}

void connection_accept(int fd)
{
    union socket_address dialled = {0};

    getsockname(fd, &dialled.any, &(socklen_t){sizeof dialled});
    open_connection(fd,
                    name_map_target(socket_address_host(&dialled), socket_address_port(&dialled)),
                    check_target);
}

void connection_adopt(int fd, const char *address, unsigned port)
{
    struct endpoint target = {"*"};

    if (*address && host_parse(address, &target) == 0)
        target.port = port;
    open_connection(fd, target, *address ? check_target : read_proxy_request);
}

void connection_accept_inbound(struct port_map map, const int fds[])
{
    struct connection *connection =
        open_connection(fds[INBOUND_CLIENT], (struct endpoint){LOCALHOST, map.box}, dial_tunnel);

    connection->inbound.host_port = map.host;
    LIST_INSERT_HEAD(&inbound_connections, connection, inbound.in_all);
    prepare_dial(connection);
    connection->inbound_sockets[0] = fds[INBOUND_V4];
    connection->inbound_sockets[1] = fds[INBOUND_V6];
    connection->dial.sockets = connection->inbound_sockets;
    connection->dial.route = (struct route){0};
}

void connections_revoke_inbound(unsigned host_port)
{
    for (struct connection *connection = LIST_FIRST(&inbound_connections); connection;
         connection = LIST_NEXT(connection, inbound.in_all))
        if (connection->inbound.host_port == host_port) {
            connection->inbound.is_revoked = true;
            loop_wake(&connection->task);
        }
}
