#include "cli/image_build.h"

#include "boundary/boundary.h"
#include "builder/dockerfile/build.h"
#include "cli/policy_flags.h"
#include "cli/prepare.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/proto/image_name.h"
#include "supervisor/secrets/credentials.h"

/* Before the build, which may take long. */
static int list_names(const struct arguments *arguments, struct strv *names)
{
    for (size_t i = 0; i < arguments->flag_count; i++) {
        AUTO_IMAGE_NAME struct image_name name = {0};

        if (!text_is(arguments->flags[i].flag->name, "tag"))
            continue;
        if (image_name_parse(arguments->flags[i].value, &name) < 0)
            return fail_context("--tag");
        if (name.digest)
            return fail("--tag: a name for a new image cannot have a digest");
        strv_add(names, name.whole);
    }
    return names->count ? 0 : fail("the image needs a name; give it one with -t NAME");
}

/* It borrows the rules, so only the list itself is to be freed. */
static struct rules join_rules(const struct rules *first, const struct rules *second)
{
    struct rules both = {xalloc((first->count + second->count + 1) * sizeof *both.items)};

    FOREACH (rule, first)
        both.items[both.count++] = *rule;
    FOREACH (rule, second)
        both.items[both.count++] = *rule;
    return both;
}

static int build_and_name(struct builder *builder, const struct build_request *request,
                          const struct strv *names)
{
    json_auto_t *config = NULL;
    const struct image *image;

    if (builder_open(builder) < 0 || dockerfile_build(builder, request, &image, &config) < 0 ||
        builder_configure(builder, image, config, &image) < 0)
        return -1;
    STRV_FOREACH (name, names)
        if (image_set_name(&builder->store, name, image) < 0)
            return -1;
    say("built %s; use it with `--image %s`", text_size(image->bytes).text, *names->items);
    puts(image->digest);
    return 0;
}

int image_build(const struct arguments *arguments, const char *folder, const struct state *state)
{
    AUTO_POLICY struct policy policy = {0};
    AUTO_STRV struct strv names = {0};
    AUTO_FREE char *workspace = NULL;
    const char *file = flag_value(arguments, "file");
    bool emulate = flag_value(arguments, "emulate");

    if (list_names(arguments, &names) < 0 ||
        policy_from_flags(arguments, LIFETIME_PER_TASK, &workspace, &policy) < 0 ||
        offer_preparation(&policy, state, emulate) < 0)
        return -1;
    credentials_protect_sources(&policy, workspace);

    struct rules allow = join_rules(&policy.rules.allow, &policy.setup.allow);
    AUTO_FREE void *joined = allow.items;
    AUTO_FREE char *context = path_join(*folder == '/' ? "" : workspace, folder);
    AUTO_FREE char *dockerfile = file ? path_join(*file == '/' ? "" : workspace, file) : NULL;
    AUTO_BUILDER struct builder builder = {state,
                                           &policy,
                                           workspace,
                                           &allow,
                                           "--allow",
                                           policy.limits,
                                           emulate,
                                           flag_value(arguments, "no-cache"),
                                           .shows_all = true,
                                           .store = IMAGE_STORE_CLOSED};
    const struct build_request request = {dockerfile, context, flag_value(arguments, "target"),
                                          &policy.setup.args};
    return build_and_name(&builder, &request, &names);
}
