/* The types of the keys beneath `credentials`, and what is checked once all of them are known. */
#include "policy/secrets.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "lib/proto/aws_key.h"
#include "policy/aws.h"
#include "policy/preset.h"
#include "policy/types.h"

void secret_source_free(struct secret_source *source)
{
    free(take(&source->variable));
    free(take(&source->file));
    strv_free(&source->command);
    free(take(&source->profile));
    free(take(&source->config));
}

static void forget_place(struct secret *secret)
{
    free(take(&secret->header));
    free(take(&secret->field));
    free(take(&secret->cookie));
    free(take(&secret->query));
    free(take(&secret->path));
    strv_free(&secret->aws);
}

static void secret_free(struct secret *secret)
{
    free(secret->name);
    secret_source_free(&secret->from);
    rules_free(&secret->hosts);
    release_section(secret, "sandbox.credentials.secrets");
    free(secret->place);
}

void secrets_free(struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++)
        secret_free(&secrets->items[i]);
    free(secrets->items);
    *secrets = (struct secrets){0};
}

bool secret_uses_variable(const struct secret *secret, const char *variable)
{
    return text_is(secret->env, variable) ||
           (secret->aws.count &&
            (text_is(variable, AWS_SECRET_VARIABLE) || text_is(variable, AWS_TOKEN_VARIABLE)));
}

char *secret_placeholder(const struct secret *secret, const char *value)
{
    enum { CODE_DIGITS_MAX = 12 };
    struct hash hash = hash_bytes(secret->name, strlen(secret->name));
    size_t digits = value && secret->field ? strspn(value, DIGITS) : 0;

    if (secret->aws.count)
        return xstrdup(AWS_ID_PLACEHOLDER);
    if (!digits || digits > CODE_DIGITS_MAX || value[digits])
        return xformat(PLACEHOLDER_PREFIX "%.24s", hash.hex);
    for (size_t i = 0; i < digits; i++) /* no 0, which a numeric field would drop from the front */
        hash.hex[i] = (char)('1' + hash.hex[i] % 9);
    return xstrndup(hash.hex, digits);
}

/* Secrets merge by name. */
static void *open_secret(const struct setting *setting)
{
    struct secrets *secrets = field_of(setting);

    for (size_t i = 0; i < secrets->count; i++)
        if (text_is(secrets->items[i].name, setting->name))
            return &secrets->items[i];
    if (check_label("the name of a secret", setting->name) < 0)
        return NULL;
    if (secrets->count == SECRETS_MAX) {
        (void)fail("a policy can have at most %d secrets; remove some", SECRETS_MAX);
        return NULL;
    }
    secrets->items = xgrow(secrets->items, secrets->count, sizeof *secrets->items);
    secrets->items[secrets->count] = (struct secret){
        .name = xstrdup(setting->name),
        .header = xstrdup("Authorization"),
        .place = xstrdup(setting->place),
    };
    return &secrets->items[secrets->count++];
}

static json_t *describe_secrets(const struct key *key, const void *field)
{
    json_t *table = json_object();

    FOREACH (secret, (const struct secrets *)field)
        json_object_set_new(table, secret->name, describe_section(secret, key->path));
    return table;
}

/* After a stray $ the shell has put the secret here in place of its name, so the error omits it. */
static int check_name(const char *name)
{
    if (check_variable(name) == 0)
        return 0;
    return fail("that is not the name of a variable; write a name like GH_TOKEN, with no $");
}

static int set_command(const struct setting *setting, struct strv *command)
{
    const char *program = *setting->words->items;
    char *path =
        strchr(program, '/') ? path_relative_to_policy(setting, program) : xstrdup(program);

    if (!path)
        return -1;
    strv_take(command, path);
    for (size_t i = 1; i < setting->words->count; i++)
        strv_add(command, setting->words->items[i]);
    return 0;
}

static int set_source(const struct setting *setting)
{
    struct secret_source *source = field_of(setting);
    const char *rest;

    secret_source_free(source);
    if (setting->words)
        return set_command(setting, &source->command);
    if ((rest = text_after(setting->text, "file:")))
        return (source->file = path_relative_to_policy(setting, rest + strspn(rest, " "))) ? 0 : -1;
    /* Whatever else this is, it may be the secret itself. */
    if (!(rest = text_after(setting->text, "env:")))
        return fail("from takes env:NAME, file:PATH or [a, command, and, its, arguments]%s",
                    setting->key->type == &secret_source_type
                        ? "; for an AWS profile, write profile:NAME"
                        : "");
    source->variable = xstrdup(rest + strspn(rest, " "));
    return check_name(source->variable);
}

static int set_secret_source(const struct setting *setting)
{
    const char *name = setting->words ? NULL : text_after(setting->text, "profile:");

    if (!name)
        return set_source(setting);
    secret_source_free(field_of(setting));
    return aws_set_profile(setting, field_of(setting), name + strspn(name, " "));
}

static int set_only_command(const struct setting *setting)
{
    return setting->words
               ? set_source(setting)
               : fail("%s takes a list, like [/usr/bin/decide, --strict]", key_name(setting->key));
}

/* A command's arguments may be as secret as what it prints. */
static json_t *describe_source(const struct key *key UNUSED, const void *field)
{
    const struct secret_source *source = field;

    if (source->command.count && !source->profile)
        return json_pack("[o s*]", json_bytes(*source->command.items),
                         source->command.count > 1 ? "[redacted]" : NULL);
    if (!source->file && !source->variable)
        return NULL;

    AUTO_FREE char *text = xformat("%s:%s", source->profile ? "profile" : source->file ? "file" : "env", source->profile ?: source->file ?: source->variable);
    return json_bytes(text);
}

static int set_name(const struct setting *setting)
{
    return check_name(setting->text) < 0 ? -1 : set_text(setting);
}

int check_header(const char *name)
{
    static const char *const own[] = {
        "Host",    "Content-Length",  "Transfer-Encoding",  "Connection",
        "Upgrade", "Accept-Encoding", "Proxy-Authorization"};

    if (!*name || name[strspn(name, LETTERS DIGITS "-_")])
        return fail("`header` must be just the name of a header, such as X-Api-Key");
    for (size_t i = 0; i < COUNT(own); i++)
        if (strcasecmp(name, own[i]) == 0)
            return fail("the gateway writes %s itself; choose another header", own[i]);
    return 0;
}

static int set_header(const struct setting *setting)
{
    if (check_header(setting->text) < 0)
        return -1;
    forget_place(setting->record);
    return set_text(setting);
}

int check_field_name(const struct setting *setting)
{
    const char *name = setting->text;

    if (!*name || name[strspn(name, LETTERS DIGITS "-_.:$[]")])
        return fail("%s takes only a name, of letters, digits and -_.:$[]", key_name(setting->key));
    return 0;
}

static int set_place(const struct setting *setting)
{
    if (check_field_name(setting) < 0)
        return -1;
    forget_place(setting->record);
    return set_text(setting);
}

static int set_path(const struct setting *setting)
{
    const char *text = setting->text, *mark = strstr(text, SECRET_IN_PATH);

    if (*text != '/' || !mark || mark[strlen(SECRET_IN_PATH)] ||
        text + strspn(text, LETTERS DIGITS "/-_.:@~") != mark)
        return fail("path takes the start of a path, with " SECRET_IN_PATH " at its end, like "
                    "\"/bot" SECRET_IN_PATH "\"");
    forget_place(setting->record);
    return set_text(setting);
}

static int set_aws_service(const struct setting *setting)
{
    struct secret *secret = setting->record;

    if (!secret->aws.count)
        forget_place(secret);
    return aws_add_service(setting);
}

static int set_passed_cookie(const struct setting *setting)
{
    return check_field_name(setting) < 0 ? -1 : add_item(setting, setting->text);
}

/* HEADER, field:NAME, cookie:NAME, query:NAME, path:START or aws:SERVICE */
static int set_place_from_flag(const struct setting *setting, const char *text)
{
    static const char *const places[] = {"field", "cookie", "query", "path", "aws"};

    for (size_t i = 0; i < COUNT(places); i++) {
        const char *rest = text_after(text, places[i]);

        if (rest && *rest == ':')
            return set_member(setting, places[i], rest + 1);
    }
    return set_member(setting, "header", text);
}

static bool is_a_value(const char *text)
{
    for (char **variable = environ; *variable; variable++)
        if (*text && text_is(strchrnul(*variable, '=') + !!strchr(*variable, '='), text))
            return true;
    return false;
}

/* --secret VAR@HOST[,HOST][=HEADER] */
static int set_from_flag(const struct setting *flag)
{
    const char *at = strchr(flag->text, '@'), *header = at ? strchrnul(at, '=') : NULL;
    AUTO_STRV struct strv hosts = {0};

    if (!at)
        return fail("write the name of a variable and its hosts, like GH_TOKEN@api.github.com");

    AUTO_FREE char *name = xstrndup(flag->text, (size_t)(at - flag->text));
    AUTO_FREE char *listed = xstrndup(at + 1, (size_t)(header - at - 1));
    AUTO_FREE char *from = xformat("env:%s", name);
    struct setting setting = *flag;

    setting.name = name;
    strv_split(&hosts, listed, ", ");
    if (!getenv(name) && is_a_value(name))
        return fail("that looks like the value of a variable, but its name is needed here; leave "
                    "out the $");
    if (check_name(name) < 0 || !(setting.record = open_secret(&setting)) ||
        set_member(&setting, "from", from) < 0 ||
        (*header && set_place_from_flag(&setting, header + 1) < 0))
        return -1;
    STRV_FOREACH (host, &hosts)
        if (set_member(&setting, "hosts", host) < 0 || allow_unless_listed(flag, host) < 0)
            return -1;
    return 0;
}

/* Either the rule's host or `host` may be the wildcard. */
static bool overlaps(const struct rule *rule, const char *host, unsigned port)
{
    return rule_covers(rule, host_covers(host, rule->host) ? rule->host : host, port);
}

static void add_host_once(struct rules *hosts, const char *host, uint64_t port)
{
    FOREACH (other, hosts)
        if (other->port == port && text_is(other->host, host))
            return;
    *rules_add(hosts) = (struct rule){.host = xstrdup(host), .port = port};
}

/*
 * A host with no port means ports 80 and 443. If neither is allowed, it means each port that is. So
 * a token for github.com does not affect ssh, and one for a server on 8443 needs no port.
 */
static int finalize_host(const struct rules *allow, const struct rule *host,
                         struct rules *finalized)
{
    bool on_web = false, is_allowed = false;

    if (host_is_range(host->host))
        return fail("its host cannot be a range, as %s is; list each host", host->host);
    FOREACH (rule, allow)
        on_web |= overlaps(rule, host->host, PORT_HTTPS) || overlaps(rule, host->host, PORT_HTTP);
    FOREACH (rule, allow) {
        uint64_t port = host->port ?: on_web ? 0 : rule->port;

        if (!overlaps(rule, host->host, (unsigned)port))
            continue;
        is_allowed = true;
        add_host_once(finalized, host->host, port);
    }
    if (!is_allowed)
        return fail("its host %s is not allowed; add that to network.allow", rule_text(host).text);
    return 0;
}

int finalize_hosts(const struct policy *policy, struct rules *hosts)
{
    SCOPED(rules_free) struct rules written = *hosts;

    *hosts = (struct rules){0};
    if (!written.count)
        return fail("it has no host; list the hosts that it may be sent to");
    FOREACH (host, &written)
        if (finalize_host(&policy->rules.allow, host, hosts) < 0)
            return -1;
    return 0;
}

static int finalize_secret(const struct policy *policy, struct secret *secret)
{
    const struct secret_source *from = &secret->from;

    if (!from->variable && !from->file && !from->command.count)
        return fail("it has no source; add `from: env:NAME`");
    if (aws_finalize_secret(secret) < 0)
        return -1;
    if (!secret->env && !from->variable)
        return fail("it needs a variable to hold its placeholder; add `env: NAME`");
    if (secret->cookie && strv_has(&secret->pass_cookies, secret->cookie))
        return fail("the secret's own cookie cannot be listed in pass_cookies");
    secret->env = secret->env ?: xstrdup(from->variable);
    for (const struct secret *other = policy->secrets.items; other < secret; other++)
        if (!(other->aws.count && secret->aws.count) &&
            (secret_uses_variable(other, secret->env) || secret_uses_variable(secret, other->env)))
            return fail("%s holds the placeholder of '%s' too; choose another `env`",
                        other->aws.count ? secret->env : other->env, other->name);
    return finalize_hosts(policy, &secret->hosts);
}

/* A user's secret overrides a preset's for the same variable, so new presets break no policy. */
static bool is_overridden(const struct secrets *secrets, const struct secret *secret)
{
    const char *variable = secret->aws.count ? AWS_ID_VARIABLE : secret->env ?: secret->from.variable;

    FOREACH (other, secrets)
        if (variable && text_after(secret->place, PRESET_PLACE) &&
            !text_after(other->place, PRESET_PLACE) && !other->aws.count &&
            text_is(other->env ?: other->from.variable ?: "", variable))
            return true;
    return false;
}

int finalize_secrets(struct policy *policy)
{
    struct secrets *secrets = &policy->secrets;

    for (size_t i = secrets->count; i-- > 0;)
        if (is_overridden(secrets, &secrets->items[i])) {
            secret_free(&secrets->items[i]);
            memmove(secrets->items + i, secrets->items + i + 1,
                    (--secrets->count - i) * sizeof *secrets->items);
        }
    for (size_t i = 0; i < policy->secrets.count; i++) {
        struct secret *secret = &policy->secrets.items[i];

        if (policy->credentials == CREDENTIALS_NONE)
            return fail("%s: there is a secret, but credentials.mode is none; remove one of them",
                        secret->place);
        if (finalize_secret(policy, secret) < 0)
            return fail_context("%s: secret '%s'", secret->place, secret->name);
    }
    if (finalize_logins(policy) < 0)
        return -1;
    if (policy->credentials == CREDENTIALS_UNSET)
        policy->credentials =
            policy->secrets.count || policy->logins.count ? CREDENTIALS_BROKER : CREDENTIALS_NONE;
    return 0;
}

// clang-format off
const struct type secrets_type = {SHAPE_TABLE, set_from_flag, describe_secrets,
    named_entries_schema, open_secret};
const struct type source_type = {SHAPE_COMMAND, set_source, describe_source,
    SCHEMA({"type": ["string", "array"], "pattern": "^(env|file):.", "minItems": 1,
            "items": {"type": ["string", "number", "boolean"]}})};
const struct type secret_source_type = {SHAPE_COMMAND, set_secret_source, describe_source,
    SCHEMA({"type": ["string", "array"], "pattern": "^(env|file|profile):.", "minItems": 1,
            "items": {"type": ["string", "number", "boolean"]}})};
const struct type aws_services_type = {SHAPE_NONEMPTY_LIST, set_aws_service, describe_nonempty_list,
    SCHEMA({"type": "array", "minItems": 1,
            "items": {"type": "string", "pattern": "^[A-Za-z0-9_.-]{1,63}$"}}),
    .release = release_list};
const struct type command_type = {SHAPE_COMMAND, set_only_command, describe_source,
    SCHEMA({"type": "array", "minItems": 1, "items": {"type": ["string", "number", "boolean"]}})};
const struct type name_type = {SHAPE_TEXT, set_name, describe_text,
    SCHEMA({"type": "string", "pattern": "^[A-Za-z_][A-Za-z0-9_]*$"}), .release = release_text};
const struct type header_type = {SHAPE_TEXT, set_header, describe_text,
    SCHEMA({"type": "string", "pattern": "^[A-Za-z0-9_-]+$"}), .release = release_text};
const struct type place_type = {SHAPE_TEXT, set_place, describe_text,
    SCHEMA({"type": "string", "minLength": 1}), .release = release_text};
const struct type secret_path_type = {SHAPE_TEXT, set_path, describe_text,
    SCHEMA({"type": "string", "pattern": "^/[A-Za-z0-9/_.:@~-]*[{][}]$"}), .release = release_text};
const struct type cookies_type = {SHAPE_LIST, set_passed_cookie, describe_nonempty_list,
    SCHEMA({"type": ["array", "null"], "items": {"type": "string", "minLength": 1}}),
    .release = release_list};
// clang-format on
