#include "helpers/gateway/meaning/graphql.h"

#include "helpers/gateway/meaning/graphql_document.h"
#include "lib/base/alloc.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "lib/http/query.h"

#include <ctype.h>

#define JSON_FLAGS (JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL)

/* These return why the request cannot be read, or NULL. */

static bool is_among(const char *name, const char *const names[])
{
    while (*names && !text_is(*names, name))
        names++;
    return *names;
}

/* Servers have many names for a stored query, and some take a name in any letter case. */
static bool has_only(json_t *object, const char *const names[])
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value)
        if (!is_among(key, names))
            return false;
    return !object || json_is_null(object) || json_is_object(object);
}

/* NULL unless it is a string with no NUL. */
static const char *plain_string(const json_t *value)
{
    const char *text = json_string_value(value);

    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

/* A server may run the query that it has stored under the hash, and ignore the text. */
static const char *check_extensions(json_t *extensions, const char *text)
{
    json_t *stored = json_object_get(extensions, "persistedQuery");

    if (!has_only(extensions, (const char *[]){"persistedQuery", "clientLibrary", NULL}))
        return "it has a GraphQL extension that the gateway does not know";
    if (stored && !(has_only(stored, (const char *[]){"version", "sha256Hash", NULL}) &&
                    text_is(plain_string(json_object_get(stored, "sha256Hash")) ?: "",
                            hash_bytes(text, strlen(text)).hex)))
        return "the hash of its persisted query is not that of its text";
    return NULL;
}

static const char *read_members(json_t *members, struct meaning *meaning)
{
    const char *text = plain_string(json_object_get(members, "query"));
    const json_t *name = json_object_get(members, "operationName");

    if (!text)
        return "it has no GraphQL text in `query`; a persisted query cannot be judged";
    if (!has_only(members,
                  (const char *[]){"query", "operationName", "variables", "extensions", NULL}))
        return "it has a member other than query, operationName, variables and extensions";
    if (name && !json_is_null(name) && !plain_string(name))
        return "its operationName is not text";
    return check_extensions(json_object_get(members, "extensions"), text)
               ?: graphql_document_read(text, plain_string(name) ?: "", meaning);
}

static const char *read_json(struct span body, struct meaning *meaning)
{
    json_auto_t *document = json_loadb(body.data, body.length, JSON_FLAGS, NULL);
    const char *error = NULL;

    if (!document)
        return "its body is not valid JSON, or repeats a key";
    if (!json_array_size(document))
        return read_members(document, meaning);
    if (json_array_size(document) > GRAPHQL_BATCH_MAX)
        return "it is a batch of more than 256 GraphQL requests";
    for (size_t i = 0; i < json_array_size(document) && !error; i++)
        error = read_members(json_array_get(document, i), meaning);
    return error;
}

static const char *read_text(struct span body, struct meaning *meaning)
{
    AUTO_FREE char *text = xstrndup(body.data, body.length);

    return strlen(text) == body.length ? graphql_document_read(text, "", meaning)
                                       : "its GraphQL contains a NUL character";
}

/* Some servers also split at a semicolon, and they differ on a bad escape. */
static bool is_plain_query(const char *query)
{
    for (const char *at = query; (at = strchr(at, '%')); at++)
        if (!isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]) ||
            text_after(at, "%00"))
            return false;
    return !strchr(query, ';');
}

/* The URL's parameters as a JSON body would have them, apart from an API key. NULL in any doubt. */
static json_t *url_members(const struct http *request)
{
    static const char *const keys[] = {"key", "api_key", "apikey", "token", "access_token", NULL};
    const char *mark = strchr(http_start(request), '?'), *query = mark ? mark + 1 : "";
    AUTO_QUERY_PAIRS struct query_pairs pairs = query_decode(query);
    json_auto_t *members = json_object();

    FOREACH (pair, &pairs) {
        const char *value = pair->value ?: "";

        if (!is_among(pair->name, keys) &&
            (json_object_get(members, pair->name) ||
             json_object_set_new(members, pair->name,
                                 text_is(pair->name, "extensions")
                                     ? json_loads(value, JSON_FLAGS, NULL)
                                     : json_string(value)) < 0))
            return NULL;
    }
    return is_plain_query(query) ? json_incref(members) : NULL;
}

static bool has_type(const struct http *request, const char *type)
{
    static const char *const endings[] = {"", ";charset=utf-8", "; charset=utf-8",
                                          "; charset=\"utf-8\""};
    const char *given;

    if (http_find(request, "Content-Type", &given) != 1 ||
        strncasecmp(given, type, strlen(type)) != 0)
        return false;
    for (size_t i = 0; i < COUNT(endings); i++)
        if (strcasecmp(given + strlen(type), endings[i]) == 0)
            return true;
    return false;
}

static const char *read_request(const struct http *request, struct span body,
                                struct meaning *meaning, bool *wants_more)
{
    json_auto_t *in_url = url_members(request);
    bool is_json = has_type(request, "application/json");
    const char *value;

    if (http_lists(request, "Upgrade", "websocket"))
        return "the GraphQL in a WebSocket cannot be judged";
    if (!in_url)
        return "its URL repeats a parameter, or has a semicolon or a bad escape";
    if (text_is(http_method(request), "GET"))
        return request->framing == BODY_CHUNKED || request->length ? "it is a GET with a body"
                                                                   : read_members(in_url, meaning);
    if (!text_is(http_method(request), "POST"))
        return "GraphQL is read only from a GET or a POST";
    if (json_object_size(in_url))
        return "it has parameters in its URL as well as a body";
    if (http_find(request, "Content-Encoding", &value))
        return "its GraphQL is compressed";
    if (!is_json && !has_type(request, "application/graphql"))
        return "its type is not application/json or application/graphql, in UTF-8";
    if (body.length > GRAPHQL_BYTES_MAX || request->length > GRAPHQL_BYTES_MAX)
        return "its GraphQL body is larger than 1 MiB";
    if ((*wants_more = !request->complete))
        return "its body did not arrive in time";
    return is_json ? read_json(body, meaning) : read_text(body, meaning);
}

bool graphql_read(const struct http *request, struct span body, struct meaning *meaning)
{
    bool wants_more = false;
    const char *error = read_request(request, body, meaning, &wants_more);

    if (error)
        meaning_fail(meaning, error);
    return !wants_more;
}
