#include "helpers/gateway/secrets/aws_request.h"

#include "helpers/gateway/secrets/form.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/query.h"
#include "lib/net/url_path.h"
#include "lib/proto/aws_key.h"

#include <ctype.h>

#define NAME_BYTES "%63[-A-Za-z0-9_.]"
#define CREDENTIAL "X-Amz-Credential"
#define TARGET "X-Amz-Target"

static void refuse(struct aws_request *read, enum reason reason, const char *why)
{
    if (read->reason)
        return;
    read->reason = reason;
    read->why = why;
}

/* The calls whose reply is a credential */

static void check_action(struct aws_request *read, const char *action)
{
    static const char *const starts[] = {
        "AssumeRole",
        "AssumeRoot",
        "CreateAccessKey",
        "CreateBucketAccessKey",
        "CreateServiceSpecificCredential",
        "GetAuthorizationToken",
        "GetClusterCredentials",
        "GetCredentials",
        "GetDelegatedAccessToken",
        "GetFederationToken",
        "GetOpenIdToken",
        "GetServiceBearerToken",
        "GetSessionToken",
        "GetWebIdentityToken",
        "ResetServiceSpecificCredential",
    };

    while (*action && !isalpha((unsigned char)*action))
        action++;
    for (size_t i = 0; i < COUNT(starts); i++)
        if (strncasecmp(action, starts[i], strlen(starts[i])) == 0)
            refuse(read, REASON_NEW_CREDENTIAL, starts[i]);
}

/* As in Service_20300101.Action */
static void check_target(struct aws_request *read, const char *target)
{
    read->names_call = true;
    for (const char *part = target; part; part = strchr(part + !!*part, '.'))
        check_action(read, part + (*part == '.'));
}

static void check_path(struct aws_request *read, const struct http *request)
{
    static const char *const calls[][2] = {
        {"/v1/authorization-token", "GetAuthorizationToken"},
        {"/*/accessgrantsinstance/dataaccess", "GetDataAccess"},
        {"/clusters/*/assume-role-for-pod-identity", "AssumeRoleForPodIdentity"},
        {"/GetTemporary*Credentials", "GetTemporaryCredentials"},
    };
    AUTO_FREE char *path = http_path(request), *decoded = url_decode(path);
    const char *operation = strcasestr(decoded, "/operation/");

    for (size_t i = 0; i < COUNT(calls); i++)
        if (url_path_may_match(calls[i][0], path))
            refuse(read, REASON_NEW_CREDENTIAL, calls[i][1]);
    if (operation && text_after(decoded, "/service/"))
        check_action(read, operation + strlen("/operation/"));
}

/* The signature */

static void read_claim(struct aws_request *read, const char *algorithm, const char *credential,
                       const char *names)
{
    int end = 0;

    if (read->is_signed)
        refuse(read, REASON_AMBIGUOUS, "two signatures");
    if (text_after(algorithm, "AWS4-ECDSA"))
        refuse(read, REASON_UNSUPPORTED, "SigV4a; use a regional endpoint");
    if (!text_is(algorithm, AWS_ALGORITHM))
        refuse(read, REASON_UNSUPPORTED, "a signature other than Signature Version 4");
    if (sscanf(credential,
               AWS_ID_PLACEHOLDER "/%*8[0-9]/" NAME_BYTES "/" NAME_BYTES "/aws4_request%n",
               read->scope.region, read->scope.service, &end) != 2 ||
        !end || credential[end])
        refuse(read, REASON_MALFORMED, "its signature does not name a region and a service");
    read->is_signed = true;
    free(read->signed_names);
    read->signed_names = xformat(";%s;", names);
}

static void read_authorization(struct aws_request *read, const char *value)
{
    AUTO_STRV struct strv words = {0};

    strv_split(&words, value, ", \t");
    read_claim(read, *words.items, strv_get(&words, "Credential") ?: "",
               strv_get(&words, "SignedHeaders") ?: "");
}

static void read_presigned(struct aws_request *read, const char *query, const char *credential)
{
    AUTO_QUERY_PAIRS struct query_pairs pairs = query_decode(query);
    const char *algorithm = "", *names = "";

    FOREACH (pair, &pairs) {
        if (text_is(pair->name, "X-Amz-Algorithm") && pair->value)
            algorithm = pair->value;
        if (text_is(pair->name, "X-Amz-SignedHeaders") && pair->value)
            names = pair->value;
    }
    read_claim(read, algorithm, credential, names);
    read->is_presigned = true;
}

char *aws_target_unsigned(const char *target)
{
    static const char *const own[] = {"X-Amz-Algorithm",
                                      CREDENTIAL,
                                      "X-Amz-Date",
                                      "X-Amz-Expires",
                                      "X-Amz-SignedHeaders",
                                      "X-Amz-Signature",
                                      AWS_TOKEN_FIELD,
                                      AWS_PAYLOAD_FIELD,
                                      NULL};
    const char *query = strchrnul(target, '?');
    AUTO_STRV struct strv pairs = {0}, kept = {0};

    strv_split(&pairs, query + !!*query, "&");
    STRV_FOREACH (pair, &pairs) {
        AUTO_FREE char *name = xstrndup(pair, strcspn(pair, "="));

        if (!field_is_among(name, own))
            strv_add(&kept, pair);
    }

    AUTO_FREE char *rest = strv_join(&kept, "&");
    return xformat("%.*s%s%s", (int)(query - target), target, *rest ? "?" : "", rest);
}

/* Parameters, in the query or in a form */

static bool names_a_key(const char *name)
{
    return field_is_among(name, (const char *const[]){CREDENTIAL, "AWSAccessKeyId",
                                                      "X-Amz-S3session-Token", "X-Goog-Credential",
                                                      "GoogleAccessId", NULL});
}

/* `query` is the one that has the pair, or NULL for a form. */
static void read_pair(struct aws_request *read, struct query_pair pair, const char *query)
{
    const char *value = pair.value ?: "";

    if (field_is(pair.name, "Action") || field_is(pair.name, "Operation"))
        check_action(read, value);
    if (query && field_is(pair.name, TARGET))
        check_target(read, value);
    read->names_call |= query && (text_is(pair.name, "Action") || text_is(pair.name, "Operation"));
    /* A signed document, such as a message for a queue, may well hold a presigned URL. */
    if (!names_a_key(pair.name) || !*value || (!query && read->is_signed && read->is_document))
        return;
    if (!text_after(value, AWS_ID_PLACEHOLDER))
        refuse(read, REASON_FOREIGN, query ? "the query" : "the form");
    else if (query && text_is(pair.name, CREDENTIAL))
        read_presigned(read, query, value);
    else
        refuse(read, REASON_UNSUPPORTED, "a signature other than Signature Version 4");
}

/* Without NULs, so that a form in UTF-16 is read too. Some servers split at semicolons. */
static void read_pairs(struct aws_request *read, struct span text, const char *query)
{
    enum { SHORTEST = sizeof "Action=" - 1 };
    AUTO_FREE char *copy = xalloc(text.length + 1);
    char *end = copy;

    for (size_t i = 0; i < text.length; i++)
        end += (*end = text.data[i]) != '\0';
    for (char *rest = copy; rest && !read->reason;) {
        const char *one = strsep(&rest, "&;");
        AUTO_QUERY_PAIRS struct query_pairs pairs = query_decode(strlen(one) < SHORTEST ? "" : one);

        FOREACH (pair, &pairs)
            read_pair(read, *pair, query);
    }
}

/* The head and the body */

/* Returns whether a server may take the body for a form. */
static bool read_fields(struct aws_request *read, const struct http *request)
{
    bool is_post = text_is(http_method(request), "POST");
    bool is_form = false, has_type = false;

    FIELDS_FOREACH (field, request) {
        if (field_is(field->name, "Authorization") && strstr(field->value, AWS_ID_PLACEHOLDER))
            read_authorization(read, field->value);
        if (names_a_key(field->name))
            refuse(read, REASON_FOREIGN, field->name);
        if (field_is(field->name, TARGET))
            check_target(read, field->value);
        if (is_post && field_is(field->name, "Content-Type")) {
            has_type = true;
            is_form |= strcasestr(field->value, FORM_ENCODED) != NULL;
            read->is_multipart |= strcasestr(field->value, "multipart/") != NULL;
        }
    }
    read->is_document = has_type && !is_form && !read->is_multipart;
    return is_form || (is_post && strcspn(http_start(request), "?") == strlen("/"));
}

static bool is_hash(const char *text)
{
    return strlen(text) == (size_t)2 * SHA256_DIGEST_SIZE &&
           !text[strspn(text, "0123456789abcdef")];
}

static void read_payload(struct aws_request *read, const struct http *request)
{
    static const char *const words[] = {AWS_UNSIGNED, "STREAMING-" AWS_UNSIGNED "-TRAILER",
                                        AWS_SIGNED_CHUNKS, AWS_SIGNED_CHUNKS "-TRAILER"};
    const char *value;
    size_t count = http_find(request, AWS_PAYLOAD_FIELD, &value);

    if (count > 1)
        refuse(read, REASON_AMBIGUOUS, AWS_PAYLOAD_FIELD);
    if (!count && read->is_presigned && aws_service_is_s3(read->scope.service))
        read->payload = AWS_UNSIGNED;
    for (size_t i = 0; i < COUNT(words); i++)
        if (text_is(value, words[i]) || is_hash(value))
            read->payload = value;
    if (count && !read->payload)
        refuse(read, REASON_UNSUPPORTED,
               text_is(value, "STREAMING-" AWS_ALGORITHM "-EVENTS")
                   ? "a signed event stream"
                   : "an unknown kind of " AWS_PAYLOAD_FIELD);
}

static void read_form(struct aws_request *read, struct span body)
{
    const char *payload = read->payload ?: "";

    if (text_after(payload, "STREAMING-"))
        refuse(read, REASON_UNSUPPORTED, "a form in a streamed upload");
    if (is_hash(payload) && !text_is(payload, hash_bytes(body.data, body.length).hex))
        refuse(read, REASON_MALFORMED, "its body does not match its " AWS_PAYLOAD_FIELD);
    read_pairs(read, body, NULL);
}

struct aws_request aws_request_read(const struct http *request, struct span body)
{
    struct aws_request read = {0};
    bool is_form = read_fields(&read, request);
    char *query = strchrnul(http_start(request), '?');
    const char *service = read.scope.service, *coding;

    query += !!*query;
    read_pairs(&read, (struct span){query, strlen(query)}, query);
    check_path(&read, request);
    if (read.is_signed)
        read_payload(&read, request);
    /* Many services take any call as a GET too, which would pass for a read. SDKs use POST. */
    if (read.is_signed && read.names_call && !text_is(http_method(request), "POST"))
        refuse(&read, REASON_AMBIGUOUS, "an AWS call that is named in its head; send it as a POST");
    if (text_is(service, "s3express") && strcasestr(query, "session"))
        refuse(&read, REASON_NEW_CREDENTIAL, "CreateSession");
    if (text_is(service, "sts") || text_is(service, "iam")) {
        is_form = true;
        if (read.is_multipart || http_find(request, "Content-Encoding", &coding))
            refuse(&read, REASON_UNSUPPORTED, "a compressed or multipart body for STS or IAM");
    }
    if (is_form && request->complete)
        read_form(&read, body);
    read.needs_body = !request->complete && (is_form || (read.is_signed && !read.payload));
    return read;
}

void aws_request_free(struct aws_request *read)
{
    free(read->signed_names);
}
