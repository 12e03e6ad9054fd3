#include "helpers/gateway/meaning/other_paths.h"

#include "helpers/gateway/meaning/delete_list.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/query.h"
#include "lib/net/host.h"
#include "lib/net/url_path.h"

#define BUCKET_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static const char *const source_names[] = {"X-Amz-Copy-Source", "X-Goog-Copy-Source", NULL};

static void add(struct other_paths *paths, struct other_path path)
{
    paths->items = xgrow(paths->items, paths->count, sizeof *paths->items);
    paths->items[paths->count++] = path;
}

/* No rule with `paths` lets this pass. A query may hold a credential, and is left out. */
static char *unclear(const char *text)
{
    return xformat("(unclear) %.*s", (int)strcspn(text, "?"), text);
}

/* WebDAV */

static char *destination_path(const char *host, const char *value)
{
    const char *path = text_after(value, "https://") ?: text_after(value, "http://");
    AUTO_FREE char *authority = path ? xstrndup(path, strcspn(path, "/")) : NULL;
    struct endpoint named;

    if (authority && (endpoint_parse(authority, &named) < 0 || !text_is(named.host, host)))
        return unclear(value);
    path = authority ? path + strlen(authority) : value;
    return *path != '/' || path[1] == '/' || path[1] == '\\' || strpbrk(path, "?#") ? unclear(value)
                                                                                    : xstrdup(path);
}

static void read_destination(const char *host, const struct http *request,
                             const struct meaning *meaning, struct other_paths *paths)
{
    static const char *const verbs[][4] = {{"MOVE", "GET", "DELETE"}, {"COPY", "GET"}};
    static const char *const writes[] = {"PUT", NULL};
    const char *value;

    for (size_t i = 0; i < COUNT(verbs); i++) {
        const char *method = *verbs[i];

        if (!text_is(http_method(request), method) && !strv_has(&meaning->methods, method))
            continue;

        size_t count = http_find(request, "Destination", &value);
        if (!count)
            return;
        add(paths, (struct other_path){"destination", method, NULL,
                                       count > 1 ? unclear(value) : destination_path(host, value),
                                       writes});
        add(paths, (struct other_path){NULL, method, NULL, http_path(request), verbs[i] + 1});
    }
}

/* What a pattern matches at any depth, it still matches after a folder above that has moved. */
static bool may_match_inside(const char *pattern, const char *folder)
{
    for (const char *slash = pattern; (slash = strchr(slash, '/')); slash++) {
        AUTO_FREE char *start = xstrndup(pattern, (size_t)(slash - pattern));

        if (!text_is(start, "/**") && url_path_may_match(start, folder))
            return true;
    }
    return false;
}

const struct rule *other_path_denied_inside(const struct other_path *folder,
                                            const struct rules *deny, const struct endpoint *target)
{
    FOREACH (rule, deny) {
        bool has_method = !rule->methods.count || strv_has(&rule->methods, folder->method);

        for (const char *const *method = folder->effects; *method; method++)
            has_method |= strv_has(&rule->methods, *method);
        if (!has_method || rule_has_operations(rule) ||
            !rule_covers_to_deny(rule, target->host, target->port))
            continue;
        STRV_FOREACH (pattern, &rule->paths)
            if (may_match_inside(pattern, folder->path))
                return rule;
    }
    return NULL;
}

const struct rule *other_path_deletion_denied(struct attempt attempt, const struct rules *deny,
                                              const struct endpoint *target)
{
    struct other_path folder = {NULL, "DELETE", NULL, (char *)attempt.path,
                                (const char *const[]){NULL}};

    return text_is(attempt.method, "DELETE") || strv_has(&attempt.meaning->methods, "DELETE")
               ? other_path_denied_inside(&folder, deny, target)
               : NULL;
}

/* S3 */

/* If the name of `host` starts with a bucket's, the rest from the dot on; else NULL. */
static const char *after_bucket(const char *host)
{
    const char *found = NULL;

    for (const char *dot = host; (dot = strchr(dot, '.')); dot++)
        if (text_after(dot, ".s3.") || text_after(dot, ".s3-") ||
            text_is(dot, ".storage.googleapis.com"))
            found = dot;
    return found;
}

static void add_source(struct other_paths *paths, const char *host, char *path)
{
    add(paths, (struct other_path){"source", "GET", host ? xstrdup(host) : NULL, path});
}

/* `value` is [/]BUCKET/KEY[?versionId=ID], with escapes. */
static void read_source(const char *host, const char *value, struct other_paths *paths)
{
    const char *version = value + strcspn(value, "?#"), *service = after_bucket(host);
    AUTO_FREE char *raw = xstrndup(value, (size_t)(version - value)), *decoded = url_decode(raw);
    AUTO_FREE char *id = url_decode(version);
    const char *bucket = decoded + (*decoded == '/'), *key = bucket + strspn(bucket, BUCKET_BYTES);
    AUTO_FREE char *name = xformat("%.*s%s", (int)(key - bucket), bucket, service ?: "."),
                   *path = url_encode(key, "/");
    struct endpoint other;

    if (key == bucket || *key != '/' || (*id && !text_after(id, "?versionId=")) ||
        strstr(id, "/.") || (service && host_parse(name, &other) < 0)) {
        add_source(paths, NULL, unclear(value));
        if (service)
            paths->error = "the bucket of its copy source is unclear";
    } else if (service)
        add_source(paths, text_is(other.host, host) ? NULL : other.host, take(&path));
    else {
        add_source(paths, NULL, xformat("/%.*s%s", (int)(key - bucket), bucket, path));
        if (text_after(host, name)) /* this server too may take the bucket from its name */
            add_source(paths, NULL, take(&path));
    }
}

static bool is_signed(const struct http *request)
{
    const char *value;

    http_find(request, "Authorization", &value);
    return text_after(value, "AWS") || strcasestr(http_start(request), "x-amz-");
}

static bool read_deletions(const char *host, const struct http *request, struct span body,
                           struct other_paths *paths)
{
    AUTO_FREE char *path = http_path(request);
    AUTO_STRV struct strv keys = {0};
    char *end = path[1] && !after_bucket(host) ? strchrnul(path + 1, '/') : path;
    bool is_bucket = !*end || !end[1];
    bool fits = body.length <= DELETE_BYTES_MAX && request->length <= DELETE_BYTES_MAX;

    if (!is_bucket && !is_signed(request) && !after_bucket(host))
        return true; /* another kind of server */
    if (is_bucket && fits && !request->complete)
        return false;
    if (!is_bucket || !fits || !delete_list_read(body, &keys) || keys.count > DELETE_KEYS_MAX) {
        add(paths, (struct other_path){"deletion", "DELETE", NULL, unclear(path)});
        return true;
    }
    *end = '\0';
    STRV_FOREACH (key, &keys) {
        AUTO_FREE char *encoded = url_encode(key, "/");

        add(paths,
            (struct other_path){"deletion", "DELETE", NULL, xformat("%s/%s", path, encoded)});
    }
    return true;
}

/* A presigned URL has its headers in the query. Returns whether it names DeleteObjects. */
static bool read_query(const char *host, const char *query, struct other_paths *paths)
{
    AUTO_QUERY_PAIRS struct query_pairs pairs = query_split(query, "&;");
    bool deletes = false;

    FOREACH (pair, &pairs) {
        query_pair_decode(pair);
        deletes |= field_is(pair->name, "delete");
        if (field_is_among(pair->name, source_names) && strchr(query, ';'))
            paths->error = "its query has a copy source and a semicolon";
        else if (field_is_among(pair->name, source_names))
            read_source(host, pair->value ?: "", paths);
    }
    return deletes;
}

/* All of them */

bool other_paths_read(const char *host, const struct http *request, const struct meaning *meaning,
                      struct span body, struct other_paths *paths)
{
    const char *query = strchr(http_start(request), '?');

    other_paths_free(paths);
    if (*http_start(request) != '/' ||
        (method_reads(http_method(request)) && !meaning->methods.count))
        return true;
    read_destination(host, request, meaning, paths);
    FIELDS_FOREACH (field, request)
        if (field_is_among(field->name, source_names))
            read_source(host, field->value, paths);
    return !query || !read_query(host, query + 1, paths) ||
           !text_is(http_method(request), "POST") || read_deletions(host, request, body, paths);
}

char *other_paths_text(const struct other_paths *paths, const struct meaning *meaning)
{
    AUTO_FREE char *first = meaning_text(meaning);
    AUTO_STRV struct strv parts = {0};

    if (!paths->count)
        return take(&first);
    if (first)
        strv_add(&parts, first);
    FOREACH (other, paths)
        if (other->role)
            strv_take(&parts, xformat("%s %s%s", other->role, other->host ?: "", other->path));
    return meaning_join(&parts);
}

void other_paths_free(struct other_paths *paths)
{
    FOREACH (other, paths) {
        free(other->host);
        free(other->path);
    }
    free(paths->items);
    *paths = (struct other_paths){0};
}
