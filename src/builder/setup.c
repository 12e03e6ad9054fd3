#include "builder/setup.h"

#include "box/accounts.h"
#include "builder/dockerfile/build.h"
#include "image/lookup.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "supervisor/plan/image.h"

/* Without files, the workspace's path stays out of the cache, so that workspaces share the result.
 */
#define EMPTY_FOLDER "/motte-setup"

static void list_variables(const struct setup *setup, const struct image *files,
                           const json_t *config, struct strv *variables)
{
    AUTO_FREE char *home = accounts_home(files, json_word(config, "User"));
    AUTO_STRV struct strv own = {0};

    json_to_strv(json_object_get(config, "Env"), &own);
    strv_set(variables, "PATH", STEP_DEFAULT_PATH);
    strv_set(variables, "HOME", home); /* whose files the task's home starts with */
    strv_set(variables, "DEBIAN_FRONTEND", "noninteractive");
    strv_set_all(variables, &own);
    strv_set_all(variables, &setup->args);
}

/* Replaces the folder with one that has only those files of the workspace. */
static int fill_folder(struct builder *builder, const char *path, const struct strv *patterns,
                       const struct image **files)
{
    AUTO_FREE char *folder = xformat("%s/", path);
    AUTO_COPY_STEP struct copy_step step = {
        patterns->count ? builder->workspace : NULL,
        .request =
            json_pack("{so so sb sb}", "to", json_bytes(folder), "sources",
                      json_bytes_list(patterns->items), "keeps_parents", true, "replaces", true)};

    builder_announce(builder, "setup: copying its files");
    builder->has_shown_title = !patterns->count;
    return step_copy(builder, &step, files) < 0 ? fail_context("setup.files") : 0;
}

static int remove_folder(struct builder *builder, const char *path, const struct image **files)
{
    AUTO_COPY_STEP struct copy_step step = {
        .request = json_pack("{so sb}", "to", json_bytes(path), "replaces", true)};

    return step_copy(builder, &step, files);
}

/* Only the names at the top of the folder, which is where an installer puts its own. */
static void mention_dropped(const struct image *before, const struct image *after,
                            const char *folder)
{
    AUTO_STRV struct strv given = {0}, names = {0}, made = {0};

    image_list(before, folder, &given);
    image_list(after, folder, &names);
    STRV_FOREACH (name, &names)
        if (!strv_has(&given, name))
            strv_add(&made, name);

    AUTO_FREE char *list = strv_join(&made, ", ");
    if (made.count)
        say("the setup's working folder is not kept, so the task will not have %.200s", list);
}

static int run_commands(struct builder *builder, const json_t *config, const struct image **files)
{
    const struct setup *setup = &builder->policy->setup;
    const char *folder = setup->files.count ? builder->workspace : EMPTY_FOLDER;
    AUTO_STRV struct strv variables = {0};

    list_variables(setup, *files, config, &variables);
    if (fill_folder(builder, folder, &setup->files, files) < 0)
        return -1;

    const struct image *filled = *files;
    for (size_t i = 0; i < setup->run.count; i++) {
        AUTO_COMMAND_STEP struct command_step step = {*files, &variables, .directory = folder};
        AUTO_FREE char *title =
            xformat("setup %zu of %zu: %s", i + 1, setup->run.count, setup->run.items[i]);

        strv_split(&step.argv, "/bin/sh -ec", " ");
        strv_add(&step.argv, setup->run.items[i]);
        builder_announce(builder, title);
        if (step_run_command(builder, &step, files) < 0)
            return fail_context("%.100s", builder->title);
    }
    if (builder->has_shown_title) /* the last command was not in the cache */
        mention_dropped(filled, *files, folder);
    builder->has_shown_title = true;
    return remove_folder(builder, folder, files);
}

static int open_base(struct builder *builder, const struct image **files, json_t **config)
{
    const struct policy *policy = builder->policy;
    const struct setup *setup = &policy->setup;
    const struct build_request request = {setup->dockerfile, setup->context, setup->target,
                                          &setup->args};
    struct image *base;

    if (setup->dockerfile)
        return dockerfile_build(builder, &request, files, config);
    if (image_open_given(policy, builder->state, builder->workspace, &builder->store, &base) < 0)
        return fail_context("image %s", policy->image);
    *files = builder_hold(builder, base);
    *config = json_incref(base->config);
    return 0;
}

/* The task's limits are not for its setup, which has the defaults. */
int setup_build(struct policy *policy, const struct state *state, const char *workspace,
                bool emulate)
{
    AUTO_BUILDER struct builder builder = {state,
                                           policy,
                                           workspace,
                                           &policy->setup.allow,
                                           "setup.allow",
                                           .emulate = emulate,
                                           .store = IMAGE_STORE_CLOSED};
    json_auto_t *config = NULL;
    const struct image *files;
    AUTO_IMAGE struct image *result = NULL;

    if (builder_open(&builder) < 0 || open_base(&builder, &files, &config) < 0)
        return -1;

    json_auto_t *facts =
        json_pack("{ss sO*}", "kind", "setup", "base", policy->image ? files->facts : NULL);
    if ((policy->setup.run.count && run_commands(&builder, config, &files) < 0) ||
        image_create(&builder.store,
                     &(struct image_parts){.parent = files, .config = config, .facts = facts},
                     &result) < 0)
        return -1;
    policy->setup.built = xstrdup(result->digest);
    take_fd(&result->hold); /* it stays open, so that no `motte gc` comes before the box */
    return 0;
}
