#include "helpers/gateway/connections/rejection.h"

#include "helpers/gateway/connections/connection.h"
#include "helpers/gateway/connections/tls.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"

#include <openssl/err.h>

enum { ADVISED_MAX = 1024 };
enum { PROMPT_S = 5 }; /* a client that waits longer than this has accepted the certificate */

/* A collision can only cost a piece of advice. */
static struct pool {
    size_t in_use;     /* open connections that have sent something */
    int64_t closed_ns; /* when the last such one was closed */
} pools[1021];

static json_t *advised; /* the destinations that have been reported, and have not worked since */

void rejection_begin(struct connection *connection, const struct client_hello *hello)
{
    uint32_t hash = hello->cipher_hash + connection->target.port;

    for (const char *c = connection->target.host; *c; c++)
        hash = hash * 31 + (unsigned char)*c;
    connection->tls_client =
        (struct tls_client){&pools[hash % COUNT(pools)], .is_browser = hello->is_browser};
}

void rejection_end(const struct connection *connection)
{
    const struct tls_client *client = &connection->tls_client;

    if (!client->has_sent)
        return;
    client->pool->in_use--;
    client->pool->closed_ns = loop_now();
}

/* An unlisted host is asked for at its first request, which now will never come. */
static void report_need(struct connection *connection, const char *text)
{
    struct event event = {EVENT_CONNECT,
                          connection->target.host,
                          connection->target.port,
                          .decision = connection->decision,
                          .tunnel = connection->inspected ? "impossible" : "needed",
                          .client_seen_ns = (uint64_t)connection->tls_client.seen_ns};

    if (connection->unlisted && !connection->reported) {
        event.decision = (struct rule_decision){REASON_UNLISTED};
        event.detail = text;
    } else
        event.error = text;
    connection->reported = true;
    report(&event);
    advised = advised ?: allocated(json_object());
    if (json_object_size(advised) < ADVISED_MAX)
        json_object_set_new(advised, endpoint_text(event.host, event.port).text, json_true());
}

/* Browsers send an alert when they mean it. */
static void check_silence(struct connection *connection)
{
    const struct tls_client *client = &connection->tls_client;

    if (!client->is_browser && !client->pool->in_use && client->pool->closed_ns < client->seen_ns &&
        loop_now() - client->seen_ns < (int64_t)PROMPT_S * NS_PER_S)
        report_need(connection,
                    "the client hung up after it saw the run's certificate, as one does "
                    "that pins a key or has its own roots");
}

static bool is_about_certificate(int reason)
{
    int alert = reason - SSL_AD_REASON_OFFSET;

    return (alert >= SSL_AD_BAD_CERTIFICATE && alert <= SSL_AD_CERTIFICATE_UNKNOWN) ||
           alert == SSL_AD_UNKNOWN_CA;
}

void rejection_check_handshake(struct connection *connection)
{
    int reason = ERR_GET_REASON(ERR_peek_error());
    const char *cause = tls_error(connection->client.tls);
    AUTO_FREE char *text =
        reason == SSL_R_NO_APPLICATION_PROTOCOL
            ? xstrdup("the client offers only protocols other than HTTP")
        : is_about_certificate(reason)
            ? xformat("the client rejected the run's certificate (%s)", cause)
            : xformat("the client's TLS handshake with the gateway failed (%s)", cause);

    if (connection->reported) /* it was only to be told of a denial or a failure */
        return;
    if (connection->tls_client.is_browser && !is_about_certificate(reason))
        return; /* it has dropped a connection that it opened ahead of need */
    if (reason)
        report_need(connection, text);
    else
        check_silence(connection);
}

void rejection_check_start(struct connection *connection)
{
    struct tls_client *client = &connection->tls_client;

    if (connection->reported)
        return;
    if ((client->has_sent = buffer_length(&connection->client.in)))
        client->pool->in_use++;
    else
        check_silence(connection);
}

/* Many servers ask and then do without, so the first reply decides. nginx refuses with 400. */
bool rejection_check_reply(struct connection *connection, unsigned status)
{
    static const unsigned refusals[] = {0, 400, 401, 403, 495, 496};
    bool is_first = !connection->tls_client.has_reply;

    connection->tls_client.has_reply = true;
    if (status && status < HTTP_STATUS_BAD_REQUEST)
        return advised && connection->secure &&
               json_object_del(
                   advised, endpoint_text(connection->target.host, connection->target.port).text) ==
                   0;
    if (!is_first || !server_pool_wants_certificate(connection->servers))
        return false;
    for (size_t i = 0; i < COUNT(refusals); i++)
        if (status == refusals[i])
            report_need(connection, "the server asked for a client certificate, which the gateway "
                                    "cannot pass on, and refused the request");
    return false;
}
