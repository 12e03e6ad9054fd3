/*
 * Passes one request to a port of a sandbox, and its response back. The box's response is parsed
 * and framed anew, so nothing that follows it can pass for the answer to the client's next request.
 * After an upgrade, bytes pass as they are, and the connection serves no other request.
 */
#include "frontends/serve/handlers.h"
#include "frontends/serve/port_connection.h"
#include "frontends/serve/port_heads.h"
#include "frontends/serve/port_traffic.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/reader.h"
#include "lib/http/writer.h"

enum { STEPS_A_TURN = 16, BACKLOG = 128 << 10 };

struct port_proxy {
    struct port_connection *box;
    struct http response;
    enum framing framing; /* toward the client */
    bool is_sent;         /* all of the request is in the connection */
    bool is_tunnel, has_heard;
};

static void count(const struct peer *peer, const char *what, size_t amount)
{
    port_traffic_count(peer->request.sandbox, peer->request.target.port, what, amount);
}

static void drop_proxy(struct peer *peer)
{
    struct port_proxy *proxy = peer->request.job;

    if (proxy->box)
        port_connection_close(proxy->box);
    peer->request.sandbox->port_requests--;
    http_free(&proxy->response);
    free(proxy);
}

/* Like the other steps here, it returns a progress, or fails. */
static int connect_to_port(struct port_proxy *proxy, struct peer *peer)
{
    if (port_connection_open(peer->request.sandbox, peer->request.target.port, &peer->task,
                             &proxy->box) < 0)
        return -1;
    if (!proxy->box)
        return STALLED;
    http_begin(&proxy->response, HTTP_RESPONSE);
    proxy->is_sent = false;
    return port_put_request(peer, &proxy->box->out) < 0 ? -1 : MOVED;
}

static int read_from_client(struct port_proxy *proxy, struct peer *peer)
{
    struct span piece;

    if ((proxy->is_sent && !proxy->is_tunnel) || buffer_length(&proxy->box->out) >= BACKLOG)
        return STALLED;
    if (proxy->is_tunnel)
        piece = peer_read_raw(peer);
    else if (peer_read_body(peer, &piece) < 0)
        return refuse_as(peer, BAD_REQUEST);
    proxy->is_sent = peer->http.complete;
    http_put_body(&proxy->box->out, proxy->is_tunnel ? BODY_UNTIL_END : peer->http.framing, piece,
                  proxy->is_sent);
    count(peer, "bytes_in", piece.length);
    return piece.length ? MOVED : STALLED;
}

static int read_head(struct port_proxy *proxy, struct peer *peer)
{
    struct http *response = &proxy->response;
    int is_whole = http_read_head(response, &proxy->box->in);

    if (is_whole <= 0)
        return is_whole < 0 ? fail_context("its reply is malformed") : MOVED;
    proxy->is_tunnel = response->status == HTTP_STATUS_SWITCHING_PROTOCOLS;
    if (proxy->is_tunnel &&
        !(port_request_is_upgrade(peer) && http_lists(response, "Upgrade", "websocket")))
        return fail("it switched to a protocol that was not asked for");
    if (response->status < OK && !proxy->is_tunnel) {
        http_begin(response, HTTP_RESPONSE);
        return MOVED;
    }
    proxy->framing = port_put_response(peer, response);
    return proxy->framing == BODY_NONE || (response->complete && !proxy->is_tunnel) ? FINISHED
                                                                                    : MOVED;
}

static int read_body(struct port_proxy *proxy, struct peer *peer)
{
    struct span piece;

    if (proxy->is_tunnel)
        piece = buffer_take(&proxy->box->in, SIZE_MAX);
    else if (http_read_body(&proxy->response, &proxy->box->in, &piece) < 0)
        return fail_context("its reply is malformed");
    http_put_body(&peer->out, proxy->framing, piece, false);
    count(peer, "bytes_out", piece.length);
    return proxy->response.complete && !proxy->is_tunnel ? FINISHED : MOVED;
}

/* A server may close an idle connection just as it is used again. */
static bool may_repeat(const struct port_proxy *proxy, const struct peer *peer)
{
    return proxy->box->is_reused && !proxy->has_heard && peer->http.framing == BODY_NONE &&
           (text_is(http_method(&peer->http), "GET") || peer->request.wants_no_body);
}

static int take_end(struct port_proxy *proxy, struct peer *peer)
{
    if (may_repeat(proxy, peer)) {
        port_connection_close(take(&proxy->box));
        return MOVED;
    }
    if (!peer->request.has_head)
        return fail("it closed the connection without a reply");
    return proxy->is_tunnel || proxy->response.framing == BODY_UNTIL_END
               ? FINISHED
               : fail("its reply is truncated");
}

static int read_from_box(struct port_proxy *proxy, struct peer *peer)
{
    if (peer_is_behind(peer))
        return STALLED;
    if (!buffer_length(&proxy->box->in)) {
        int progress = port_connection_receive(proxy->box);

        if (progress != MOVED)
            return progress == FINISHED ? take_end(proxy, peer) : progress;
    }
    proxy->has_heard = true;
    return peer->request.has_head ? read_body(proxy, peer) : read_head(proxy, peer);
}

static int advance(struct port_proxy *proxy, struct peer *peer)
{
    int read, sent;

    if (!proxy->box)
        return connect_to_port(proxy, peer);
    if ((read = read_from_client(proxy, peer)) < 0 || (sent = port_connection_send(proxy->box)) < 0)
        return -1;
    return read_from_box(proxy, peer) ?: read || sent ? MOVED : STALLED;
}

static int finish(struct port_proxy *proxy, struct peer *peer)
{
    const struct http *response = &proxy->response;

    http_put_body(&peer->out, proxy->framing, (struct span){0}, true);
    peer->request.is_answered = true;
    if (!proxy->is_tunnel && !response->closes && proxy->is_sent &&
        !buffer_length(&proxy->box->out) &&
        (proxy->framing == BODY_NONE || response->framing != BODY_UNTIL_END))
        port_connection_keep(take(&proxy->box));
    return 0;
}

/* Only the box's own silence has no limit: a cell may compute for hours, or a WebSocket be idle. */
static void rest(struct port_proxy *proxy, struct peer *peer)
{
    if (!proxy->box)
        return;
    if (proxy->is_sent && proxy->box->is_dialled && !buffer_length(&peer->out))
        peer->quiet_ticks = 0;
    buffer_free_if_empty(&proxy->box->in);
    buffer_free_if_empty(&proxy->box->out);
}

static int proxy_on(struct peer *peer)
{
    struct port_proxy *proxy = peer->request.job;
    int progress = MOVED;

    if (peer->request.sandbox->phase != SANDBOX_READY)
        return refuse(peer, BOX_GONE, BOX_HAS_ENDED);
    for (int i = 0; i < STEPS_A_TURN && progress == MOVED; i++)
        progress = advance(proxy, peer);
    if (progress < 0) {
        peer->request.fault = peer->request.fault ?: BOX_GONE;
        return fail_context("port %u of the sandbox", peer->request.target.port);
    }
    if (progress == FINISHED)
        return finish(proxy, peer);
    if (progress == MOVED)
        loop_wake(&peer->task);
    else
        rest(proxy, peer);
    return 0;
}

int ports_proxy(struct peer *peer)
{
    const char *target = http_start(&peer->http);

    if (*target != '/' || text_is(http_method(&peer->http), "CONNECT"))
        return fail("a request to a sandbox's port needs a path that begins with /");
    peer->request.job = xalloc(sizeof(struct port_proxy));
    peer->request.step = proxy_on;
    peer->request.drop = drop_proxy;
    peer->request.sandbox->port_requests++;
    count(peer, "requests", 1);
    return 0;
}
