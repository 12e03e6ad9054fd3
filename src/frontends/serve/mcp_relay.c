#include "frontends/serve/mcp_relay.h"

#include "frontends/serve/launcher.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/user.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/mcp/protocol.h"

enum {
    RELAYS_A_BOX = 16,
    IDLE_S = 30 * 60, /* after which a session ends */
    QUIET_S = 5,
    READ_BYTES = 64 << 10,
    ANSWER_MAX = 16 << 20,
};

struct mcp_relay {
    struct watch input, output; /* of the process */
    struct buffer printed;
    json_t *request;
    int64_t spoke;
    bool is_first, is_cancelled;
};

static void drop_relay(struct peer *peer)
{
    AUTO_FREE struct mcp_relay *relay = peer->request.job;

    loop_unwatch(&relay->input); /* which cancels a call that is in progress */
    loop_unwatch(&relay->output);
    buffer_free(&relay->printed);
    json_decref(relay->request);
}

static struct mcp_relay *relay_of(const struct peer *peer)
{
    return peer->request.drop == drop_relay ? peer->request.job : NULL;
}

static void send_event(struct peer *peer, const char *lead, const char *text)
{
    AUTO_FREE char *event = xformat("%s%s\n\n", lead, text);

    relay_of(peer)->spoke = loop_now();
    reply_piece(peer, event, strlen(event));
}

/* Only the revision without sessions has statuses for errors. To the others, a 404 ends a session.
 */
static enum status status_of(const struct mcp_relay *relay, const json_t *answer)
{
    const json_t *meta = json_object_get(json_object_get(relay->request, "params"), "_meta");
    json_int_t code = json_integer_value(json_object_get(json_object_get(answer, "error"), "code"));

    if (!json_object_get(meta, MCP_META "protocolVersion"))
        return OK;
    if (code == RPC_BAD_PARAMS &&
        !json_is_object(json_object_get(meta, MCP_META "clientCapabilities")))
        return BAD_REQUEST;
    return code == RPC_NO_METHOD ? NOT_FOUND : code == RPC_BAD_VERSION ? BAD_REQUEST : OK;
}

static int pass_message(struct peer *peer, json_t *message)
{
    const struct mcp_relay *relay = relay_of(peer);
    bool is_answer = !json_object_get(message, "method");

    if (relay->is_first) /* the session's earlier one may have ended */
        json_array_append_new(json_object_get(json_object_get(message, "result"), "content"),
                              json_pack("{ss ss}", "type", "text", "text",
                                        "[motte: this call started a new, empty sandbox]"));
    if (is_answer && !peer->request.has_head)
        return reply_json(peer, status_of(relay, message), json_incref(message));

    AUTO_FREE char *text = allocated(json_dumps(message, JSON_COMPACT));
    send_event(peer, "data: ", text);
    return is_answer ? reply_end(peer) : 0;
}

static int read_messages(struct peer *peer, struct mcp_relay *relay)
{
    ssize_t got = read(relay->output.fd, buffer_reserve(&relay->printed, READ_BYTES), READ_BYTES);

    if (got < 0 && errno == EAGAIN)
        return relay->output.readable = false;
    if (got <= 0 || buffer_length(&relay->printed) > ANSWER_MAX)
        return refuse(peer, BROKEN, "the sandbox did not answer; the server's log says why");
    relay->printed.end += (size_t)got;
    loop_wake(&peer->task);
    while (!peer->request.is_answered) {
        struct span held = buffer_span(&relay->printed);
        const char *end = memchr(held.data, '\n', held.length);

        if (!end)
            break;

        json_auto_t *message =
            json_loadb(held.data, (size_t)(end - held.data), JSON_ALLOW_NUL, NULL);
        buffer_take(&relay->printed, (size_t)(end - held.data) + 1);
        if (message)
            pass_message(peer, message);
    }
    return 0;
}

static int relay_step(struct peer *peer)
{
    struct mcp_relay *relay = relay_of(peer);
    struct sandbox *sandbox = peer->request.sandbox;
    struct span rest = buffer_span(&peer->request.body);
    ssize_t sent = rest.length ? write(relay->input.fd, rest.data, rest.length) : 0;

    if (sent > 0) {
        buffer_take(&peer->request.body, (size_t)sent);
        loop_wake(&peer->task);
    }
    /* In steps of a minute, and never past what the template allows. */
    if (json_object_get(sandbox->metadata, MCP_SESSION_KEY) &&
        sandbox->ends < loop_now() + (IDLE_S - 60LL) * NS_PER_S)
        sandbox_set_timeout(sandbox, IDLE_S);
    if (relay->is_cancelled || loop_now() - relay->spoke > (int64_t)QUIET_S * NS_PER_S)
        send_event(peer, ":", "");
    if (relay->is_cancelled)
        return reply_end(peer);
    return relay->output.readable ? read_messages(peer, relay) : 0;
}

/* A tool's command starts as one from E2B's clients does. */
static void describe_command(struct peer *peer, json_t *params)
{
    AUTO_STRV struct strv prefix = {0}, env = {0};
    AUTO_FREE char *directory = user_begin_command(
        peer, json_word(json_object_get(params, "arguments"), "directory"), &prefix);

    sandbox_add_variables(peer->request.sandbox, &env);
    if (!json_object_get(params, "_meta"))
        json_object_set_new(params, "_meta", json_object());
    json_object_set_new(json_object_get(params, "_meta"), MCP_COMMAND_META,
                        json_pack("{so so so}", "prefix", json_bytes_list(prefix.items),
                                  "variables", json_bytes_list(env.items), "directory",
                                  json_bytes(directory)));
}

static void write_request(struct peer *peer, json_t *message)
{
    if (text_is(json_word(message, "method"), "tools/call")) {
        describe_command(peer, json_object_get(message, "params"));
        peer->request.sandbox->is_unused = false;
    }

    AUTO_FREE char *line = allocated(json_dumps(message, JSON_COMPACT));
    buffer_free(&peer->request.body);
    buffer_add_text(&peer->request.body, line, "\n");
}

int mcp_relay_begin(struct peer *peer, bool is_first)
{
    struct request *request = &peer->request;
    struct span line = buffer_span(&request->body);
    const struct peer *other;
    size_t count = 0;
    int input, output;

    LIST_FOREACH (other, &request->sandbox->peers, in_sandbox)
        count += !!relay_of(other);
    if (count >= RELAYS_A_BOX)
        return refuse(peer, TOO_MANY, "a session can have %d requests in progress", RELAYS_A_BOX);
    if (launcher_request_mcp(request->sandbox->id, &input, &output) < 0)
        return refuse_as(peer, UNAVAILABLE);

    struct mcp_relay *relay = request->job = xalloc(sizeof *relay);
    *relay = (struct mcp_relay){.request = json_loadb(line.data, line.length, 0, NULL),
                                .spoke = loop_now(),
                                .is_first = is_first};
    write_request(peer, relay->request);
    request->drop = drop_relay;
    request->step = relay_step;
    request->piece_type = "text/event-stream";
    if ((loop_watch(&relay->input, input, &peer->task) |
         loop_watch(&relay->output, output, &peer->task)) < 0)
        return refuse(peer, BROKEN, "the server cannot wait for the sandbox");
    return relay_step(peer);
}

void mcp_relay_cancel(const struct sandbox *sandbox, const json_t *id)
{
    struct peer *peer;

    LIST_FOREACH (peer, &sandbox->peers, in_sandbox)
        if (relay_of(peer) && json_equal(json_object_get(relay_of(peer)->request, "id"), id)) {
            relay_of(peer)->is_cancelled = true;
            loop_wake(&peer->task);
        }
}
