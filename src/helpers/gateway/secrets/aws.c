#include "helpers/gateway/secrets/aws.h"

#include "helpers/gateway/secrets/aws_request.h"
#include "helpers/gateway/secrets/scrub.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/proto/aws_key.h"

#include <fnmatch.h>
#include <sys/param.h>

enum { RENEWAL_MARGIN_S = 300 };

/* The last key for this host and this service, which may be NULL for any. A preset's come first. */
static const struct brokered_secret *find_key(const struct endpoint *target, const char *service)
{
    const struct brokered_secret *found = NULL;

    BROKERED_FOREACH (secret)
        if ((service ? strv_has(&secret->aws, service) : secret->aws.count > 0) &&
            broker_is_for(secret, target))
            found = secret;
    return found;
}

static struct aws_key *parse_key(const char *value)
{
    struct aws_key *key = xalloc(sizeof *key);

    aws_key_parse(value, key);
    return key;
}

/* Checking */

bool aws_takes_field(struct outbound to, struct field field)
{
    return find_key(to.target, NULL) && (field_is(field.name, "Authorization")
                                             ? strstr(field.value, AWS_ID_PLACEHOLDER) != NULL
                                             : field_is(field.name, AWS_TOKEN_FIELD) &&
                                                   text_is(field.value, AWS_TOKEN_PLACEHOLDER));
}

/* In a name like sts.eu-west-1.amazonaws.com. Any other server has only its own check. */
static bool names_other_region(const char *host, const char *region)
{
    const char *end = strstr(host, ".amazonaws.com");
    const char *dot = end ? memrchr(host, '.', (size_t)(end - host)) : NULL;
    AUTO_FREE char *label = dot ? xstrndup(dot + 1, (size_t)(end - dot - 1)) : NULL;

    return label && fnmatch("[a-z][a-z]-*-[0-9]", label, 0) == 0 && !text_is(label, region);
}

/* The text is valid until the next call. */
static const char *describe_scope(const char *kind, const char *name)
{
    static char text[sizeof(struct aws_scope) + sizeof "a signature for the service "];

    snprintf(text, sizeof text, "a signature for the %s %s", kind, name);
    return text;
}

bool aws_check(struct outbound to, struct span body, struct finding *finding)
{
    const struct brokered_secret *any = find_key(to.target, NULL);

    if (!any || finding->reason)
        return false;

    AUTO_AWS_REQUEST struct aws_request read = aws_request_read(to.request, body);
    const struct brokered_secret *key = find_key(to.target, read.scope.service);
    if (read.reason)
        *finding = (struct finding){read.reason, .where = read.why};
    else if (read.is_multipart && (!read.is_signed || find_key(to.target, "s3")))
        *finding = (struct finding){REASON_FOREIGN, .where = "a form upload; use PUT"};
    else if (read.is_signed && !key)
        *finding = (struct finding){REASON_MISPLACED, any->name,
                                    describe_scope("service", read.scope.service)};
    else if (read.is_signed && names_other_region(to.target->host, read.scope.region))
        *finding = (struct finding){REASON_MISPLACED, key->name,
                                    describe_scope("region", read.scope.region)};
    else if (key)
        finding->used |= broker_bit(key);
    return !finding->reason && read.needs_body;
}

/* Signing */

/* What the box has signed and what AWS demands, but for all that a connection may change. */
static bool must_sign(const struct aws_request *read, const char *name)
{
    static const char *const changing[] = {"Accept-Encoding",
                                           "Authorization",
                                           "Connection",
                                           "Content-Length",
                                           "Cookie",
                                           "Expect",
                                           "TE",
                                           "Trailer",
                                           "Transfer-Encoding",
                                           "Upgrade",
                                           NULL};
    AUTO_FREE char *listed = xformat(";%s;", name);

    return field_is(name, "Host") || field_is(name, "Content-Type") ||
           strncasecmp(name, "x-amz-", strlen("x-amz-")) == 0 ||
           (strcasestr(read->signed_names, listed) && !field_is_among(name, changing));
}

/* Copies all but the box's own signature, time and token. */
static void copy_unsigned(const struct http *head, bool is_presigned, struct http *copy)
{
    static const char *const replaced[] = {"Authorization", "X-Amz-Date", AWS_TOKEN_FIELD, NULL};

    *copy = (struct http){.method = xstrdup(http_method(head)),
                          .start = is_presigned ? aws_target_unsigned(http_start(head))
                                                : xstrdup(http_start(head)),
                          .framing = head->framing,
                          .length = head->length};
    FIELDS_FOREACH (field, head)
        if (!field_is_among(field->name, replaced))
            http_add_field(copy, field->name, field->value);
}

static void add_authorization(struct http *head, const struct aws_request *read, const char *id,
                              const char *payload, struct aws_signer *signer)
{
    AUTO_FREE struct field *fields = xalloc((head->field_count + 1) * sizeof *fields);
    size_t count = 0;

    http_finish_head(head);
    FIELDS_FOREACH (field, head)
        if (must_sign(read, field->name))
            fields[count++] = *field;

    AUTO_FREE char *value = aws_signer_authorize(
        signer, id,
        (struct aws_signed_parts){http_method(head), http_start(head), fields, payload,
                                  aws_service_is_s3(read->scope.service)});
    http_add_field(head, "Authorization", value);
    http_finish_head(head);
}

bool aws_sign(struct outbound to, struct span body, secret_bits used, struct http *head,
              struct aws_chunks *chunks)
{
    if (!used || !find_key(to.target, NULL))
        return false;

    AUTO_AWS_REQUEST struct aws_request read = aws_request_read(to.request, body);
    const struct brokered_secret *secret = find_key(to.target, read.scope.service);
    if (!secret || !(used & broker_bit(secret)))
        return false;

    AUTO_FREE struct aws_key *key = parse_key(broker_value(secret));
    SCOPED(http_free) struct http given = *head;
    struct hash hash = hash_bytes(body.data, read.payload ? 0 : body.length);
    const char *payload = read.payload ?: hash.hex, *announced;

    chunks->signer = aws_signer_new(key->secret, &read.scope, time(NULL));
    chunks->form = text_is(payload, AWS_SIGNED_CHUNKS)      ? AWS_CHUNKS_PLAIN
                   : text_after(payload, AWS_SIGNED_CHUNKS) ? AWS_CHUNKS_WITH_TRAILER
                                                            : AWS_CHUNKS_NONE;
    copy_unsigned(&given, read.is_presigned, head);
    http_add_field(head, "X-Amz-Date", chunks->signer.stamp);
    if (*key->token)
        http_add_field(head, AWS_TOKEN_FIELD, key->token);
    if (!http_find(&given, AWS_PAYLOAD_FIELD, &announced) &&
        (read.payload || aws_service_is_s3(read.scope.service)))
        http_add_field(head, AWS_PAYLOAD_FIELD, payload);
    add_authorization(head, &read, key->id, payload, &chunks->signer);
    return true;
}

/* A key's value */

/* S3's errors show the signed text a second time, as hexadecimal bytes with spaces between them. */
void aws_add_to_scrubber(const char *value)
{
    AUTO_FREE struct aws_key *key = parse_key(value);

    scrub_add_secret(key->secret);
    if (!*key->token)
        return;

    AUTO_FREE char *bytes = xalloc(3 * strlen(key->token) + 1);
    for (size_t i = 0; key->token[i]; i++)
        sprintf(bytes + 3 * i, " %02x", (unsigned char)key->token[i]);
    scrub_add_secret(key->token);
    scrub_add_form(bytes + 1);
}

time_t aws_expiry(const char *value)
{
    AUTO_FREE struct aws_key *key = parse_key(value);

    return key->expires;
}

time_t aws_renewal_time(const char *value, time_t now)
{
    time_t expires = aws_expiry(value);

    return expires ? expires - MIN((expires - now) / 2, RENEWAL_MARGIN_S) : 0;
}
