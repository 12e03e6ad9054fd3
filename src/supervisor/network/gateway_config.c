#include "supervisor/network/gateway_config.h"

#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/net/proxy.h"
#include "lib/os/program.h"
#include "supervisor/secrets/logins.h"

_Static_assert(COUNTED_BOXES == TOOLS_MAX + 1 && (int)COUNTED_SECRETS == SECRETS_MAX,
               "room for all");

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

static int check_proxies(void)
{
    for (size_t i = 0; i < COUNT(proxy_variables) - 1; i++) {
        const char *name = variable_in_use(i);
        struct proxy proxy = {0};

        if (name && proxy_parse(getenv(name), &proxy) < 0)
            return fail("$%s: %s; fix or unset it", name, error_text());
        free(proxy.login);
    }
    return 0;
}

int gateway_check(const struct policy *policy)
{
    if (!policy_has_network(policy))
        return 0;

    AUTO_FREE char *program = own_program(GATEWAY_PROGRAM);
    return program ? check_proxies() : -1;
}

static json_t *describe_secrets(const struct box_credentials *credentials, const json_t *described)
{
    json_t *list = json_array();

    for (size_t i = 0; i < credentials->count; i++) {
        const struct secret *secret = credentials->items[i].secret;
        json_t *item = json_pack("{ss ss sI sI}", "name", secret->name, "placeholder",
                                 credentials->items[i].placeholder, "read_ns",
                                 (json_int_t)credentials->items[i].read_ns, "refresh_ns",
                                 (json_int_t)(secret->refresh_s * NS_PER_S));

        json_object_update_missing(item, json_object_get(described, secret->name));
        json_array_append_new(list, item);
    }
    return list;
}

static void add_proxies(json_t *settings)
{
    /* A run that starts with no rules is not refused for them, though it may be granted one. */
    bool usable = check_proxies() == 0;

    for (size_t i = 0; usable && i < COUNT(proxy_variables); i++)
        if (variable_in_use(i))
            json_object_set_new(settings, *proxy_variables[i],
                                json_bytes(getenv(variable_in_use(i))));
}

int gateway_config_write(const struct box_plan *plan, int64_t started_ns)
{
    const struct run_context *context = plan->context;
    const struct identity *identity = &context->identity;
    json_auto_t *policy = policy_describe(plan->policy);
    const json_t *sandbox = json_object_get(policy, "sandbox"),
                 *credentials = json_object_get(sandbox, "credentials");
    json_auto_t *settings = json_pack(
        "{so so sI sI sI ss? sI sI sb}", "secrets",
        describe_secrets(&plan->credentials, json_object_get(credentials, "secrets")), "logins",
        logins_describe(&plan->policy->logins, started_ns, json_object_get(credentials, "logins")),
        "box", (json_int_t)(plan - context->boxes), "upload_bytes",
        (json_int_t)plan->policy->limits.upload_mb * MIB, "run_upload_bytes",
        (json_int_t)context->policy->limits.upload_mb * MIB, "roots", plan->trust.roots, "uid",
        (json_int_t)(identity->from_root ? identity->host_uid : 0), "gid",
        (json_int_t)identity->host_gid, "has_ask_socket",
        !plan->tool && caps_of(plan->policy)->has_namespaces);

    json_object_set_new(settings, "box_trusts_ca", json_boolean(box_trusts_run_ca(plan->policy)));
    json_object_update_missing(settings, json_object_get(sandbox, "network"));
    add_proxies(settings);
    return json_file(settings);
}

int gateway_counters_open(int *counters)
{
    if (*counters < 0 && ((*counters = memory_file("", 0)) < 0 ||
                          ftruncate(*counters, sizeof(struct run_counters)) < 0))
        return fail_errno("cannot make the run's counters");
    return 0;
}

int gateway_counters_mark_untrusted(int *counters)
{
    struct run_totals totals = {.has_read_untrusted = true};

    if (gateway_counters_open(counters) < 0)
        return -1;
    if (pwrite(*counters, &totals, sizeof totals, 0) != sizeof totals)
        return fail_errno("cannot set the run's counters");
    return 0;
}

/* In doubt, the run has read untrusted content. */
struct run_totals gateway_counters_read(int counters)
{
    struct run_totals totals;

    return pread(counters, &totals, sizeof totals, 0) == sizeof totals ? totals
                                                                       : (struct run_totals){true};
}
