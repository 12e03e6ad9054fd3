#include "helpers/gateway/secrets/cookies.h"

#include "helpers/gateway/config.h"
#include "helpers/gateway/secrets/cookie_jar.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"

/* A cookie is shared among the hosts of the same secrets, and the listed sites of its domain. */
#define SITES ((secret_bits)1 << (BROKERED_MAX))

static struct cookie_jar jar;

#define HOSTED_FOREACH(item, target) \
    BROKERED_FOREACH (item)          \
        if (broker_is_for(item, target))

static bool is_site(const struct endpoint *target)
{
    return rules_find(&config.sites, target->host, target->port);
}

bool cookies_are_kept(const struct endpoint *target)
{
    return is_site(target) || broker_has_secret_for(target);
}

bool cookies_are_written(const struct endpoint *target)
{
    HOSTED_FOREACH (secret, target)
        if (secret->header && field_is(secret->header, "Cookie"))
            return false;
    return cookies_are_kept(target);
}

/* On such a host all cookies are kept, since one of them is sure to be the session. */
static bool has_password(const struct endpoint *target)
{
    HOSTED_FOREACH (secret, target)
        if (secret->field || secret->cookie)
            return true;
    return false;
}

static bool has_name(const char *pair, const char *name, size_t length)
{
    return strncmp(pair, name, length) == 0 && pair[length] == '=';
}

static bool is_among(const char *pair, const struct strv *others)
{
    STRV_FOREACH (other, others)
        if (has_name(pair, other, strcspn(other, "=")))
            return true;
    return false;
}

static bool is_passed(const struct endpoint *target, const char *pair)
{
    HOSTED_FOREACH (secret, target)
        if (is_among(pair, &secret->pass_cookies))
            return true;
    return is_among(pair, &config.pass_cookies);
}

/* `path` is the request's. */
static struct cookie_context context_of(struct outbound to, const char *path, secret_bits more)
{
    HOSTED_FOREACH (secret, to.target)
        more |= broker_bit(secret);
    return (struct cookie_context){to.target->host, path, more, time(NULL), to.secure};
}

static void list_kept(struct outbound to, struct strv *pairs)
{
    AUTO_FREE char *path = jar.count ? http_path(to.request) : NULL;

    if (path)
        cookie_jar_list(&jar, context_of(to, path, is_site(to.target) ? SITES : 0), pairs);
}

static void list_box_cookies(const struct http *request, struct strv *pairs)
{
    AUTO_STRV struct strv parts = {0};

    FIELDS_FOREACH (field, request)
        if (field_is(field->name, "Cookie"))
            strv_split(&parts, field->value, ";");
    STRV_FOREACH (part, &parts)
        if (part[strspn(part, " ")])
            strv_add(pairs, part + strspn(part, " "));
}

/* Servers differ on quotes, commas and spaces, by which one cookie could swallow or add another. */
static bool may_send(const struct endpoint *target, const char *pair)
{
    if (!broker_has_secret_for(target))
        return true;
    return !strpbrk(pair, "\", \t\\") &&
           (is_passed(target, pair) || (!has_password(target) && cookie_is_ordinary(pair)));
}

void cookies_check(struct outbound to, struct finding *finding)
{
    AUTO_STRV struct strv kept = {0}, from_box = {0};

    if (finding->reason || !cookies_are_written(to.target))
        return;
    /* A browser sends whatever its scripts have set, so there such a cookie is only left out. */
    if (!is_site(to.target) && !has_password(to.target))
        list_box_cookies(to.request, &from_box);
    STRV_FOREACH (pair, &from_box)
        if (!may_send(to.target, pair))
            *finding = (struct finding){REASON_FOREIGN, NULL, "Cookie"};
    list_kept(to, &kept);
    finding->has_session |=
        kept.count && broker_next(NULL); /* it may have come by single sign-on */
    /* A session that was opened with a key counts as a use of that key. */
    HOSTED_FOREACH (secret, to.target)
        if (to.secure && !finding->reason &&
            (secret->cookie || (kept.count && !secret->field && secret->max_requests)))
            finding->used |= broker_bit(secret);
}

void cookies_add_field(struct outbound to, struct http *head)
{
    AUTO_STRV struct strv pairs = {0}, from_box = {0}, passed = {0};

    list_kept(to, &pairs);
    HOSTED_FOREACH (secret, to.target) {
        AUTO_FREE char *pair = secret->cookie && to.secure
                                   ? xformat("%s=%s", secret->cookie, broker_value(secret))
                                   : NULL;

        if (pair && !is_among(pair, &pairs)) /* a value that the site has set since wins */
            strv_add(&pairs, pair);
    }
    list_box_cookies(to.request, &from_box);
    STRV_FOREACH (pair, &from_box)
        if (may_send(to.target, pair) && !is_among(pair, &pairs))
            strv_add(&passed, pair);
    STRV_FOREACH (pair, &passed)
        strv_add(&pairs, pair);

    AUTO_FREE char *text = strv_join(&pairs, "; ");
    if (pairs.count)
        http_add_field(head, "Cookie", text);
}

static void scrub_sessions(void)
{
    AUTO_STRV struct strv live = {0};

    for (const struct cookie *cookie = jar.items; cookie < jar.items + jar.count; cookie++)
        if (cookie_is_a_session(cookie))
            strv_add_once(&live, cookie->value);
    broker_scrub_sessions(&live);
}

bool cookies_keep(struct outbound to, const char *header)
{
    if (!cookies_are_kept(to.target) || is_passed(to.target, header))
        return false;
    if (!has_password(to.target) && cookie_is_ordinary(header) &&
        !cookie_jar_has(&jar, header, to.target->host))
        return false;

    AUTO_FREE char *path = http_path(to.request);
    const struct cookie *fresh = cookie_jar_store(&jar, header, context_of(to, path, SITES));
    if (fresh && cookie_is_a_session(fresh))
        scrub_sessions();
    return true;
}
