#include "supervisor/secrets/aws_source.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "supervisor/secrets/aws_formats.h"
#include "supervisor/secrets/source.h"

enum { FILE_BYTES_MAX = 1 << 20 };

/* AWS_SESSION_TOKEN for AWS_ACCESS_KEY_ID, and likewise with any other prefix; a new string. */
static char *variable_beside(const char *of_id, const char *ending)
{
    return of_id ? xformat("%.*s%s", (int)(strlen(of_id) - strlen("ACCESS_KEY_ID")), of_id, ending)
                 : NULL;
}

static int read_variables(const char *of_id, struct aws_key *key)
{
    AUTO_FREE char *of_secret = variable_beside(of_id, "SECRET_ACCESS_KEY");
    AUTO_FREE char *of_token = variable_beside(of_id, "SESSION_TOKEN");

    if (!*(getenv(of_id) ?: ""))
        return fail_absent("$%s is not set; export it", of_id);
    if (!getenv(of_secret))
        return fail("$%s is set, but $%s is not; export that too", of_id, of_secret);
    return aws_key_fill(key, getenv(of_id), getenv(of_secret), getenv(of_token));
}

/* A file may also be a credentials file. */
static int read_document(const struct secret_source *source, struct aws_key *key)
{
    AUTO_FREE char *text = NULL;
    const char *profile = secret_aws_profile();

    if (source_read_text(source, FILE_BYTES_MAX, &text) < 0)
        return -1;
    if (*text == '{' || !source->file)
        return aws_key_from_json(text, key);

    int found = aws_key_from_profile(text, profile, key);
    if (!found)
        return fail_absent("%s has no key for the profile '%s'", source->file, profile);
    return found < 0 ? -1 : 0;
}

static int read_file_if_any(char *path, char **text)
{
    if (source_read_text(&(struct secret_source){.file = path}, FILE_BYTES_MAX, text) == 0)
        return 0;
    *text = xstrdup("");
    return errno == ENODATA ? 0 : -1;
}

/* A key that is written in such a profile is not the one that AWS's tools would sign with. */
static bool needs_client(const char *text, const char *profile)
{
    static const char *const names[] = {"role_arn", "sso_account_id", "sso_role_name"};

    for (size_t i = 0; i < COUNT(names); i++) {
        AUTO_FREE char *value = aws_profile_setting(text, profile, names[i]);

        if (value)
            return true;
    }
    return false;
}

static int read_profile(const struct secret_source *source, struct aws_key *key)
{
    AUTO_FREE char *keys = NULL, *config = NULL;
    const char *profile = source->profile;
    int found = 0;

    if (read_file_if_any(source->file, &keys) < 0 || read_file_if_any(source->config, &config) < 0)
        return -1;
    if (!aws_profile_exists(keys, profile) && !aws_profile_exists(config, profile))
        return fail_absent("there is no profile '%s' in %s or %s; add it, or export "
                           "$" AWS_ID_VARIABLE,
                           profile, source->file, source->config);
    if (!needs_client(keys, profile) && !needs_client(config, profile))
        found = aws_key_from_profile(keys, profile, key);
    if (found)
        return found < 0 ? fail_context("the profile '%s'", profile) : 0;
    if (read_document(&(struct secret_source){.command = source->command}, key) < 0)
        return fail_context("the profile '%s' needs version 2 of the AWS client, and perhaps "
                            "`aws sso login`",
                            profile);
    return 0;
}

int aws_source_read(const struct secret_source *source, struct aws_key *key)
{
    errno = EINVAL;
    if ((source->variable  ? read_variables(source->variable, key)
         : source->profile ? read_profile(source, key)
                           : read_document(source, key)) < 0)
        return -1;
    errno = EINVAL;
    if (key->expires && key->expires <= time(NULL))
        return fail("its source gives a key that has expired; log in again");
    return 0;
}

bool aws_source_config_has_key(const struct secret_source *source)
{
    AUTO_FREE char *text = NULL;

    return source->config && (read_file_if_any(source->config, &text) < 0 ||
                              strcasestr(text, "aws_secret_access_key"));
}

void aws_source_hide_variables(const struct secret_source *source, const struct aws_key *key)
{
    AUTO_FREE char *of_secret = variable_beside(source->variable, "SECRET_ACCESS_KEY");
    AUTO_FREE char *of_token = variable_beside(source->variable, "SESSION_TOKEN");

    source_hide_variables(&(struct secret_source){of_secret}, key->secret);
    if (*key->token)
        source_hide_variables(&(struct secret_source){of_token}, key->token);
}
