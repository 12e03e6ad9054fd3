#include "helpers/gateway/secrets/cookie_jar.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/host.h"

#include <sys/param.h>

enum { SESSION_BYTES_LEAST = 16, FLAG_BYTES_MAX = 5, AGE_MAX_S = 400 * 24 * 60 * 60 };

static void cookie_free(struct cookie *cookie)
{
    free(cookie->name);
    free(cookie->value);
    free(cookie->domain);
    free(cookie->path);
}

static char *trimmed(char *text)
{
    char *end = strchr(text += strspn(text, " \t"), '\0');

    while (end > text && strchr(" \t", end[-1]))
        *--end = '\0';
    return text;
}

static bool is_within(const char *host, const char *domain)
{
    size_t length = strlen(domain), more = strlen(host) - length;

    return strlen(host) >= length && strcasecmp(host + more, domain) == 0 &&
           (!more || (host[more - 1] == '.' && !host_is_address(host)));
}

/* Returns 0 for an unreadable date, and so 1 for any date up to the epoch. */
static time_t read_date(const char *text)
{
    static const char *const spellings[] = {"%a, %d %b %Y %T", "%a, %d-%b-%y %T",
                                            "%a, %d-%b-%Y %T"};

    for (size_t i = 0; i < COUNT(spellings); i++) {
        struct tm parts = {0};

        if (strptime(text, spellings[i], &parts))
            return MAX(timegm(&parts), 1);
    }
    return 0;
}

static void read_attributes(char *rest, time_t now, struct cookie *cookie)
{
    bool has_age = false;

    while (rest) {
        char *value = strsep(&rest, ";"), *name = trimmed(strsep(&value, "=")), *end;
        long age = strtol(value = trimmed(value ?: strchr(name, '\0')), &end, 10);

        if (strcasecmp(name, "Domain") == 0 && *value) {
            free(cookie->domain);
            cookie->domain = xstrdup(value + (*value == '.'));
            cookie->is_host_only = false;
        } else if (strcasecmp(name, "Path") == 0 && *value == '/') {
            free(cookie->path);
            cookie->path = xstrdup(value);
        } else if (strcasecmp(name, "Max-Age") == 0 && *value && !*end) {
            cookie->ends = age > 0 ? now + MIN(age, AGE_MAX_S) : 1;
            has_age = true;
        } else if (strcasecmp(name, "Expires") == 0 && !has_age) {
            cookie->ends = read_date(value);
        }
        cookie->is_http_only |= strcasecmp(name, "HttpOnly") == 0;
    }
}

static bool parse(const char *header, struct cookie_context context, struct cookie *cookie)
{
    AUTO_FREE char *copy = xstrdup(header);
    char *rest = copy, *value = strsep(&rest, ";"), *name = trimmed(strsep(&value, "="));
    const char *last_slash = strrchr(context.path, '/') ?: context.path;

    if (!value || !*name || strlen(name) + strlen(value) > COOKIE_BYTES_MAX)
        return false;
    *cookie = (struct cookie){
        xstrdup(name),
        xstrdup(trimmed(value)),
        xstrdup(context.host),
        last_slash == context.path ? xstrdup("/")
                                   : xstrndup(context.path, (size_t)(last_slash - context.path)),
        true,
        .is_secure = context.is_secure,
        .groups = context.groups,
    };
    read_attributes(rest, context.now, cookie);
    return is_within(context.host, cookie->domain);
}

static bool has_ended(const struct cookie *cookie, time_t now)
{
    return cookie->ends && cookie->ends <= now;
}

static bool replaces(const struct cookie *new, const struct cookie *old)
{
    return text_is(new->name, old->name) && strcasecmp(new->domain, old->domain) == 0 &&
           text_is(new->path, old->path) &&
           new->groups & old->groups &&new->is_secure == old->is_secure;
}

const struct cookie *cookie_jar_store(struct cookie_jar *jar, const char *header,
                                      struct cookie_context context)
{
    SCOPED(cookie_free) struct cookie cookie = {0};
    bool is_new = true;
    size_t at = 0;

    if (!parse(header, context, &cookie))
        return NULL;
    for (size_t i = jar->count; i-- > 0;) {
        struct cookie *old = &jar->items[i];

        if (!replaces(&cookie, old) && !has_ended(old, context.now))
            continue;
        is_new &= !text_is(old->value, cookie.value);
        cookie_free(old);
        memmove(old, old + 1, (--jar->count - i) * sizeof *old);
    }
    if (has_ended(&cookie, context.now) || jar->count == COOKIES_MAX)
        return NULL;
    while (at < jar->count && strlen(jar->items[at].path) >= strlen(cookie.path))
        at++;
    memmove(&jar->items[at + 1], &jar->items[at], (jar->count++ - at) * sizeof cookie);
    jar->items[at] = cookie;
    cookie = (struct cookie){0};
    return is_new ? &jar->items[at] : NULL;
}

void cookie_jar_list(const struct cookie_jar *jar, struct cookie_context context,
                     struct strv *pairs)
{
    for (const struct cookie *cookie = jar->items; cookie < jar->items + jar->count; cookie++) {
        const char *rest = text_after(context.path, cookie->path);

        if (cookie->groups & context.groups && cookie->is_secure == context.is_secure &&
            !has_ended(cookie, context.now) && rest &&
            (!*rest || *rest == '/' || rest[-1] == '/') &&
            (cookie->is_host_only ? text_is(context.host, cookie->domain)
                                  : is_within(context.host, cookie->domain)))
            strv_take(pairs, xformat("%s=%s", cookie->name, cookie->value));
    }
}

bool cookie_jar_has(const struct cookie_jar *jar, const char *header, const char *host)
{
    for (const struct cookie *cookie = jar->items; cookie < jar->items + jar->count; cookie++)
        if (text_after(text_after(header, cookie->name) ?: "", "=") &&
            is_within(host, cookie->domain))
            return true;
    return false;
}

static bool is_named_like_session(const char *name)
{
    static const char *const signs[] = {"sess", "sid", "auth", "token", "jwt", "login", "remember"};

    for (size_t i = 0; i < COUNT(signs); i++)
        if (strcasestr(name, signs[i]))
            return true;
    return false;
}

/* A CSRF token must be visible to the page, and is not a login. */
static bool is_csrf_token(const char *name)
{
    return strcasestr(name, "srf");
}

bool cookie_is_ordinary(const char *header)
{
    SCOPED(cookie_free) struct cookie cookie = {0};

    parse(header, (struct cookie_context){"", ""}, &cookie);
    if (!cookie.name)
        return false;

    size_t most = is_named_like_session(cookie.name) ? FLAG_BYTES_MAX : SESSION_BYTES_LEAST - 1;
    return is_csrf_token(cookie.name) || (!cookie.is_http_only && strlen(cookie.value) <= most);
}

bool cookie_is_a_session(const struct cookie *cookie)
{
    return (cookie->is_http_only || is_named_like_session(cookie->name)) &&
           strlen(cookie->value) >= SESSION_BYTES_LEAST && !is_csrf_token(cookie->name);
}

void cookie_jar_free(struct cookie_jar *jar)
{
    while (jar->count)
        cookie_free(&jar->items[--jar->count]);
}
