#include "supervisor/secrets/aws_formats.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/proto/gateway.h"

#include <ctype.h>

#define BLANKS " \t\r\n"

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (char *end = strchr(text, '\0'); end > text && strchr(BLANKS, end[-1]);)
        *--end = '\0';
    return text;
}

/* No key has quotes, and people copy them from a shell script. */
static char *unquote(char *text)
{
    size_t length = strlen(text);

    if (length < 2 || !strchr("\"'", *text) || text[length - 1] != *text)
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

static int copy_part(char *part, size_t size, size_t least, const char *given, const char *what)
{
    AUTO_FREE char *copy = xstrdup(given ?: "");
    const char *text = unquote(trim(copy));

    if (!*text)
        return fail("its %s is missing", what);
    for (const char *c = text; *c; c++)
        if (!isgraph((unsigned char)*c))
            return fail("its %s has a space, or a character that is not printable ASCII", what);
    if (strlen(text) < least || strlen(text) >= size)
        return fail("its %s must be %zu to %zu bytes long", what, least, size - 1);
    memcpy(part, text, strlen(text) + 1);
    return 0;
}

int aws_key_fill(struct aws_key *key, const char *id, const char *secret, const char *token)
{
    *key = (struct aws_key){0};
    errno = EINVAL;
    if (copy_part(key->id, sizeof key->id, 1, id, "access key id") < 0 ||
        copy_part(key->secret, sizeof key->secret, SECRET_BYTES_MIN, secret, "secret key") < 0)
        return -1;
    if (strpbrk(key->id, "/,"))
        return fail("its access key id has a slash or a comma; is it the secret key?");
    if (!token || !token[strspn(token, BLANKS "\"'")])
        return 0;
    return copy_part(key->token, sizeof key->token, SECRET_BYTES_MIN, token, "session token");
}

/* RFC 3339 */
static int read_expiration(const json_t *member, time_t *expires)
{
    struct tm parts = {0};
    const char *rest = strptime(json_string_value(member) ?: "", "%Y-%m-%dT%H:%M:%S", &parts);

    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    if (!rest || !(rest = strptime(rest, "%z", &parts)) || *rest)
        return fail("its Expiration is not a time like 2030-01-31T12:00:00Z");

    long offset = parts.tm_gmtoff;
    *expires = timegm(&parts) - offset ?: 1;
    return 0;
}

int aws_key_from_json(const char *text, struct aws_key *key)
{
    json_auto_t *object = json_loads(text, 0, NULL);
    const json_t *expiration = json_object_get(object, "Expiration");

    errno = EINVAL;
    if (json_integer_value(json_object_get(object, "Version")) != 1)
        return fail("its source must give the JSON of a credential_process, with \"Version\": 1, "
                    "as `aws configure export-credentials` does");
    if (aws_key_fill(key, json_word(object, "AccessKeyId"), json_word(object, "SecretAccessKey"),
                     json_word(object, "SessionToken")) < 0)
        return -1;
    return expiration && !json_is_null(expiration) ? read_expiration(expiration, &key->expires) : 0;
}

/* `line` is [NAME], [profile NAME] or [profile "NAME"], and a comment may follow. */
static bool starts_profile(char *line, const char *profile)
{
    *strchrnul(line, ']') = '\0';

    char *name = trim(line + 1);
    if (text_after(name, "profile "))
        name = trim(name + strlen("profile "));
    if (*name == '"')
        *strchrnul(++name, '"') = '\0';
    return text_is(name, profile);
}

/* With no `name`, an empty string if the profile is there. */
char *aws_profile_setting(const char *text, const char *profile, const char *name)
{
    AUTO_STRV struct strv lines = {0};
    bool is_inside = false;

    strv_split(&lines, text, "\r\n");
    STRV_FOREACH (each, &lines) {
        char *line = trim(each), *value = line;

        if (*line == '[' && (is_inside = starts_profile(line, profile)) && !name)
            return xstrdup("");
        if (*line != '[' && is_inside && strcasecmp(trim(strsep(&value, "=:")), name) == 0 && value)
            return xstrdup(trim(value));
    }
    return NULL;
}

bool aws_profile_exists(const char *text, const char *profile)
{
    AUTO_FREE char *found = aws_profile_setting(text, profile, NULL);

    return found;
}

int aws_key_from_profile(const char *text, const char *profile, struct aws_key *key)
{
    AUTO_FREE char *id = aws_profile_setting(text, profile, "aws_access_key_id");
    AUTO_FREE char *secret = aws_profile_setting(text, profile, "aws_secret_access_key");
    AUTO_FREE char *token = aws_profile_setting(text, profile, "aws_session_token")
                                ?: aws_profile_setting(text, profile, "aws_security_token");

    if (!id && !secret)
        return 0;
    return aws_key_fill(key, id, secret, token) < 0 ? -1 : 1;
}
