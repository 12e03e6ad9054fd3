/* The types of the keys beneath `credentials.logins`, and what is checked once all are known. */
#include "policy/logins.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/net/url.h"
#include "lib/net/url_path.h"
#include "policy/login_template.h"
#include "policy/types.h"

void logins_free(struct logins *logins)
{
    for (size_t i = 0; i < logins->count; i++) {
        struct login *login = &logins->items[i];

        free(login->name);
        release_section(login, "sandbox.credentials.logins");
        rules_free(&login->hosts);
        json_decref(login->files);
        free(login->place);
    }
    free(logins->items);
    *logins = (struct logins){0};
}

/* No secret's name has a slash, so no secret has the same placeholder. */
char *login_placeholder(const struct login *login, const char *field)
{
    AUTO_FREE char *name = xformat("%s/%s", login->name, field);

    return secret_placeholder(&(struct secret){name}, NULL);
}

/* Logins merge by name. */
static void *open_login(const struct setting *setting)
{
    struct logins *logins = field_of(setting);

    for (size_t i = 0; i < logins->count; i++)
        if (text_is(logins->items[i].name, setting->name))
            return &logins->items[i];
    if (check_label("the name of a login", setting->name) < 0)
        return NULL;
    if (logins->count == LOGINS_MAX) {
        (void)fail("a policy can have at most %d logins; remove some", LOGINS_MAX);
        return NULL;
    }
    logins->items = xgrow(logins->items, logins->count, sizeof *logins->items);
    logins->items[logins->count] = (struct login){
        .name = xstrdup(setting->name),
        .header = xstrdup("Authorization"),
        .place = xstrdup(setting->place),
    };
    return &logins->items[logins->count++];
}

static json_t *describe_logins(const struct key *key, const void *field)
{
    const struct logins *logins = field;
    json_t *table = logins->count ? json_object() : NULL;

    FOREACH (login, logins)
        json_object_set_new(table, login->name, describe_section(login, key->path));
    return table;
}

static int add_token_url(const struct setting *setting, const char *text)
{
    struct url url;

    if (url_parse(text, &url) < 0)
        return -1;
    if (url.is_plain)
        return fail("tokens are sent only over TLS, so token_url must start with https://");
    if (strpbrk(url.rest, "?#") || !url_path_is_plain(url.rest))
        return fail("token_url needs a plain path, such as /oauth/token, and no query");
    return add_item(setting, text);
}

static int set_token_urls(const struct setting *setting)
{
    strv_free(field_of(setting));
    if (!setting->words)
        return add_token_url(setting, setting->text);
    STRV_FOREACH (text, setting->words)
        if (add_token_url(setting, text) < 0)
            return -1;
    return 0;
}

static json_t *describe_token_urls(const struct key *key, const void *field)
{
    const struct strv *urls = field;

    return urls->count == 1 ? json_bytes(*urls->items) : describe_list(key, field);
}

static int set_login_header(const struct setting *setting)
{
    return check_header(setting->text) < 0 ? -1 : set_text(setting);
}

static int set_parameter(const struct setting *setting)
{
    return check_field_name(setting) < 0 ? -1 : set_text(setting);
}

static int set_token_field(const struct setting *setting)
{
    return check_field_name(setting) < 0 ? -1 : add_item(setting, setting->text);
}

static int set_login_file(const struct setting *setting)
{
    json_t **files = field_of(setting);
    json_auto_t *template = json_loads(setting->text, JSON_REJECT_DUPLICATES, NULL);

    if (check_home_path(setting->name) < 0)
        return -1;
    if (!json_is_object(template))
        return fail("the template of %.64s must be a JSON object, as text", setting->name);
    *files = *files ?: json_object();
    json_object_set(*files, setting->name, template);
    return 0;
}

static json_t *describe_login_files(const struct key *key UNUSED, const void *field)
{
    json_t *files = *(json_t *const *)field, *table = files ? json_object() : NULL, *template;
    const char *path;

    json_object_foreach (files, path, template) {
        AUTO_FREE char *text = allocated(json_dumps(template, 0));

        json_object_set_new(table, path, json_string(text));
    }
    return table;
}

static int check_token_url(const struct policy *policy, const char *text)
{
    struct url url;

    if (url_parse(text, &url) < 0)
        return -1;
    if (!rules_find(&policy->rules.allow, url.endpoint.host, url.endpoint.port))
        return fail("its token_url is not allowed; add %s to network.allow",
                    endpoint_text(url.endpoint.host, url.endpoint.port).text);
    return 0;
}

static int add_token_host(struct login *login)
{
    struct url url;

    if (url_parse(*login->token_urls.items, &url) < 0)
        return -1;
    *rules_add(&login->hosts) = (struct rule){xstrdup(url.endpoint.host), url.endpoint.port};
    return 0;
}

static int finalize_login(const struct policy *policy, struct login *login)
{
    if (!login->token_urls.count)
        return fail("it has no token_url; add the URL whose response contains the tokens");
    if (!login->fields.count)
        strv_split(&login->fields, "access_token refresh_token id_token", " ");
    if (login->fields.count > LOGIN_FIELDS_MAX)
        return fail("it can have at most %d fields; remove some", LOGIN_FIELDS_MAX);
    if (login_template_check(login, login->files) < 0)
        return -1;
    STRV_FOREACH (url, &login->token_urls) {
        if (check_token_url(policy, url) < 0)
            return -1;
        for (const struct login *other = policy->logins.items; other < login; other++)
            if (strv_has(&other->token_urls, url))
                return fail("'%s' has the same token_url; make them one login", other->name);
    }
    if (!login->hosts.count) /* an application that is its own token host */
        return add_token_host(login);
    return finalize_hosts(policy, &login->hosts);
}

int finalize_logins(struct policy *policy)
{
    for (size_t i = 0; i < policy->logins.count; i++) {
        struct login *login = &policy->logins.items[i];

        if (policy->credentials == CREDENTIALS_NONE)
            return fail("%s: there is a login, but credentials.mode is none; remove one of them",
                        login->place);
        if (finalize_login(policy, login) < 0)
            return fail_context("%s: login '%s'", login->place, login->name);
    }
    return 0;
}

// clang-format off
const struct type logins_type = {SHAPE_TABLE, NULL, describe_logins,
    named_entries_schema, open_login};
const struct type token_urls_type = {SHAPE_COMMAND, set_token_urls, describe_token_urls,
    SCHEMA({"type": ["string", "array"], "pattern": "^[Hh][Tt][Tt][Pp][Ss]://[^?#@/]+/[^?#]*$", "minItems": 1,
            "items": {"type": "string", "pattern": "^[Hh][Tt][Tt][Pp][Ss]://[^?#@/]+/[^?#]*$"}}),
    .release = release_list};
const struct type token_fields_type = {SHAPE_NONEMPTY_LIST, set_token_field, describe_nonempty_list,
    SCHEMA({"type": "array", "minItems": 1, "items": {"type": "string", "minLength": 1}}),
    .release = release_list};
const struct type login_header_type = {SHAPE_TEXT, set_login_header, describe_text,
    SCHEMA({"type": "string", "pattern": "^[A-Za-z0-9_-]+$"}), .release = release_text};
const struct type login_files_type = {SHAPE_TABLE, set_login_file, describe_login_files,
    SCHEMA({"type": ["object", "null"], "additionalProperties": {"type": "string"}})};
const struct type parameter_type = {SHAPE_TEXT, set_parameter, describe_text,
    SCHEMA({"type": "string", "minLength": 1}), .release = release_text};
// clang-format on
