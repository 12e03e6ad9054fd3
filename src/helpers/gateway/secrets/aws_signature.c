#include "helpers/gateway/secrets/aws_signature.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/query.h"
#include "lib/net/url_path.h"

#include <ctype.h>
#include <nettle/base16.h>
#include <nettle/hmac.h>

bool aws_service_is_s3(const char *service)
{
    return text_is(service, "s3") || text_is(service, "s3express") || text_after(service, "s3-");
}

/* `digest` may be the key. */
static void hmac(const void *key, size_t length, const char *text, uint8_t *digest)
{
    struct hmac_sha256_ctx context;

    hmac_sha256_set_key(&context, length, key);
    hmac_sha256_update(&context, strlen(text), (const uint8_t *)text);
    hmac_sha256_digest(&context, SHA256_DIGEST_SIZE, digest);
}

struct aws_signer aws_signer_new(const char *secret, const struct aws_scope *scope, time_t now)
{
    AUTO_FREE char *first = xformat("AWS4%s", secret);
    struct aws_signer signer = {0};
    char day[sizeof "YYYYMMDD"] = "";
    struct tm parts;

    strftime(signer.stamp, sizeof signer.stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
    memcpy(day, signer.stamp, sizeof day - 1);
    snprintf(signer.scope, sizeof signer.scope, "%s/%s/%s/aws4_request", day, scope->region,
             scope->service);
    hmac(first, strlen(first), day, signer.key);
    hmac(signer.key, sizeof signer.key, scope->region, signer.key);
    hmac(signer.key, sizeof signer.key, scope->service, signer.key);
    hmac(signer.key, sizeof signer.key, "aws4_request", signer.key);
    return signer;
}

void aws_signer_sign(struct aws_signer *signer, const char *algorithm, const char *lines)
{
    AUTO_FREE char *text =
        xformat("%s\n%s\n%s\n%s", algorithm, signer->stamp, signer->scope, lines);
    uint8_t digest[SHA256_DIGEST_SIZE];

    hmac(signer->key, sizeof signer->key, text, digest);
    base16_encode_update(signer->signature.hex, sizeof digest, digest);
}

/* The canonical request */

static void add_encoded(struct buffer *out, const char *text)
{
    AUTO_FREE char *encoded = url_encode(text, "");

    buffer_add_text(out, encoded);
}

static void add_s3_path(struct buffer *out, char *path)
{
    while (path) {
        AUTO_FREE char *segment = url_decode(strsep(&path, "/"));

        add_encoded(out, segment);
        buffer_add_text(out, path ? "/" : "");
    }
}

static void add_normalized_path(struct buffer *out, char *path)
{
    AUTO_FREE const char **segments = xalloc((strlen(path) + 1) * sizeof *segments);
    const char *last = "";
    size_t count = 0;

    while (path) {
        if (text_is(last = strsep(&path, "/"), ".."))
            count -= count > 0;
        else if (*last && !text_is(last, "."))
            segments[count++] = last;
    }
    for (size_t i = 0; i < count; i++) {
        buffer_add_text(out, "/");
        add_encoded(out, segments[i]);
    }
    buffer_add_text(out, !count || !*last ? "/" : "");
}

/* Pairs are sorted by name first, so a space stands for the = until then. */
static void add_query(struct buffer *out, const char *query)
{
    AUTO_QUERY_PAIRS struct query_pairs pairs = query_decode(query);
    AUTO_STRV struct strv sorted = {0};

    FOREACH (pair, &pairs) {
        AUTO_FREE char *name = url_encode(pair->name, "");
        AUTO_FREE char *value = url_encode(pair->value ?: "", "");

        strv_take(&sorted, xformat("%s %s", name, value));
    }
    strv_sort(&sorted);
    STRV_FOREACH (pair, &sorted) {
        *strchrnul(pair, ' ') = '=';
        buffer_add_text(out, pair == *sorted.items ? "" : "&", pair);
    }
}

static void add_collapsed(struct buffer *out, const char *value)
{
    AUTO_STRV struct strv words = {0};

    strv_split(&words, value, " \t");
    STRV_FOREACH (word, &words)
        buffer_add_text(out, word == *words.items ? "" : " ", word);
}

/* Returns their names, as a new string. */
static char *add_fields(struct buffer *out, const struct field *fields)
{
    AUTO_STRV struct strv names = {0};

    for (const struct field *field = fields; field->name; field++) {
        AUTO_FREE char *name = xstrdup(field->name);

        for (char *c = name; *c; c++)
            *c = (char)tolower((unsigned char)*c);
        strv_add_once(&names, name);
    }
    strv_sort(&names);
    STRV_FOREACH (name, &names) {
        size_t count = 0;

        for (const struct field *field = fields; field->name; field++)
            if (strcasecmp(field->name, name) == 0) {
                buffer_add_text(out, count ? "" : name, count ? "," : ":");
                add_collapsed(out, field->value);
                count++;
            }
        buffer_add_text(out, "\n");
    }
    return strv_join(&names, ";");
}

char *aws_signer_authorize(struct aws_signer *signer, const char *id, struct aws_signed_parts parts)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_FREE char *target = xstrdup(parts.target);
    char *query = target, *path = strsep(&query, "?");

    buffer_add_text(&text, parts.method, "\n");
    (parts.is_s3 ? add_s3_path : add_normalized_path)(&text, path);
    buffer_add_text(&text, "\n");
    add_query(&text, query ?: "");
    buffer_add_text(&text, "\n");

    AUTO_FREE char *names = add_fields(&text, parts.fields);
    buffer_add_text(&text, "\n", names, "\n", parts.payload);
    aws_signer_sign(signer, AWS_ALGORITHM,
                    hash_bytes(buffer_span(&text).data, buffer_length(&text)).hex);
    return xformat(AWS_ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s", id,
                   signer->scope, names, signer->signature.hex);
}
