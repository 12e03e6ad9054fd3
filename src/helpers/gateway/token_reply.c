#include "helpers/gateway/token_reply.h"

#include "helpers/gateway/config.h"
#include "helpers/gateway/form.h"
#include "helpers/gateway/reply.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/net/token.h"
#include "lib/proto/gateway.h"
#include "state/login.h"

#include <ctype.h>

enum { TOKEN_LIKE_BYTES = 16, DEPTH_MAX = 4 };

/* Beside any other grant, a server would pass over the user's secret and log a stranger in. */
static bool is_users(const json_t *members, struct span body, bool has_password)
{
    const char *grant = json_word(members, "grant_type");

    if (has_password)
        return !*grant || text_is(grant, "password");
    return !body.length || (members && !json_object_size(members)) ||
           text_is(grant, "client_credentials");
}

void issue_begin(struct issue *issue, struct outbound to, struct span body,
                 const struct finding *finding)
{
    uint8_t method = to.request->parser.method;
    bool has_password = false;

    if (method == HTTP_HEAD || method == HTTP_OPTIONS || issue->is_read)
        return;
    BROKERED_FOREACH (secret)
        has_password |= finding->used & broker_bit(secret) && secret->field;
    issue->is_certain = (issue->account = login_issued_by(to));
    if (!issue->account && has_password)
        issue->account = login_hosted_by(to.target);
    issue->is_read = issue->account || has_password;
    issue->is_refresh = finding->refreshes;
    if (!issue->account)
        return;

    json_auto_t *members = form_members(form_type(to.request), body);
    issue->is_users = finding->used && !strchr(http_start(to.request), '?') &&
                      is_users(members, body, has_password);
    issue->asked_ms = login_now_ms();
    issue->known_ms = issue->account->known_ms;
    issue->client_id = json_sprintf("%.128s", json_word(members, "client_id"));
}

static void end_turn(struct issue *issue)
{
    if (!issue->has_turn)
        return;
    issue->has_turn = issue->account->is_refreshing = false;
    if (issue->account->fd >= 0)
        login_file_release(issue->account->fd);
}

void issue_free(struct issue *issue)
{
    end_turn(issue);
    buffer_free(&issue->body);
    json_decref(issue->login);
    free(issue->stray);
    json_decref(issue->client_id);
    *issue = (struct issue){0};
}

static void set_body(struct issue *issue, const json_t *reply, bool is_form)
{
    AUTO_FREE char *text =
        is_form ? form_encode(reply) : allocated(json_dumps(reply, JSON_COMPACT));

    buffer_free(&issue->body);
    buffer_add_text(&issue->body, text);
}

static bool is_form(const json_t *login)
{
    return json_is_true(json_object_get(login, "is_form"));
}

const char *issue_type(const struct issue *issue)
{
    return is_form(issue->account->login) ? FORM_ENCODED : FORM_JSON;
}

/* Tokens are passed on only if they are news to this box, and so are not what it found wanting. */
enum turn issue_take_turn(struct issue *issue)
{
    struct account *account = issue->account;
    int64_t end = login_end_ms(account->login), left = (end - login_now_ms()) / 1000;

    if (login_issued_ms(account) > issue->known_ms && (!end || left > 0)) {
        json_auto_t *reply = json_copy(json_object_get(account->login, "reply"));

        if (end && json_is_string(json_object_get(reply, "expires_in")))
            json_object_set_new(reply, "expires_in", json_sprintf("%jd", (intmax_t)left));
        else if (end)
            json_object_set_new(reply, "expires_in", json_integer(left));
        set_body(issue, reply, is_form(account->login));
        account->known_ms = login_issued_ms(account);
        end_turn(issue);
        return TURN_ANSWERED;
    }
    issue->replaces_ms = login_issued_ms(account);
    if (issue->has_turn)
        return TURN_NOW;
    /* Having just got its turn, it must look at the store again. */
    if (!account->is_refreshing && (account->fd < 0 || login_file_claim(account->fd)))
        issue->has_turn = account->is_refreshing = true;
    return TURN_LATER;
}

/* Replies */

bool issue_reads(const struct issue *issue, const struct http *request, const struct http *response)
{
    const char *type;

    http_find(response, "Content-Type", &type);
    if (!issue->is_certain)
        return strcasestr(type, "json");
    return request->parser.method != HTTP_GET || !strcasestr(type, "text/html");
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
    return length >= SECRET_BYTES_LEAST && length <= SECRET_BYTES_MAX;
}

/* The box could not use it on this host, which takes no credential but the policy's. */
static void cover_strays(struct issue *issue, json_t *object, int depth)
{
    static const char *const names[] = {
        "token",        "jwt",           "accessToken", "access_token",
        "refreshToken", "refresh_token", "idToken",     "id_token",
        "authToken",    "auth_token",    NULL};
    const char *name;
    json_t *value;

    json_object_foreach (object, name, value) {
        if (depth < DEPTH_MAX)
            cover_strays(issue, value, depth + 1);
        if (!field_is_among(name, names) || json_string_length(value) < TOKEN_LIKE_BYTES ||
            !is_usable(value))
            continue;
        scrub_learn(json_string_value(value));
        issue->stray = issue->stray ?: xstrdup(name);
    }
}

static int swap_tokens(const struct account *account, json_t *reply, json_t *tokens)
{
    for (size_t i = 0; i < account->token_count; i++) {
        const struct brokered *token = &account->tokens[i];
        json_t *member = token_member(reply, token->issued_as);

        if (!member || json_is_null(member) ||
            (json_is_string(member) && !json_string_length(member)))
            continue;
        if (!is_usable(member))
            return fail("its %s is not text of %d to %d printable characters", token->issued_as,
                        SECRET_BYTES_LEAST, SECRET_BYTES_MAX);

        AUTO_FREE char *placeholder =
            token_placeholder(token->placeholder, json_string_value(member));
        json_object_set_new(tokens, token->issued_as, json_copy(member));
        json_string_set(member, placeholder);
    }
    return 0;
}

int issue_take_tokens(struct issue *issue, const struct http *response)
{
    bool succeeded = response->parser.status_code < HTTP_STATUS_MULTIPLE_CHOICES;
    int is_packed = reply_is_packed(response);
    const char *type;

    if (is_packed < 0 || (is_packed && packed_undo(&issue->body, ISSUE_BYTES_MAX) < 0))
        return -1;
    http_find(response, "Content-Type", &type);

    struct span body = buffer_span(&issue->body);
    json_auto_t *json = json_loadb(body.data, body.length, JSON_REJECT_DUPLICATES, NULL);
    json_auto_t *reply = json_is_object(json) ? json_incref(json) : form_members(type, body);
    json_auto_t *tokens = json_object();
    if (!reply && body.length && succeeded && issue->is_certain)
        return fail("it is neither a JSON object nor a form, so no token can be taken out of it");
    if (!issue->account) {
        cover_strays(issue, reply, 0);
        return 0;
    }
    if (swap_tokens(issue->account, reply, tokens) < 0)
        return -1;
    if (json_object_size(tokens)) {
        issue->login = json_pack("{sO sO sb sO*}", "tokens", tokens, "reply", reply, "is_form",
                                 !json, "client_id", issue->client_id);
        set_body(issue, reply, !json);
        return 0;
    }

    AUTO_FREE char *other = succeeded ? find_token_like(reply, 0) : NULL;
    AUTO_FREE char *shown = other ? text_escape(other) : NULL;
    return other ? fail("its %.64s looks like a token; add that to the login's `fields`", shown)
                 : 0;
}

/* Deciding */

static bool has_key(const struct account *account)
{
    BROKERED_FOREACH (secret)
        RULES_FOREACH (host, &account->tokens->hosts)
            if (secret->account != account && !secret->is_absent && !secret->field &&
                !secret->cookie && rules_find(&secret->hosts, host->host, (unsigned)host->port))
                return true;
    return false;
}

/* Nothing tells a person's login from one to a stranger's account, to which the box could send. */
static const char *find_doubt(const struct issue *issue)
{
    const struct account *account = issue->account;

    if (issue->is_refresh)
        return NULL;
    if (account->fd >= 0 && (account->login || account->is_damaged))
        return "it would replace the kept login, in every workspace";
    if (account->fd >= 0 && config.run->has_read_untrusted)
        return "it would be kept for every workspace, and the box has read untrusted content";
    if (!issue->is_users && has_key(account))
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
            return xformat("the new login is of %.200s", json_word(claims, "email"));
    }
    return xstrdup("say yes only if you have just logged in there yourself");
}

json_t *issue_question(const struct issue *issue, struct outbound to)
{
    const char *doubt = issue->login ? find_doubt(issue) : NULL;

    if (!doubt)
        return NULL;

    AUTO_FREE char *path = http_path(to.request);
    AUTO_FREE char *whose = name_account(json_object_get(issue->login, "tokens"));
    return json_pack("{ss ss si ss so ss s[so]}", "cause", "login", "host", to.target->host, "port",
                     to.target->port, "method", http_method(to.request), "path", json_bytes(path),
                     "login", issue->account->name, "details", doubt, json_bytes(whose));
}

/* The stored reply goes to other boxes and into their files, so no copy of a token may be in it. */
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

int issue_accept(struct issue *issue, const struct endpoint *target)
{
    struct account *account = issue->account;
    const char *field;
    json_t *token;
    int result = 0;

    json_object_foreach (json_object_get(issue->login, "tokens"), field, token)
        scrub_learn(json_string_value(token));
    scrub_strings(json_object_get(issue->login, "reply"));
    login_reload(target);
    /* A login that was forgotten or replaced meanwhile must not come back. */
    if (!issue->is_refresh || issue->replaces_ms == login_issued_ms(account))
        result = login_store(account, take(&issue->login), issue->is_refresh);
    end_turn(issue);
    return result;
}
