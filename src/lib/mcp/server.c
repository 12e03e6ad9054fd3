#include "lib/mcp/server.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/mcp/message.h"
#include "lib/mcp/protocol.h"
#include "lib/mcp/worker.h"

#include <poll.h>
#include <signal.h>

enum {
    CALLS_AT_ONCE = 16,
    PROGRESS_MS = 5000,
    GRACE_MS = 500, /* once the client has gone: for calls to finish, and again for them to stop */
};

struct rpc_request {
    json_t *id;
    const json_t *params;
    bool is_stateless; /* it names its version */
};

struct open_call {
    json_t *id; /* NULL once it is cancelled */
    json_t *progress_token;
    bool is_stateless;
    int64_t began_ns, notified_ns;
    struct worker worker;
};

struct mcp_server {
    const struct toolset *toolset;
    struct mcp_inbox inbox;
    struct open_call calls[CALLS_AT_ONCE];
    size_t call_count;
    bool has_left; /* the client */
};

/* Takes `message`. */
static void send_message(struct mcp_server *server, json_t *message)
{
    json_auto_t *whole = json_pack("{ss}", "jsonrpc", "2.0");

    json_object_update_new(whole, message);

    AUTO_FREE char *text = allocated(json_dumps(whole, JSON_COMPACT | JSON_REAL_PRECISION(15)));
    size_t length = strlen(text);
    text[length] = '\n';
    if (write_all(STDOUT_FILENO, text, length + 1) < 0)
        server->has_left = true;
}

static json_t *server_info(const struct mcp_server *server)
{
    return json_pack("{ss ss}", "name", server->toolset->name, "version", MOTTE_VERSION);
}

/* Takes `result`. */
static void send_result(struct mcp_server *server, const struct rpc_request *request,
                        json_t *result)
{
    if (request->is_stateless)
        json_object_update_new(result, json_pack("{ss s{so}}", "resultType", "complete", "_meta",
                                                 MCP_META "serverInfo", server_info(server)));
    send_message(server, json_pack("{sO so}", "id", request->id, "result", result));
}

/* The tools describe this server's own policy, which the next server need not have. */
static void send_uncached(struct mcp_server *server, const struct rpc_request *request,
                          json_t *result)
{
    if (request->is_stateless)
        json_object_update_new(result, json_pack("{si ss}", "ttlMs", 0, "cacheScope", "private"));
    send_result(server, request, result);
}

/* With the pending error's message. */
static void send_error(struct mcp_server *server, json_t *id, enum rpc_error code)
{
    send_message(server, json_pack("{sO? s{si so}}", "id", id, "error", "code", code, "message",
                                   json_bytes(error_text())));
}

static json_t *id_in(const json_t *object, const char *key)
{
    json_t *id = json_object_get(object, key);

    return json_is_string(id) || json_is_number(id) ? id : NULL;
}

static struct open_call *find_call(struct mcp_server *server, const json_t *id)
{
    for (size_t i = 0; i < server->call_count; i++)
        if (json_equal(server->calls[i].id, id))
            return &server->calls[i];
    return NULL;
}

static int on_initialize(struct mcp_server *server, const struct rpc_request *request)
{
    const char *version = mcp_versions[1];

    for (size_t i = 1; mcp_versions[i]; i++)
        if (text_is(json_word(request->params, "protocolVersion"), mcp_versions[i]))
            version = mcp_versions[i];
    send_result(server, request,
                json_pack("{ss s{s{}} so so}", "protocolVersion", version, "capabilities", "tools",
                          "serverInfo", server_info(server), "instructions",
                          json_bytes(server->toolset->instructions)));
    return 0;
}

static int on_discover(struct mcp_server *server, const struct rpc_request *request)
{
    if (!request->is_stateless)
        return fail("server/discover needs " MCP_META "protocolVersion in its _meta");
    send_uncached(server, request,
                  json_pack("{so s{s{}} so}", "supportedVersions",
                            json_bytes_list((char *const *)mcp_versions), "capabilities", "tools",
                            "instructions", json_bytes(server->toolset->instructions)));
    return 0;
}

static int on_ping(struct mcp_server *server, const struct rpc_request *request)
{
    send_result(server, request, json_object());
    return 0;
}

static int on_list(struct mcp_server *server, const struct rpc_request *request)
{
    json_t *tools = json_array();

    for (const struct mcp_tool *const *tool = server->toolset->tools; *tool; tool++)
        json_array_append_new(tools, tool_describe(*tool, server->toolset->setting));
    send_uncached(server, request, json_pack("{so}", "tools", tools));
    return 0;
}

static int start_call(struct mcp_server *server, const struct rpc_request *request,
                      const struct mcp_tool *tool, struct answer *answer)
{
    const struct toolset *toolset = server->toolset;
    json_auto_t *arguments = NULL;
    struct worker worker;

    if (tool_check(tool, json_object_get(request->params, "arguments"), &arguments) < 0)
        return -1;
    if (server->call_count == CALLS_AT_ONCE)
        return fail("%d calls are in progress, which is the maximum; call again when one has ended",
                    CALLS_AT_ONCE);
    if (toolset->prepare)
        toolset->prepare(toolset->context, answer);
    if (worker_start(tool,
                     (struct tool_call){toolset->context, arguments,
                                        json_object_get(request->params, "_meta")},
                     answer, &worker) < 0)
        return -1;

    json_t *token = id_in(json_object_get(request->params, "_meta"), "progressToken");
    server->calls[server->call_count++] = (struct open_call){json_incref(request->id),
                                                             json_incref(token),
                                                             request->is_stateless,
                                                             clock_ns(),
                                                             clock_ns(),
                                                             worker};
    return 0;
}

/*
 * What is wrong with the arguments goes into a result, where the model sees it and can correct it.
 */
static int on_call(struct mcp_server *server, const struct rpc_request *request)
{
    const json_t *params = request->params;
    const struct mcp_tool *const *tool = server->toolset->tools;
    SCOPED(answer_free) struct answer answer = {0};

    while (*tool && !text_is((*tool)->name, json_word(params, "name")))
        tool++;
    if (!*tool)
        return fail("there is no tool '%.100s'", json_word(params, "name"));
    if (start_call(server, request, *tool, &answer) < 0) {
        answer_fail(&answer);
        send_result(server, request, answer_describe(&answer));
    }
    return 0;
}

static const struct {
    const char *name;
    int (*handle)(struct mcp_server *server, const struct rpc_request *request);
} methods[] = {
    {"initialize", on_initialize}, {"server/discover", on_discover}, {"ping", on_ping},
    {"tools/list", on_list},       {"tools/call", on_call},
};

static void cancel(struct open_call *call)
{
    if (!call)
        return;
    json_decref(take(&call->id));
    json_decref(take(&call->progress_token));
    worker_cancel(&call->worker);
}

static int check_request(struct mcp_server *server, const json_t *message)
{
    if (!json_is_object(message))
        return fail("a message must be one object; batches are not supported");
    if (!text_is(json_word(message, "jsonrpc"), "2.0") || !*json_word(message, "method"))
        return fail("a request needs \"jsonrpc\": \"2.0\" and a method");
    if (json_object_get(message, "id") && !id_in(message, "id"))
        return fail("an id must be a string or a number");
    if (find_call(server, id_in(message, "id")))
        return fail("a call with this id is still in progress");
    return 0;
}

static void refuse_version(struct mcp_server *server, json_t *id, json_t *requested)
{
    send_message(server,
                 json_pack("{sO s{si ss s{so sO}}}", "id", id, "error", "code", RPC_BAD_VERSION,
                           "message", "this protocol version is not supported", "data", "supported",
                           json_bytes_list((char *const *)mcp_versions), "requested", requested));
}

static void answer_request(struct mcp_server *server, json_t *id, const char *method,
                           const json_t *params)
{
    const json_t *meta = json_object_get(params, "_meta");
    json_t *version = json_object_get(meta, MCP_META "protocolVersion");
    struct rpc_request request = {
        id, params, text_is(json_word(meta, MCP_META "protocolVersion"), mcp_versions[0])};
    size_t i = 0, known = 0;

    while (i < COUNT(methods) && !text_is(methods[i].name, method))
        i++;
    while (mcp_versions[known] &&
           !text_is(mcp_versions[known], json_word(meta, MCP_META "protocolVersion")))
        known++;
    if (json_is_string(version) && !mcp_versions[known])
        refuse_version(server, id, version);
    else if ((version && !json_is_string(version)) ||
             (request.is_stateless &&
              !json_is_object(json_object_get(meta, MCP_META "clientCapabilities")))) {
        (void)fail("_meta needs the string " MCP_META "protocolVersion and the object " MCP_META
                   "clientCapabilities");
        send_error(server, id, RPC_BAD_PARAMS);
    } else if (i == COUNT(methods)) {
        (void)fail("there is no method '%.100s'", method);
        send_error(server, id, RPC_NO_METHOD);
    } else if (methods[i].handle(server, &request) < 0)
        send_error(server, id, RPC_BAD_PARAMS);
}

static void handle(struct mcp_server *server, const json_t *message)
{
    const char *method = json_word(message, "method");
    const json_t *params = json_object_get(message, "params");
    json_t *id = id_in(message, "id");

    if (!*method && (json_object_get(message, "result") || json_object_get(message, "error")))
        return; /* the server asks nothing, and to answer an answer could go on for ever */
    if (check_request(server, message) < 0)
        send_error(server, id, RPC_BAD_REQUEST);
    else if (!id && text_is(method, "notifications/cancelled"))
        cancel(find_call(server, id_in(params, "requestId")));
    else if (id)
        answer_request(server, id, method, params);
}

static void take_message(struct mcp_server *server)
{
    json_auto_t *message = NULL;
    bool is_past_limits = server->inbox.is_too_large || server->inbox.is_too_deep;

    if (mcp_inbox_take(&server->inbox, &message) < 0)
        send_error(server, id_in(message, "id"), is_past_limits ? RPC_BAD_REQUEST : RPC_NOT_JSON);
    else if (message)
        handle(server, message);
}

static void read_client(struct mcp_server *server)
{
    char chunk[64 << 10];
    ssize_t got = read(STDIN_FILENO, chunk, sizeof chunk);

    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return;
    if (got <= 0) {
        take_message(server); /* the last may lack its newline */
        server->has_left = true;
    }
    for (size_t at = 0; got > 0 && at < (size_t)got;) {
        at += mcp_inbox_add(&server->inbox, chunk + at, (size_t)got - at);
        if (server->inbox.is_whole)
            take_message(server);
    }
}

static void finish_call(struct mcp_server *server, struct open_call *call)
{
    json_auto_t *result = worker_finish(&call->worker), *id = call->id;

    if (id)
        send_result(server, &(struct rpc_request){id, NULL, call->is_stateless},
                    json_incref(result));
    json_decref(call->progress_token);
    *call = server->calls[--server->call_count];
}

/* Keeps a client that asked for it from giving up on a long call. */
static void send_progress(struct mcp_server *server, struct open_call *call)
{
    int64_t now = clock_ns();

    if (!call->progress_token || (now - call->notified_ns) / NS_PER_MS < PROGRESS_MS)
        return;
    call->notified_ns = now;
    send_message(server, json_pack("{ss s{sO sI}}", "method", "notifications/progress", "params",
                                   "progressToken", call->progress_token, "progress",
                                   (json_int_t)((now - call->began_ns) / NS_PER_S)));
}

static int turn(struct mcp_server *server)
{
    struct pollfd waits[CALLS_AT_ONCE + 1];
    size_t count = server->call_count;

    for (size_t i = 0; i < count; i++)
        waits[i] = (struct pollfd){server->calls[i].worker.connection, POLLIN};
    waits[count] = (struct pollfd){server->has_left ? -1 : STDIN_FILENO, POLLIN};
    if (poll(waits, count + 1, count ? GRACE_MS / 2 : -1) < 0)
        return errno == EINTR ? 0 : fail_errno("cannot wait for the client");
    for (size_t i = count; i-- > 0;) /* backwards, since the last takes a finished one's place */
        if (waits[i].revents && worker_read(&server->calls[i].worker))
            finish_call(server, &server->calls[i]);
        else
            send_progress(server, &server->calls[i]);
    if (waits[count].revents)
        read_client(server);
    return 0;
}

static void await_calls(struct mcp_server *server)
{
    int64_t deadline = clock_ns() + (int64_t)GRACE_MS * NS_PER_MS;

    while (server->call_count && clock_ns() < deadline && turn(server) == 0)
        continue;
}

/*
 * A client may start a server only to ask for its versions, terminate it, and at once start
 * another. So SIGTERM counts as the end of stdin, and the first has cleaned up when it exits.
 */
static void end_input(int number __attribute__((unused)))
{
    int kept = errno, null = open("/dev/null", O_RDONLY | O_CLOEXEC);

    dup2(null, STDIN_FILENO);
    close(null);
    errno = kept;
}

int mcp_server_run(const struct toolset *toolset)
{
    struct mcp_server server = {toolset};
    int result = 0;

    signal(SIGPIPE, SIG_IGN);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = end_input, .sa_flags = SA_RESTART}, NULL);
    /* A reply is written whole, whatever the client has made of its pipe. */
    fcntl(STDOUT_FILENO, F_SETFL, fcntl(STDOUT_FILENO, F_GETFL) & ~O_NONBLOCK);
    while (!server.has_left && result == 0)
        result = turn(&server);
    await_calls(&server);
    if (server.call_count)
        say("the client closed stdin, so the calls that were still running were cancelled");
    for (size_t i = 0; i < server.call_count; i++)
        cancel(&server.calls[i]);
    await_calls(&server);
    while (server.call_count)
        finish_call(&server, server.calls);
    buffer_free(&server.inbox.line);
    return result;
}
