#include "supervisor/secrets/credentials.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/secret_memory.h"
#include "supervisor/secrets/aws_source.h"
#include "supervisor/secrets/source.h"

#include <nettle/base64.h>

#define GIT_USER "x-access-token"

enum { DISTINCT_PASSWORD = 10 }; /* a shorter one, like "postgres", is in commands by chance */

static void mark_scripts_sensitive(struct policy *policy, const struct secret_source *source,
                                   const char *workspace)
{
    STRV_FOREACH (word, &source->command) {
        AUTO_FREE char *script = *word == '/' ? realpath(word, NULL) : NULL;

        if (script && path_within(script, workspace))
            strv_add_once(&policy->files, script);
    }
}

void credentials_protect_sources(struct policy *policy, const char *workspace)
{
    BOXES_FOREACH (owner, policy) {
        FOREACH (secret, &owner->secrets) {
            source_hide_file(policy, secret->from.file, workspace);
            if (aws_source_config_has_key(&secret->from))
                source_hide_file(policy, secret->from.config, workspace);
            mark_scripts_sensitive(policy, &secret->from, workspace);
        }
        FOREACH (database, &owner->data) {
            source_hide_file(policy, database->from.url.file, workspace);
            mark_scripts_sensitive(policy, &database->from.url, workspace);
        }
    }
    mark_scripts_sensitive(policy, &policy->approver, workspace);
    FOREACH (tool, &policy->tools)
        if (tool->program && tool->found && path_within(tool->found, workspace))
            strv_add_once(&policy->files, tool->found);
}

int credential_read(const struct secret *secret, struct credential *credential)
{
    AUTO_FREE struct aws_key *key = secret->aws.count ? xalloc(sizeof *key) : NULL;
    AUTO_FREE char *value = NULL;

    *credential = (struct credential){secret, .read_ns = clock_ns()};
    if ((key ? aws_source_read(&secret->from, key) : source_read(&secret->from, &value)) < 0)
        return -1;
    if (key) {
        credential->aws = memcpy(secret_alloc(sizeof *key), key, sizeof *key);
        value = aws_key_format(key);
    }
    credential->value = secret_strdup(value);
    credential->placeholder = secret_placeholder(secret, value);
    return 0;
}

struct credential_parts credential_parts(const struct credential *credential)
{
    struct aws_key *key = credential->aws;

    if (!key)
        return (struct credential_parts){
            {{credential->secret->env, credential->value, credential->placeholder}}, 1};
    return (struct credential_parts){{{AWS_SECRET_VARIABLE, key->secret, AWS_SECRET_PLACEHOLDER},
                                      {AWS_TOKEN_VARIABLE, key->token, AWS_TOKEN_PLACEHOLDER}},
                                     *key->token ? 2 : 1};
}

bool credential_is_refreshed(const struct credential *credential)
{
    return credential->secret->refresh_s > 0 || (credential->aws && credential->aws->expires);
}

void credentials_set_variables(const struct box_credentials *credentials, struct strv *env)
{
    FOREACH (each, credentials) {
        strv_set(env, each->secret->env, each->placeholder);
        if (!each->aws)
            continue;
        strv_set(env, AWS_SECRET_VARIABLE, AWS_SECRET_PLACEHOLDER);
        strv_set(env, AWS_TOKEN_VARIABLE, AWS_TOKEN_PLACEHOLDER);
    }
}

bool credentials_use_variable(const struct box_credentials *own, const char *variable)
{
    for (size_t i = 0; i < own->count; i++)
        if (secret_uses_variable(own->items[i].secret, variable))
            return true;
    return false;
}

/* `variable` is the one that has its placeholder, or NULL. */
static int check_unshared(const char *value, const char *variable, const struct policy *policy,
                          const struct box_credentials *own, char *const argv[])
{
    for (; *argv; argv++)
        if (strstr(*argv, value))
            return !variable ? fail("its value is in the command, and would enter the box")
                             : fail("its value is in the command, and would enter the box; leave "
                                    "$%s for a shell in the box to expand, as in sh -c '... $%s'",
                                    variable, variable);
    STRV_FOREACH (name, &policy->env_pass)
        if (!credentials_use_variable(own, name) && strstr(getenv(name) ?: "", value))
            return fail("its value is in $%s too, which the box would get; do not pass that", name);
    STRV_FOREACH (setting, &policy->env_set)
        if (strstr(setting, value))
            return fail("its value is in $%.*s too, which the box would get; do not set that",
                        (int)strcspn(setting, "="), setting);
    return 0;
}

int credentials_check_unshared(const struct box_credentials *credentials,
                               const struct policy *policy, const struct box_credentials *own,
                               char *const argv[])
{
    FOREACH (each, credentials) {
        struct credential_parts parts = credential_parts(each);

        FOREACH (part, &parts)
            if (check_unshared(part->value, part->variable, policy, own, argv) < 0)
                return fail_context("secret '%s'", each->secret->name);
    }
    FOREACH (each, &credentials->databases)
        if ((each->url && check_unshared(each->url, NULL, policy, own, argv) < 0) ||
            (strlen(each->password ?: "") >= DISTINCT_PASSWORD &&
             check_unshared(each->password, NULL, policy, own, argv) < 0))
            return fail_context("the credential of database '%s'", each->database->name);
    return 0;
}

int credentials_read(struct box_credentials *credentials, const struct policy *policy)
{
    FOREACH (secret, &policy->secrets) {
        struct credential credential;

        if (credential_read(secret, &credential) < 0) {
            if (secret->optional && errno == ENODATA)
                continue;
            return fail_context("secret '%s'", secret->name);
        }
        credentials->items = xgrow(credentials->items, credentials->count, sizeof credential);
        credentials->items[credentials->count++] = credential;
    }
    return 0;
}

void credentials_hide_variables(const struct box_credentials *credentials)
{
    FOREACH (each, credentials)
        if (each->aws)
            aws_source_hide_variables(&each->secret->from, each->aws);
        else
            source_hide_variables(&each->secret->from, each->value);
    FOREACH (each, &credentials->databases)
        if (each->url)
            source_hide_variables(&each->database->from.url, each->url);
}

int credentials_add_to_record(const struct box_credentials *credentials, struct record *record)
{
    FOREACH (each, credentials) {
        struct credential_parts parts = credential_parts(each);

        FOREACH (part, &parts)
            record_add_secret(record, part->variable, part->value);
        if (credential_is_refreshed(each) && record_expect_secrets(record) < 0)
            return -1;
    }
    FOREACH (each, &credentials->databases) {
        if (each->url)
            record_add_secret(record, each->database->from.url.variable ?: "DATABASE_URL",
                              each->url);
        if (each->password)
            record_add_secret(record, "PGPASSWORD", each->password);
    }
    return 0;
}

int credentials_open(const struct box_credentials *credentials, enum secrets_reader reader)
{
    if (reader == SECRETS_FOR_DATA_BROKER) {
        json_auto_t *databases = databases_describe(&credentials->databases);

        return json_file(databases);
    }

    AUTO_FD int file = memory_file("", 0);
    FOREACH (each, credentials)
        if (write_all(file, each->value, strlen(each->value) + 1) < 0)
            return -1;
    return lseek(file, 0, SEEK_SET) < 0 ? -1 : take_fd(&file);
}

json_t *credentials_placeholders(const struct box_credentials *credentials)
{
    json_t *table = credentials->count ? json_object() : NULL;

    for (size_t i = 0; i < credentials->count; i++)
        json_object_set_new(table, credentials->items[i].secret->name,
                            json_string(credentials->items[i].placeholder));
    return table;
}

/*
 * A helper runs only when the host asks for a login. With no shell, every request has the header.
 */
static char *login_for_git(const char *host, const char *placeholder, bool has_shell)
{
    if (has_shell)
        return xformat("[credential \"https://%s\"]\n\thelper = \"!echo username=" GIT_USER
                       "; echo password=%s; :\"\n",
                       host, placeholder);

    AUTO_FREE char *pair = xformat(GIT_USER ":%s", placeholder);
    AUTO_FREE char *encoded = xalloc(BASE64_ENCODE_RAW_LENGTH(strlen(pair)) + 1);
    base64_encode_raw(encoded, strlen(pair), (const uint8_t *)pair);
    return xformat("[http \"https://%s\"]\n\textraHeader = \"Authorization: Basic %s\"\n", host,
                   encoded);
}

char *credentials_for_git(const struct box_credentials *credentials, bool has_shell)
{
    AUTO_STRV struct strv sections = {0};

    FOREACH (each, credentials) {
        FOREACH (host, &each->secret->hosts)
            if (strcasecmp(each->secret->header ?: "", "Authorization") == 0)
                strv_take(&sections,
                          login_for_git(rule_text(host).text, each->placeholder, has_shell));
    }
    return strv_join(&sections, "");
}

void credentials_free(struct box_credentials *credentials)
{
    for (size_t i = 0; i < credentials->count; i++) {
        secret_free(credentials->items[i].value);
        secret_free(credentials->items[i].aws);
        free(credentials->items[i].placeholder);
    }
    free(credentials->items);
    found_databases_free(&credentials->databases);
    *credentials = (struct box_credentials){0};
}
