#include "helpers/gateway/config.h"

#include "helpers/gateway/allow_rules.h"
#include "helpers/gateway/secrets/login.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/net/url.h"
#include "lib/proto/gateway.h"

#include <sys/mman.h>

enum { CONFIG_MAX = 64 << 20 };

struct gateway_config config;

static char *text_member(const json_t *object, const char *key)
{
    return json_to_bytes(json_object_get(object, key));
}

static uint64_t number_member(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static int read_secret(const json_t *item, size_t number, const char *value)
{
    struct brokered_secret secret = {
        .name = text_member(item, "name"),
        .header = text_member(item, "header"),
        .field = text_member(item, "field"),
        .cookie = text_member(item, "cookie"),
        .query = text_member(item, "query"),
        .path = text_member(item, "path"),
        .placeholder = text_member(item, "placeholder"),
        .max_requests = number_member(item, "max_requests"),
        .requests = &config.box->requests[number],
        .refresh_ns = (int64_t)number_member(item, "refresh_ns"),
        .read_ns = (int64_t)number_member(item, "read_ns"),
    };

    json_to_strv(json_object_get(item, "pass_cookies"), &secret.pass_cookies);
    json_to_strv(json_object_get(item, "aws"), &secret.aws);
    if (rules_read(json_object_get(item, "hosts"), &secret.hosts) < 0)
        return -1;
    if (secret.path) /* only what comes before the secret */
        secret.path[strcspn(secret.path, "{")] = '\0';
    broker_set(broker_add(&secret), value);
    return 0;
}

static int read_credentials(const json_t *settings, const char *value, const char *end)
{
    const json_t *item;
    struct url url;
    size_t i;

    json_array_foreach (json_object_get(settings, "secrets"), i, item) {
        if (value >= end)
            return fail("a secret has no value");
        if (read_secret(item, i, value) < 0)
            return -1;
        value += strlen(value) + 1;
    }
    json_array_foreach (json_object_get(settings, "logins"), i, item)
        if (login_add(item) < 0)
            return -1;
    json_array_foreach (json_object_get(settings, "sites"), i, item) {
        if (url_parse(json_string_value(item), &url) < 0)
            return -1;
        *rules_add(&config.sites) = (struct rule){xstrdup(url.endpoint.host), url.endpoint.port};
    }
    json_to_strv(json_object_get(settings, "pass_cookies"), &config.pass_cookies);
    return 0;
}

static int read_proxy(const json_t *settings, const char *key, struct proxy *proxy)
{
    AUTO_FREE char *url = text_member(settings, key);

    return url ? proxy_parse(url, proxy) : 0;
}

int config_read(const int files[])
{
    json_auto_t *settings = json_from_file(files[CONFIG_SETTINGS], CONFIG_MAX);
    AUTO_FD int counters = files[CONFIG_COUNTERS], authority = files[CONFIG_AUTHORITY],
                secrets = files[CONFIG_SECRETS];
    AUTO_FREE char *values = NULL;
    size_t length;

    if (read(authority, &config.authority, sizeof config.authority) != sizeof config.authority ||
        read_all(secrets, CONFIG_MAX, &values, &length) < 0)
        return fail_errno("cannot read its settings");
    if (!settings)
        return fail("its settings are not JSON");
    config.upload_bytes = number_member(settings, "upload_bytes") ?: UINT64_MAX;
    config.run_upload_bytes = number_member(settings, "run_upload_bytes") ?: UINT64_MAX;
    struct run_counters *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, counters, 0);
    if (shared == MAP_FAILED)
        return fail_errno("cannot map the run's counters");
    config.run = &shared->totals;
    config.box = &shared->boxes[number_member(settings, "box")];
    config.is_tool_box = number_member(settings, "box");
    config.has_ask_socket = json_is_true(json_object_get(settings, "has_ask_socket"));
    config.box_trusts_ca = json_is_true(json_object_get(settings, "box_trusts_ca"));
    config.asks = text_is(json_word(settings, "egress"), "ask");
    config.after_untrusted = xstrdup(json_word(settings, "after_untrusted"));
    config.roots = text_member(settings, "roots");
    config.no_proxy = text_member(settings, "no_proxy") ?: xstrdup("");
    config.uid = (uid_t)number_member(settings, "uid");
    config.gid = (gid_t)number_member(settings, "gid");
    if (read_credentials(settings, values, values + length) < 0 ||
        rule_set_read(settings, &config.rules) < 0 ||
        read_proxy(settings, "http_proxy", &config.plain_proxy) < 0)
        return -1;
    config.rules.original = config.rules.allow;

    json_auto_t *update = json_pack("{sO*}", NARROWING, json_object_get(settings, NARROWING));
    if (json_object_size(update) && allow_rules_update(update) < 0)
        return -1;
    return read_proxy(settings, "https_proxy", &config.other_proxy);
}

bool config_is_proxy(const char *host, unsigned port)
{
    const struct endpoint *proxies[] = {&config.plain_proxy.endpoint, &config.other_proxy.endpoint};

    for (size_t i = 0; i < COUNT(proxies); i++)
        if (port && proxies[i]->port == port && text_is(proxies[i]->host, host))
            return true;
    return false;
}
