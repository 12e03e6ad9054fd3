/* What AWS keys have parsed: a box's request, its signed chunks, and the user's sources. */
#include "fuzz.h"
#include "helpers/gateway/secrets/aws_chunks.h"
#include "helpers/gateway/secrets/aws_request.h"
#include "lib/http/reader.h"
#include "supervisor/secrets/aws_formats.h"

static void try_request(struct span input)
{
    SCOPED(http_free) struct http request = {0};
    AUTO_BUFFER struct buffer in = {0};
    struct span body;

    http_begin(&request, HTTP_REQUEST);
    buffer_add(&in, input.data, input.length);
    if (http_read_head(&request, &in) <= 0 || http_read_body(&request, &in, &body) < 0)
        return;

    AUTO_AWS_REQUEST struct aws_request read = aws_request_read(&request, body);
    assert(!read.reason == !read.why && !(request.complete && read.needs_body));
    if (read.reason || !read.is_signed)
        return;
    assert(*read.scope.region && *read.scope.service && !strchr(read.scope.region, '/'));

    struct aws_signer signer = aws_signer_new("secret", &read.scope, 0);
    AUTO_FREE char *target = aws_target_unsigned(http_start(&request));
    AUTO_FREE char *header = aws_signer_authorize(
        &signer, "ID",
        (struct aws_signed_parts){http_method(&request), target, request.fields, read.payload ?: "",
                                  aws_service_is_s3(read.scope.service)});
    assert(is_printable(header, strlen(header), ""));
}

/* Returns whether the upload was accepted. */
static bool sign_in_steps(struct span input, size_t step, bool has_trailer, struct buffer *out)
{
    SCOPED(aws_chunks_free)
    struct aws_chunks chunks = {has_trailer ? AWS_CHUNKS_WITH_TRAILER : AWS_CHUNKS_PLAIN};

    do {
        struct span piece = cut(&input, step);

        if (aws_chunks_sign(&chunks, &piece, !input.length) < 0)
            return false;
        buffer_add(out, piece.data, piece.length);
    } while (input.length);
    return true;
}

/* The result has the same length, and does not depend on how the body arrives. */
static void try_chunks(struct span input)
{
    AUTO_BUFFER struct buffer whole = {0}, pieces = {0};
    bool has_trailer = choice(&input) % 2;
    size_t step = choice(&input) + 1;
    bool is_signed = sign_in_steps(input, SIZE_MAX, has_trailer, &whole);

    assert(sign_in_steps(input, step, has_trailer, &pieces) == is_signed);
    assert(!is_signed ||
           (buffer_length(&whole) == input.length && buffer_length(&pieces) == input.length &&
            memcmp(buffer_span(&whole).data, buffer_span(&pieces).data, input.length) == 0));
}

/* A key that is accepted reaches the gateway as it is. */
static void try_source(struct span input)
{
    AUTO_FREE char *text = xstrndup(input.data, input.length);
    static struct aws_key key, sent;

    aws_profile_exists(text, "p");
    if (aws_key_from_profile(text, "p", &key) <= 0 && aws_key_from_json(text, &key) < 0)
        return;

    AUTO_FREE char *line = aws_key_format(&key);
    assert(is_printable(line, strlen(line), "") && aws_key_parse(line, &sent));
    assert(text_is(key.id, sent.id) && text_is(key.secret, sent.secret) &&
           text_is(key.token, sent.token) && key.expires == sent.expires);
}

FUZZ(input)
{
    static void (*const parts[])(struct span) = {try_request, try_chunks, try_source};
    size_t part = choice(&input) % COUNT(parts);

    parts[part](input);
}
