/* The part of the configuration that the frontend uses, on its way from the reloader. */
#include "frontends/serve/config.h"
#include "lib/base/alloc.h"

#include <string.h>

static json_t *text_or_null(const char *text)
{
    return text ? json_bytes(text) : NULL;
}

static json_t *template_to_json(const struct box_template *template)
{
    return json_pack("{ss so* so* so* sb sb sf sf so so}", "name", template->name, "workspace",
                     text_or_null(template->workspace), "start", text_or_null(template->start),
                     "ready", text_or_null(template->ready), "home", template->has_client_home,
                     "root", template->has_root, "wall_clock_s", template->wall_clock_s, "cpu",
                     template->cpu, "limits", amounts_to_json(template->limits), "needs",
                     amounts_to_json(template->needs));
}

static json_t *tenant_to_json(const struct tenant *tenant)
{
    json_t *templates = json_array(), *keys = json_array();

    for (size_t i = 0; i < KEYS_MAX; i++)
        json_array_append_new(keys, json_string(tenant->keys[i].hex));
    TEMPLATES_FOREACH (template, tenant)
        json_array_append_new(templates, template_to_json(template));
    return json_pack("{ss so so sI sI sI sf sf ss* sI sI}", "name", tenant->name, "keys", keys,
                     "templates", templates, "max_boxes", (json_int_t)tenant->max_boxes,
                     "max_snapshots", (json_int_t)tenant->max_snapshots, "starts_per_minute",
                     (json_int_t)tenant->starts_per_minute, "max_lifetime_s",
                     tenant->max_lifetime_s, "keep_paused_s", tenant->keep_paused_s,
                     "build_template", tenant->builds.template, "builds_at_once",
                     (json_int_t)tenant->builds.at_once, "builds_max_mb",
                     (json_int_t)tenant->builds.max_mb);
}

json_t *config_to_json(const struct server_config *config)
{
    json_t *tenants = json_array();

    TENANTS_FOREACH (tenant, config)
        json_array_append_new(tenants, tenant_to_json(tenant));
    return json_pack("{so so* sb ss* sf sb sb so}", "tenants", tenants, "tls_certificate",
                     text_or_null(config->tls_certificate), "public_ports",
                     config->has_public_ports, "name", config->name, "drain_s", config->drain_s,
                     "reserves", config->reserves, "is_sharing", config->is_sharing, "room",
                     amounts_to_json(config->room));
}

static char *text_in(const json_t *object, const char *key)
{
    return json_to_bytes(json_object_get(object, key));
}

static double number_in(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static struct box_template template_from_json(const json_t *template)
{
    return (struct box_template){
        .name = text_in(template, "name"),
        .workspace = text_in(template, "workspace"),
        .start = text_in(template, "start"),
        .ready = text_in(template, "ready"),
        .has_client_home = json_is_true(json_object_get(template, "home")),
        .has_root = json_is_true(json_object_get(template, "root")),
        .wall_clock_s = number_in(template, "wall_clock_s"),
        .cpu = number_in(template, "cpu"),
        .limits = amounts_from_json(json_object_get(template, "limits")),
        .needs = amounts_from_json(json_object_get(template, "needs")),
    };
}

static void tenant_from_json(const json_t *described, struct tenant *tenant)
{
    const json_t *templates = json_object_get(described, "templates");

    *tenant = (struct tenant){
        .name = text_in(described, "name"),
        .templates = xalloc(json_array_size(templates) * sizeof *tenant->templates),
        .template_count = json_array_size(templates),
        .max_boxes = (uint64_t)number_in(described, "max_boxes"),
        .max_snapshots = (uint64_t)number_in(described, "max_snapshots"),
        .starts_per_minute = (uint64_t)number_in(described, "starts_per_minute"),
        .max_lifetime_s = number_in(described, "max_lifetime_s"),
        .keep_paused_s = number_in(described, "keep_paused_s"),
        .builds = {.template = text_in(described, "build_template"),
                   .at_once = (uint64_t)number_in(described, "builds_at_once"),
                   .max_mb = (uint64_t)number_in(described, "builds_max_mb")},
    };
    for (size_t i = 0; i < KEYS_MAX; i++)
        snprintf(tenant->keys[i].hex, sizeof tenant->keys[i].hex, "%s",
                 json_string_value(json_array_get(json_object_get(described, "keys"), i)) ?: "");
    for (size_t i = 0; i < tenant->template_count; i++)
        tenant->templates[i] = template_from_json(json_array_get(templates, i));
}

void config_from_json(const json_t *described, struct server_config *config)
{
    const json_t *tenants = json_object_get(described, "tenants");

    *config = (struct server_config){
        .name = text_in(described, "name"),
        .is_sharing = json_is_true(json_object_get(described, "is_sharing")),
        .drain_s = number_in(described, "drain_s"),
        .reserves = json_is_true(json_object_get(described, "reserves")),
        .room = amounts_from_json(json_object_get(described, "room")),
        .tls_certificate = text_in(described, "tls_certificate"),
        .has_public_ports = json_is_true(json_object_get(described, "public_ports")),
        .tenants = xalloc(json_array_size(tenants) * sizeof *config->tenants),
        .tenant_count = json_array_size(tenants),
    };
    for (size_t i = 0; i < config->tenant_count; i++)
        tenant_from_json(json_array_get(tenants, i), &config->tenants[i]);
}
