#include "lib/net/token.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"

#include <nettle/base64.h>

#define BASE64URL "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_="

/* {"alg":"RS256","kid":"motte"}. With the host's own, an unsigned JWT would be whole in the box. */
#define JWT_HEADER "eyJhbGciOiJSUzI1NiIsImtpZCI6Im1vdHRlIn0"

json_t *token_member(const json_t *document, const char *field)
{
    size_t length = strcspn(field, ".");
    json_t *member = json_object_getn(document, field, length);

    return field[length] ? token_member(member, field + length + 1) : member;
}

/* Where the second of three parts starts, or NULL. */
static const char *find_claims(const char *text)
{
    const char *first = text + strspn(text, BASE64URL);
    const char *second = *first == '.' ? first + 1 + strspn(first + 1, BASE64URL) : "";

    return *second == '.' && !second[1 + strspn(second + 1, BASE64URL)] ? first + 1 : NULL;
}

json_t *token_claims(const char *token)
{
    const char *claims = find_claims(token);
    size_t given = claims ? strcspn(claims, ".=") : 0, length = BASE64_DECODE_LENGTH(given);
    AUTO_FREE char *text = xalloc(length + 1);
    struct base64_decode_ctx decoder;

    base64url_decode_init(&decoder);
    if (!given || !base64_decode_update(&decoder, &length, (uint8_t *)text, given, claims))
        return NULL;

    json_auto_t *object = json_loadb(text, length, JSON_DECODE_INT_AS_REAL, NULL);
    return json_is_object(object) ? json_incref(object) : NULL;
}

char *token_placeholder(const char *placeholder, const char *token)
{
    json_auto_t *object = token_claims(token);
    const char *claims = find_claims(token);

    if (!object)
        return xstrdup(placeholder);
    return xformat(JWT_HEADER ".%.*s.%s", (int)strcspn(claims, "."), claims, placeholder);
}

bool token_is_placeholder(const char *placeholder, const char *text)
{
    return text_is(find_claims(text) ? strrchr(text, '.') + 1 : text, placeholder);
}
