#include "helpers/gateway/secrets/token_request.h"

#include "helpers/gateway/config.h"
#include "helpers/gateway/requests/response.h"
#include "helpers/gateway/secrets/form.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/net/token.h"
#include "lib/proto/gateway.h"
#include "state/login.h"

#include <ctype.h>

enum { TOKEN_LIKE_BYTES = 16, DEPTH_MAX = 4 };

/* With any other grant type, a server would ignore the user's secret and log someone else in. */
static bool is_users_own(const json_t *members, struct span body, bool has_password)
{
    const char *grant = json_word(members, "grant_type");

    if (has_password)
        return !*grant || text_is(grant, "password");
    return !body.length || (members && !json_object_size(members)) ||
           text_is(grant, "client_credentials");
}

void token_request_begin(struct token_request *token_request, struct outbound to, struct span body,
                         const struct finding *finding)
{
    const char *method = http_method(to.request);
    bool has_password = false;

    if (text_is(method, "HEAD") || text_is(method, "OPTIONS") || token_request->may_hold_tokens)
        return;
    BROKERED_FOREACH (secret)
        has_password |= finding->used & broker_bit(secret) && secret->field;
    token_request->is_token_url = (token_request->account = login_issued_by(to));
    if (!token_request->account && has_password)
        token_request->account = login_hosted_by(to.target);
    token_request->may_hold_tokens = token_request->account || has_password;
    token_request->is_refresh = finding->refreshes;
    if (!token_request->account)
        return;

    json_auto_t *members = form_members(form_type(to.request), body);
    token_request->is_users_own = finding->used && !strchr(http_start(to.request), '?') &&
                                  is_users_own(members, body, has_password);
    token_request->asked_ms = login_now_ms();
    token_request->known_ms = token_request->account->known_ms;
    token_request->client_id = json_sprintf("%.128s", json_word(members, "client_id"));
}

static void unlock_refresh(struct token_request *token_request)
{
    if (!token_request->holds_lock)
        return;
    token_request->holds_lock = token_request->account->is_refreshing = false;
    if (token_request->account->fd >= 0)
        login_file_unlock_refresh(token_request->account->fd);
}

void token_request_free(struct token_request *token_request)
{
    unlock_refresh(token_request);
    buffer_free(&token_request->body);
    json_decref(token_request->login);
    free(token_request->unclaimed);
    json_decref(token_request->client_id);
    *token_request = (struct token_request){0};
}

static void set_body(struct token_request *token_request, const json_t *document, bool is_form)
{
    AUTO_FREE char *text =
        is_form ? form_encode(document) : allocated(json_dumps(document, JSON_COMPACT));

    buffer_free(&token_request->body);
    buffer_add_text(&token_request->body, text);
}

static bool is_form(const json_t *login)
{
    return json_is_true(json_object_get(login, "is_form"));
}

const char *token_request_type(const struct token_request *token_request)
{
    return is_form(token_request->account->login) ? FORM_ENCODED : FORM_JSON;
}

/*
 * Stored tokens are shared only if this box has not had them, so they are not those it is
 * replacing.
 */
enum refresh_step token_request_try_refresh(struct token_request *token_request)
{
    struct account *account = token_request->account;
    int64_t end = login_end_ms(account->login), left = (end - login_now_ms()) / 1000;

    if (login_issued_ms(account) > token_request->known_ms && (!end || left > 0)) {
        json_auto_t *document = json_copy(json_object_get(account->login, "reply"));

        if (end && json_is_string(json_object_get(document, "expires_in")))
            json_object_set_new(document, "expires_in", json_sprintf("%jd", (intmax_t)left));
        else if (end)
            json_object_set_new(document, "expires_in", json_integer(left));
        set_body(token_request, document, is_form(account->login));
        account->known_ms = login_issued_ms(account);
        unlock_refresh(token_request);
        return REFRESH_ANSWERED;
    }
    token_request->replaces_ms = login_issued_ms(account);
    if (token_request->holds_lock)
        return REFRESH_SEND;
    /* Once it has the lock, it must read the store again. */
    if (!account->is_refreshing && (account->fd < 0 || login_file_try_lock_refresh(account->fd)))
        token_request->holds_lock = account->is_refreshing = true;
    return REFRESH_WAIT;
}

/* Responses */

bool token_request_reads(const struct token_request *token_request, const struct http *request,
                         const struct http *response)
{
    const char *type;

    http_find(response, "Content-Type", &type);
    if (!token_request->is_token_url)
        return strcasestr(type, "json");
    return !text_is(http_method(request), "GET") || !strcasestr(type, "text/html");
}

/* The name of a member that looks like a token, as a new string; or NULL. */
static char *find_token_like(json_t *object, int depth)
{
    const char *name;
    json_t *value;

    json_object_foreach (object, name, value) {
        size_t length = strlen(name);
        AUTO_FREE char *inner = depth < DEPTH_MAX ? find_token_like(value, depth + 1) : NULL;

        if (inner)
            return xformat("%s.%s", name, inner);
        if (json_string_length(value) >= TOKEN_LIKE_BYTES && !strcasestr(name, "srf") &&
            ((length >= 5 && strcasecmp(name + length - 5, "token") == 0) ||
             strcasestr(name, "jwt")))
            return xstrdup(name);
    }
    return NULL;
}

static bool is_usable(const json_t *member)
{
    const char *value = json_string_value(member);
    size_t length = json_string_length(member);

    for (size_t i = 0; i < length; i++)
        if (!isprint((unsigned char)value[i]))
            return false;
    return length >= SECRET_BYTES_MIN && length <= SECRET_BYTES_MAX;
}

/* The box could not use such a token anyway: this host takes no credential but the policy's. */
static void scrub_unclaimed_tokens(struct token_request *token_request, json_t *object, int depth)
{
    static const char *const names[] = {
        "token",        "jwt",           "accessToken", "access_token",
        "refreshToken", "refresh_token", "idToken",     "id_token",
        "authToken",    "auth_token",    NULL};
    const char *name;
    json_t *value;

    json_object_foreach (object, name, value) {
        if (depth < DEPTH_MAX)
            scrub_unclaimed_tokens(token_request, value, depth + 1);
        if (!field_is_among(name, names) || json_string_length(value) < TOKEN_LIKE_BYTES ||
            !is_usable(value))
            continue;
        scrub_add_secret(json_string_value(value));
        token_request->unclaimed = token_request->unclaimed ?: xstrdup(name);
    }
}

static int swap_tokens(const struct account *account, json_t *document, json_t *tokens)
{
    for (size_t i = 0; i < account->token_count; i++) {
        const struct brokered_secret *token = &account->tokens[i];
        json_t *member = token_member(document, token->issued_as);

        if (!member || json_is_null(member) ||
            (json_is_string(member) && !json_string_length(member)))
            continue;
        if (!is_usable(member))
            return fail("its %s is not text of %d to %d printable characters", token->issued_as,
                        SECRET_BYTES_MIN, SECRET_BYTES_MAX);

        AUTO_FREE char *placeholder =
            token_placeholder(token->placeholder, json_string_value(member));
        json_object_set_new(tokens, token->issued_as, json_copy(member));
        json_string_set(member, placeholder);
    }
    return 0;
}

int token_request_take_tokens(struct token_request *token_request, const struct http *response)
{
    bool succeeded = response->status < HTTP_STATUS_MULTIPLE_CHOICES;
    const char *type;

    if (response_decode(response, &token_request->body, TOKEN_RESPONSE_MAX) < 0)
        return -1;
    http_find(response, "Content-Type", &type);

    struct span body = buffer_span(&token_request->body);
    json_auto_t *json = json_loadb(body.data, body.length, JSON_REJECT_DUPLICATES, NULL);
    json_auto_t *document = json_is_object(json) ? json_incref(json) : form_members(type, body);
    json_auto_t *tokens = json_object();
    if (!document && body.length && succeeded && token_request->is_token_url)
        return fail(
            "it is neither a JSON object nor a form, so tokens cannot be extracted from it");
    if (!token_request->account) {
        scrub_unclaimed_tokens(token_request, document, 0);
        return 0;
    }
    if (swap_tokens(token_request->account, document, tokens) < 0)
        return -1;
    if (json_object_size(tokens)) {
        token_request->login = json_pack("{sO sO sb sO*}", "tokens", tokens, "reply", document,
                                         "is_form", !json, "client_id", token_request->client_id);
        set_body(token_request, document, !json);
        return 0;
    }

    AUTO_FREE char *other = succeeded ? find_token_like(document, 0) : NULL;
    AUTO_FREE char *shown = other ? text_escape(other) : NULL;
    return other ? fail("its %.64s looks like a token; add that to the login's `fields`", shown)
                 : 0;
}

/* Deciding */

static bool has_key(const struct account *account)
{
    BROKERED_FOREACH (secret)
        FOREACH (host, &account->tokens->hosts)
            if (secret->account != account && !secret->is_absent && !secret->field &&
                !secret->cookie && rules_find(&secret->hosts, host->host, (unsigned)host->port))
                return true;
    return false;
}

/*
 * The user's own login looks just like one to an attacker's account, which the box could upload to.
 */
static const char *reason_to_ask(const struct token_request *token_request)
{
    const struct account *account = token_request->account;

    if (token_request->is_refresh)
        return NULL;
    if (account->fd >= 0 && (account->login || account->is_damaged))
        return "it would replace the kept login, in every workspace";
    if (account->fd >= 0 && config.run->has_read_untrusted)
        return "it would be kept for every workspace, and the box has read untrusted content";
    if (!token_request->is_users_own && has_key(account))
        return "the box has a key for that host already, and would get a second account there";
    return NULL;
}

static char *name_account(json_t *tokens)
{
    const char *field;
    json_t *token;

    json_object_foreach (tokens, field, token) {
        json_auto_t *claims = token_claims(json_string_value(token));

        if (*json_word(claims, "email"))
            return xformat("the new login belongs to %.200s", json_word(claims, "email"));
    }
    return xstrdup("approve only if you have just logged in there yourself");
}

json_t *token_request_question(const struct token_request *token_request, struct outbound to)
{
    const char *reason = token_request->login ? reason_to_ask(token_request) : NULL;

    if (!reason)
        return NULL;

    AUTO_FREE char *path = http_path(to.request);
    AUTO_FREE char *whose = name_account(json_object_get(token_request->login, "tokens"));
    return json_pack("{ss ss si ss so ss s[so]}", "cause", "login", "host", to.target->host, "port",
                     to.target->port, "method", http_method(to.request), "path", json_bytes(path),
                     "login", token_request->account->name, "details", reason, json_bytes(whose));
}

/*
 * The stored response goes to other boxes and into their files, so it must hold no copy of a token.
 */
static void scrub_strings(json_t *value)
{
    const char *name;
    json_t *inner;
    size_t i;

    json_object_foreach (value, name, inner)
        scrub_strings(inner);
    json_array_foreach (value, i, inner)
        scrub_strings(inner);
    if (!json_is_string(value))
        return;

    AUTO_FREE char *text = xstrdup(json_string_value(value));
    if (scrub((struct span){text, strlen(text)}))
        json_string_set(value, text);
}

int token_request_accept(struct token_request *token_request, const struct endpoint *target)
{
    struct account *account = token_request->account;
    const char *field;
    json_t *token;
    int result = 0;

    json_object_foreach (json_object_get(token_request->login, "tokens"), field, token)
        scrub_add_secret(json_string_value(token));
    scrub_strings(json_object_get(token_request->login, "reply"));
    login_reload(target);
    /* A login that was forgotten or replaced meanwhile must not come back. */
    if (!token_request->is_refresh || token_request->replaces_ms == login_issued_ms(account))
        result = login_store(account, take(&token_request->login), token_request->is_refresh);
    unlock_refresh(token_request);
    return result;
}
