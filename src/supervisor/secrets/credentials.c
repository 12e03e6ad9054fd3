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

bool credentials_within_reach(const struct policy *box, const char *file, const char *workspace)
{
    AUTO_STRV struct strv given = {0};

    strv_split(&given, "/usr /etc", " ");
    if (workspace)
        strv_add(&given, workspace);
    for (const struct strv *const *list =
             (const struct strv *const[]){&box->read, &box->write, NULL};
         *list; list++)
        STRV_FOREACH (folder, *list)
            strv_take(&given, realpath(folder, NULL) ?: xstrdup(folder));
    return path_within_any(file, &given);
}

/* A tool's workspace is the agent's, from which the file is gone already. */
void credentials_hide(const struct policy *run, const char *path, const char *workspace)
{
    AUTO_FREE char *file = path ? realpath(path, NULL) : NULL;

    BOXES_FOREACH (box, run)
        if (file && credentials_within_reach(box, file, box == run ? workspace : NULL))
            policy_hide(box, file);
}

static void guard_scripts(struct policy *policy, const struct secret_source *source,
                          const char *workspace)
{
    STRV_FOREACH (word, &source->command) {
        AUTO_FREE char *script = *word == '/' ? realpath(word, NULL) : NULL;

        if (script && path_within(script, workspace))
            strv_add_once(&policy->files, script);
    }
}

void credentials_guard_sources(struct policy *policy, const char *workspace)
{
    BOXES_FOREACH (owner, policy) {
        SECRETS_FOREACH (secret, &owner->secrets) {
            credentials_hide(policy, secret->from.file, workspace);
            guard_scripts(policy, &secret->from, workspace);
        }
        DATABASES_FOREACH (database, &owner->data) {
            credentials_hide(policy, database->from.url.file, workspace);
            guard_scripts(policy, &database->from.url, workspace);
        }
    }
    guard_scripts(policy, &policy->approver, workspace);
    TOOLS_FOREACH (tool, &policy->tools)
        if (tool->program && tool->found && path_within(tool->found, workspace))
            strv_add_once(&policy->files, tool->found);
}

bool credentials_use_variable(const struct credentials_held *own, const char *variable)
{
    for (size_t i = 0; i < own->count; i++)
        if (text_is(own->items[i].secret->env, variable))
            return true;
    return false;
}

/* `variable` is the one that has its placeholder, or NULL. */
static int check_unshared(const char *value, const char *variable, const struct policy *policy,
                          const struct credentials_held *own, char *const argv[])
{
    for (; *argv; argv++)
        if (strstr(*argv, value))
            return !variable ? fail("its value is in the command, and would enter the box")
                             : fail("its value is in the command, and would enter the box; leave "
                                    "$%s for a shell "
                                    "in there to expand, as in sh -c '... $%s'",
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

int credentials_check_unshared(const struct credentials_held *held, const struct policy *policy,
                               const struct credentials_held *own, char *const argv[])
{
    for (size_t i = 0; i < held->count; i++)
        if (check_unshared(held->items[i].value, held->items[i].secret->env, policy, own, argv) < 0)
            return fail_context("secret '%s'", held->items[i].secret->name);
    HELD_FOREACH (each, &held->databases)
        if ((each->url && check_unshared(each->url, NULL, policy, own, argv) < 0) ||
            (strlen(each->password ?: "") >= DISTINCT_PASSWORD &&
             check_unshared(each->password, NULL, policy, own, argv) < 0))
            return fail_context("the credential of database '%s'", each->database->name);
    return 0;
}

int credentials_read(struct credentials_held *held, const struct policy *policy)
{
    SECRETS_FOREACH (secret, &policy->secrets) {
        struct credential credential = {secret, .read_ns = clock_ns()};
        AUTO_FREE char *value = NULL;

        if (source_read(&secret->from, &value) < 0) {
            if (secret->optional && errno == ENODATA)
                continue;
            return fail_context("secret '%s'", secret->name);
        }
        credential.value = secret_strdup(value);
        credential.placeholder = secret_placeholder(secret, value);
        held->items = xgrow(held->items, held->count, sizeof credential);
        held->items[held->count++] = credential;
    }
    return 0;
}

void credentials_hide_variables(const struct credentials_held *held)
{
    CREDENTIALS_FOREACH (each, held)
        source_hide_variables(&each->secret->from, each->value);
    HELD_FOREACH (each, &held->databases)
        if (each->url)
            source_hide_variables(&each->database->from.url, each->url);
}

int credentials_tell_record(const struct credentials_held *held, struct record *record)
{
    CREDENTIALS_FOREACH (each, held) {
        record_add_secret(record, each->secret->env, each->value);
        if (each->secret->refresh_s > 0 && record_expect_secrets(record) < 0)
            return -1;
    }
    HELD_FOREACH (each, &held->databases) {
        if (each->url)
            record_add_secret(record, each->database->from.url.variable ?: "DATABASE_URL",
                              each->url);
        if (each->password)
            record_add_secret(record, "PGPASSWORD", each->password);
    }
    return 0;
}

int credentials_open(const struct credentials_held *held, enum secrets_reader reader)
{
    if (reader == SECRETS_FOR_DATA_BROKER) {
        json_auto_t *databases = databases_describe(&held->databases);

        return json_file(databases);
    }

    AUTO_FD int file = memory_file("", 0);
    CREDENTIALS_FOREACH (each, held)
        if (write_all(file, each->value, strlen(each->value) + 1) < 0)
            return -1;
    return lseek(file, 0, SEEK_SET) < 0 ? -1 : take_fd(&file);
}

json_t *credentials_placeholders(const struct credentials_held *held)
{
    json_t *table = held->count ? json_object() : NULL;

    for (size_t i = 0; i < held->count; i++)
        json_object_set_new(table, held->items[i].secret->name,
                            json_string(held->items[i].placeholder));
    return table;
}

/* A helper speaks only when the host asks. Where none can run, every request has the header. */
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

char *credentials_for_git(const struct credentials_held *held, bool has_shell)
{
    AUTO_STRV struct strv sections = {0};

    CREDENTIALS_FOREACH (each, held) {
        RULES_FOREACH (host, &each->secret->hosts)
            if (strcasecmp(each->secret->header ?: "", "Authorization") == 0)
                strv_take(&sections,
                          login_for_git(rule_text(host).text, each->placeholder, has_shell));
    }
    return strv_join(&sections, "");
}

void credentials_free(struct credentials_held *held)
{
    for (size_t i = 0; i < held->count; i++) {
        secret_free(held->items[i].value);
        free(held->items[i].placeholder);
    }
    free(held->items);
    databases_held_free(&held->databases);
    *held = (struct credentials_held){0};
}
