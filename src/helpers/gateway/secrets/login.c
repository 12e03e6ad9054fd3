#include "helpers/gateway/secrets/login.h"

#include "helpers/gateway/secrets/form.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/net/token.h"
#include "lib/net/url.h"
#include "lib/net/url_path.h"
#include "lib/proto/gateway.h"
#include "state/login.h"

enum { ACCOUNTS_MAX = 8 };

static struct account accounts[ACCOUNTS_MAX];
static size_t account_count;

#define ACCOUNTS_FOREACH(item) \
    for (struct account * (item) = accounts; (item) < accounts + account_count; (item)++)
#define TOKENS_FOREACH(item, account)                         \
    for (struct brokered_secret * (item) = (account)->tokens; \
         (item) < (account)->tokens + (account)->token_count; (item)++)

/* A token may go back to the host that issued it too. */
static int read_hosts(const json_t *settings, const struct strv *token_urls, struct rules *hosts)
{
    STRV_FOREACH (text, token_urls) {
        struct url url;

        if (url_parse(text, &url) < 0)
            return -1;
        *rules_add(hosts) = (struct rule){xstrdup(url.endpoint.host), url.endpoint.port};
    }
    return rules_read(json_object_get(settings, "hosts"), hosts);
}

int login_add(const json_t *settings)
{
    struct account *account = &accounts[account_count];
    struct rules hosts = {0};
    const char *field;
    json_t *placeholder;

    if (account_count++ == ACCOUNTS_MAX)
        return fail("it has too many logins");
    *account =
        (struct account){xstrdup(json_word(settings, "name")), .fd = -1,
                         .known_ms = json_integer_value(json_object_get(settings, "started_ms"))};
    json_to_strv(json_object_get(settings, "token_urls"), &account->token_urls);
    if (read_hosts(settings, &account->token_urls, &hosts) < 0)
        return -1;
    json_object_foreach (json_object_get(settings, "placeholders"), field, placeholder) {
        struct brokered_secret *token = broker_add(&(struct brokered_secret){
            account->name, json_to_bytes(placeholder),
            .header = json_to_bytes(json_object_get(settings, "header")),
            .query = json_to_bytes(json_object_get(settings, "query")), .account = account,
            .issued_as = xstrdup(field), .hosts = hosts});

        account->tokens = account->tokens ?: token;
        account->token_count++;
    }
    return 0;
}

void login_keep(size_t number, int fd)
{
    accounts[number].fd = fd;
}

/* The box has a JWT's claims, so its signature alone would be enough. */
static void use_login(struct account *account, json_t *login)
{
    json_decref(account->login);
    account->login = json_incref(login);
    TOKENS_FOREACH (token, account) {
        const char *value = json_word(json_object_get(login, "tokens"), token->issued_as);
        json_auto_t *claims = token_claims(value);

        token->is_absent = !*value;
        if (*value && !(token->values.count && text_is(broker_value(token), value))) {
            if (claims && strlen(strrchr(value, '.')) > SECRET_BYTES_MIN)
                broker_set(token, strrchr(value, '.') + 1);
            broker_set(token, value);
        }
    }
}

/* A login under this name that another policy has made since the start is not this one. */
static void reload(struct account *account)
{
    json_auto_t *stored = NULL;

    account->is_damaged =
        login_file_read(account->fd, &stored) < 0 ||
        (stored && !strv_has(&account->token_urls, json_word(stored, "token_url")));
    if (stored == account->stored || json_equal(stored, account->stored))
        return;
    json_decref(account->stored);
    account->stored = json_incref(stored);
    use_login(account, account->is_damaged ? NULL : stored);
}

void login_reload(const struct endpoint *target)
{
    ACCOUNTS_FOREACH (account)
        if (account->fd >= 0 && broker_is_for(account->tokens, target))
            reload(account);
}

int64_t login_issued_ms(const struct account *account)
{
    return json_integer_value(json_object_get(account->login, "issued_ms"));
}

int login_store(struct account *account, json_t *taken, bool is_refresh)
{
    json_auto_t *login = taken;
    int64_t now = login_now_ms(), last = login_issued_ms(account);

    account->known_ms = now > last ? now : last + 1;
    json_object_update_new(login, json_pack("{si ss sI}", "version", LOGIN_FORMAT, "token_url",
                                            *account->token_urls.items, "issued_ms",
                                            (json_int_t)account->known_ms));
    if (is_refresh) {
        json_object_set(login, "client_id", json_object_get(account->login, "client_id"));
        json_object_update_missing(json_object_get(login, "tokens"),
                                   json_object_get(account->login, "tokens"));
    }
    use_login(account, login);
    return account->fd < 0 ? 0 : login_file_write(account->fd, login);
}

void login_note_refusal(secret_bits used)
{
    ACCOUNTS_FOREACH (account)
        TOKENS_FOREACH (token, account)
            if (used & broker_bit(token))
                account->known_ms = login_issued_ms(account);
}

/* Token URLs */

typedef bool path_test(const char *token_path, const char *path);

static struct account *find(const struct endpoint *target, const struct http *request,
                            path_test *test)
{
    ACCOUNTS_FOREACH (account)
        STRV_FOREACH (text, &account->token_urls) {
            struct url url;

            if (url_parse(text, &url) < 0 || url.endpoint.port != target->port ||
                !text_is(url.endpoint.host, target->host))
                continue;

            AUTO_FREE char *path = test ? http_path(request) : NULL;
            if (!test || test(url.rest, path))
                return account;
        }
    return NULL;
}

static bool is_same_path(const char *token_path, const char *path)
{
    return text_is(token_path, path);
}

/* Frameworks take /Token, /token/ and /token.json for /token, and resolve dot segments. */
static bool is_like_path(const char *token_path, const char *path)
{
    AUTO_FREE char *typed = xformat("%s.*", token_path);

    return !url_path_is_plain(path) || url_path_may_match(token_path, path) ||
           url_path_may_match(typed, path);
}

static bool is_revoking_path(const char *token_path __attribute__((unused)), const char *path)
{
    return url_path_is_plain(path) && (strstr(path, "/revoke") || strstr(path, "/revocation"));
}

struct account *login_revoked_at(struct outbound to)
{
    return login_at(to) ? NULL : find(to.target, to.request, is_revoking_path);
}

struct account *login_at(struct outbound to)
{
    return find(to.target, to.request, is_same_path);
}

struct account *login_issued_by(struct outbound to)
{
    return login_at(to) ?: find(to.target, to.request, is_like_path);
}

struct account *login_hosted_by(const struct endpoint *target)
{
    return find(target, NULL, NULL);
}

/* Requests */

/* A token goes back under the name that it came with, at that depth or at the top. */
static const char *find_value(struct outbound to, const json_t *members,
                              const struct brokered_secret *token, const char **name)
{
    const char *dot = strrchr(token->issued_as, '.');

    *name = dot && !token_member(members, token->issued_as) ? dot + 1 : token->issued_as;
    if (login_revoked_at(to))
        *name = "token"; /* as RFC 7009 has it */
    return json_string_value(token_member(members, *name)) ?: "";
}

static bool is_token_name(const struct account *account, const char *name)
{
    TOKENS_FOREACH (token, account) {
        const char *dot = strrchr(token->issued_as, '.');

        if (text_is(name, dot ? dot + 1 : token->issued_as))
            return true;
    }
    return false;
}

/* Given any other parameter, a server might ignore the refresh token and log someone else in. */
static bool only_refreshes(struct outbound to, const struct account *account, json_t *members,
                           struct span body)
{
    static const char *const harmless[] = {"client_id",    "scope",      "audience", "resource",
                                           "redirect_uri", "expires_in", NULL};
    static const char *const of_oauth[] = {"grant_type", "client_secret", "refresh_reason", NULL};
    bool is_oauth = text_is(json_word(members, "grant_type"), "refresh_token");
    const char *name, *basic;
    json_t *value;

    http_find(to.request, "Authorization", &basic);
    if ((body.length && !members) || strchr(http_start(to.request), '?') ||
        (!is_oauth && strncasecmp(basic, "Basic ", strlen("Basic ")) == 0))
        return false;
    json_object_foreach (members, name, value)
        if (!is_token_name(account, name) && !field_is_among(name, harmless) &&
            !(is_oauth && field_is_among(name, of_oauth)))
            return false;
    return true;
}

void login_check(struct outbound to, struct span body, struct finding *finding)
{
    const struct account *account = login_at(to) ?: login_revoked_at(to);

    if (finding->reason || !account || !to.request->complete)
        return;

    json_auto_t *members = form_members(form_type(to.request), body);
    bool has_token = false;
    TOKENS_FOREACH (token, account) {
        AUTO_BUFFER struct buffer filled = {0};
        const char *name, *value = find_value(to, members, token, &name);

        if (token_is_placeholder(token->placeholder, value) &&
            form_replace(form_type(to.request), body, name, value, "x", &filled))
            finding->used |= broker_bit(token);
        else if (memmem(body.data, body.length, token->placeholder, strlen(token->placeholder)))
            *finding = (struct finding){REASON_MISPLACED, account->name, "the body"};
        else if (!finding->reason && login_at(to) &&
                 form_has_other(form_type(to.request), body, name, ""))
            *finding = (struct finding){REASON_FOREIGN, NULL, token->issued_as};
        has_token |= !!(finding->used & broker_bit(token));
    }
    finding->refreshes =
        !finding->reason && has_token && login_at(to) && only_refreshes(to, account, members, body);
}

bool login_fill(struct outbound to, secret_bits used, struct buffer *body)
{
    const struct account *account = used ? login_at(to) ?: login_revoked_at(to) : NULL;

    if (!account)
        return true;

    json_auto_t *members = form_members(form_type(to.request), buffer_span(body));
    TOKENS_FOREACH (token, account) {
        const char *name, *value = find_value(to, members, token, &name);

        if (used & broker_bit(token) && token_is_placeholder(token->placeholder, value) &&
            !form_fill(form_type(to.request), body, name, value, broker_value(token)))
            return false;
    }
    return true;
}
