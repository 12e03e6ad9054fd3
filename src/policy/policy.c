/* Loading: each file's `extends`, then its own keys, and at last the flags, all into one policy. */
#include "policy/policy.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "policy/document.h"
#include "policy/installed.h"
#include "policy/preset.h"
#include "policy/types.h"
#include "policy/when.h"

enum { EXTENDS_DEPTH_MAX = 8, POLICY_FILES_MAX = 64 };

struct loader {
    const struct policy_request *request;
    struct policy *policy;
    size_t files_read;
    struct strv *refusals; /* by `when` */
};

/* A file that is being loaded. */
struct policy_source {
    const char *real_path, *folder; /* NULL for a pipe or a preset */
    const struct policy_source *extended_by;
};

static const char *kind_name(const struct yaml_node *node)
{
    static const char *const names[] = {
        [NODE_NULL] = "nothing", [NODE_BOOLEAN] = "true or false", [NODE_NUMBER] = "a number",
        [NODE_TEXT] = "text",    [NODE_LIST] = "a list",           [NODE_MAP] = "keys with values",
    };

    return names[node->kind];
}

/* In quotes, or with a unit. YAML's versions disagree about a leading zero. */
static bool starts_as_number(const struct yaml_node *node)
{
    size_t digits = node->kind == NODE_TEXT ? strspn(node->text, DIGITS) : 0;

    return digits == 1 || (digits && *node->text != '0');
}

/* A value may be a secret, so these errors name its kind and never quote it. */
static int expect(const struct yaml_node *node, enum node_kind kind, const char *name)
{
    static const char *const hints[] = {
        [NODE_BOOLEAN] = "write one of those two words, with no quotes",
        [NODE_NUMBER] = "write a decimal number, with no leading zero",
        [NODE_TEXT] = "write one value, in quotes if it looks like something else",
        [NODE_LIST] = "write it as [one, two], or with a dash before each line",
        [NODE_MAP] = "write `key: value` lines, with a space after the colon, indented alike",
    };
    const struct yaml_node wanted = {.kind = kind};

    if (node->kind == kind || (kind == NODE_NUMBER && starts_as_number(node)))
        return 0;
    if (node->kind == NODE_NULL && text_is(node->text, "~"))
        return fail_at(
            node->place,
            "in YAML a bare ~ means null; write \"~\" for the home folder, or leave it out");
    if (node->kind == NODE_NULL && (kind == NODE_LIST || kind == NODE_MAP))
        return 0; /* what is left when every entry is commented out */
    return fail_at(node->place, "%s takes %s, not %s; %s", name, kind_name(&wanted),
                   kind_name(node), hints[kind]);
}

/* The same for a key's value, with a better hint where one of the wrong kind is a usual mistake. */
static int expect_value(const struct yaml_node *node, enum node_kind kind, const struct key *key)
{
    static const char *const hints[][2] = {
        {"push", "list branches, like [\"agent/**\"]"},
        {"graphql", "list kinds of operation, like [query]"},
        {"confirm", "list methods, like [POST, DELETE]"},
        {"egress", "use deny, ask or public, and list hosts in `allow`"},
        {"host", "write a rule for each host"},
        {"port", "give one number, and write a rule for each port"},
    };
    const struct yaml_node wanted = {.kind = kind};

    if (expect(node, kind, key_name(key)) == 0)
        return 0;
    for (size_t i = 0; text_after(key->path, "sandbox.network.") && i < COUNT(hints); i++)
        if (text_is(key_name(key), hints[i][0]))
            return fail_at(node->place, "%s takes %s, not %s; %s", key_name(key),
                           kind_name(&wanted), kind_name(node), hints[i][1]);
    return -1;
}

/* From here on, `setting` says which record and which key a node is for. */
static int apply_section(struct setting setting, const char *section, const struct yaml_node *map);

static char *place_text(const struct yaml_node *node)
{
    return xformat("%s:%zu:%zu", node->place.file, node->place.line, node->place.column);
}

/* Beneath `when`, a place also names the variable that `text`, which may be NULL, has. */
static char *place_with_variable(const struct setting *setting, const struct yaml_node *node,
                                 const char *text)
{
    const char *start = setting->expands && text ? strstr(text, "${") : NULL;
    AUTO_FREE char *place = place_text(node);

    if (!start)
        return take(&place);
    start += strlen("${");
    return xformat("%s" PLACE_VARIABLE "%.*s", place, (int)strcspn(start, ".}"), start);
}

static int set_from(struct setting setting, const struct yaml_entry *entry)
{
    const struct yaml_node *name = entry->key, *value = entry->value;
    AUTO_FREE char *place = place_with_variable(&setting, name ?: value, value->text);

    setting.place = place;
    setting.name = name ? name->text : NULL;
    setting.text = value->text;

    AUTO_FREE char *expanded = setting.expands && value->text ? when_expand(value->text) : NULL;
    setting.text = expanded ?: setting.text;
    return setting.key->type->set(&setting) < 0 ? fail_context("%s", place) : 0;
}

static int apply_record(struct setting setting, const struct yaml_entry *entry)
{
    const struct type *type = setting.key->type;
    const struct yaml_node *host = node_member(entry->value, "host");
    AUTO_FREE char *place =
        place_with_variable(&setting, entry->key ?: entry->value, host ? host->text : NULL);

    setting.place = place;
    setting.name = entry->key ? entry->key->text : NULL;

    struct setting inner = setting;
    if (!(inner.record = type->open(&setting)))
        return fail_context("%s", place);
    if (apply_section(inner, setting.key->path, entry->value) < 0)
        return -1;
    return type->close && type->close(&setting) < 0 ? fail_context("%s", place) : 0;
}

static bool is_scalar(const struct yaml_node *node)
{
    return node->kind == NODE_TEXT || node->kind == NODE_NUMBER || node->kind == NODE_BOOLEAN;
}

static int apply_command(struct setting setting, const struct yaml_node *list);

static int apply_rule(struct setting setting, const struct yaml_node *rule)
{
    if (rule->kind != NODE_LIST)
        return fail_at(rule->place,
                       "each rule of %s must be a list; write one entry for each word, as in "
                       "[[push, --force]]",
                       key_name(setting.key));
    return apply_command(setting, rule);
}

static int apply_item(struct setting setting, const struct yaml_entry *entry)
{
    const struct type *type = setting.key->type;
    const struct yaml_node *item = entry->value;
    AUTO_FREE char *name = xformat("each entry of %s", key_name(setting.key));

    if (type->shape == SHAPE_RULES || type->shape == SHAPE_NONEMPTY_RULES)
        return apply_rule(setting, item);
    if (type->open && (entry->key || item->kind == NODE_MAP))
        return expect(item, NODE_MAP, name) < 0 ? -1 : apply_record(setting, entry);
    if (!(entry->key && is_scalar(item)) &&
        expect(item, type->shape == SHAPE_NUMBERS ? NODE_NUMBER : NODE_TEXT, name) < 0)
        return -1;
    return set_from(setting, entry);
}

static const char *advise_on_empty(const struct key *key)
{
    if (key->type == &branches_type)
        return "remove the whole rule. To deny every push, write `push: [\"**\"]` in a deny rule";
    if (key->type == &graphql_type)
        return "remove the whole rule";
    if (key->type == &aws_services_type || text_is(key_name(key), "confirm"))
        return "leave it out to mean none";
    return key->type == &callers_type ? "leave it out to mean the agent"
                                      : "leave it out to mean all";
}

static int apply_items(struct setting setting, const struct yaml_node *node)
{
    enum shape shape = setting.key->type->shape;

    if (expect_value(node, shape == SHAPE_TABLE ? NODE_MAP : NODE_LIST, setting.key) < 0)
        return -1;
    if ((shape == SHAPE_NONEMPTY_LIST || shape == SHAPE_NONEMPTY_RULES) && !node->count)
        return fail_at(node->place, "%s is empty; list some, or %s", key_name(setting.key),
                       advise_on_empty(setting.key));
    for (size_t i = 0; i < node->count; i++)
        if (apply_item(setting, &node->entries[i]) < 0)
            return -1;
    return 0;
}

static int apply_command(struct setting setting, const struct yaml_node *list)
{
    AUTO_STRV struct strv words = {0};

    for (size_t i = 0; i < list->count; i++) {
        const struct yaml_node *word = list->entries[i].value;

        if (!is_scalar(word))
            return expect(word, NODE_TEXT, "each word of a command");
        strv_add(&words, word->text);
    }
    setting.words = &words;
    return set_from(setting, &(struct yaml_entry){.value = list});
}

static int apply_sandbox(struct setting setting, const struct yaml_node *map)
{
    static const char *const of_the_run[] = {"tools", "approvals", "desktop", "record"};

    for (size_t i = 0; i < COUNT(of_the_run); i++)
        if (node_member(map, of_the_run[i]))
            return fail_at(node_member(map, of_the_run[i])->place,
                           "%s applies to the whole run; move it to the top-level `sandbox`",
                           of_the_run[i]);
    if (node_member(map, "setup"))
        return fail_at(node_member(map, "setup")->place,
                       "a tool cannot have `setup`; make its image with `motte image build`");
    setting.record = setting.policy = *(struct policy **)field_of(&setting);
    if (apply_section(setting, "sandbox", map) < 0)
        return -1;
    return setting.policy->dotfiles.count
               ? fail_at(map->place, "a tool cannot have `dotfiles`; grant its files with `read`")
               : 0;
}

static int apply_key(struct setting setting, const struct key *key, const struct yaml_node *node)
{
    static const enum node_kind kinds[] = {
        [SHAPE_SECTION] = NODE_MAP,     [SHAPE_TEXT] = NODE_TEXT,    [SHAPE_NUMBER] = NODE_NUMBER,
        [SHAPE_BOOLEAN] = NODE_BOOLEAN, [SHAPE_COMMAND] = NODE_TEXT, [SHAPE_SANDBOX] = NODE_MAP,
    };
    enum shape shape = key->type->shape;

    setting.key = key;
    if (shape >= SHAPE_LIST)
        return apply_items(setting, node);
    if (shape == SHAPE_COMMAND && node->kind == NODE_LIST && node->count)
        return apply_command(setting, node);
    if (expect_value(node, kinds[shape], key) < 0)
        return -1;
    if (shape == SHAPE_SANDBOX)
        return apply_sandbox(setting, node);
    return shape == SHAPE_SECTION ? apply_section(setting, key->path, node)
                                  : set_from(setting, &(struct yaml_entry){.value = node});
}

static int apply_section(struct setting setting, const char *section, const struct yaml_node *map)
{
    for (size_t i = 0; i < map->count; i++) {
        const struct yaml_entry *entry = &map->entries[i];
        const struct key *key = key_find(section, entry->key->text);

        if (!key)
            return fail_located(entry->key->place);
        if (key->type != &extends_type && key->type != &when_type &&
            key->type != &when_sandbox_type && apply_key(setting, key, entry->value) < 0)
            return -1;
    }
    return 0;
}

static struct setting top_setting(const struct loader *loader, const char *folder)
{
    return (struct setting){loader->request, loader->policy, loader->policy, folder};
}

static int check_ancestry(const struct policy_source *source, const char *path)
{
    int depth = 0;

    for (; source; source = source->extended_by, depth++)
        if (source->real_path && text_is(source->real_path, path))
            return fail("%s would extend itself; remove the cycle", path);
    if (depth > EXTENDS_DEPTH_MAX)
        return fail("extends goes more than %d files deep; name them in one list",
                    EXTENDS_DEPTH_MAX);
    return 0;
}

/* The preset, or the real path of the file, that `source` means by `name`. */
static int find_extended(const struct loader *loader, const struct policy_source *source,
                         const char *name, char **found)
{
    struct stat status;

    if (is_preset_name(name)) {
        *found = xstrdup(name);
        return preset_find(name) ? 0 : -1;
    }

    struct setting setting = top_setting(loader, source->folder);
    AUTO_FREE char *path = path_relative_to_policy(&setting, name);
    if (!path)
        return -1;
    *found = realpath(path, NULL);
    if (!*found || stat(*found, &status) < 0)
        return fail_errno("cannot extend %s", path);
    if (!S_ISREG(status.st_mode))
        return fail("cannot extend %s; name a regular file", path);
    return check_ancestry(source, *found);
}

static int load_file(struct loader *loader, const char *path,
                     const struct policy_source *extended_by);

static int apply_extends(struct loader *loader, const struct policy_source *source,
                         const struct yaml_node *list)
{
    if (expect(list, NODE_LIST, "extends") < 0)
        return -1;
    for (size_t i = 0; i < list->count; i++) {
        const struct yaml_node *item = list->entries[i].value;
        AUTO_FREE char *path = NULL;

        if (expect(item, NODE_TEXT, "each entry of extends") < 0)
            return -1;
        if (find_extended(loader, source, item->text, &path) < 0)
            return fail_located(item->place);
        if (load_file(loader, path, source) < 0)
            return -1;
    }
    return 0;
}

static int check_expansions(const struct yaml_node *node)
{
    AUTO_FREE char *expanded = node->text ? when_expand(node->text) : NULL;

    for (size_t i = 0; i < node->count; i++)
        if (check_expansions(node->entries[i].value) < 0)
            return -1;
    return node->text && !expanded ? -1 : 0;
}

/* A refusal waits until all is loaded, since a later file or a flag may take its variable over. */
static int apply_condition(struct loader *loader, struct setting setting,
                           const struct yaml_node *map)
{
    SCOPED(condition_free) struct condition condition = {0};
    const struct yaml_node *sandbox = node_member(map, "sandbox");
    AUTO_FREE char *place = place_text(map);
    struct setting own = setting;

    own.record = &condition;
    if (expect(map, NODE_MAP, "each entry of when") < 0 || apply_section(own, "when", map) < 0)
        return -1;
    if (condition.refusal && !condition.any.count)
        return fail_at(map->place, "`refuse` needs an `if`; name the variables that trigger it");
    if (!condition_holds(&condition, loader->refusals))
        return 0;
    if (condition.refusal || (sandbox && check_expansions(sandbox) < 0)) {
        condition_refuse(&condition, place, condition.refusal ?: error_text(), loader->refusals);
        return condition.any.count ? 0 : fail_located(map->place);
    }
    setting.expands = true;
    return sandbox ? apply_key(setting, key_find("", "sandbox"), sandbox) : 0;
}

static int apply_document(struct loader *loader, const struct policy_source *source,
                          const struct yaml_node *root)
{
    const struct yaml_node *version = node_member(root, "version");
    const struct yaml_node *extends = node_member(root, "extends"),
                           *when = node_member(root, "when");
    struct setting setting = top_setting(loader, source->folder);

    /* The version first: it explains the keys of a newer policy better than "unknown" would. */
    if (expect(root, NODE_MAP, "a policy") < 0 ||
        (version && apply_key(setting, key_find("", "version"), version) < 0) ||
        (extends && apply_extends(loader, source, extends) < 0) ||
        apply_section(setting, "", root) < 0 || (when && expect(when, NODE_LIST, "when") < 0))
        return -1;
    for (size_t i = 0; when && i < when->count; i++)
        if (apply_condition(loader, setting, when->entries[i].value) < 0)
            return -1;
    return 0;
}

static int load_preset(struct loader *loader, const char *name)
{
    const struct preset *preset = preset_find(name);
    AUTO_FREE char *label = xformat(PRESET_PLACE "%s", name);
    AUTO_DOCUMENT struct document document = {0};

    if (!preset)
        return -1;

    AUTO_FD int fd = memory_file(preset->text, strlen(preset->text));
    if (fd < 0)
        return fail_errno("cannot read the %s", label);
    if (document_read(fd, label, &document) < 0)
        return -1;
    return apply_document(loader, &(struct policy_source){0}, document.root);
}

static int load_file(struct loader *loader, const char *path,
                     const struct policy_source *extended_by)
{
    AUTO_DOCUMENT struct document document = {0};
    struct stat status;

    if (++loader->files_read > POLICY_FILES_MAX)
        return fail("%s: a policy can be made of at most %d files; merge some of them", path,
                    POLICY_FILES_MAX);
    if (is_preset_name(path))
        return load_preset(loader, path);

    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno("cannot read the policy %s", path);
    if (document_read(fd, path, &document) < 0)
        return -1;

    AUTO_FREE char *real_path = S_ISREG(status.st_mode) ? realpath(path, NULL) : NULL;
    AUTO_FREE char *folder = real_path ? path_parent(real_path) : NULL;
    if (real_path)
        strv_add_once(&loader->policy->files, real_path);
    if (!document.root || document.root->kind == NODE_NULL)
        return fail("the policy %s is empty; write {} in it if you mean the defaults", path);
    return apply_document(loader, &(struct policy_source){real_path, folder, extended_by},
                          document.root);
}

static int apply_override(const struct loader *loader, const struct policy_override *override)
{
    AUTO_FREE char *section = xformat("sandbox.%s", override->key);
    AUTO_FREE char *name = xstrndup(override->value, strcspn(override->value, "="));
    char *dot = strrchr(section, '.');

    *dot = '\0';
    struct setting setting = top_setting(loader, loader->request->workspace);
    setting.place = override->flag;
    setting.text = override->value;
    if (!(setting.key = key_find(section, dot + 1)))
        return -1;
    if (setting.key->type == &variables_type || setting.key->type == &build_arguments_type) {
        setting.name = name;
        setting.text += strlen(name);
        if (*setting.text++ != '=')
            return fail("'%.64s' has no value; write NAME=VALUE", name);
    }
    return setting.key->type->set(&setting);
}

int policy_load(const struct policy_request *request, struct policy *policy)
{
    AUTO_POLICY struct policy loaded = {.lifetime = request->lifetime,
                                        .credentials = CREDENTIALS_UNSET};
    AUTO_STRV struct strv refusals = {0};
    struct loader loader = {request, &loaded, .refusals = &refusals};

    for (size_t i = 0; request->files && i < request->files->count; i++)
        if (load_file(&loader, request->files->items[i], NULL) < 0)
            return -1;
    /* --secret comes last, so that it finds the rules of --allow wherever those stand. */
    for (int last = 0; last <= 1; last++)
        for (size_t i = 0; i < request->override_count; i++)
            if (text_is(request->overrides[i].key, "credentials.secrets") == last &&
                apply_override(&loader, &request->overrides[i]) < 0)
                return fail_context("%s", request->overrides[i].flag);
    if (refusals_check(&refusals, &loaded) < 0 || finalize_network(&loaded) < 0 ||
        finalize_secrets(&loaded) < 0 || finalize_tunnels(&loaded) < 0 ||
        finalize_databases(&loaded) < 0 || finalize_tools(&loaded) < 0 ||
        finalize_setup(&loaded) < 0)
        return -1;
    finalize_installed(&loaded, request);
    *policy = loaded;
    loaded = (struct policy){0};
    return 0;
}

struct policy *policy_of_box(const struct policy *policy, size_t number)
{
    return number ? policy->tools.items[number - 1].sandbox : (struct policy *)policy;
}

struct brokered_credential policy_credential(const struct policy *policy, size_t number)
{
    if (number < policy->secrets.count) {
        const struct secret *secret = &policy->secrets.items[number];

        return (struct brokered_credential){"secret",       secret->name,     secret->place,
                                            &secret->hosts, secret->optional, number};
    }
    if (number - policy->secrets.count >= policy->logins.count)
        return (struct brokered_credential){0};

    const struct login *login = &policy->logins.items[number - policy->secrets.count];
    return (struct brokered_credential){"login",       login->name, login->place,
                                        &login->hosts, false,       number};
}

void policy_free(struct policy *policy)
{
    release_section(policy, "sandbox");
    strv_free(&policy->programs);
    strv_free(&policy->executables);
    strv_free(&policy->exposed);
    strv_free(&policy->foreign);
    rule_set_free(&policy->rules);
    json_decref(policy->narrowing);
    rules_free(&policy->setup.allow);
    free(policy->setup.built);
    desktop_free(&policy->desktop);
    secrets_free(&policy->secrets);
    logins_free(&policy->logins);
    databases_free(&policy->data);
    strv_free(&policy->approver.command);
    tools_free(&policy->tools);
    strv_free(&policy->files);
    *policy = (struct policy){0};
}
