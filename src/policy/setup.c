/* The types of the keys beneath `setup`. */
#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/image_name.h"
#include "policy/document.h"
#include "policy/types.h"

/* Unlike other lists, this one keeps a repeat: `apt-get update` may well come twice. */
static int set_command(const struct setting *setting)
{
    struct strv *commands = field_of(setting);

    if (!setting->text[strspn(setting->text, " \t\n")])
        return fail("a command cannot be empty");
    if (commands->count == LIST_MAX)
        return fail("run adds up to more than %d entries; shorten it", LIST_MAX);
    strv_add(commands, setting->text);
    return 0;
}

static int set_workspace_pattern(const struct setting *setting)
{
    AUTO_FREE char *framed = xformat("/%s/", setting->text);

    if (strchr("/~", *setting->text) || strstr(framed, "/../"))
        return fail("'%.64s' is not inside the workspace; write a path in it, such as "
                    "requirements.txt",
                    setting->text);
    return add_item(setting, setting->text);
}

static int set_argument(const struct setting *setting)
{
    if (check_variable(setting->name) < 0)
        return -1;
    strv_set(field_of(setting), setting->name, setting->text);
    return 0;
}

static int check_setup(const struct policy *policy)
{
    const struct setup *setup = &policy->setup;

    if (setup->dockerfile && policy->image)
        return fail("setup.dockerfile builds the box's image, so there cannot also be an `image`; "
                    "remove one of the two");
    if (!setup->dockerfile && (setup->context || setup->target))
        return fail("setup.%s is for a Dockerfile; add setup.dockerfile",
                    setup->context ? "context" : "target");
    if (setup->run.count && !setup->dockerfile && !policy->image)
        return fail("setup.run adds a layer to an image, and the policy has none; add "
                    "`filesystem.image` or --image");
    if (setup->result && (!setup_is_given(setup) || !is_image_digest(setup->result)))
        return fail("setup.result takes the digest of an image, in place of the result of "
                    "setup.dockerfile or setup.run");
    if (setup->files.count && !setup->run.count)
        return fail("setup.files is for the commands of setup.run, and there are none");
    FOREACH (rule, &setup->allow)
        if (policy_check_rule(policy, rule) < 0)
            return fail_context("%s", rule->place);
    return 0;
}

/* A Dockerfile decides what runs with setup's network, so a change to it is one to the policy. */
int finalize_setup(struct policy *policy)
{
    const char *named = policy->setup.dockerfile;

    if (named) {
        AUTO_FREE char *clean = path_absolute("/", named), *real = realpath(named, NULL);

        strv_add_once(&policy->files, clean);
        strv_add_once(&policy->files, real ?: clean);
    }
    return check_setup(policy);
}

static json_t *describe_arguments(const struct key *key, const void *field)
{
    return variables_type.describe(key, field);
}

// clang-format off
const struct type shell_commands_type = {SHAPE_LIST, set_command, describe_list,
    SCHEMA({"type": ["array", "null"], "items": {"type": "string", "pattern": "\\S"}}),
    .release = release_list};
const struct type workspace_patterns_type = {SHAPE_LIST, set_workspace_pattern, describe_list,
    SCHEMA({"type": ["array", "null"],
            "items": {"type": "string", "pattern": "^[^/~]", "not": {"pattern": "(^|/)[.][.](/|$)"}}}),
    .release = release_list};
const struct type build_arguments_type = {SHAPE_TABLE, set_argument, describe_arguments,
    SCHEMA({"type": ["object", "null"], "propertyNames": {"pattern": "^[A-Za-z_][A-Za-z0-9_]*$"},
            "additionalProperties": {"type": ["string", "number", "boolean"]}}),
    .release = release_list};
// clang-format on
