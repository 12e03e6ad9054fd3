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

#define BROKERED_FOREACH(item) \
    for (struct brokered * (item) = secrets; (item) && (item) < secrets + secret_count; (item)++)

static uint64_t bit_of(const struct brokered *secret)
{
    return 1ULL << (secret - secrets);
}

static void set_value(struct brokered *secret, const char *value)
{
    struct strv *values = &secret->values;

    if (values->count && text_is(values->items[values->count - 1], value))
        return;
    strv_add(values, value);
    scrub_learn(value);
    if (values->count <= VALUES_KEPT)
        return;
    free(*values->items);
    memmove(values->items, values->items + 1, values->count-- * sizeof *values->items);
    scrub_forget_all();
    BROKERED_FOREACH (each)
        STRV_FOREACH (kept, &each->values)
            scrub_learn(kept);
}

void broker_add(const struct brokered *secret, const char *value)
{
    secrets = xgrow(secrets, secret_count, sizeof *secrets);
    secrets[secret_count++] = *secret;
    set_value(&secrets[secret_count - 1], value);
}

static bool belongs(const struct brokered *secret, const struct endpoint *target)
{
    return rules_find(&secret->hosts, target->host, target->port);
}

bool broker_covers(const struct endpoint *target)
{
    BROKERED_FOREACH (secret)
        if (belongs(secret, target))
            return true;
    return false;
}

/* Checking */

static bool is_credential(const char *name)
{
    BROKERED_FOREACH (secret)
        if (field_is(name, secret->header))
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
        finding.flagged = !belongs(secret, target);
        finding.used |= bit_of(secret);
        if (finding.flagged || !field_is(field.name, secret->header) ||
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

struct finding broker_check(const struct http *request, const struct endpoint *target, bool secure)
{
    bool brokered = broker_covers(target);
    struct finding all = brokered ? check_query(http_start(request)) : (struct finding){0};

    FIELDS_FOREACH (field, request) {
        if (!secret_count || !is_credential(field->name))
            continue;

        struct finding one = check_field(*field, target, brokered);
        if (one.flagged || (one.reason && !all.reason))
            all = one;
        all.used |= one.used;
    }
    BROKERED_FOREACH (secret)
        if (!all.reason && (all.used & bit_of(secret)))
            all = (struct finding){!secure                                     ? REASON_PLAIN_TEXT
                                   : *secret->requests >= secret->max_requests ? REASON_MAX_REQUESTS
                                                                               : REASON_NONE,
                                   secret->name, .used = all.used};
    return all;
}

/* Refreshing */

static bool is_within(int64_t since_ns, int64_t milliseconds)
{
    return since_ns && loop_now() - since_ns < milliseconds * NS_PER_MS;
}

int broker_refresh(uint64_t used)
{
    BROKERED_FOREACH (secret) {
        if (!(used & bit_of(secret)) || !secret->refresh_ns ||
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
        if (!(used & bit_of(secret)) || !field_is(field.name, secret->header))
            continue;
        if (!credential.lead)
            credential = credential_parse(field.value);
        field.name = secret->header; /* as declared, not as the box has spelled it */
        credential_replace(&credential, secret->placeholder,
                           secret->values.items[secret->values.count - 1]);
    }
    if (credential.lead)
        credential_put(out, field.name, &credential);
    else
        http_put_field(out, field.name, field.value);
}

void broker_count(uint64_t used)
{
    BROKERED_FOREACH (secret)
        *secret->requests += !!(used & bit_of(secret));
}
