#include "frontends/route/forwarding.h"

#include "frontends/route/answer.h"
#include "frontends/route/destination.h"
#include "frontends/route/router.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/http/reader.h"
#include "lib/http/writer.h"

enum {
    KEPT_MAX = 4 << 20, /* the most that a server reads before it acts */
    COLLECTED_MAX = 32 << 20,
};

void collected_answer_free(struct collected_answer *answer)
{
    http_free(&answer->head);
    buffer_free(&answer->body);
}

/* The request */

int forwarding_open(struct forwarding *forwarding, struct caller *caller,
                    const struct route_destination *to)
{
    struct span piece;

    *forwarding = (struct forwarding){caller, to, .is_kept = true};
    if (http_read_body(&caller->request, &caller->wire.in, &piece) < 0)
        return fail_context("the body is malformed");
    buffer_add(&forwarding->kept, piece.data, piece.length);
    return 0;
}

void forwarding_close(struct forwarding *forwarding)
{
    link_release(forwarding->link, false);
    buffer_free(&forwarding->kept);
    collected_answer_free(&forwarding->answer);
}

static void send_piece(struct forwarding *forwarding, struct span piece)
{
    const struct http *request = &forwarding->caller->request;

    http_put_body(&forwarding->link->wire.out, request->framing, piece, request->complete);
    forwarding->wants_body = true;
    forwarding->is_sent = request->complete;
}

static enum forwarding_outcome connect_and_ask(struct forwarding *forwarding, bool is_fresh)
{
    struct caller *caller = forwarding->caller;

    if (!(forwarding->link = backend_connect(forwarding->backend, &caller->task, is_fresh)))
        return FORWARDING_UNREACHED;

    struct buffer *out = &forwarding->link->wire.out;
    forwarding->wants_body = false;
    forwarding->is_sent = forwarding->mode == FORWARD_CLAIM;
    if (forwarding->mode == FORWARD_CLAIM) {
        head_put_claim(out, &caller->request, forwarding->to->id);
        return FORWARDING_MOVED;
    }
    head_put_request(out, &caller->request,
                     (struct head_options){caller->address.text, caller->wire.tls,
                                           forwarding->mode == FORWARD_IF_EXISTING});
    if (caller->request.complete)
        send_piece(forwarding, buffer_span(&forwarding->kept));
    return FORWARDING_MOVED;
}

enum forwarding_outcome forwarding_start(struct forwarding *forwarding, struct backend *backend,
                                         enum forwarding_mode mode)
{
    collected_answer_free(&forwarding->answer);
    forwarding->backend = backend;
    forwarding->mode = mode;
    return connect_and_ask(forwarding, false);
}

static void stop_keeping(struct forwarding *forwarding)
{
    forwarding->is_kept = false;
    buffer_free(&forwarding->kept);
}

static void keep(struct forwarding *forwarding, struct span piece)
{
    const struct http *request = &forwarding->caller->request;

    if ((request->framing == BODY_SIZED && request->length > KEPT_MAX) ||
        buffer_length(&forwarding->kept) + piece.length > KEPT_MAX ||
        buffers_held() > ROUTER_BUFFERED_MAX / 2)
        stop_keeping(forwarding);
    if (forwarding->is_kept)
        buffer_add(&forwarding->kept, piece.data, piece.length);
}

/* The server then does what it would if the client had hung up on it. */
static enum progress pass_hangup(struct forwarding *forwarding)
{
    struct server_link *link = forwarding->link;

    if (!buffer_length(&link->wire.out)) {
        shutdown(link->wire.watch.fd, SHUT_WR);
        link->is_cut = true;
    }
    return STALLED;
}

/* It says FINISHED if the client has left its request unfinished. */
static int read_from_client(struct forwarding *forwarding)
{
    struct caller *caller = forwarding->caller;
    struct server_link *link = forwarding->link;
    bool is_tunnel = forwarding->is_relaying && link->response.status < HTTP_STATUS_OK;
    struct span piece;

    if (!forwarding->wants_body || link->is_cut || wire_is_behind(&link->wire))
        return STALLED;
    if (forwarding->is_sent && !is_tunnel)
        return (int)(caller->wire.watch.hung_up ? pass_hangup(forwarding) : STALLED);

    enum progress progress = buffer_length(&caller->wire.in) ? MOVED : wire_receive(&caller->wire);
    if (progress != MOVED)
        return (int)(progress == FINISHED && is_tunnel ? pass_hangup(forwarding) : progress);
    if (is_tunnel) {
        piece = buffer_take(&caller->wire.in, SIZE_MAX);
        buffer_add(&link->wire.out, piece.data, piece.length);
        return MOVED;
    }
    if (http_read_body(&caller->request, &caller->wire.in, &piece) < 0)
        return fail_context("the body is malformed");
    keep(forwarding, piece);
    send_piece(forwarding, piece);
    return MOVED;
}

/* The response */

static void put_head(struct forwarding *forwarding, const struct http *response)
{
    struct caller *caller = forwarding->caller;

    forwarding->framing = head_framing(&caller->request, response);
    forwarding->is_relaying = true;
    forwarding->is_stream = response->framing == BODY_CHUNKED && head_is_stream(response);
    caller->is_last |= forwarding->framing == BODY_UNTIL_END;
    head_put_response(&caller->wire.out, &caller->request, response, caller_closes(caller));
    stop_keeping(forwarding);
}

void forwarding_relay(struct forwarding *forwarding, const struct collected_answer *answer)
{
    put_head(forwarding, &answer->head);
    if (forwarding->framing != BODY_NONE)
        http_put_body(&forwarding->caller->wire.out, forwarding->framing,
                      buffer_span(&answer->body), true);
}

static int take_continue(struct forwarding *forwarding)
{
    struct caller *caller = forwarding->caller;

    http_begin(&forwarding->link->response, HTTP_RESPONSE);
    if (forwarding->wants_body || forwarding->is_sent)
        return fail("it sent an interim response that was not asked for");
    if (!forwarding->has_continued && http_lists(&caller->request, "Expect", "100-continue"))
        http_put_continue(&caller->wire.out);
    forwarding->has_continued = true;
    send_piece(forwarding, buffer_span(&forwarding->kept));
    return FORWARDING_MOVED;
}

static int collect(struct forwarding *forwarding)
{
    struct server_link *link = forwarding->link;
    bool has_body = forwarding->mode == FORWARD_CLAIM ||
                    head_framing(&forwarding->caller->request, &link->response) != BODY_NONE;
    int progress =
        has_body ? link_collect_body(link, &forwarding->answer.body, COLLECTED_MAX) : FINISHED;

    if (progress != FINISHED)
        return progress;
    forwarding->answer.head = link->response;
    link->response = (struct http){.closes = link->response.closes};
    link_release(take(&forwarding->link), forwarding->is_sent);
    return FORWARDING_COLLECTED;
}

static int relay_body(struct forwarding *forwarding)
{
    struct span piece = {0};
    bool is_tunnel = forwarding->link->response.status < HTTP_STATUS_OK;
    int progress =
        forwarding->framing == BODY_NONE ? FINISHED : link_read_body(forwarding->link, &piece);

    if (progress < 0)
        return -1;
    if (forwarding->is_stream)
        envelope_advance(&forwarding->position, piece);
    http_put_body(&forwarding->caller->wire.out, forwarding->framing, piece, progress == FINISHED);
    if (progress != FINISHED)
        return progress;
    link_release(take(&forwarding->link), forwarding->is_sent && !is_tunnel);
    return FORWARDING_ANSWERED;
}

/* It returns an outcome, or fails. */
static int read_from_server(struct forwarding *forwarding)
{
    const struct http *response = &forwarding->link->response;

    if (forwarding->is_relaying)
        return wire_is_behind(&forwarding->caller->wire) ? FORWARDING_WAITS
                                                         : relay_body(forwarding);

    int progress = link_read_head(forwarding->link);
    if (progress != FINISHED)
        return progress;
    if (response->status < HTTP_STATUS_OK &&
        (response->status != HTTP_STATUS_SWITCHING_PROTOCOLS ||
         !head_asks_for_websocket(&forwarding->caller->request)))
        return take_continue(forwarding);
    if (forwarding->mode >= FORWARD_AND_COLLECT || head_refusal(response))
        return collect(forwarding);
    put_head(forwarding, response);
    return relay_body(forwarding);
}

/* A server may close an idle connection just as it is used again. */
static enum forwarding_outcome take_failure(struct forwarding *forwarding)
{
    const struct server_link *link = forwarding->link;
    bool is_harmless = !link->has_sent || forwarding->mode == FORWARD_CLAIM ||
                       forwarding->to->is_read_only ||
                       (!forwarding->wants_body && !forwarding->to->is_port);
    bool was_stale = link->is_reused && !link->has_heard;
    bool was_abandoned = link->is_cut && forwarding->caller->wire.watch.hung_up;

    link_release(take(&forwarding->link), false);
    forwarding->caller->is_last |= was_abandoned;
    if (was_abandoned)
        return FORWARDING_ANSWERED;
    if (!is_harmless || !forwarding->is_kept)
        return FORWARDING_BROKEN;
    return was_stale ? connect_and_ask(forwarding, true) : FORWARDING_UNREACHED;
}

enum forwarding_outcome forwarding_step(struct forwarding *forwarding)
{
    int read = read_from_client(forwarding);

    if (read < 0 || read == FINISHED) {
        if (read < 0)
            forwarding_fail(forwarding, HTTP_STATUS_BAD_REQUEST);
        forwarding->caller->is_last = true;
        return FORWARDING_ANSWERED;
    }

    int sent = link_send(forwarding->link), outcome = sent < 0 ? -1 : read_from_server(forwarding);
    if (outcome == FORWARDING_WAITS && forwarding->backend->state == BACKEND_LOST &&
        !wire_is_behind(&forwarding->caller->wire))
        outcome = fail("it has stopped answering");
    if (outcome < 0)
        return take_failure(forwarding);
    if (outcome != FORWARDING_WAITS || read || sent)
        return (enum forwarding_outcome)outcome ?: FORWARDING_MOVED;
    wire_rest(&forwarding->link->wire);
    return FORWARDING_WAITS;
}

void forwarding_fail(struct forwarding *forwarding, unsigned status)
{
    struct caller *caller = forwarding->caller;

    if (!forwarding->is_relaying)
        answer_error(caller, status);
    else if (forwarding->is_stream && !forwarding->position.lead_bytes &&
             !forwarding->position.has_ended)
        answer_end_stream(&caller->wire.out, forwarding->framing, status);
    else {
        router.totals.errors++;
        caller->is_last = true;
    }
}
