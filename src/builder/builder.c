/* What the steps of one build share: the store, the images that are in use, and the progress. */
#include "builder/pull.h"
#include "builder/steps.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "supervisor/plan/image.h"

enum { TITLE_MAX = 160 };

int builder_open(struct builder *builder)
{
    STRV_FOREACH (argument, &builder->policy->setup.args)
        strv_add(&builder->texts, argument);
    STRV_FOREACH (command, &builder->policy->setup.run)
        strv_add(&builder->texts, command);
    return images_open_store(builder->state, &builder->store);
}

void builder_close(struct builder *builder)
{
    FOREACH (held, &builder->held)
        image_free(&held->image);
    free(builder->held.items);
    strv_free(&builder->texts);
    free(builder->title);
    image_store_close(&builder->store);
}

const struct image *builder_hold(struct builder *builder, struct image *image)
{
    builder->held.items =
        xgrow(builder->held.items, builder->held.count, sizeof(struct held_image));
    return builder->held.items[builder->held.count++].image = image;
}

void builder_announce(struct builder *builder, const char *title)
{
    AUTO_STRV struct strv words = {0};

    strv_split(&words, title, " \t\n");
    free(builder->title);
    builder->title = strv_join(&words, " ");
    builder->has_shown_title = false;
    if (builder->shows_all)
        builder_show_title(builder);
}

void builder_show_title(struct builder *builder)
{
    if (!builder->has_shown_title)
        say_progress("%.*s%s", TITLE_MAX, builder->title,
                     strlen(builder->title) > TITLE_MAX ? "..." : "");
    builder->has_shown_title = true;
}

void builder_note(const struct builder *builder, const char *text)
{
    if (builder->shows_all)
        say_detail("%s", text);
}

int builder_configure(struct builder *builder, const struct image *files, const json_t *config,
                      const struct image **image)
{
    struct image *made;

    if (image_derive(&builder->store, files, NULL, config, &made) < 0)
        return -1;
    *image = builder_hold(builder, made);
    return 0;
}

int builder_open_named(struct builder *builder, const char *name, const struct image **image)
{
    const struct rule_set rules = {*builder->allow, builder->policy->rules.deny};
    struct image *found;

    if (text_is(name, "scratch"))
        return builder_configure(builder, NULL, NULL, image);
    if (image_pull(&(struct pull_request){builder->state, &builder->store, name, builder->policy,
                                          builder->workspace, &rules},
                   &found) < 0)
        return -1;
    *image = builder_hold(builder, found);
    return 0;
}
