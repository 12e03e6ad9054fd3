#include "frontends/serve/routes.h"

#include "frontends/serve/admission.h"
#include "frontends/serve/builds/build.h"
#include "frontends/serve/builds/catalog.h"
#include "frontends/serve/builds/spool.h"
#include "frontends/serve/handlers.h"
#include "frontends/serve/mcp_session.h"
#include "frontends/serve/metrics.h"
#include "frontends/serve/pausing.h"
#include "frontends/serve/process.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/server.h"
#include "frontends/serve/shared/sharing.h"
#include "frontends/serve/signature.h"
#include "frontends/serve/snapshots.h"
#include "frontends/serve/user.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/writer.h"
#include "lib/net/host.h"
#include "lib/net/url_path.h"

enum { API_BODY_MAX = 128 << 10, MESSAGE_MAX = 4 << 20 };

enum route_need {
    NOTHING,
    KEY,
    KEY_AND_SANDBOX, /* the path's first * is the id of one of that tenant's sandboxes */
    TOKEN,           /* a sandbox's id and its access token */
    INTERPRETER,     /* the code interpreter's port of a sandbox, and either of its tokens */
    OWN_CHECK,
};

struct endpoint_route {
    const char *method, *path; /* a * is any one segment, which is then in the request's `parts` */
    enum route_need need;
    enum dialect dialect;
    handler *handle;
    bool reads_body; /* the handler does, with peer_read_body */
    handler *check;  /* for OWN_CHECK: fails, or calls routes_set_tenant */
    handler *await;  /* from pausing.h or shared/sharing.h */
};

static int show_health(struct peer *peer)
{
    return reply_json(peer, OK, json_pack("{ss}", "status", "ok"));
}

static int show_box_health(struct peer *peer)
{
    return sandbox_is_paused(peer->request.sandbox) ? refuse(peer, BOX_GONE, BOX_IS_PAUSED)
                                                    : reply_json(peer, NO_CONTENT, NULL);
}

static const struct endpoint_route routes[] = {
    {"GET", "/health", TOKEN, REST, show_box_health}, /* only if it names a box */
    {"GET", "/health", NOTHING, REST, show_health},
    {"HEAD", "/health", TOKEN, REST, show_box_health},
    {"HEAD", "/health", NOTHING, REST, show_health},
    {"GET", "/metrics", NOTHING, REST, metrics_show},
    {"GET", "/load", NOTHING, REST, admission_show_load},
    {"GET", "/ready", NOTHING, REST, admission_show_ready},
    {"POST", "/claim/*", NOTHING, REST, sharing_claim},
    {"POST", "/sandboxes", KEY, REST, api_create, .await = sharing_await_creation},
    {"POST", "/v2/sandboxes", KEY, REST, api_create, .await = sharing_await_creation},
    {"GET", "/sandboxes", KEY, REST, api_list},
    {"GET", "/v2/sandboxes", KEY, REST, api_list, .await = sharing_await_boxes},
    {"GET", "/sandboxes/*", KEY_AND_SANDBOX, REST, api_describe},
    {"DELETE", "/sandboxes/*", KEY_AND_SANDBOX, REST, api_kill},
    {"POST", "/sandboxes/*/connect", KEY_AND_SANDBOX, REST, api_connect,
     .await = sandbox_await_settled},
    {"POST", "/v2/sandboxes/*/connect", KEY_AND_SANDBOX, REST, api_connect,
     .await = sandbox_await_settled},
    {"POST", "/sandboxes/*/timeout", KEY_AND_SANDBOX, REST, api_set_timeout},
    {"POST", "/sandboxes/*/pause", KEY_AND_SANDBOX, REST, api_pause,
     .await = sandbox_await_settled},
    {"POST", "/sandboxes/*/resume", KEY_AND_SANDBOX, REST, api_resume,
     .await = sandbox_await_settled},
    {"POST", "/sandboxes/*/fork", KEY_AND_SANDBOX, REST, api_fork, .await = sandbox_await_settled},
    {"POST", "/sandboxes/*/snapshots", KEY_AND_SANDBOX, REST, snapshots_create,
     .await = sharing_await_source},
    {"GET", "/snapshots", KEY, REST, snapshots_list, .await = sharing_await_listing},
    {"GET", "/templates", KEY, REST, catalog_list, .await = sharing_await_listing},
    {"GET", "/v2/templates", KEY, REST, catalog_list, .await = sharing_await_listing},
    {"GET", "/templates/aliases/*", KEY, REST, catalog_show_alias, .await = sharing_await_listing},
    {"POST", "/templates/tags", KEY, REST, catalog_assign_tags, .await = sharing_await_listing},
    {"DELETE", "/templates/tags", KEY, REST, catalog_remove_tags, .await = sharing_await_listing},
    {"GET", "/templates/*", KEY, REST, catalog_describe, .await = sharing_await_listing},
    {"DELETE", "/templates/*", KEY, REST, snapshots_delete, .await = sharing_await_listing},
    {"GET", "/templates/*/tags", KEY, REST, catalog_list_tags, .await = sharing_await_listing},
    {"POST", "/v3/templates", KEY, REST, builds_request, .await = sharing_await_listing},
    {"GET", "/templates/*/files/*", KEY, REST, builds_offer_upload},
    {"PUT", "/uploads/*/*", OWN_CHECK, REST, spool_upload, true, spool_check_upload},
    {"POST", "/v2/templates/*/builds/*", KEY, REST, builds_start, .await = sharing_await_build},
    {"GET", "/templates/*/builds/*/status", KEY, REST, builds_show_status},
    {"POST", "/sandboxes/*/refreshes", KEY_AND_SANDBOX, REST, api_refresh},
    {"PUT", "/sandboxes/*/network", KEY_AND_SANDBOX, REST, api_update_network,
     .await = sandbox_await_running},
    {"GET", "/sandboxes/*/metrics", KEY_AND_SANDBOX, REST, api_metrics,
     .await = sandbox_await_settled},
    {"GET", "/sandboxes/*/logs", KEY_AND_SANDBOX, REST, api_logs},
    {"GET", "/v2/sandboxes/*/logs", KEY_AND_SANDBOX, REST, api_logs},
    {"POST", "/mcp", OWN_CHECK, REST, mcp_post, .check = mcp_check_key,
     .await = sharing_await_session},
    {"POST", "/mcp/", OWN_CHECK, REST, mcp_post, .check = mcp_check_key,
     .await = sharing_await_session},
    {"POST", "/mcp/*", OWN_CHECK, REST, mcp_post, .check = mcp_check_key,
     .await = sharing_await_session},
    {"DELETE", "/mcp", OWN_CHECK, REST, mcp_delete, .check = mcp_check_key},
    {"DELETE", "/mcp/*", OWN_CHECK, REST, mcp_delete, .check = mcp_check_key},
    {"GET", "/mcp", OWN_CHECK, REST, mcp_refuse_get, .check = mcp_check_key},
    {"GET", "/mcp/*", OWN_CHECK, REST, mcp_refuse_get, .check = mcp_check_key},
    {"POST", "/process.Process/Start", TOKEN, STREAM, commands_start},
    {"POST", "/process.Process/Connect", TOKEN, STREAM, commands_connect},
    {"POST", "/process.Process/List", TOKEN, UNARY, commands_list},
    {"POST", "/process.Process/SendInput", TOKEN, UNARY, commands_send_input},
    {"POST", "/process.Process/CloseStdin", TOKEN, UNARY, commands_close_input},
    {"POST", "/process.Process/SendSignal", TOKEN, UNARY, commands_signal},
    {"POST", "/process.Process/Update", TOKEN, UNARY, commands_resize},
    {"POST", "/filesystem.Filesystem/Stat", TOKEN, UNARY, files_stat},
    {"POST", "/filesystem.Filesystem/ListDir", TOKEN, UNARY, files_list},
    {"POST", "/filesystem.Filesystem/MakeDir", TOKEN, UNARY, files_make_folder},
    {"POST", "/filesystem.Filesystem/Move", TOKEN, UNARY, files_move},
    {"POST", "/filesystem.Filesystem/Remove", TOKEN, UNARY, files_remove},
    {"POST", "/filesystem.Filesystem/WatchDir", TOKEN, STREAM, files_watch},
    {"POST", "/filesystem.Filesystem/CreateWatcher", TOKEN, UNARY, watchers_create},
    {"POST", "/filesystem.Filesystem/GetWatcherEvents", TOKEN, UNARY, watchers_fetch},
    {"POST", "/filesystem.Filesystem/RemoveWatcher", TOKEN, UNARY, watchers_remove},
    {"GET", "/files", TOKEN, REST, files_download},
    {"POST", "/files", TOKEN, REST, files_upload, .reads_body = true},
    {"POST", "/execute", INTERPRETER, REST, cells_execute},
    {"POST", "/contexts", INTERPRETER, REST, cells_create_context},
    {"GET", "/contexts", INTERPRETER, REST, cells_list_contexts},
    {"POST", "/contexts/*/restart", INTERPRETER, REST, cells_restart_context},
    {"DELETE", "/contexts/*", INTERPRETER, REST, cells_delete_context},
};

static const struct endpoint_route port_route = {
    .need = OWN_CHECK, .handle = ports_proxy, .reads_body = true, .check = ports_check};

/* Routes that are not offered. The first entry whose part is in the path applies. */
static const struct {
    const char *part, *instead;
} absent[] = {
    {"/templates", "build a template with Template.build, or with `e2b template create`"},
    {"/volumes", "the operator can grant a folder in a template"},
    {"/secrets", "the operator can define a secret in a template"},
    {"/StreamInput", "use SendInput"},
    {"", "motte's docs/integrations/e2b.md lists the routes"},
};

static bool path_matches(const char *pattern, const char *path, struct strv *parts)
{
    for (; *pattern; pattern++) {
        size_t length = strcspn(path, "/");

        if (*pattern != '*' ? *pattern != *path : !length)
            return false;
        if (*pattern == '*' && parts) {
            AUTO_FREE char *part = xstrndup(path, length);

            strv_take(parts, url_decode(part));
        }
        path += *pattern == '*' ? length : 1;
    }
    return !*path;
}

/* A request for envd's port gets only the routes into its sandbox. */
static bool is_within_reach(const struct endpoint_route *route, const struct port_name *target)
{
    if (route->need == INTERPRETER || target->port == INTERPRETER_PORT)
        return route->need == INTERPRETER && target->port == INTERPRETER_PORT;
    return route->handle == show_box_health ? *target->id
                                            : route->need == TOKEN || target->port != ENVD_PORT;
}

static const struct endpoint_route *find_route(struct peer *peer, const char *path)
{
    for (const struct endpoint_route *route = routes; route < routes + COUNT(routes); route++)
        if (text_is(route->method, http_method(&peer->http)) &&
            path_matches(route->path, path, NULL) &&
            is_within_reach(route, &peer->request.target)) {
            path_matches(route->path, path, &peer->request.parts);
            return route;
        }
    return NULL;
}

static int refuse_absent(struct peer *peer, const char *path)
{
    size_t i = 0;

    while (!strstr(path, absent[i].part))
        i++;
    if (text_after(path, "/process.") || text_after(path, "/filesystem."))
        peer->request.dialect = UNARY;
    return refuse(peer, NOT_OFFERED, "motte does not support %s %.200s; %s",
                  http_method(&peer->http), path, absent[i].instead);
}

bool routes_host_is_ours(const struct peer *peer)
{
    struct endpoint host;

    return endpoint_parse(peer_field(peer, "Host"), &host) == 0 &&
           (host_is_loopback(host.host) || host_is_address(host.host) ||
            name_is_within(host.host, server.domain_host));
}

/* A page whose own name has been pointed at loopback still sends that name. */
static int check_host(struct peer *peer)
{
    if (server.is_on_loopback && !routes_host_is_ours(peer))
        return refuse(peer, FORBIDDEN, "without a key, this server must be addressed as localhost");
    return 0;
}

size_t routes_requests_max(void)
{
    return server.peers_max / (server.config.tenant_count + 1);
}

int routes_set_tenant(struct peer *peer, struct tenant *tenant)
{
    if (tenant->requests >= routes_requests_max())
        return refuse(peer, TOO_MANY, "this key already has %zu requests in progress",
                      tenant->requests);
    tenant->requests++;
    peer->request.tenant = tenant;
    return 0;
}

int routes_check_key(struct peer *peer)
{
    const char *key = peer_field(peer, "X-API-Key");
    struct tenant *tenant = config_tenant_of(&server.config, key);

    peer->request.key = hash_bytes(key, strlen(key));
    return tenant ? routes_set_tenant(peer, tenant)
                  : refuse(peer, UNAUTHORIZED, "X-API-Key is not a valid key for this server");
}

/* Another tenant's box is like one that never was. */
static int check_key_and_sandbox(struct peer *peer)
{
    const char *id = *peer->request.parts.items;
    struct sandbox *sandbox = sandbox_find(id);

    if (routes_check_key(peer) < 0)
        return -1;
    if (!sandbox || sandbox->tenant != peer->request.tenant)
        return refuse_missing(peer, NOT_FOUND, "there is no sandbox %.64s", id);
    sandbox_attach(sandbox, peer);
    return 0;
}

static struct sandbox *find_by_token(struct peer *peer)
{
    const char *id = peer->request.target.id, *token = peer_field(peer, ACCESS_TOKEN_FIELD);
    struct sandbox *sandbox = sandbox_find(id);
    const struct hash *key = sandbox ? sandbox_key_of(sandbox, token, "") : NULL;

    if (!*id || !*token)
        (void)refuse(peer, UNAUTHORIZED, "this needs " BOX_FIELD " and " ACCESS_TOKEN_FIELD);
    else if (!sandbox)
        (void)refuse_missing(peer, BOX_GONE, "there is no sandbox %.64s", id);
    else if (!key)
        (void)refuse(peer, UNAUTHORIZED, ACCESS_TOKEN_FIELD " is not valid for this sandbox");
    else {
        peer->request.key = *key;
        return sandbox;
    }
    return NULL;
}

static int check_token(struct peer *peer)
{
    struct sandbox *sandbox =
        peer->request.signed_query ? signature_check(peer) : find_by_token(peer);

    if (!sandbox)
        return -1;
    sandbox_attach(sandbox, peer);
    /* A signature covers only the user in the query. */
    if (!peer->request.signed_query && user_choose_by_field(peer) < 0)
        return -1;
    return routes_set_tenant(peer, sandbox->tenant);
}

static int check_need(struct peer *peer)
{
    const struct endpoint_route *route = peer->request.route;
    handler *const checks[] = {
        [NOTHING] = check_host,
        [KEY] = routes_check_key,
        [KEY_AND_SANDBOX] = check_key_and_sandbox,
        [TOKEN] = check_token,
        [INTERPRETER] = ports_check,
        [OWN_CHECK] = route->check,
    };

    return checks[route->need](peer);
}

size_t routes_body_limit(const struct peer *peer)
{
    const struct endpoint_route *route = peer->request.route;

    if (route->handle == mcp_post || route->need == INTERPRETER)
        return MESSAGE_MAX;
    return route->reads_body ? 0 : route->dialect == REST ? API_BODY_MAX : MESSAGE_MAX;
}

int routes_check_size(struct peer *peer, uint64_t size)
{
    size_t limit = routes_body_limit(peer);

    if (limit && size > limit)
        return refuse(peer, TOO_LARGE, "the request's body is over %s", text_size(limit).text);
    if (size && peer->request.route->need == NOTHING)
        return fail("this request takes no body");
    if (size && buffers_held() > server.buffered_max)
        return refuse(peer, TOO_MANY, "the server's buffers are full");
    return 0;
}

/* Whether the request is for a port of a sandbox. Its Host counts before its headers. */
static bool find_target(struct peer *peer)
{
    struct port_name *target = &peer->request.target;
    const char *port;

    if (port_name_parse(peer_field(peer, "Host"), server.domain_host, target))
        return target->port != ENVD_PORT;
    snprintf(target->id, sizeof target->id, "%s", peer_field(peer, BOX_FIELD));
    return http_find(&peer->http, PORT_FIELD, &port) &&
           (target->port = port_parse(port)) != ENVD_PORT;
}

/* Other paths on its port go to whatever listens there. */
static bool is_for_interpreter(const struct request *request, const char *path)
{
    const char *rest = text_after(path, "/execute") ?: text_after(path, "/contexts");

    return request->target.port == INTERPRETER_PORT && rest && strchr("/?", *rest);
}

/* A signed URL is meant to be given to others, and so also to a web page. */
static int check_origin(struct peer *peer)
{
    if (!*peer_field(peer, "Origin"))
        return 0;
    if (!peer->request.signed_query)
        return refuse(peer, FORBIDDEN, "this server does not accept requests from web pages");
    http_put_field(&peer->request.fields, "Access-Control-Allow-Origin", "*");
    return 0;
}

int routes_admit(struct peer *peer)
{
    struct request *request = &peer->request;
    char *path = http_start(&peer->http), *query = strchrnul(path, '?');
    const char *host, *type = peer_field(peer, "Content-Type");

    request->wants_no_body = text_is(http_method(&peer->http), "HEAD");
    if (server.is_stopping) /* its sandbox may have been let go, and must not seem to have ended */
        return admission_admit(peer, (struct amounts){0});
    if (server.config.tls_certificate && !peer->tls)
        return fail("this server speaks only HTTPS");
    if (http_find(&peer->http, "Host", &host) > 1)
        return fail("the request has more than one Host");
    if (find_target(peer) && !is_for_interpreter(request, path)) {
        request->route = &port_route;
        return check_need(peer);
    }
    if (*query)
        *query++ = '\0';
    request->query = query;
    request->signed_query = signature_read_query(peer);
    if (check_origin(peer) < 0)
        return -1;
    if (!(request->route = find_route(peer, path)))
        return refuse_absent(peer, path);
    if (request->route->dialect != REST && !strcasestr(type, "json"))
        return refuse(peer, WRONG_TYPE, "this server supports the Connect protocol only with JSON");
    request->dialect = request->route->dialect;
    if (check_need(peer) < 0)
        return -1;
    return routes_check_size(peer, peer->http.framing == BODY_SIZED ? peer->http.length : 0);
}

/* jansson's own message would quote the body, which may hold a secret. */
static int parse_message(struct request *request)
{
    struct span body = buffer_span(&request->body);
    struct reader reader = {(unsigned char *)body.data, body.length};
    json_error_t error = {0};

    if (request->dialect == STREAM &&
        (read_number(&reader, 1) ||
         read_number(&reader, ENVELOPE_BYTES - 1) != body.length - ENVELOPE_BYTES ||
         reader.overrun))
        return fail("the body is not one plain message in an envelope");
    request->message = reader.left ? json_loadb((const char *)reader.at, reader.left,
                                                JSON_REJECT_DUPLICATES, &error)
                                   : json_object();
    buffer_free(&request->body);
    if (json_error_code(&error) == json_error_null_character)
        return fail("a string in the request contains a NUL character");
    return json_is_object(request->message)
               ? 0
               : fail("the body is not a JSON object; see byte %d", error.position);
}

bool routes_is_for_api(const struct peer *peer)
{
    return peer->request.route->need == KEY_AND_SANDBOX || peer->request.route->handle == mcp_post;
}

/* Every route into a box needs it to run. To ask whether it does must not resume it. */
static int handle_in_time(struct peer *peer)
{
    struct request *request = &peer->request;
    const struct endpoint_route *route = request->route;
    handler *await = !request->sandbox || routes_is_for_api(peer) ? route->await
                     : route->handle == show_box_health           ? sandbox_await_settled
                                                                  : sandbox_await_running;
    int may_go_on = await ? await(peer) : 1;

    if (may_go_on <= 0)
        return may_go_on;
    loop_wake(&peer->task);
    if (route->handle(peer) < 0)
        return -1;
    /* A stream may last for hours, and only buffers count toward the server's bound. */
    if (route->need == TOKEN)
        json_decref(take(&request->message));
    return 0;
}

int routes_handle(struct peer *peer)
{
    struct request *request = &peer->request;

    if (request->sandbox && sandbox_is_paused(request->sandbox))
        sandbox_catch_up(request->sandbox);
    /* It may have ended while the body came. */
    if (request->sandbox && request->sandbox->phase != SANDBOX_READY)
        return sandbox_refuse_gone(peer);
    request->step = handle_in_time;
    return parse_message(request) < 0 ? -1 : handle_in_time(peer);
}

void routes_resume(struct peer *peer)
{
    if (peer->request.process)
        loop_wake(&peer->request.process->task);
}

void routes_release(struct peer *peer)
{
    routes_resume(peer);
    if (peer->request.sandbox)
        sandbox_detach(peer);
    if (peer->request.tenant)
        peer->request.tenant->requests--;
    shared_cancel(&peer->request.shared);
    json_decref(take(&peer->request.shared_jobs));
    strv_free(&peer->request.parts);
    json_decref(take(&peer->request.signed_query));
}
