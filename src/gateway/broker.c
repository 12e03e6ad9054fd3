#include "gateway/broker.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "gateway/credential.h"
#include "gateway/loop.h"
#include "gateway/protocol.h"
#include "gateway/scrub.h"

enum { VALUES_KEPT = 8, RETRY_MS = 1000 };

static struct brokered *secrets;
static size_t secret_count;
static struct strv sessions; /* the oldest first */

struct brokered *broker_after(const struct brokered *secret)
{
    size_t next = secret ? (size_t)(secret - secrets) + 1 : 0;

    return next < secret_count ? &secrets[next] : NULL;
}

uint64_t broker_bit(const struct brokered *secret)
{
    return 1ULL << (secret - secrets);
}

const char *broker_value(const struct brokered *secret)
{
    return secret->values.items[secret->values.count - 1];
}

static void drop_value(struct strv *values, size_t number)
{
    free(values->items[number]);
    memmove(values->items + number, values->items + number + 1,
            (values->count-- - number) * sizeof *values->items);
}

static void learn_afresh(void)
{
    scrub_forget_all();
    BROKERED_FOREACH (each)
        STRV_FOREACH (kept, &each->values)
            scrub_learn(kept);
    STRV_FOREACH (kept, &sessions)
        scrub_learn(kept);
}

static void set_value(struct brokered *secret, const char *value)
{
    if (secret->values.count && text_is(broker_value(secret), value))
        return;
    strv_add(&secret->values, value);
    scrub_learn(value);
    if (secret->values.count <= VALUES_KEPT)
        return;
    drop_value(&secret->values, 0);
    learn_afresh();
}

/* Some sites set a new session with each reply, so the old ones go several at a time. */
void broker_cover(const struct strv *live)
{
    STRV_FOREACH (value, live)
        if (!strv_has(&sessions, value)) {
            strv_add(&sessions, value);
            scrub_learn(value);
        }
    if (sessions.count <= live->count + (size_t)2 * VALUES_KEPT)
        return;
    for (size_t i = 0; sessions.count > live->count + VALUES_KEPT;)
        if (strv_has(live, sessions.items[i]))
            i++;
        else
            drop_value(&sessions, i);
    learn_afresh();
}

void broker_add(const struct brokered *secret, const char *value)
{
    secrets = xgrow(secrets, secret_count, sizeof *secrets);
    secrets[secret_count++] = *secret;
    set_value(&secrets[secret_count - 1], value);
}

bool broker_belongs(const struct brokered *secret, const struct endpoint *target)
{
    return rules_find(&secret->hosts, target->host, target->port);
}

bool broker_covers(const struct endpoint *target)
{
    BROKERED_FOREACH (secret)
        if (broker_belongs(secret, target))
            return true;
    return false;
}

uint64_t broker_logins(const struct endpoint *target)
{
    uint64_t bits = 0;

    BROKERED_FOREACH (secret)
        if (!secret->header && broker_belongs(secret, target))
            bits |= broker_bit(secret);
    return bits;
}

/* Checking */

static bool is_its_header(const struct brokered *secret, const char *name)
{
    return secret->header && field_is(name, secret->header);
}

static bool is_credential(const char *name)
{
    BROKERED_FOREACH (secret)
        if (is_its_header(secret, name))
            return true;
    return credential_header(name);
}

static struct finding check_field(struct field field, const struct endpoint *target, bool brokered)
{
    AUTO_CREDENTIAL struct credential credential = credential_parse(field.value);
    struct finding finding = {.header = field.name};

    BROKERED_FOREACH (secret) {
        if (!credential_mentions(&credential, secret->placeholder))
            continue;
        finding.secret = secret->name;
        finding.flagged = !broker_belongs(secret, target);
        finding.used |= broker_bit(secret);
        if (finding.flagged || !is_its_header(secret, field.name) ||
            !credential_is(&credential, secret->placeholder)) {
            finding.reason = REASON_MISPLACED;
            return finding;
        }
    }
    if (brokered && !finding.used && *field.value)
        finding.reason = REASON_FOREIGN;
    return finding;
}

/* No placeholder is replaced in a query, so a credential there can only be someone else's. */
static struct finding check_query(const char *target)
{
    const char *value = credential_in_query(target);

    BROKERED_FOREACH (secret)
        if (value && text_after(value, secret->placeholder))
            return (struct finding){REASON_MISPLACED, secret->name, "the query"};
    return (struct finding){value ? REASON_FOREIGN : REASON_NONE, NULL, "the query"};
}

struct finding broker_check(const struct http *request, const struct endpoint *target)
{
    bool brokered = broker_covers(target);
    struct finding all = brokered ? check_query(http_start(request)) : (struct finding){0};

    FIELDS_FOREACH (field, request) {
        /* Where there is a login, the box's cookies are not sent on. */
        if (!secret_count || !is_credential(field->name) ||
            (field_is(field->name, "Cookie") && broker_logins(target)))
            continue;

        struct finding one = check_field(*field, target, brokered);
        if (one.flagged || (one.reason && !all.reason))
            all = one;
        all.used |= one.used;
    }
    return all;
}

struct finding broker_check_use(struct finding finding, bool secure)
{
    BROKERED_FOREACH (secret) {
        if (finding.reason || !(finding.used & broker_bit(secret)))
            continue;
        finding.reason = !secure                                     ? REASON_PLAIN_TEXT
                         : *secret->requests >= secret->max_requests ? REASON_MAX_REQUESTS
                                                                     : REASON_NONE;
        finding.secret = secret->name;
        finding.header = NULL;
    }
    return finding;
}

/* Refreshing */

static bool is_within(int64_t since_ns, int64_t milliseconds)
{
    return since_ns && loop_now() - since_ns < milliseconds * NS_PER_MS;
}

int broker_refresh(uint64_t used)
{
    BROKERED_FOREACH (secret) {
        if (!(used & broker_bit(secret)) || !secret->refresh_ns ||
            loop_now() - secret->read_ns < secret->refresh_ns)
            continue;
        if (is_within(secret->failed_ns, RETRY_MS))
            return fail("the secret '%s' cannot be refreshed: %s", secret->name, secret->fault);
        if (!is_within(secret->asked_ns, REFRESH_S_MAX * 1000)) {
            secret->asked_ns = loop_now();
            channel_tell(GATEWAY_CHANNEL, GATEWAY_STALE, (int)(secret - secrets));
        }
        return 0;
    }
    return 1;
}

void broker_renew(size_t number, const char *value, const char *fault)
{
    struct brokered *secret = &secrets[number];

    secret->asked_ns = 0;
    free(secret->fault);
    secret->fault = text_escape(fault);
    *(value ? &secret->read_ns : &secret->failed_ns) = loop_now();
    if (value)
        set_value(secret, value);
    loop_wake_all();
}

/* Using */

void broker_put_field(struct buffer *out, struct field field, uint64_t used)
{
    AUTO_CREDENTIAL struct credential credential = {0};

    BROKERED_FOREACH (secret) {
        if (!(used & broker_bit(secret)) || !is_its_header(secret, field.name))
            continue;
        if (!credential.lead)
            credential = credential_parse(field.value);
        field.name = secret->header; /* as declared, not as the box has spelled it */
        credential_replace(&credential, secret->placeholder, broker_value(secret));
    }
    if (credential.lead)
        credential_put(out, field.name, &credential);
    else
        http_put_field(out, field.name, field.value);
}

void broker_count(uint64_t used)
{
    BROKERED_FOREACH (secret)
        *secret->requests += !!(used & broker_bit(secret));
}
