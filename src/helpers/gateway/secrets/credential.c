#include "helpers/gateway/secrets/credential.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/token.h"

#include <ctype.h>
#include <nettle/base64.h>

/* Too short for a scheme or a parameter's name to be a second token. */
enum { WORD_MAX = 16 };

static bool ends_like(const char *name, const char *const endings[])
{
    size_t length = strlen(name);

    for (; *endings; endings++)
        if (length >= strlen(*endings) && field_is(name + length - strlen(*endings), *endings))
            return true;
    return false;
}

static const char *const key_endings[] = {
    "api-key",     "apikey",           "api-token",     "auth-key",  "auth-token",
    "access-key",  "access-token",     "private-token", "job-token", "security-token",
    "vault-token", "subscription-key", "client-secret", NULL,
};

bool credential_header(const char *name)
{
    return ends_like(name, (const char *const[]){"authorization", "cookie", NULL}) ||
           ends_like(name, key_endings);
}

bool credential_parameter(const char *name)
{
    return ends_like(name, key_endings);
}

/* USER:PASSWORD as a new string, or NULL if it is not that. */
static char *decode_basic(const char *text)
{
    size_t length = BASE64_DECODE_LENGTH(strlen(text));
    AUTO_FREE char *pair = xalloc(length + 1);
    struct base64_decode_ctx decoder;

    base64_decode_init(&decoder);
    return base64_decode_update(&decoder, &length, (uint8_t *)pair, strlen(text), text) &&
                   strlen(pair) == length && strchr(pair, ':')
               ? take(&pair)
               : NULL;
}

static const char *skip_word(const char *text, char end)
{
    size_t length = 0;

    while (length < WORD_MAX &&
           (isalpha((unsigned char)text[length]) || text[length] == '-' || text[length] == '_'))
        length++;
    return length && text[length] == end ? text + length + 1 : text;
}

struct header_credential credential_parse(const char *value)
{
    const char *token = skip_word(value, ' ');
    char *pair = strncasecmp(value, "Basic ", strlen("Basic ")) == 0 ? decode_basic(token) : NULL;

    if (pair) {
        char *colon = strchr(pair, ':');

        *colon = '\0';
        return (struct header_credential){xstrdup("Basic "), pair, xstrdup(colon + 1)};
    }
    token = skip_word(token, '=');
    return (struct header_credential){xstrndup(value, (size_t)(token - value)), xstrdup(token)};
}

void credential_free(struct header_credential *credential)
{
    free(credential->prefix);
    free(credential->token);
    free(credential->password);
}

bool credential_mentions(const struct header_credential *credential, const char *text)
{
    return strstr(credential->token, text) || strstr(credential->password ?: "", text);
}

bool credential_is(const struct header_credential *credential, const char *placeholder)
{
    return token_is_placeholder(placeholder, credential->token) ||
           token_is_placeholder(placeholder, credential->password ?: "");
}

void credential_replace(struct header_credential *credential, const char *placeholder,
                        const char *value)
{
    char **part = token_is_placeholder(placeholder, credential->password ?: "")
                      ? &credential->password
                      : &credential->token;

    if (!token_is_placeholder(placeholder, *part))
        return;
    free(*part);
    *part = xstrdup(value);
}

void credential_add_field(struct http *head, const char *name,
                          const struct header_credential *credential)
{
    AUTO_FREE char *pair =
        credential->password ? xformat("%s:%s", credential->token, credential->password) : NULL;
    AUTO_BUFFER struct buffer value = {0};

    buffer_add_text(&value, credential->prefix);
    if (pair)
        buffer_add_base64(&value, pair, strlen(pair));
    else
        buffer_add_text(&value, credential->token);
    buffer_add(&value, "", 1);
    http_add_field(head, name, value.data);
}
