#include "frontends/serve/config.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "policy/document.h"
#include "policy/duration.h"
#include "policy/preset.h"
#include "policy/types.h"
#include "state/state.h"

enum { COUNT_MAX = 1000 * 1000 * 1000, DAY_S = 24 * 60 * 60 };

typedef int setter(const struct yaml_node *node, void *field);

struct option {
    const char *name;
    setter *set;
    size_t offset;
};

static int check_map(const struct yaml_node *node)
{
    return node->kind == NODE_MAP || node->kind == NODE_NULL
               ? 0
               : fail_at(node->place, "write `key: value` lines here");
}

static int refuse_unknown(const struct yaml_node *key, const struct option *options)
{
    AUTO_STRV struct strv names = {0};

    for (; options->name; options++)
        strv_add(&names, options->name);

    AUTO_FREE char *known = strv_join(&names, ", ");
    return fail_at(key->place, "unknown key '%.64s'; the keys here are %s", key->text, known);
}

static int apply(const struct yaml_node *map, const struct option *options, void *record)
{
    if (check_map(map) < 0)
        return -1;
    for (const struct yaml_entry *entry = map->entries;
         map->count && entry < map->entries + map->count; entry++) {
        const struct option *option = options;

        while (option->name && !text_is(option->name, entry->key->text))
            option++;
        if (!option->name)
            return refuse_unknown(entry->key, options);
        if (option->set(entry->value, (char *)record + option->offset) < 0)
            return -1;
    }
    return 0;
}

static int set_word(const struct yaml_node *node, void *field)
{
    if (node->kind != NODE_TEXT && node->kind != NODE_NUMBER)
        return fail_at(node->place, "write one value here");
    *(char **)field = xstrdup(node->text);
    return 0;
}

/* A relative path starts from the folder of the file that names it. */
static char *path_of(const struct yaml_node *node)
{
    AUTO_FREE char *folder = path_parent(node->place.file);
    AUTO_FREE char *path = node->kind == NODE_TEXT ? expand_home(node->text, user_home()) : NULL;

    if (!path)
        (void)fail_at(node->place, "write a path here");
    return path ? path_absolute(folder, path) : NULL;
}

static int set_path(const struct yaml_node *node, void *field)
{
    return (*(char **)field = path_of(node)) ? 0 : -1;
}

static int set_switch(const struct yaml_node *node, void *field)
{
    if (node->kind != NODE_BOOLEAN)
        return fail_at(node->place, "write true or false here");
    *(bool *)field = strcasecmp(node->text, "true") == 0;
    return 0;
}

static int set_count(const struct yaml_node *node, void *field)
{
    bool is_whole = node->kind == NODE_NUMBER && !node->text[strspn(node->text, DIGITS)];
    uint64_t count = is_whole ? strtoull(node->text, NULL, 10) : 0;

    if (count < 1 || count > COUNT_MAX)
        return fail_at(node->place, "write a whole number from 1 to %d here", COUNT_MAX);
    *(uint64_t *)field = count;
    return 0;
}

static int set_time(const struct yaml_node *node, void *field)
{
    double *seconds = field;

    if (duration_parse(node->text ?: "", seconds) < 0)
        return fail_located(node->place);
    return *seconds >= 1 && *seconds <= 3650.0 * DAY_S
               ? 0
               : fail_at(node->place, "write a time from 1s to 3650d here");
}

static int set_version(const struct yaml_node *node, void *field UNUSED)
{
    uint64_t version;

    if (set_count(node, &version) < 0)
        return -1;
    return version > CONFIG_VERSION
               ? fail_at(node->place, "this is for a newer motte, which knows version %s; upgrade",
                         node->text)
               : 0;
}

static int add_policy(const struct yaml_node *node, struct strv *policies)
{
    char *name =
        node->kind == NODE_TEXT && is_preset_name(node->text) ? xstrdup(node->text) : path_of(node);

    if (!name)
        return -1;
    strv_take(policies, name);
    return 0;
}

static int set_policies(const struct yaml_node *node, void *field)
{
    if (node->kind != NODE_LIST)
        return add_policy(node, field);
    for (size_t i = 0; i < node->count; i++)
        if (add_policy(node->entries[i].value, field) < 0)
            return -1;
    return 0;
}

static struct box_template *add_template(struct tenant *tenant, const char *name)
{
    tenant->templates = xgrow(tenant->templates, tenant->template_count, sizeof *tenant->templates);
    tenant->templates[tenant->template_count] = (struct box_template){xstrdup(name)};
    return &tenant->templates[tenant->template_count++];
}

static int set_templates(const struct yaml_node *node, void *tenant)
{
    static const struct option options[] = {
        {"policy", set_policies, offsetof(struct box_template, policies)},
        {"workspace", set_path, offsetof(struct box_template, workspace)},
        {"emulate", set_switch, offsetof(struct box_template, emulate)},
        {"start", set_word, offsetof(struct box_template, start)},
        {"ready", set_word, offsetof(struct box_template, ready)},
        {0},
    };

    if (node->kind != NODE_MAP || !node->count)
        return fail_at(node->place, "name each template, as in `base: {policy: base.yaml}`");
    for (const struct yaml_entry *entry = node->entries; entry < node->entries + node->count;
         entry++) {
        if (check_label("template", entry->key->text) < 0)
            return fail_located(entry->key->place);
        if (apply(entry->value, options, add_template(tenant, entry->key->text)) < 0)
            return -1;
    }
    return 0;
}

const struct box_template *tenant_template(const struct tenant *tenant, const char *name)
{
    TEMPLATES_FOREACH (template, tenant)
        if (text_is(template->name, name))
            return template;
    return NULL;
}

struct tenant *config_tenant_named(const struct server_config *config, const char *name)
{
    TENANTS_FOREACH (tenant, config)
        if (text_is(tenant->name, name))
            return tenant;
    return NULL;
}

struct tenant *config_same_tenant(const struct server_config *config, const struct tenant *tenant)
{
    struct tenant *named = config_tenant_named(config, tenant->name);

    for (size_t i = 0; named && i < KEYS_MAX; i++)
        if (!tenant_has_key(named, &tenant->keys[i]))
            return NULL;
    return named;
}

static int set_words(const struct yaml_node *node, void *field)
{
    for (size_t i = 0; i < node->count && node->kind == NODE_LIST; i++) {
        char *word;

        if (set_word(node->entries[i].value, &word) < 0)
            return -1;
        strv_take(field, word);
    }
    return node->kind == NODE_LIST && node->count
               ? 0
               : fail_at(node->place, "write a list here, with at least one entry");
}

static int set_builds(const struct yaml_node *node, void *field)
{
    static const struct option options[] = {
        {"template", set_word, offsetof(struct build_settings, template)},
        {"images", set_words, offsetof(struct build_settings, images)},
        {"at_once", set_count, offsetof(struct build_settings, at_once)},
        {"max_mb", set_count, offsetof(struct build_settings, max_mb)},
        {0},
    };
    struct build_settings *builds = field;

    if (apply(node, options, builds) < 0)
        return -1;
    builds->template = builds->template ?: xstrdup(BASE_TEMPLATE);
    return 0;
}

static struct tenant *add_tenant(struct server_config *config, const char *name)
{
    config->tenants = xgrow(config->tenants, config->tenant_count, sizeof *config->tenants);
    config->tenants[config->tenant_count] = (struct tenant){
        xstrdup(name),
        .max_boxes = 256,
        .max_snapshots = 100,
        .keep_paused_s = 30 * DAY_S,
        .starts_per_minute = 6000,
        .max_lifetime_s = DAY_S,
        .keep_runs = 1000,
        .keep_mb = 1024,
        .keep_s = 30 * DAY_S,
        .builds = {.at_once = 4, .max_mb = 20 << 10},
    };
    return &config->tenants[config->tenant_count++];
}

static int read_tenant(const struct yaml_entry *entry, struct tenant *tenant)
{
    static const struct option options[] = {
        {"key_sha256", set_word, offsetof(struct tenant, key_sha256)},
        {"key_file", set_path, offsetof(struct tenant, key_file)},
        {"key_env", set_word, offsetof(struct tenant, key_env)},
        {"templates", set_templates},
        {"builds", set_builds, offsetof(struct tenant, builds)},
        {"max_boxes", set_count, offsetof(struct tenant, max_boxes)},
        {"max_snapshots", set_count, offsetof(struct tenant, max_snapshots)},
        {"keep_paused", set_time, offsetof(struct tenant, keep_paused_s)},
        {"max_lifetime", set_time, offsetof(struct tenant, max_lifetime_s)},
        {"starts_per_minute", set_count, offsetof(struct tenant, starts_per_minute)},
        {"keep_runs", set_count, offsetof(struct tenant, keep_runs)},
        {"keep_for", set_time, offsetof(struct tenant, keep_s)},
        {"keep_mb", set_count, offsetof(struct tenant, keep_mb)},
        {0},
    };

    if (check_label("tenant", tenant->name) < 0)
        return fail_located(entry->key->place);
    if (apply(entry->value, options, tenant) < 0)
        return -1;
    if (!!tenant->key_sha256 + !!tenant->key_file + !!tenant->key_env != 1)
        return fail_at(entry->key->place, "give tenant %s one of key_sha256, key_file and key_env",
                       tenant->name);
    if (!tenant->template_count)
        add_template(tenant, BASE_TEMPLATE);
    if (tenant->builds.template && !tenant_template(tenant, tenant->builds.template))
        return fail_at(entry->key->place,
                       "tenant %s has no template %s; name one in builds.template", tenant->name,
                       tenant->builds.template);
    return 0;
}

static int set_tenants(const struct yaml_node *node, void *config)
{
    if (check_map(node) < 0)
        return -1;
    for (size_t i = 0; i < node->count; i++) {
        struct tenant *tenant = add_tenant(config, node->entries[i].key->text);

        if (read_tenant(&node->entries[i], tenant) < 0)
            return -1;
        if (node->count > 1 && tenant->builds.template && !tenant->builds.images.count)
            return fail_at(node->entries[i].key->place,
                           "tenant %s could build on the images of other tenants; list its own in "
                           "builds.images",
                           tenant->name);
    }
    return 0;
}

static int set_capacity(const struct yaml_node *node, void *record)
{
    static const struct option options[] = {
        {"memory_mb", set_count, offsetof(struct server_config, capacity.of[RESOURCE_MEMORY])},
        {"disk_mb", set_count, offsetof(struct server_config, capacity.of[RESOURCE_DISK])},
        {"processes", set_count, offsetof(struct server_config, capacity.of[RESOURCE_PROCESSES])},
        {"box_memory_mb", set_count, offsetof(struct server_config, defaults.of[RESOURCE_MEMORY])},
        {"box_disk_mb", set_count, offsetof(struct server_config, defaults.of[RESOURCE_DISK])},
        {"box_processes", set_count,
         offsetof(struct server_config, defaults.of[RESOURCE_PROCESSES])},
        {0},
    };
    struct server_config *config = record;

    config->reserves = true;
    return apply(node, options, config);
}

static int set_shared(const struct yaml_node *node, void *record)
{
    static const struct option options[] = {
        {"folder", set_path, offsetof(struct shared_settings, folder)},
        {"rclone", set_word, offsetof(struct shared_settings, rclone)},
        {"rclone_config", set_path, offsetof(struct shared_settings, rclone_config)},
        {0},
    };
    struct server_config *config = record;
    struct shared_settings *shared = &config->shared;

    if (apply(node, options, shared) < 0)
        return -1;
    if (!shared->folder == !shared->rclone || (shared->folder && shared->rclone_config))
        return fail_at(node->place,
                       "give either `folder`, or `rclone` and perhaps `rclone_config`");
    if (shared->rclone && !strchr(shared->rclone, ':'))
        return fail_at(node->place, "write `rclone` as REMOTE:BUCKET/PATH");
    config->is_sharing = true;
    return 0;
}

int server_config_read(const char *path, struct server_config *config)
{
    static const struct option options[] = {
        {"version", set_version},
        {"listen", set_word, offsetof(struct server_config, listen)},
        {"name", set_word, offsetof(struct server_config, name)},
        {"drain", set_time, offsetof(struct server_config, drain_s)},
        {"capacity", set_capacity},
        {"shared", set_shared},
        {"domain", set_word, offsetof(struct server_config, domain)},
        {"tls_certificate", set_path, offsetof(struct server_config, tls_certificate)},
        {"tls_key", set_path, offsetof(struct server_config, tls_key)},
        {"public_ports", set_switch, offsetof(struct server_config, has_public_ports)},
        {"allow_tenants_without_kvm", set_switch,
         offsetof(struct server_config, allow_tenants_without_kvm)},
        {"tenants", set_tenants},
        {0},
    };
    AUTO_DOCUMENT struct document document = {0};
    AUTO_FREE char *real = realpath(path, NULL);
    AUTO_FD int fd = real ? open(real, O_RDONLY | O_CLOEXEC | O_NOCTTY) : -1;

    if (fd < 0)
        return fail_errno("cannot read the configuration %s", path);
    if (document_read(fd, real, &document) < 0)
        return -1;

    const struct yaml_node *root = document.root,
                           *version = root ? node_member(root, "version") : NULL;
    if ((version && set_version(version, NULL) < 0) || (root && apply(root, options, config) < 0))
        return -1;
    strv_add(&config->private_files, real);
    return config->tenant_count ? 0 : fail("%s has no tenant; add one under `tenants`", path);
}

void config_default(struct server_config *config)
{
    add_template(add_tenant(config, "default"), BASE_TEMPLATE);
    config->tenants->builds.template = xstrdup(BASE_TEMPLATE);
}

void config_free(struct server_config *config)
{
    TENANTS_FOREACH (tenant, config) {
        TEMPLATES_FOREACH (template, tenant) {
            free(template->name);
            strv_free(&template->policies);
            free(template->workspace);
            free(template->start);
            free(template->ready);
        }
        free(tenant->name);
        free(tenant->key_sha256);
        free(tenant->key_file);
        free(tenant->key_env);
        free(tenant->templates);
        free(tenant->builds.template);
        strv_free(&tenant->builds.images);
    }
    free(config->listen);
    free(config->name);
    free(config->shared.folder);
    free(config->shared.rclone);
    free(config->shared.rclone_config);
    free(config->domain);
    free(config->tls_certificate);
    free(config->tls_key);
    free(config->tenants);
    free(config->made_key);
    strv_free(&config->private_files);
    strv_free(&config->sources);
    *config = (struct server_config){0};
}
