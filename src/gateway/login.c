#include "gateway/login.h"

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/form.h"
#include "gateway/jar.h"

static struct jar jar;

#define LOGINS_FOREACH(item, target) \
    BROKERED_FOREACH (item)          \
        if (!(item)->header && broker_belongs(item, target))

/* Fields */

/* "" unless a server can take the body for one thing only. */
static const char *type_of(const struct http *request)
{
    const char *type, *coding;

    return http_find(request, "Content-Type", &type) == 1 &&
                   !http_find(request, "Content-Encoding", &coding)
               ? type
               : "";
}

bool login_needs_body(struct outbound to)
{
    if (to.request->framing != BODY_SIZED || !to.request->length ||
        to.request->length > FORM_BYTES_MAX)
        return false;
    LOGINS_FOREACH (secret, to.target)
        if (secret->field)
            return true;
    return false;
}

static enum reason check_field(const struct brokered *secret, const char *type, struct span body,
                               uint64_t *used)
{
    AUTO_BUFFER struct buffer filled = {0};

    if (!memmem(body.data, body.length, secret->placeholder, strlen(secret->placeholder)))
        return form_has_other(type, body, secret->field, "") ? REASON_FOREIGN : REASON_NONE;
    *used |= broker_bit(secret);
    /* Not with the value, or the box could learn of that from what is refused. */
    return form_replace(type, body, secret->field, secret->placeholder, "x", &filled)
               ? REASON_NONE
               : REASON_MISPLACED;
}

/* Two secrets may share a field, for two accounts. */
static void check_fields(struct outbound to, struct span body, struct finding *finding)
{
    const struct brokered *foreign = NULL;
    uint64_t used = 0;

    LOGINS_FOREACH (secret, to.target) {
        enum reason reason =
            secret->field ? check_field(secret, type_of(to.request), body, &used) : REASON_NONE;

        if (reason == REASON_MISPLACED)
            *finding = (struct finding){reason, secret->name, "the body"};
        if (reason == REASON_FOREIGN)
            foreign = secret;
    }
    if (foreign && !used && !finding->reason)
        *finding = (struct finding){REASON_FOREIGN, NULL, foreign->field};
    finding->used |= used;
}

bool login_fill(struct outbound to, uint64_t used, struct buffer *body)
{
    LOGINS_FOREACH (secret, to.target) {
        AUTO_BUFFER struct buffer old = {0};

        if (!secret->field || !(used & broker_bit(secret)))
            continue;
        old = *body;
        *body = (struct buffer){0};
        if (!form_replace(type_of(to.request), buffer_span(&old), secret->field,
                          secret->placeholder, broker_value(secret), body))
            return false;
    }
    return true;
}

/* Cookies */

static bool is_called(const char *cookie, const char *name)
{
    const char *rest = text_after(cookie + strspn(cookie, " "), name);

    return rest && *rest == '=';
}

bool login_passes_cookie(const struct endpoint *target, const char *cookie)
{
    LOGINS_FOREACH (secret, target)
        STRV_FOREACH (name, &secret->pass_cookies)
            if (is_called(cookie, name))
                return true;
    return false;
}

static void list_kept(struct outbound to, struct strv *pairs)
{
    AUTO_FREE char *path = xstrndup(http_start(to.request), strcspn(http_start(to.request), "?"));

    if (to.secure)
        jar_list(&jar,
                 (struct cookie_place){to.target->host, path, broker_logins(to.target), time(NULL)},
                 pairs);
}

void login_check(struct outbound to, struct span body, struct finding *finding)
{
    AUTO_STRV struct strv kept = {0};

    if (finding->reason || !broker_logins(to.target))
        return;
    if (login_needs_body(to) && to.request->complete)
        check_fields(to, body, finding);
    LOGINS_FOREACH (secret, to.target)
        if (secret->cookie && to.secure)
            finding->used |= broker_bit(secret);
    list_kept(to, &kept);
    finding->has_session = kept.count;
}

/* A value that the site has set since takes the brokered one's place. */
static void add_brokered(const struct brokered *secret, struct strv *pairs)
{
    STRV_FOREACH (pair, pairs)
        if (is_called(pair, secret->cookie))
            return;
    strv_take(pairs, xformat("%s=%s", secret->cookie, broker_value(secret)));
}

/* Servers differ on quotes, commas and spaces, by which one cookie could swallow or add another. */
static void add_passed(struct outbound to, const char *header, struct strv *pairs)
{
    AUTO_STRV struct strv sent = {0};

    strv_split(&sent, header, ";");
    STRV_FOREACH (pair, &sent) {
        const char *bare = pair + strspn(pair, " ");

        if (login_passes_cookie(to.target, bare) && !strpbrk(bare, "\", \t\\"))
            strv_add(pairs, bare);
    }
}

void login_put_cookies(struct outbound to, struct buffer *out)
{
    AUTO_STRV struct strv pairs = {0};

    list_kept(to, &pairs);
    LOGINS_FOREACH (secret, to.target)
        if (secret->cookie && to.secure)
            add_brokered(secret, &pairs);
    FIELDS_FOREACH (field, to.request)
        if (field_is(field->name, "Cookie"))
            add_passed(to, field->value, &pairs);

    AUTO_FREE char *text = strv_join(&pairs, "; ");
    if (pairs.count)
        http_put_field(out, "Cookie", text);
}

static void cover_sessions(void)
{
    AUTO_STRV struct strv live = {0};

    for (const struct cookie *cookie = jar.items; cookie < jar.items + jar.count; cookie++)
        if (cookie_is_a_session(cookie))
            strv_add_once(&live, cookie->value);
    broker_cover(&live);
}

void login_hear(struct outbound to, const struct http *response)
{
    uint64_t secrets = to.secure ? broker_logins(to.target) : 0;

    FIELDS_FOREACH (field, response) {
        if (!secrets || !field_is(field->name, "Set-Cookie") ||
            login_passes_cookie(to.target, field->value))
            continue;

        AUTO_FREE char *path =
            xstrndup(http_start(to.request), strcspn(http_start(to.request), "?"));
        const struct cookie *fresh = jar_store(
            &jar, field->value, (struct cookie_place){to.target->host, path, secrets, time(NULL)});
        if (fresh && cookie_is_a_session(fresh))
            cover_sessions();
    }
}
