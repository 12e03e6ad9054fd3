#include "supervisor/secrets/credentials.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/secret_memory.h"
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

bool credentials_use_variable(const struct box_credentials *own, const char *variable)
{
    for (size_t i = 0; i < own->count; i++)
        if (text_is(own->items[i].secret->env, variable))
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
    for (size_t i = 0; i < credentials->count; i++)
        if (check_unshared(credentials->items[i].value, credentials->items[i].secret->env, policy,
                           own, argv) < 0)
            return fail_context("secret '%s'", credentials->items[i].secret->name);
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
        struct credential credential = {secret, .read_ns = clock_ns()};
        AUTO_FREE char *value = NULL;

        if (source_read(&secret->from, &value) < 0) {
            if (secret->optional && errno == ENODATA)
                continue;
            return fail_context("secret '%s'", secret->name);
        }
        credential.value = secret_strdup(value);
        credential.placeholder = secret_placeholder(secret, value);
        credentials->items = xgrow(credentials->items, credentials->count, sizeof credential);
        credentials->items[credentials->count++] = credential;
    }
    return 0;
}

void credentials_hide_variables(const struct box_credentials *credentials)
{
    FOREACH (each, credentials)
        source_hide_variables(&each->secret->from, each->value);
    FOREACH (each, &credentials->databases)
        if (each->url)
            source_hide_variables(&each->database->from.url, each->url);
}

int credentials_add_to_record(const struct box_credentials *credentials, struct record *record)
{
    FOREACH (each, credentials) {
        record_add_secret(record, each->secret->env, each->value);
        if (each->secret->refresh_s > 0 && record_expect_secrets(record) < 0)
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
        free(credentials->items[i].placeholder);
    }
    free(credentials->items);
    found_databases_free(&credentials->databases);
    *credentials = (struct box_credentials){0};
}
