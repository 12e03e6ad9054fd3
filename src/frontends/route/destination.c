#include "frontends/route/destination.h"

#include "lib/base/alloc.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/http/routed.h"
#include "lib/net/url_path.h"

enum { SEGMENTS = 4 };

/* FNV-1a */
uint64_t destination_hash(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325;

    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    return hash;
}

static const char *field_of(const struct http *request, const char *name)
{
    const char *value;

    http_find(request, name, &value);
    return value;
}

static struct route_destination to_holder(const char *id, const char *key)
{
    struct route_destination to = {TO_HOLDER, .hash = destination_hash(key)};

    memcpy(to.id, id, strnlen(id, SANDBOX_ID_LENGTH));
    return to;
}

static struct route_destination to_sandbox(const char *id)
{
    struct route_destination to = to_holder(is_routed_id(id) ? id : "", id);

    to.kind = *to.id ? TO_SANDBOX : TO_ANY;
    return to;
}

static struct route_destination to_session(const struct http *request, const char *name)
{
    const char *session = *name ? name : field_of(request, "Mcp-Session-Id");

    if (!*session)
        return (struct route_destination){TO_LEAST_LOADED};
    if (!*name || is_routed_id(name))
        return to_sandbox(session);

    struct route_destination to = to_holder("", name);
    to.may_create = text_is(http_method(request), "POST");
    return to;
}

/* A server's /load and /claim are for routers, and so are not passed on. */
static bool is_for_router(const char *first)
{
    return text_is(first, "health") || text_is(first, "ready") || text_is(first, "metrics") ||
           text_is(first, "load") || text_is(first, "claim");
}

/* A tenant's builds all go to one server, where they find their uploads and their cache. */
static struct route_destination by_path(const struct http *request, char *const part[],
                                        const char *id)
{
    bool lists = text_is(http_method(request), "GET") && !*part[1];

    if (is_for_router(part[0]) && !(*id && text_is(part[0], "health")))
        return (struct route_destination){TO_ROUTER};
    if (text_is(part[0], "sandboxes") && lists)
        return (struct route_destination){TO_ALL, .listed_by = "sandboxID", .is_paged = true};
    if (text_is(part[0], "snapshots") && lists)
        return (struct route_destination){TO_ALL, .listed_by = "snapshotID", .is_paged = true};
    if (text_is(part[0], "templates") && lists)
        return (struct route_destination){TO_ALL, .listed_by = "templateID"};
    if (text_is(part[0], "sandboxes"))
        return *part[1] ? to_sandbox(part[1]) : (struct route_destination){TO_LEAST_LOADED};
    if (text_is(part[0], "templates"))
        return to_holder(text_is(part[2], "builds") ? part[3] : "", field_of(request, "X-API-Key"));
    if (text_is(part[0], "uploads"))
        return to_holder(part[1], "");
    if (text_is(part[0], "mcp"))
        return to_session(request, part[1]);
    /* With E2B_SANDBOX_URL, a signed URL names no sandbox. */
    return !*id && text_is(part[0], "files") ? to_holder("", http_start(request)) : to_sandbox(id);
}

/* Only a Host with a well-formed id names a port to every server, whatever its domain. */
static struct route_destination find_destination(const struct http *request)
{
    struct port_name target = {0};
    const char *port;
    bool names_port = port_name_parse(field_of(request, "Host"), LOCAL_DOMAIN, &target) &&
                      is_routed_id(target.id);
    const char *id = names_port ? target.id : field_of(request, BOX_FIELD);

    if (!names_port && (names_port = http_find(request, PORT_FIELD, &port)))
        target.port = port_parse(port);
    if (names_port && (*id || target.port != ENVD_PORT)) {
        struct route_destination to = to_sandbox(id);

        to.is_port = target.port != ENVD_PORT;
        return to;
    }

    AUTO_FREE char *path = http_path(request);
    AUTO_STRV struct strv given = {0}, parts = {0};
    strv_split(&given, text_after(path, "/v2/") ?: text_after(path, "/v3/") ?: path, "/");
    for (size_t i = 0; i < SEGMENTS; i++)
        strv_take(&parts, url_decode(i < given.count ? given.items[i] : ""));
    return by_path(request, parts.items, id);
}

struct route_destination destination_of(const struct http *request)
{
    struct route_destination to = find_destination(request);

    to.is_read_only = !to.is_port && (text_is(http_method(request), "GET") ||
                                      text_is(http_method(request), "HEAD"));
    return to;
}
