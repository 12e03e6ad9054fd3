/* A body that a password may go into; a site's cookies, one a line; or what holds a login's tokens.
 */
#include "fuzz.h"
#include "helpers/gateway/secrets/cookie_jar.h"
#include "helpers/gateway/secrets/form.h"
#include "helpers/gateway/secrets/token_request.h"
#include "helpers/gateway/secrets/url_secrets.h"
#include "helpers/gateway/secrets/websocket_token.h"
#include "lib/http/reader.h"
#include "lib/net/token.h"

static void fill_form(struct span input)
{
    AUTO_FREE char *type = cut_line(&input);
    AUTO_BUFFER struct buffer out = {0};

    if (form_replace(type, input, "a.b", "HOLD", "value", &out)) {
        assert(buffer_length(&out) == input.length + strlen("value") - strlen("HOLD"));
        assert(!form_has_other(type, input, "a.b", "HOLD"));
    }
}

static void keep_cookies(struct span input)
{
    SCOPED(cookie_jar_free) struct cookie_jar jar = {0};
    AUTO_STRV struct strv own = {0}, others = {0};

    while (input.length) {
        AUTO_FREE char *header = cut_line(&input);
        const struct cookie *fresh = cookie_jar_store(
            &jar, header, (struct cookie_context){"a.example.com", "/x/y", 1, 1000});

        if (fresh)
            assert(!cookie_is_a_session(fresh) || !cookie_is_ordinary(header));
    }
    cookie_jar_list(&jar, (struct cookie_context){"a.example.com", "/x/z", 1, 1001}, &own);
    STRV_FOREACH (pair, &own)
        assert(!strchr(pair, ';'));
    cookie_jar_list(&jar, (struct cookie_context){"a.example.com", "/x/z", 2, 1001}, &others);
    cookie_jar_list(&jar, (struct cookie_context){"a.example.org", "/x/z", 1, 1001}, &others);
    assert(!others.count);
}

static struct account *log_in(const struct endpoint *host)
{
    json_auto_t *settings =
        json_pack("{ss ss ss s[s] s{ss ss}}", "name", "a", "header", "Authorization", "query", "t",
                  "token_urls", "https://a.example.com/t", "placeholders", "access_token", "HOLD",
                  "a.refresh", "KEEP");

    if (!login_hosted_by(host) && login_add(settings) == 0)
        login_store(
            login_hosted_by(host),
            json_pack("{s{ss ss}}", "tokens", "access_token", "made-up", "a.refresh", "made-too"),
            false);
    return login_hosted_by(host);
}

/* As a request with a body, as the reply of a token URL, and as a WebSocket's first message. */
static void use_tokens(struct span input, enum llhttp_type type)
{
    static const struct endpoint host = {"a.example.com", PORT_HTTPS};
    SCOPED(token_request_free)
    struct token_request token_request = {log_in(&host), .is_token_url = true};
    SCOPED(http_free) struct http http = {0};
    struct outbound to = {&host, &http, true};
    AUTO_BUFFER struct buffer message = {0};

    buffer_add(&message, input.data, input.length);
    websocket_token_fill(to, &message);
    buffer_add(&token_request.body, input.data, input.length);
    http_begin(&http, type);
    if (http_read_head(&http, &token_request.body) <= 0)
        return;
    if (type == HTTP_RESPONSE) {
        if (token_request_take_tokens(&token_request, &http) == 0 &&
            *json_word(json_object_get(token_request.login, "tokens"), "access_token"))
            assert(token_is_placeholder(
                "HOLD", json_word(json_object_get(token_request.login, "reply"), "access_token")));
        return;
    }

    struct finding finding = broker_check(to);
    http.complete = true;
    login_check(to, buffer_span(&token_request.body), &finding);
    if (!finding.reason && login_fill(to, finding.used, &token_request.body))
        free(url_secrets_fill(&http, finding.used));
}

FUZZ(input)
{
    size_t kind = choice(&input) % 4;

    if (kind == 0)
        fill_form(input);
    else if (kind == 1)
        keep_cookies(input);
    else
        use_tokens(input, kind == 2 ? HTTP_REQUEST : HTTP_RESPONSE);
}
