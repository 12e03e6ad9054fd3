#include "helpers/gateway/secrets/broker.h"

#include "helpers/gateway/secrets/aws.h"
#include "helpers/gateway/secrets/cookies.h"
#include "helpers/gateway/secrets/credential.h"
#include "helpers/gateway/secrets/login.h"
#include "helpers/gateway/secrets/scrub.h"
#include "helpers/gateway/secrets/url_secrets.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/os/loop.h"
#include "lib/proto/gateway.h"

enum { VALUES_KEPT = 8, RETRY_MS = 1000, UNHURRIED_RETRY_MS = 10000 };

static struct brokered_secret secrets[BROKERED_MAX];
static size_t secret_count;
static struct strv sessions; /* the oldest first */

struct brokered_secret *broker_next(const struct brokered_secret *secret)
{
    size_t next = secret ? (size_t)(secret - secrets) + 1 : 0;

    return next < secret_count ? &secrets[next] : NULL;
}

secret_bits broker_bit(const struct brokered_secret *secret)
{
    return (secret_bits)1 << (secret - secrets);
}

const char *broker_value(const struct brokered_secret *secret)
{
    return secret->values.items[secret->values.count - 1];
}

static void drop_value(struct strv *values, size_t number)
{
    free(values->items[number]);
    memmove(values->items + number, values->items + number + 1,
            (values->count-- - number) * sizeof *values->items);
}

static void add_to_scrubber(const struct brokered_secret *secret, const char *value)
{
    (secret->aws.count ? aws_add_to_scrubber : scrub_add_secret)(value);
}

static void refill_scrubber(void)
{
    scrub_clear();
    BROKERED_FOREACH (each)
        STRV_FOREACH (kept, &each->values)
            add_to_scrubber(each, kept);
    STRV_FOREACH (kept, &sessions)
        scrub_add_secret(kept);
}

void broker_set(struct brokered_secret *secret, const char *value)
{
    if (secret->aws.count) {
        secret->renews_at = aws_renewal_time(value, time(NULL));
        secret->expires = aws_expiry(value);
    }
    if (secret->values.count && text_is(broker_value(secret), value))
        return;
    strv_add(&secret->values, value);
    add_to_scrubber(secret, value);
    if (secret->values.count <= VALUES_KEPT)
        return;
    drop_value(&secret->values, 0);
    refill_scrubber();
}

/* Some sites set a new session with each response, so old sessions are dropped in batches. */
void broker_scrub_sessions(const struct strv *live)
{
    STRV_FOREACH (value, live)
        if (!strv_has(&sessions, value)) {
            strv_add(&sessions, value);
            scrub_add_secret(value);
        }
    if (sessions.count <= live->count + (size_t)2 * VALUES_KEPT)
        return;
    for (size_t i = 0; sessions.count > live->count + VALUES_KEPT;)
        if (strv_has(live, sessions.items[i]))
            i++;
        else
            drop_value(&sessions, i);
    refill_scrubber();
}

struct brokered_secret *broker_add(const struct brokered_secret *secret)
{
    struct brokered_secret *added =
        allocated(secret_count < BROKERED_MAX ? &secrets[secret_count++] : NULL);

    *added = *secret;
    added->is_absent = added->account;
    return added;
}

bool broker_is_refresh_token(const struct brokered_secret *secret)
{
    return secret->account && strcasestr(secret->issued_as, "refresh");
}

bool broker_is_for(const struct brokered_secret *secret, const struct endpoint *target)
{
    return rules_find(&secret->hosts, target->host, target->port);
}

bool broker_has_secret_for(const struct endpoint *target)
{
    BROKERED_FOREACH (secret)
        if (broker_is_for(secret, target))
            return true;
    return false;
}

/* Checking */

static bool is_its_header(const struct brokered_secret *secret, const char *name)
{
    return secret->header && field_is(name, secret->header);
}

bool broker_is_credential(const char *name)
{
    BROKERED_FOREACH (secret)
        if (is_its_header(secret, name))
            return true;
    return credential_header(name);
}

/*
 * An OAuth client may identify itself with Basic. That is not an account, so it is allowed, unless
 * it could take the place of a brokered secret.
 */
static bool is_client_login(struct field field, struct outbound to)
{
    BROKERED_FOREACH (secret)
        if (!secret->account && secret->header && broker_is_for(secret, to.target))
            return false;
    return field_is(field.name, "Authorization") &&
           strncasecmp(field.value, "Basic ", strlen("Basic ")) == 0 && login_at(to);
}

bool broker_is_echo(struct outbound to, struct field field)
{
    const char *value;

    return field_is(field.name, "Authorization") && strstr(field.value, "********") &&
           http_find(to.request, "Authorization", &value) > 1 && broker_has_secret_for(to.target);
}

static struct finding check_field(struct field field, struct outbound to, bool brokered)
{
    AUTO_CREDENTIAL struct header_credential credential = credential_parse(field.value);
    struct finding finding = {.where = field.name};

    BROKERED_FOREACH (secret) {
        if (!credential_mentions(&credential, secret->placeholder))
            continue;
        finding.secret = secret->name;
        finding.flagged = !broker_is_for(secret, to.target);
        finding.used |= broker_bit(secret);
        if (finding.flagged || !is_its_header(secret, field.name) ||
            !credential_is(&credential, secret->placeholder)) {
            finding.reason = REASON_MISPLACED;
            return finding;
        }
    }
    if (brokered && !finding.used && *field.value && !is_client_login(field, to) &&
        !broker_is_echo(to, field))
        finding.reason = REASON_FOREIGN;
    return finding;
}

struct finding broker_check(struct outbound to)
{
    bool brokered = broker_has_secret_for(to.target);
    struct finding all = url_secrets_check(to);

    FIELDS_FOREACH (field, to.request) {
        if (!secret_count || !broker_is_credential(field->name) || aws_takes_field(to, *field) ||
            (field_is(field->name, "Cookie") && brokered && cookies_are_written(to.target)))
            continue;

        struct finding one = check_field(*field, to, brokered);
        if (one.flagged || (one.reason && !all.reason))
            all = one;
        all.used |= one.used;
    }
    BROKERED_FOREACH (secret)
        if (!all.reason && all.used & broker_bit(secret) && broker_is_refresh_token(secret) &&
            login_at(to) != secret->account)
            all = (struct finding){REASON_MISPLACED, secret->name, "a refresh token"};
    return all;
}

struct finding broker_check_use(struct finding finding, bool secure)
{
    BROKERED_FOREACH (secret) {
        if (finding.reason || !(finding.used & broker_bit(secret)))
            continue;
        if (!secure)
            finding.reason = REASON_PLAIN_TEXT;
        else if (secret->is_absent)
            finding.reason = REASON_LOGGED_OUT;
        else if (secret->max_requests && *secret->requests >= secret->max_requests)
            finding.reason = REASON_MAX_REQUESTS;
        finding.secret = secret->name;
        finding.where = NULL;
    }
    return finding;
}

/* Refreshing */

static bool is_within(int64_t since_ns, int64_t milliseconds)
{
    return since_ns && loop_now() - since_ns < milliseconds * NS_PER_MS;
}

static bool is_stale(const struct brokered_secret *secret)
{
    return (secret->refresh_ns && loop_now() - secret->read_ns >= secret->refresh_ns) ||
           (secret->renews_at && time(NULL) >= secret->renews_at);
}

static void ask_for_value(struct brokered_secret *secret)
{
    if (is_within(secret->asked_ns, REFRESH_S_MAX * 1000))
        return;
    if (secret->asked_ns) /* its source has never answered */
        secret->is_overdue = true;
    secret->asked_ns = loop_now();
    channel_send_value(GATEWAY_CHANNEL, GATEWAY_STALE, (int)(secret - secrets));
}

/* Once a refresh has failed, a key that is still valid is used, and no request waits for the next.
 */
int broker_refresh(secret_bits used, const char **printed)
{
    BROKERED_FOREACH (secret) {
        if (!(used & broker_bit(secret)) || !is_stale(secret))
            continue;

        bool is_valid = time(NULL) < secret->expires;
        bool has_just_failed =
            is_within(secret->failed_ns, is_valid ? UNHURRIED_RETRY_MS : RETRY_MS);
        if (!has_just_failed)
            ask_for_value(secret);
        if (is_valid && secret->is_overdue)
            continue;
        *printed = secret->printed;
        return has_just_failed
                   ? fail("the secret '%s' cannot be refreshed: %s", secret->name, secret->fault)
                   : 0;
    }
    return 1;
}

void broker_renew(size_t number, const char *value, const char *fault)
{
    struct brokered_secret *secret = &secrets[number];
    const char *rest = strchrnul(fault, '\n');
    AUTO_FREE char *first = xstrndup(fault, (size_t)(rest - fault));

    secret->asked_ns = 0;
    free(secret->fault);
    free(secret->printed);
    secret->fault = text_escape(first);
    secret->printed = *rest ? text_escape(rest + 1) : NULL;
    secret->is_overdue = !value;
    secret->failed_ns = 0;
    *(value ? &secret->read_ns : &secret->failed_ns) = loop_now();
    if (value)
        broker_set(secret, value);
    loop_wake_all();
}

/* Using */

void broker_add_field(struct http *head, struct field field, secret_bits used)
{
    AUTO_CREDENTIAL struct header_credential credential = {0};

    BROKERED_FOREACH (secret) {
        if (!(used & broker_bit(secret)) || !is_its_header(secret, field.name))
            continue;
        if (!credential.prefix)
            credential = credential_parse(field.value);
        field.name = secret->header; /* as declared, not as the box has spelled it */
        credential_replace(&credential, secret->placeholder, broker_value(secret));
    }
    if (credential.prefix)
        credential_add_field(head, field.name, &credential);
    else
        http_add_field(head, field.name, field.value);
}

void broker_count(secret_bits used)
{
    BROKERED_FOREACH (secret)
        if (secret->requests && used & broker_bit(secret))
            ++*secret->requests;
}
