/* The types of the keys beneath `tools`, and what is checked once all of them are known. */
#include "policy/tools.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "policy/document.h"
#include "policy/types.h"

static void argument_rules_free(struct argument_rules *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        strv_free(&rules->items[i]);
    free(rules->items);
}

void tools_free(struct tools *tools)
{
    FOREACH (tool, tools) {
        free(tool->name);
        release_section(tool, "sandbox.tools");
        argument_rules_free(&tool->allow);
        argument_rules_free(&tool->deny);
        argument_rules_free(&tool->confirm);
        argument_rules_free(&tool->boxed);
        argument_rules_free(&tool->skip);
        policy_free(tool->sandbox);
        free(tool->sandbox);
        free(tool->found);
        free(tool->place);
    }
    free(tools->items);
    *tools = (struct tools){0};
}

struct tool *tools_find(const struct tools *tools, const char *name)
{
    FOREACH (tool, tools)
        if (text_is(tool->name, name))
            return tool;
    return NULL;
}

static int check_name(const char *name)
{
    if (strchr(name, '/'))
        return fail("a tool's name cannot be a path; put '%.64s' in its `program`", name);
    if (text_is(name, CALLER_AGENT) || text_after(name, "motte-"))
        return fail("'%.64s' is reserved in a box; choose another name", name);
    return check_label("the name of a tool", name);
}

/* Tools merge by name. */
static void *open_tool(const struct setting *setting)
{
    struct tools *tools = field_of(setting);
    struct tool *tool = tools_find(tools, setting->name);

    if (tool || check_name(setting->name) < 0)
        return tool;
    if (tools->count == TOOLS_MAX) {
        (void)fail("a policy can have at most %d tools; remove some", TOOLS_MAX);
        return NULL;
    }
    tools->items = xgrow(tools->items, tools->count, sizeof *tool);
    tool = &tools->items[tools->count++];
    *tool = (struct tool){.name = xstrdup(setting->name),
                          .sandbox = xalloc(sizeof *tool->sandbox),
                          .place = xstrdup(setting->place)};
    *tool->sandbox =
        (struct policy){.credentials = CREDENTIALS_UNSET, .after_untrusted = AFTER_UNTRUSTED_UNSET};
    return tool;
}

static json_t *describe_tools(const struct key *key, const void *field)
{
    const struct tools *tools = field;
    json_t *table = tools->count ? json_object() : NULL;

    FOREACH (tool, tools)
        json_object_set_new(table, tool->name, describe_section(tool, key->path));
    return table;
}

static int set_caller(const struct setting *setting)
{
    return add_item(setting, setting->text);
}

static int set_argument_rule(const struct setting *setting)
{
    struct argument_rules *rules = field_of(setting);

    if (rules->count == LIST_MAX)
        return fail("%s adds up to more than %d rules; shorten it", key_name(setting->key),
                    LIST_MAX);
    /* Such a rule would most likely match nothing, and nobody would notice. */
    STRV_FOREACH (word, setting->words)
        if (setting->key->type == &argument_rules_type && strchr(word, ' '))
            return fail("'%.64s' would match a single argument; make each word a separate entry, "
                        "or write ? for a space inside an argument",
                        word);
    rules->items = xgrow(rules->items, rules->count, sizeof *rules->items);
    rules->items[rules->count++] = (struct strv){0};
    STRV_FOREACH (word, setting->words)
        strv_add(&rules->items[rules->count - 1], word);
    return 0;
}

static json_t *describe_argument_rules(const struct key *key UNUSED, const void *field)
{
    const struct argument_rules *rules = field;
    json_t *list = rules->count ? json_array() : NULL;

    for (size_t i = 0; i < rules->count; i++)
        json_array_append_new(list, json_bytes_list(rules->items[i].items));
    return list;
}

static json_t *describe_sandbox(const struct key *key UNUSED, const void *field)
{
    json_t *sandbox = describe_section(*(struct policy *const *)field, "sandbox");

    json_object_del(sandbox, "approvals");
    json_object_del(sandbox, "desktop");
    json_object_del(sandbox, "record");
    json_object_del(sandbox, "setup");
    return sandbox;
}

static bool has_rule(const json_t *described, const struct rule *rule)
{
    json_auto_t *wanted =
        json_array_size(described) ? describe_section(rule, "sandbox.network.deny") : NULL;

    for (size_t i = 0; i < json_array_size(described); i++)
        if (json_equal(json_array_get(described, i), wanted))
            return true;
    return false;
}

/* Or else the agent could have a tool do what it is denied. */
static int add_denials_of_run(const struct policy *run, struct rules *deny)
{
    json_auto_t *own = json_array();

    FOREACH (rule, deny) {
        if (rule->agent_only)
            return fail("`agent_only` is for the top-level `network.deny`; leave it out here");
        json_array_append_new(own, describe_section(rule, "sandbox.network.deny"));
    }
    FOREACH (rule, &run->rules.deny)
        if (!rule->agent_only && !has_rule(own, rule))
            rules_add_copy(deny, rule);
    return 0;
}

static int finalize_tool(const struct policy *run, struct tool *tool)
{
    struct policy *own = tool->sandbox;

    if (!tool->callers.count)
        strv_add(&tool->callers, CALLER_AGENT);
    STRV_FOREACH (caller, &tool->callers)
        if (!text_is(caller, CALLER_AGENT) && !tools_find(&run->tools, caller))
            return fail("its caller '%.64s' is neither `agent` nor one of the tools; list it too",
                        caller);
    if (own->lifetime == LIFETIME_PER_SESSION)
        return fail("a tool's box lasts for only one call; leave out `lifetime: per_session`");
    if (own->nested)
        return fail("a tool's box shares mounts with its caller's, which would not be safe from a "
                    "nested namespace; leave out `nested`");
    if (own->caches.count)
        return fail("a tool's box cannot keep caches; leave out `filesystem.caches`, or give it a "
                    "kept home");
    if (own->home && run->home && text_is(own->home, run->home))
        return fail("the agent could change the tool's settings in the home '%s'; give the tool a "
                    "different home",
                    own->home);
    if (own->image && !tool->program && tool->boxed.count)
        return fail(
            "its program is in its image, and cannot run in the agent's box; leave out `boxed`");
    if (add_denials_of_run(run, &own->rules.deny) < 0)
        return -1;
    if (run->inputs == INPUTS_NONE)
        own->inputs = INPUTS_NONE;
    if (own->after_untrusted == AFTER_UNTRUSTED_UNSET)
        own->after_untrusted = run->after_untrusted;
    return finalize_network(own) < 0 || finalize_databases(own) < 0 || finalize_secrets(own) < 0
               ? -1
               : finalize_tunnels(own);
}

int finalize_tools(struct policy *policy)
{
    FOREACH (tool, &policy->tools)
        if (finalize_tool(policy, tool) < 0)
            return fail_context("%s: tool '%s'", tool->place, tool->name);
    return 0;
}

// clang-format off
const struct type tools_type = {SHAPE_TABLE, NULL, describe_tools,
    SCHEMA({"type": ["object", "null"], "propertyNames": {"pattern": "^(?!agent$|motte-)[A-Za-z0-9_][A-Za-z0-9._-]{0,63}$"},
            "additionalProperties": {"type": ["object", "null"], "additionalProperties": false, "properties": {}}}),
    open_tool};
const struct type callers_type = {SHAPE_NONEMPTY_LIST, set_caller, describe_list,
    SCHEMA({"type": "array", "minItems": 1, "items": {"type": "string"}}), .release = release_list};
const struct type argument_rules_type = {SHAPE_RULES, set_argument_rule, describe_argument_rules,
    SCHEMA({"type": ["array", "null"],
            "items": {"type": "array", "items": {"type": ["string", "number", "boolean"]}}})};
const struct type nonempty_rules_type = {SHAPE_NONEMPTY_RULES, set_argument_rule, describe_argument_rules,
    SCHEMA({"type": "array", "minItems": 1,
            "items": {"type": "array", "items": {"type": ["string", "number", "boolean"]}}})};
/* The loader turns to the tool's own policy here. */
const struct type sandbox_type = {SHAPE_SANDBOX, NULL, describe_sandbox,
    SCHEMA({"allOf": [{"$ref": "#/properties/sandbox"}],
            "propertyNames": {"not": {"enum": ["tools", "approvals", "desktop", "record"]}}})};
// clang-format on
