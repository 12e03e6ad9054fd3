#include "helpers/gateway/secrets/url_secrets.h"

#include "helpers/gateway/secrets/credential.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/query.h"
#include "lib/net/token.h"
#include "lib/net/url_path.h"
#include "lib/proto/aws_key.h"

static bool goes_in_target(const struct brokered_secret *secret)
{
    return secret->query || secret->path;
}

/* Some servers split a query at semicolons too, and would take the secret for another's value. */
static void check_parameter(struct outbound to, const struct query_pair *pair,
                            struct finding *finding)
{
    const char *value = pair->value;
    AUTO_FREE char *name = url_decode(pair->name);
    bool is_credential = credential_parameter(name);

    if (!value || !*value || text_is(value, AWS_TOKEN_PLACEHOLDER))
        return;
    BROKERED_FOREACH (secret) {
        if (!secret->query || !text_is(secret->query, name) || !broker_is_for(secret, to.target))
            continue;
        is_credential = true;
        if (token_is_placeholder(secret->placeholder, value) &&
            !strchr(strchr(http_start(to.request), '?'), ';')) {
            finding->used |= broker_bit(secret);
            return;
        }
    }
    if (!is_credential || finding->reason)
        return;
    *finding = (struct finding){REASON_FOREIGN, NULL, "the query", .used = finding->used};
    BROKERED_FOREACH (secret)
        if (strstr(value, secret->placeholder))
            *finding = (struct finding){REASON_MISPLACED, secret->name, "the query"};
}

static void check_path(struct outbound to, struct finding *finding)
{
    AUTO_FREE char *path = http_path(to.request);
    bool is_taken = false, is_ours = false;

    BROKERED_FOREACH (secret) {
        if (!secret->path || !broker_is_for(secret, to.target))
            continue;

        AUTO_FREE char *pattern = xformat("%s*/**", secret->path);
        const char *rest = text_after(text_after(path, secret->path) ?: "", secret->placeholder);
        is_taken |= !url_path_is_plain(path) || url_path_may_match(pattern, path);
        if (rest && (!*rest || *rest == '/') && url_path_is_plain(path)) {
            finding->used |= broker_bit(secret);
            is_ours = true;
        }
    }
    if (is_taken && !is_ours && !finding->reason)
        *finding = (struct finding){REASON_FOREIGN, NULL, "the path"};
}

struct finding url_secrets_check(struct outbound to)
{
    const char *target = http_start(to.request), *query = strchr(target, '?');
    AUTO_QUERY_PAIRS struct query_pairs pairs =
        query_split(query && broker_has_secret_for(to.target) ? query + 1 : "", "&;");
    struct finding finding = {0};

    FOREACH (pair, &pairs)
        check_parameter(to, pair, &finding);
    check_path(to, &finding);
    BROKERED_FOREACH (secret) {
        const char *first = goes_in_target(secret) ? strstr(target, secret->placeholder) : NULL;

        if (first &&
            (!(finding.used & broker_bit(secret)) || strstr(first + 1, secret->placeholder)))
            return (struct finding){REASON_MISPLACED, secret->name, "the target",
                                    !broker_is_for(secret, to.target)};
    }
    return finding;
}

static char *encode(const struct brokered_secret *secret)
{
    return url_encode(broker_value(secret), secret->path ? "/:@" : "");
}

char *url_secrets_fill(const struct http *request, secret_bits used)
{
    char *filled = NULL;

    BROKERED_FOREACH (secret) {
        const char *old = filled ?: http_start(request);
        const char *start = used & broker_bit(secret) && goes_in_target(secret)
                                ? strstr(old, secret->placeholder)
                                : NULL;
        if (!start)
            continue;

        AUTO_FREE char *value = encode(secret), *before = filled;
        const char *end = start + strlen(secret->placeholder);
        while (secret->query && start[-1] != '=') /* the start of a JWT */
            start--;
        filled = xformat("%.*s%s%s", (int)(start - old), before ?: old, value, end);
    }
    return filled;
}

char *url_secrets_hide(const char *link)
{
    char *text = xstrdup(link);

    BROKERED_FOREACH (secret) {
        AUTO_FREE char *value =
            goes_in_target(secret) && secret->values.count ? encode(secret) : NULL;

        for (size_t from = 0; value && strstr(text + from, value);) {
            AUTO_FREE char *old = text;
            const char *at = strstr(old + from, value);

            text =
                xformat("%.*s%s%s", (int)(at - old), old, secret->placeholder, at + strlen(value));
            from = (size_t)(at - old) + strlen(secret->placeholder);
        }
    }
    return text;
}
