#include "builder/dockerfile/build.h"

#include "builder/dockerfile/context.h"
#include "builder/dockerfile/stage.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/proto/image_index.h"

#include <sys/utsname.h>

#define PLATFORM "linux/" IMAGE_ARCHITECTURE

enum { STAGES_MAX = 128 };

struct build {
    struct builder *builder;
    const struct build_request *request;
    struct build_context context;
    struct dockerfile file;
    struct strv globals; /* from the ARGs before the first FROM */
    struct {
        struct build_stage *items;
        size_t count;
    } stages;
    bool has_place; /* the error already says which line failed */
};

static void build_free(struct build *build)
{
    FOREACH (stage, &build->stages) {
        free(stage->name);
        json_decref(stage->config);
        strv_free(&stage->variables);
    }
    free(build->stages.items);
    strv_free(&build->globals);
    dockerfile_free(&build->file);
    build_context_free(&build->context);
}

static int fail_at_line(struct build *build, const struct instruction *instruction)
{
    if (build->has_place)
        return -1;
    build->has_place = true;
    return fail_context("%s:%zu", build->context.dockerfile, instruction->line);
}

/* The user's value comes first, then the instruction's, and then that of a global ARG. */
static int declare(const struct build *build, const struct instruction *instruction,
                   struct strv *variables)
{
    STRV_FOREACH (word, &instruction->words) {
        AUTO_FREE char *name = word_expand(&(struct scope){variables, build->file.escape}, word);
        char *own = name ? strchr(name, '=') : NULL;

        if (!name)
            return -1;
        if (own)
            *own++ = '\0';
        if (!*name)
            return fail("an ARG needs a name");
        strv_set(variables, name,
                 strv_get(build->request->args, name)
                     ?: own ?: strv_get(&build->globals, name));
    }
    return 0;
}

static int add_stage(struct build *build, const struct instruction *from)
{
    char **words = from->words.items;
    bool has_name = from->words.count == 3 && strcasecmp(words[1], "AS") == 0;

    if (from->is_list || (from->words.count != 1 && !has_name))
        return fail("write FROM IMAGE, or FROM IMAGE AS NAME");
    if (build->stages.count == STAGES_MAX)
        return fail("a Dockerfile can have at most %d stages", STAGES_MAX);
    build->stages.items =
        xgrow(build->stages.items, build->stages.count, sizeof(struct build_stage));
    build->stages.items[build->stages.count++] =
        (struct build_stage){build, has_name ? xstrdup(words[2]) : NULL, from};
    return 0;
}

static int find_stages(struct build *build)
{
    strv_split(&build->globals,
               "TARGETPLATFORM=" PLATFORM " TARGETOS=linux TARGETARCH=" IMAGE_ARCHITECTURE
               " TARGETVARIANT= BUILDPLATFORM=" PLATFORM
               " BUILDOS=linux BUILDARCH=" IMAGE_ARCHITECTURE " BUILDVARIANT=",
               " ");
    FOREACH (instruction, &build->file) {
        if (instruction->keyword == KEYWORD_FROM && add_stage(build, instruction) < 0)
            return fail_at_line(build, instruction);
        if (build->stages.count)
            build->stages.items[build->stages.count - 1].end = instruction + 1;
        else if ((instruction->keyword == KEYWORD_ARG
                      ? declare(build, instruction, &build->globals)
                      : fail("only ARG can come before the first FROM")) < 0)
            return fail_at_line(build, instruction);
    }
    return build->stages.count ? 0 : fail("%s has no FROM", build->context.dockerfile);
}

/* The last stage before `end` that has this name, or NULL. */
static struct build_stage *find_stage(const struct build *build, const char *name,
                                      const struct build_stage *end)
{
    for (size_t i = end ? (size_t)(end - build->stages.items) : build->stages.count; i--;)
        if (build->stages.items[i].name && strcasecmp(build->stages.items[i].name, name) == 0)
            return &build->stages.items[i];
    return NULL;
}

static int complete_stage(struct build_stage *stage);

static int carry_out(struct build_stage *stage, const struct instruction *instruction)
{
    if (instruction->keyword == KEYWORD_ARG)
        return declare(stage->build, instruction, &stage->variables);
    builder_announce(stage->build->builder, instruction->source);
    if (instruction->keyword == KEYWORD_RUN)
        return stage_run(stage, instruction);
    if (instruction->keyword == KEYWORD_COPY || instruction->keyword == KEYWORD_ADD)
        return stage_copy(stage, instruction);
    return stage_set(stage, instruction);
}

/* The ONBUILD instructions of the base image. They are not passed on. */
static int run_triggers(struct build_stage *stage)
{
    AUTO_STRV struct strv triggers = {0};

    json_to_strv(json_object_get(stage->config, "OnBuild"), &triggers);
    json_object_del(stage->config, "OnBuild");
    STRV_FOREACH (trigger, &triggers) {
        AUTO_DOCKERFILE struct dockerfile file = {0};

        if (dockerfile_parse("ONBUILD", trigger, strlen(trigger), &file) < 0)
            return -1;
        FOREACH (instruction, &file)
            if (instruction->keyword == KEYWORD_FROM || instruction->keyword == KEYWORD_ONBUILD)
                return fail("its ONBUILD cannot be another FROM or ONBUILD");
            else if (carry_out(stage, instruction) < 0)
                return fail_context("its ONBUILD %.64s", instruction->source);
    }
    return 0;
}

static int check_platform(const struct scope *scope, const struct instruction *from)
{
    AUTO_FREE char *platform = NULL;
    struct utsname machine; /* Docker also takes its name, such as x86_64 */

    if (flags_check(from, "platform") < 0 || flag_expand(scope, from, "platform", &platform) < 0)
        return -1;
    if (platform && *platform && !text_after(platform, PLATFORM) &&
        !text_is(platform, IMAGE_ARCHITECTURE) && !text_is(platform, "linux") &&
        !(uname(&machine) == 0 && text_is(path_name(platform), machine.machine)))
        return fail("this machine can build only for " PLATFORM ", and not for %.64s", platform);
    return 0;
}

static int begin_stage(struct build_stage *stage)
{
    struct build *build = stage->build;
    struct scope globals = {&build->globals, build->file.escape};
    AUTO_FREE char *name = word_expand(&globals, *stage->first->words.items);
    struct build_stage *base = name ? find_stage(build, name, stage) : NULL;

    if (!name || check_platform(&globals, stage->first) < 0 || (base && complete_stage(base) < 0))
        return -1;
    if (!*name)
        return fail("the image's name is empty; give its ARG a value");
    builder_announce(build->builder, stage->first->source);
    if (base)
        stage->files = base->files;
    else if (builder_open_named(build->builder, name, &stage->files) < 0)
        return -1;
    stage->config = json_deep_copy(base ? base->config : stage->files->config);
    stage->scope = (struct scope){&stage->variables, build->file.escape};
    strv_set(&stage->variables, "PATH", STEP_DEFAULT_PATH);
    strv_set_all(&stage->variables, base ? &base->variables : &stage->files->env);
    return run_triggers(stage);
}

/* So that the steps of two stages are not shown mixed. One whose name has a variable comes later.
 */
static int complete_sources(const struct build_stage *stage)
{
    for (const struct instruction *each = stage->first; each < stage->end; each++)
        STRV_FOREACH (flag, &each->flags) {
            const char *named = text_after(flag, "from=");
            struct build_stage *other = named ? find_stage(stage->build, named, stage) : NULL;

            if (other && complete_stage(other) < 0)
                return -1;
        }
    return 0;
}

/* A stage is built when another first needs it, so one that the target does not need never is. */
static int complete_stage(struct build_stage *stage)
{
    if (stage->progress == STAGE_BUILDING)
        return fail("the stage that starts on line %zu needs itself", stage->first->line);
    if (stage->progress == STAGE_BUILT)
        return 0;
    stage->progress = STAGE_BUILDING;
    if (complete_sources(stage) < 0)
        return -1;
    for (const struct instruction *each = stage->first; each < stage->end; each++)
        if ((each == stage->first ? begin_stage(stage) : carry_out(stage, each)) < 0)
            return fail_at_line(stage->build, each);
    stage->progress = STAGE_BUILT;
    return 0;
}

struct builder *stage_builder(const struct build_stage *stage)
{
    return stage->build->builder;
}

int stage_source(const struct build_stage *stage, const char *from, struct copy_step *step)
{
    struct build *build = stage->build;

    if (!from) {
        step->folder = build->context.folder;
        return json_object_set_new(step->request, "ignored",
                                   json_bytes_list(build->context.ignored.items));
    }

    char *end;
    size_t number = strtoul(from, &end, 10);
    if (!*end && (!*from || number >= build->stages.count))
        return fail("there is no stage '%.64s' to copy from", from);

    struct build_stage *other = *end ? find_stage(build, from, NULL) : &build->stages.items[number];
    AUTO_FREE char *title = xstrdup(build->builder->title);
    if (!other)
        return builder_open_named(build->builder, from, &step->image);
    if (other->progress != STAGE_BUILT) {
        if (complete_stage(other) < 0)
            return -1;
        builder_announce(build->builder, title);
    }
    step->image = other->files;
    return 0;
}

static bool is_declared(const struct dockerfile *file, const char *name)
{
    FOREACH (instruction, file)
        STRV_FOREACH (word, &instruction->words)
            if (instruction->keyword == KEYWORD_ARG && text_after(word, name) &&
                strchr("=", word[strlen(name)]))
                return true;
    return false;
}

/* It may be a typing mistake, which would otherwise leave the default in silence. */
static void mention_undeclared(const struct build *build)
{
    STRV_FOREACH (argument, build->request->args) {
        AUTO_FREE char *name = xstrndup(argument, strcspn(argument, "="));

        if (!is_declared(&build->file, name))
            say("%s has no ARG %s, so it does not use that value", build->context.dockerfile, name);
    }
}

int dockerfile_build(struct builder *builder, const struct build_request *request,
                     const struct image **files, json_t **config)
{
    SCOPED(build_free) struct build build = {builder, request};
    struct build_context *context = &build.context;

    if (build_context_open(builder, request->dockerfile, request->context, context) < 0 ||
        dockerfile_parse(context->dockerfile, context->text, context->length, &build.file) < 0 ||
        find_stages(&build) < 0)
        return -1;

    strv_add(&builder->texts, context->text);

    struct build_stage *target = request->target ? find_stage(&build, request->target, NULL)
                                                 : &build.stages.items[build.stages.count - 1];
    if (!target)
        return fail("%s has no stage called '%.64s'", context->dockerfile, request->target);
    if (builder->shows_all)
        mention_undeclared(&build);
    if (complete_stage(target) < 0)
        return -1;
    *files = target->files;
    *config = take(&target->config);
    return 0;
}
