#include "helpers/gateway/connections/dial.h"

#include "helpers/gateway/config.h"
#include "helpers/gateway/connections/address_check.h"
#include "helpers/gateway/connections/tls.h"
#include "helpers/gateway/report.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/http/reader.h"
#include "lib/http/writer.h"

enum { TIMEOUT_MS = 30000, NEXT_ADDRESS_MS = 2000, PROXIED_LOOKUP_MS = 2000 };

/* Each stage returns as dial_advance does, but sets only the pending error when it fails. */
static int enter_stage(struct dial *dial, int (*stage)(struct dial *dial), int64_t timeout_ms)
{
    task_set_timeout(dial->task, timeout_ms);
    dial->stage = stage;
    return stage(dial);
}

static struct event event_of(const struct dial *dial)
{
    return (struct event){EVENT_CONNECT,
                          dial->target->host,
                          dial->target->port,
                          .decision.rule = dial->rule,
                          .published = dial->sockets,
                          .approved = dial->approved,
                          .untrusted = dial->untrusted};
}

static int stay_ready(struct dial *dial __attribute__((unused)))
{
    return 1;
}

static bool has_unknown_issuer(long fault)
{
    return fault == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT ||
           fault == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
           fault == X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE ||
           fault == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT ||
           fault == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN;
}

static int handshake(struct dial *dial)
{
    int result = sock_handshake(dial->sock);

    if (result < 0) {
        long fault = SSL_get_verify_result(dial->sock->tls);

        return fail("%s: %s%s", fault != X509_V_OK ? "its certificate is refused" : "TLS failed",
                    tls_error(dial->sock->tls),
                    !has_unknown_issuer(fault) ? ""
                    : config.is_tool_box
                        ? "; to trust a private CA, add it to network.ca in the tool's own "
                          "sandbox"
                        : "; to trust a private CA, add it to network.ca");
    }
    return result ? enter_stage(dial, stay_ready, 0) : 0;
}

static int start_tls(struct dial *dial)
{
    if (dial->kind != DIAL_HTTPS)
        return enter_stage(dial, stay_ready, 0);

    SSL *tls = tls_for_server(dial->target->host, dial->offers_http2, &dial->wants_certificate);
    if (!tls)
        return -1;
    sock_start_tls(dial->sock, tls);
    return enter_stage(dial, handshake, TIMEOUT_MS);
}

/* The proxy */

void dial_put_login(const struct dial *dial, struct buffer *out)
{
    if (!dial->proxy->login)
        return;
    buffer_add_text(out, "Proxy-Authorization: Basic ");
    buffer_add_base64(out, dial->proxy->login, strlen(dial->proxy->login));
    buffer_add_text(out, "\r\n");
}

static int fail_by_proxy(unsigned status)
{
    bool wants_login =
        status == HTTP_STATUS_UNAUTHORIZED || status == HTTP_STATUS_PROXY_AUTHENTICATION_REQUIRED;

    return fail("the proxy answered %u; %s", status,
                wants_login ? "check the user and password in $HTTPS_PROXY"
                            : "if this host does not need the proxy, add it to $NO_PROXY");
}

static int read_proxy_response(struct dial *dial)
{
    struct sock *sock = dial->sock;

    sock_flush(sock);
    do {
        SCOPED(http_free) struct http response = {0};
        struct buffer unread = sock->in; /* it is read from the start until it is whole */

        http_begin(&response, HTTP_RESPONSE);

        int whole = http_read_head(&response, &unread);
        if (whole < 0)
            return fail_context("the proxy's answer is malformed");
        if (whole && response.status / 100 != 2)
            return fail_by_proxy(response.status);
        if (whole) {
            sock->in = unread;
            return start_tls(dial);
        }
    } while (sock_receive(sock));
    return sock->at_eof ? fail("the proxy closed the connection") : 0;
}

static int send_connect(struct dial *dial)
{
    struct endpoint_text target = endpoint_text(dial->target->host, dial->target->port);

    buffer_add_text(&dial->sock->out, "CONNECT ", target.text, " HTTP/1.1\r\nHost: ", target.text,
                    "\r\n");
    dial_put_login(dial, &dial->sock->out);
    http_end_head(&dial->sock->out, false);
    return enter_stage(dial, read_proxy_response, TIMEOUT_MS);
}

/* Connecting */

static int await_connection(struct dial *dial);

static int try_next_address(struct dial *dial)
{
    unsigned port = dial->proxy ? dial->proxy->endpoint.port : dial->target->port;

    while (dial->tried < dial->addresses.count) {
        union socket_address place = socket_address(dial->addresses.items[dial->tried++], port);
        AUTO_FD int fd = dial->sockets ? take_fd(&dial->sockets[dial->tried - 1])
                                       : socket(place.any.sa_family,
                                                SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

        if (fd >= 0 && (connect(fd, &place.any, sizeof place) == 0 || errno == EINPROGRESS) &&
            sock_open(dial->sock, take_fd(&fd), dial->task) == 0)
            return enter_stage(dial, await_connection,
                               dial->tried < dial->addresses.count ? NEXT_ADDRESS_MS : TIMEOUT_MS);
    }
    return fail_errno("cannot connect%s", dial->proxy ? " to the proxy" : "");
}

static int await_connection(struct dial *dial)
{
    int error = ETIMEDOUT;

    if (dial->sock->watch.writable)
        getsockopt(dial->sock->watch.fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    else if (!task_timed_out(dial->task))
        return 0;
    if (!error)
        return dial->proxy && dial->kind != DIAL_HTTP ? send_connect(dial) : start_tls(dial);
    sock_close(dial->sock);
    errno = error;
    return try_next_address(dial);
}

static int await_record(struct dial *dial)
{
    return report_is_recorded(dial->position) ? try_next_address(dial) : 0;
}

static int start_connecting(struct dial *dial)
{
    struct address_text first = address_text(*dial->addresses.items);
    struct event event = event_of(dial);

    event.address = dial->proxy ? "proxy" : first.text;
    event.tunnelled = dial->kind == DIAL_RAW && !dial->sockets;
    report(&event);
    dial->position = report_position();
    return enter_stage(dial, await_record, 0);
}

/* Finding the address */

static int find_proxy(struct dial *dial)
{
    int found = resolve(dial->proxy->endpoint.host, &dial->addresses);

    return found > 0 ? start_connecting(dial) : found;
}

/* Behind a proxy, public names often do not resolve. One that does is still checked. */
static int find_target(struct dial *dial)
{
    int found = resolve(dial->route.address ?: dial->target->host, &dial->addresses);

    if (found > 0 && !dial->sockets && (found = address_check(dial)) <= 0)
        return found;
    if (dial->proxy && (found || task_timed_out(dial->task)))
        return enter_stage(dial, find_proxy, TIMEOUT_MS);
    return found > 0 ? start_connecting(dial) : found;
}

static const struct proxy *choose_proxy(const struct dial *dial)
{
    const struct proxy *proxy = dial->kind == DIAL_HTTP ? &config.plain_proxy : &config.other_proxy;
    const struct endpoint *target = dial->target;

    if (!*proxy->endpoint.host || host_is_loopback(target->host) || dial->route.address)
        return NULL;
    return proxy_is_bypassed(config.no_proxy, target->host, target->port) ? NULL : proxy;
}

static int begin(struct dial *dial)
{
    dial->proxy = choose_proxy(dial);
    return enter_stage(dial, find_target, dial->proxy ? PROXIED_LOOKUP_MS : TIMEOUT_MS);
}

int dial_advance(struct dial *dial)
{
    int result = (dial->stage ?: begin)(dial);

    if (result == 0 && task_timed_out(dial->task))
        result = fail("the connection timed out");
    if (result >= 0)
        return result;

    struct event event = event_of(dial);
    dial->failure->text = xstrdup(error_text());
    event.decision.rule = dial->failure->rule ?: dial->rule;
    if ((event.decision.reason = dial->failure->reason))
        event.detail = dial->failure->text;
    else
        event.error = dial->failure->text;
    report(&event);
    sock_close(dial->sock);
    task_set_timeout(dial->task, 0);
    return -1;
}
