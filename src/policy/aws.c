#include "policy/aws.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/aws_key.h"

#include <ctype.h>
#include <fnmatch.h>

const char *secret_aws_profile(void)
{
    const char *name = getenv("AWS_PROFILE") ?: "";

    if (!*name)
        name = getenv("AWS_DEFAULT_PROFILE") ?: "";
    return *name ? name : "default";
}

static char *find_file(const struct setting *setting, const char *variable, const char *usual)
{
    const char *named = getenv(variable) ?: "";
    AUTO_FREE char *path = expand_home(*named ? named : usual, setting->request->home);

    if (path && *path != '/') {
        (void)fail("$%s must be an absolute path", variable);
        return NULL;
    }
    return take(&path);
}

int aws_set_profile(const struct setting *setting, struct secret_source *source, const char *name)
{
    if (!*name)
        return fail("name the profile, as in profile:default");
    source->profile = xstrdup(name);
    strv_split(&source->command, "aws configure export-credentials", " ");
    strv_take(&source->command, xformat("--profile=%s", name));
    source->file = find_file(setting, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
    source->config = find_file(setting, "AWS_CONFIG_FILE", "~/.aws/config");
    return source->file && source->config ? 0 : -1;
}

/* Nearly all names are in lower case. A few, such as IoTSecuredTunneling, are mixed. */
static void add_spellings(struct strv *services, const char *name)
{
    AUTO_FREE char *lower = xstrdup(name);

    for (char *letter = lower; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    strv_add_once(services, lower);
    if (fnmatch("?*[a-z][A-Z]*", name, 0) == 0)
        strv_add_once(services, name);
}

int aws_add_service(const struct setting *setting)
{
    enum { SERVICE_BYTES_MAX = 63 };
    struct secret *secret = setting->record;
    struct secret_source *from = &secret->from;
    const char *name = setting->text;

    if (!*name || strlen(name) > SERVICE_BYTES_MAX || name[strspn(name, LETTERS DIGITS "-_.")])
        return fail("aws takes the names that services have in a signature, like [s3, bedrock]");
    add_spellings(&secret->aws, name);
    if (from->variable || from->file || from->command.count)
        return 0;
    if (!*(getenv(AWS_ID_VARIABLE) ?: ""))
        return aws_set_profile(setting, from, secret_aws_profile());
    from->variable = xstrdup(AWS_ID_VARIABLE);
    return 0;
}

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* Anyone can have a server there that reads a request's headers. A bucket's owner cannot. */
static bool covers_strangers(const char *host)
{
    return matches("[*].@(?(*.)amazonaws.com?(.cn)|*.aws|?(*.)amazonwebservices.com.cn)", host) &&
           !matches("[*].s3[.-]*", host);
}

int aws_finalize_secret(struct secret *secret)
{
    const char *variable = secret->from.variable;

    if (!secret->aws.count)
        return secret->from.profile
                   ? fail("a profile holds an AWS key; list its services, as in `aws: [s3]`")
                   : 0;
    if (variable && !matches("*ACCESS_KEY_ID", variable))
        return fail("name the variable of the key's id, as in env:" AWS_ID_VARIABLE);
    if (secret->env && !text_is(secret->env, AWS_ID_VARIABLE))
        return fail("the placeholders of an AWS key are in AWS's own variables; remove `env`");
    secret->env = secret->env ?: xstrdup(AWS_ID_VARIABLE);
    FOREACH (host, &secret->hosts)
        if (covers_strangers(host->host))
            return fail("%s covers servers of other AWS customers, who would get the key's "
                        "signatures and session token; list each host by name",
                        host->host);
    return 0;
}
