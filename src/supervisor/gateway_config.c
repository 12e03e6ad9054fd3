#include "supervisor/gateway_config.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/net/proxy.h"
#include "supervisor/secrets/logins.h"

#include <string.h>

/* As in curl, the lower case wins. */
static const char *const proxy_variables[][2] = {
    {"https_proxy", "HTTPS_PROXY"}, {"http_proxy", "HTTP_PROXY"}, {"no_proxy", "NO_PROXY"}};

static const char *variable_in_use(size_t number)
{
    for (size_t i = 0; i < COUNT(*proxy_variables); i++)
        if (*(getenv(proxy_variables[number][i]) ?: ""))
            return proxy_variables[number][i];
    return NULL;
}

int gateway_config_check_proxies(void)
{
    for (size_t i = 0; i < COUNT(proxy_variables) - 1; i++) {
        const char *name = variable_in_use(i);
        struct proxy proxy = {0};

        if (name && proxy_parse(getenv(name), &proxy) < 0)
            return fail("$%s: %s; mend or unset it", name, error_text());
        free(proxy.login);
    }
    return 0;
}

static json_t *describe_secrets(const struct credentials_held *held, const json_t *described)
{
    json_t *list = json_array();

    for (size_t i = 0; i < held->count; i++) {
        const struct secret *secret = held->items[i].secret;
        json_t *item = json_pack("{ss ss ss sI sI}", "name", secret->name, "placeholder",
                                 held->items[i].placeholder, "value", held->items[i].value,
                                 "read_ns", (json_int_t)held->items[i].read_ns, "refresh_ns",
                                 (json_int_t)(secret->refresh_s * NS_PER_S));

        json_object_update_missing(item, json_object_get(described, secret->name));
        json_array_append_new(list, item);
    }
    return list;
}

int gateway_config_write(const struct session *session)
{
    const struct identity *identity = &session->identity;
    json_auto_t *policy = policy_describe(session->policy);
    const json_t *sandbox = json_object_get(policy, "sandbox"),
                 *network = json_object_get(sandbox, "network");
    json_auto_t *settings = json_pack(
        "{so sI ss? sI sI}", "secrets",
        describe_secrets(&session->credentials,
                         json_object_get(json_object_get(sandbox, "credentials"), "secrets")),
        "upload_bytes", (json_int_t)session->policy->limits.upload_mb * MIB, "roots",
        session->trust.roots, "uid", (json_int_t)(identity->from_root ? identity->host_uid : 0),
        "gid", (json_int_t)identity->host_gid);

    json_object_set_new(
        settings, "logins",
        logins_describe(session,
                        json_object_get(json_object_get(sandbox, "credentials"), "logins")));
    json_object_set_new(settings, "has_desk", json_boolean(!session->outer && !session->broker));
    if (session->outer)
        json_object_update_new(
            settings,
            json_pack("{sI sI}", "box",
                      (json_int_t)(session->tool_plan - session->outer->tool_plans.items) + 1,
                      "run_upload_bytes",
                      (json_int_t)session->outer->policy->limits.upload_mb * MIB));
    else
        json_object_set(settings, "run_upload_bytes", json_object_get(settings, "upload_bytes"));
    json_object_update_missing(settings, (json_t *)network);
    /* A run that starts with no rules is not refused for them, though it may be granted one. */
    bool usable = gateway_config_check_proxies() == 0;
    for (size_t i = 0; usable && i < COUNT(proxy_variables); i++)
        if (variable_in_use(i))
            json_object_set_new(settings, *proxy_variables[i],
                                json_bytes(getenv(variable_in_use(i))));

    const struct authority *authority = &session->trust.authority;
    AUTO_FREE char *text = allocated(json_dumps(settings, JSON_COMPACT));
    AUTO_FREE char *whole = xalloc(sizeof *authority + strlen(text) + 1);
    char *end = stpcpy(mempcpy(whole, authority, sizeof *authority), text);
    return memory_file(whole, (size_t)(end - whole));
}
