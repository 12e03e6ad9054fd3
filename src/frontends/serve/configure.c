#include "frontends/serve/configure.h"

#include "frontends/serve/server.h"
#include "frontends/serve/shared/objects.h"
#include "frontends/serve/template.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "policy/types.h"

const char *server_flag(const char *name)
{
    const char *value = NULL;

    for (char **words = server.flags; words[0] && words[1]; words += 2)
        if (text_is(words[0], name))
            value = words[1];
    return value;
}

static void configure_from_flags(struct server_config *config)
{
    config_default(config);

    struct box_template *base = config->tenants->templates;
    for (char **word = server.flags; word[0] && word[1]; word += 2)
        if (text_is(word[0], "policy"))
            strv_add(&base->policies, word[1]);
    base->emulate = server_flag("emulate");
    if (server_flag("workspace"))
        base->workspace = xstrdup(server_flag("workspace"));
    if (server_flag("key-file"))
        config->tenants->key_file = xstrdup(server_flag("key-file"));
}

static void override(char **setting, const char *value)
{
    if (!value)
        return;
    free(*setting);
    *setting = xstrdup(value);
}

static void add_private_file(struct server_config *config, const char *path)
{
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;

    if (real)
        strv_add_once(&config->private_files, real);
}

static int configure_access(struct server_config *config)
{
    override(&config->listen, server_flag("listen"));
    override(&config->domain, server_flag("domain"));
    override(&config->tls_certificate, server_flag("tls-certificate"));
    override(&config->tls_key, server_flag("tls-key"));
    config->has_public_ports |= server_flag("public-ports") != NULL;
    if (!config->tls_certificate != !config->tls_key)
        return fail("TLS needs both a certificate and its key");
    add_private_file(config, config->tls_key);
    return 0;
}

static int check_name(const char *name)
{
    enum { NAME_LENGTH_MAX = 253 };
    size_t length = strspn(name, LETTERS DIGITS "._-");

    return length && length <= NAME_LENGTH_MAX && !name[length]
               ? 0
               : fail("a server's name cannot be '%.64s'; use up to %d letters, digits and ._-",
                      name, NAME_LENGTH_MAX);
}

/* A server with a name is one of many, which relies on its refusals. */
static int configure_room(struct server_config *config)
{
    static const struct amounts usual = {{512, 2048, 512}};
    struct amounts total = config->capacity;

    override(&config->name, server_flag("name"));
    if (config->name && check_name(config->name) < 0)
        return -1;
    config->reserves |= config->name != NULL;
    if (!config->reserves)
        return 0;
    total.of[RESOURCE_MEMORY] = total.of[RESOURCE_MEMORY] ?: server.machine.memory_bytes >> 20;
    total.of[RESOURCE_PROCESSES] = total.of[RESOURCE_PROCESSES] ?: server.machine.processes;
    config->room = room_for_boxes(total);
    config->defaults = room_limits(usual, config->defaults, usual);
    return 0;
}

static int configure_sharing(struct server_config *config)
{
    if (!config->is_sharing)
        return 0;
    if (!config->name)
        return fail("a server with a shared store needs a name; give it --name");
    add_private_file(config, config->shared.folder);
    add_private_file(config, config->shared.rclone_config);
    return objects_check(config);
}

int configure(struct server_config *config)
{
    if (!server_flag("config"))
        configure_from_flags(config);
    else if (server_config_read(server_flag("config"), config) < 0)
        return -1;
    if (configure_access(config) < 0 || configure_room(config) < 0 ||
        configure_sharing(config) < 0 || config_load_keys(config) < 0)
        return -1;
    TENANTS_FOREACH (tenant, config)
        TEMPLATES_FOREACH (template, tenant)
            if (template_check(config, template, !server_flag("check")) < 0)
                return fail_context("template %s of tenant %s", template->name, tenant->name);
    return 0;
}
