#include "frontends/serve/builds/recipe.h"

#include "boundary/boundary.h"
#include "box/accounts.h"
#include "builder/dockerfile/words.h"
#include "builder/prepare.h"
#include "builder/steps.h"
#include "frontends/serve/builds/startup.h"
#include "frontends/serve/builds/store.h"
#include "frontends/serve/builds/unpack.h"
#include "frontends/serve/server.h"
#include "frontends/serve/template.h"
#include "image/lookup.h"
#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/proto/image_name.h"
#include "lib/proto/init.h"
#include "policy/types.h"
#include "supervisor/plan/image.h"

#include <fnmatch.h>

#define BASH "/bin/bash"

/* With the shell alone, since images differ in their programs for this. */
static const char add_account[] =
    "id=1000\n"
    "while grep -q \"^[^:]*:[^:]*:$id:\" /etc/passwd /etc/group; do id=$((id + 1)); done\n"
    "[ -x " BASH " ] && shell=" BASH " || shell=/bin/sh\n"
    "echo \"$1:x:$id:$id::/home/$1:$shell\" >>/etc/passwd\n"
    "grep -q \"^$1:\" /etc/group || echo \"$1:x:$id:\" >>/etc/group\n"
    "[ ! -w /etc/shadow ] || echo \"$1:*:::::::\" >>/etc/shadow\n"
    "[ -e \"/home/$1\" ] || { mkdir -p \"/home/$1\"; cp -a /etc/skel/. \"/home/$1\" || :; }\n";

struct template_build {
    const struct tenant *tenant;
    const json_t *recipe;
    int spool;
    struct builder builder;
    struct policy policy;      /* under which the template's boxes will run */
    const struct image *files; /* or NULL, on the host's own system folders */
    struct strv own_variables; /* the image's */
    uint64_t room;             /* for what its uploads unpack to */
    json_t *result;
    char step[16]; /* as the clients name it */
};

static const char *argument(const json_t *step, size_t number)
{
    return json_string_value(json_array_get(json_object_get(step, "args"), number)) ?: "";
}

static const char *present_user(const struct template_build *build)
{
    return json_string_value(json_object_get(build->result, "user")) ?: CLIENT_USER;
}

/* A path of the image as a new string, which keeps a final slash. */
static char *build_path(const struct template_build *build, const char *user, const char *path)
{
    AUTO_FREE char *home = build->files ? accounts_home(build->files, user) : NULL;
    const char *base = json_string_value(json_object_get(build->result, "directory"));
    bool is_in_home = text_is(path, "~") || text_after(path, "~/");
    AUTO_FREE char *relative = xformat("%s%s", is_in_home ? "." : "", path + is_in_home);
    AUTO_FREE char *whole =
        path_absolute(base && !is_in_home ? base : home ?: CLIENT_HOME, relative);
    const char *last = path_name(relative);

    return xformat("%s%s", whole, whole[1] && (!*last || text_is(last, ".")) ? "/" : "");
}

static void list_variables(const struct template_build *build, struct strv *variables)
{
    const char *name;
    json_t *value;

    strv_set(variables, "PATH", STEP_DEFAULT_PATH);
    strv_set_all(variables, &build->own_variables);
    json_object_foreach (json_object_get(build->result, "variables"), name, value)
        strv_set(variables, name, json_string_value(value));
}

static int need_image(const struct template_build *build)
{
    return build->files ? 0
                        : fail("the template %s runs on the server's own system, which a build "
                               "cannot change; start from an image, with fromImage",
                               json_word(build->result, "template"));
}

/* Takes `argv`. The layer goes on *files. */
static int run_as(struct template_build *build, const char *user, struct strv argv,
                  const struct image **files)
{
    AUTO_STRV struct strv variables = {0};
    AUTO_FREE char *directory = build_path(build, user, ".");
    AUTO_COMMAND_STEP struct command_step step = {*files, &variables, user, directory, argv};

    list_variables(build, &variables);

    AUTO_FREE char *path = xformat("%s:" GUEST_BIN, strv_get(&variables, "PATH")); /* for sudo */
    strv_set(&variables, "PATH", path);
    return step_run_command(&build->builder, &step, files);
}

static bool has_bash(const struct template_build *build)
{
    AUTO_FREE char *found = image_find_file(build->files, BASH);

    return found;
}

static bool has_account(const struct template_build *build, const char *user)
{
    AUTO_FREE char *home = accounts_home(build->files, user);

    return home;
}

static int ensure_account(struct template_build *build, const char *user)
{
    if (!has_account(build, user) &&
        step_run_script(&build->builder, add_account, user, NULL, &build->files) < 0)
        return fail_context("cannot add the user %s", user);
    return 0;
}

/* The errors begin with the text of E2B's own server, which programs look for. */
static int follow_run(struct template_build *build, const json_t *step)
{
    const char *command = argument(step, 0);
    const char *user = *argument(step, 1) ? argument(step, 1) : present_user(build);
    struct strv argv = {0};

    if (need_image(build) < 0)
        return -1;
    if (!has_account(build, user))
        return fail("failed to run command '%.200s': command failed: unauthenticated: invalid "
                    "username: '%.64s'",
                    command, user);

    strv_add(&argv, has_bash(build) ? BASH : "/bin/sh");
    strv_add(&argv, "-c");
    strv_add(&argv, "exec \"$0\" -lc \"$1\" \"$0\" \"$PATH\"");
    strv_add(&argv, *argv.items);
    strv_take(&argv, xformat("PATH=$1:$PATH; shift; %s", command)); /* the profile resets it */
    return run_as(build, user, argv, &build->files) < 0
               ? fail_context("failed to run command '%.200s'", command)
               : 0;
}

/* The third argument is an owner, which means nothing where one user owns every file. */
static int follow_copy(struct template_build *build, const json_t *step)
{
    const json_t *place =
        json_object_get(json_object_get(build->recipe, "uploads"), json_word(step, "filesHash"));
    AUTO_FREE char *to = build_path(build, present_user(build), argument(step, 1));
    const struct upload_copy copy = {build->spool,
                                     json_integer_value(json_array_get(place, 0)),
                                     json_integer_value(json_array_get(place, 1)),
                                     argument(step, 0),
                                     to,
                                     &build->room,
                                     *argument(step, 3) ? argument(step, 3) : NULL};

    if (!place)
        return fail("the files for %.200s were not uploaded", copy.source);
    return need_image(build) < 0 ? -1 : upload_copy_step(&build->builder, &copy, &build->files);
}

/* A password may have a $ too, so only a name that is set or in capitals is taken for a variable.
 */
static bool names_variable(const struct strv *variables, const char *text)
{
    AUTO_FREE char *name = xstrndup(text, strspn(text, LETTERS DIGITS "_"));

    return *text == '{' || strv_get(variables, name) ||
           (*name && !strchr(DIGITS, *name) && !strpbrk(name, "abcdefghijklmnopqrstuvwxyz"));
}

/* The clients pass a Dockerfile's value on with its quotes. Returns a new string, or NULL. */
static char *expand_value(const struct strv *variables, const char *value)
{
    const struct scope scope = {variables, '\\'};
    AUTO_BUFFER struct buffer text = {0};

    if (*value == '"' || *value == '\'')
        return word_expand(&scope, value);
    for (const char *at = value; *at; at++) {
        if (*at == '\\' && at[1] == '$')
            buffer_add(&text, at++, 1);
        else if (*at == '\\' || (*at == '$' && !names_variable(variables, at + 1)))
            buffer_add_text(&text, "\\");
        buffer_add(&text, at, 1);
    }
    buffer_add(&text, "", 1);
    return document_expand(&scope, text.data);
}

static int follow_env(struct template_build *build, const json_t *step)
{
    AUTO_STRV struct strv before = {0};

    list_variables(build, &before);
    for (size_t i = 0; i < json_array_size(json_object_get(step, "args")); i += 2) {
        const char *name = argument(step, i);
        AUTO_FREE char *value = expand_value(&before, argument(step, i + 1));

        if (!*name || strchr(name, '='))
            return fail(
                "'%.64s' cannot be the name of a variable; the client splits a Dockerfile's "
                "ENV at each space, so use setEnvs for such a value",
                name);
        if (!value)
            return fail_context("the value of %.64s", name);
        json_object_set_new(json_object_get(build->result, "variables"), name, json_bytes(value));
    }
    return 0;
}

static int follow_workdir(struct template_build *build, const json_t *step)
{
    AUTO_FREE char *path = build_path(build, present_user(build), argument(step, 0));
    AUTO_FREE char *clean = path_absolute("/", path);

    json_object_set_new(build->result, "directory", json_bytes(clean));
    return build->files ? step_make_folder(&build->builder, clean, &build->files) : 0;
}

static int follow_user(struct template_build *build, const json_t *step)
{
    const char *user = argument(step, 0);

    if (check_label("a user", user) < 0 || need_image(build) < 0)
        return -1;
    json_object_set_new(build->result, "user", json_string(user));
    return ensure_account(build, user);
}

static int follow_step(struct template_build *build, const json_t *step)
{
    static const struct {
        const char *type;
        int (*follow)(struct template_build *build, const json_t *step);
        size_t shown; /* of its arguments; a variable's value may be a secret */
    } kinds[] = {
        {"RUN", follow_run, 1},         {"COPY", follow_copy, 2}, {"ENV", follow_env, 1},
        {"WORKDIR", follow_workdir, 1}, {"USER", follow_user, 1},
    };

    for (size_t i = 0; i < COUNT(kinds); i++) {
        if (strcasecmp(kinds[i].type, json_word(step, "type")) != 0)
            continue;

        AUTO_FREE char *title = xformat("%s %s %s", kinds[i].type, argument(step, 0),
                                        kinds[i].shown > 1 ? argument(step, 1) : "");
        builder_announce(&build->builder, title);
        build->builder.ignores_cache |= json_is_true(json_object_get(step, "force"));
        return kinds[i].follow(build, step);
    }
    return fail("a step cannot be '%.32s'; use RUN, COPY, ENV, WORKDIR or USER",
                json_word(step, "type"));
}

static bool is_listed(const struct strv *patterns, const char *text)
{
    AUTO_IMAGE_NAME struct image_name name = {0};
    bool is_found = !patterns->count;

    if (image_name_parse(text, &name) < 0 || text_is(name.repository, TEMPLATE_IMAGES))
        return false;
    STRV_FOREACH (pattern, patterns)
        is_found |= fnmatch(pattern, name.whole, FNM_PATHNAME) == 0 ||
                    fnmatch(pattern, name.repository, FNM_PATHNAME) == 0;
    return is_found;
}

/*
 * The store also has the images of the operator and of other tenants. It opens any of them by its
 * digest, whatever name comes before that.
 */
static int open_named_image(struct template_build *build, const char *text)
{
    const struct strv *patterns = &build->tenant->builds.images;
    AUTO_IMAGE_NAME struct image_name name = {0};
    AUTO_IMAGE struct image *stored = NULL;

    if (is_image_digest(text))
        return fail("name an image as NAME:TAG or NAME@DIGEST, and not by its digest alone");
    if (image_name_parse(text, &name) < 0 ||
        (is_listed(patterns, text) && builder_open_named(&build->builder, text, &build->files) < 0))
        return -1;
    if (build->files &&
        (!name.digest || (image_open(&build->builder.store, name.digest, &stored) > 0 &&
                          text_is(json_word(stored->facts, "kind"), "registry") &&
                          is_listed(patterns, json_word(stored->facts, "source")))))
        return 0;
    return fail("this key may not build on the image %.200s; the operator lists those that it may "
                "in `builds.images`",
                name.whole);
}

static int open_parent_image(struct template_build *build, const struct box_template *template)
{
    AUTO_FREE char *workspace = realpath(template->workspace ?: ".", NULL);
    const char *digest = json_word(build->result, "image");
    struct builder *builder = &build->builder;
    struct image *image;

    if (*digest && (!is_image_digest(digest) || image_open(&builder->store, digest, &image) <= 0))
        return fail("the image of the template to start from is gone; build that again");
    if (!*digest && !policy_has_image(&build->policy))
        return 0;
    if (!*digest &&
        (images_prepare(&build->policy, builder->state, workspace, template->emulate) < 0 ||
         image_open_given(&build->policy, builder->state, workspace, &builder->store, &image) < 0))
        return -1;
    build->files = builder_hold(builder, image);
    return 0;
}

static int open_base(struct template_build *build, const struct box_template *template)
{
    const char *named = json_string_value(json_object_get(build->recipe, "fromImage"));
    AUTO_FREE char *title = xformat("FROM %s", named ?: json_word(build->result, "name"));

    builder_announce(&build->builder, title);
    if (named && !caps_of(&build->policy)->has_namespaces)
        return fail("the template %s is behind a boundary that takes no image", template->name);
    if ((named ? open_named_image(build, named) : open_parent_image(build, template)) < 0)
        return -1;
    if (!build->files)
        return 0;
    STRV_FOREACH (setting, &build->files->env)
        if (!text_after(setting, "HOME=")) /* that of another user */
            strv_add(&build->own_variables, setting);
    return ensure_account(build, CLIENT_USER);
}

/* Each box runs the start command for itself, so what this trial writes is dropped. */
static int try_startup(struct template_build *build)
{
    const char *start = json_word(build->result, "start"),
               *ready = json_word(build->result, "ready");
    const struct image *dropped = build->files;
    struct strv argv = {0};

    if (!*start && !*ready)
        return 0;
    builder_announce(&build->builder, "trying the start command and the ready check");
    startup_add_command(&argv, start, ready);
    return run_as(build, present_user(build), argv, &dropped) < 0
               ? fail_context("the template did not become ready")
               : 0;
}

static int finish_image(struct template_build *build)
{
    json_auto_t *config = json_pack("{so ss}", "Env", json_bytes_list(build->own_variables.items),
                                    "User", CLIENT_USER);

    if (!has_bash(build))
        return fail("the image has no " BASH ", with which E2B's clients run commands; install it");
    if (try_startup(build) < 0 ||
        builder_configure(&build->builder, build->files, config, &build->files) < 0)
        return -1;
    if (text_after(json_word(build->result, "ready"), "sleep "))
        say("each new sandbox will wait for the ready check `%.20s`; give it one that tests "
            "something",
            json_word(build->result, "ready"));
    if (!build->policy.root && !text_is(present_user(build), CLIENT_USER))
        say("commands will run as " CLIENT_USER ", because the template %s has no `root: true`",
            json_word(build->result, "template"));
    return json_object_update_new(build->result,
                                  json_pack("{ss sI}", "image", build->files->digest, "bytes",
                                            (json_int_t)build->files->bytes));
}

static int follow_steps(struct template_build *build, const struct box_template *template)
{
    const json_t *steps = json_object_get(build->recipe, "steps");

    if (builder_open(&build->builder) < 0 || open_base(build, template) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        snprintf(build->step, sizeof build->step, "%u", (unsigned)i + 1);
        if (follow_step(build, json_array_get(steps, i)) < 0)
            return -1;
        if (build->files && build->files->bytes >> 20 > build->tenant->builds.max_mb)
            return fail("the image has grown past the %ju MiB that this key's templates may take",
                        (uintmax_t)build->tenant->builds.max_mb);
    }
    strcpy(build->step, "finalize");
    if (*json_word(build->recipe, "startCmd") || *json_word(build->recipe, "readyCmd"))
        json_object_update_new(build->result,
                               json_pack("{ss ss}", "start", json_word(build->recipe, "startCmd"),
                                         "ready", json_word(build->recipe, "readyCmd")));
    return build->files ? finish_image(build) : 0;
}

/* The steps get the hosts of `setup.allow`, and nothing else of the policy for builds. */
static int follow_recipe(struct template_build *build)
{
    static struct policy for_builds;
    const struct tenant *tenant = build->tenant;
    const struct box_template *own = tenant_template(tenant, tenant->builds.template ?: "");
    const struct box_template *parent =
        tenant_template(tenant, json_word(build->result, "template"));

    if (!own || !parent)
        return fail("the server no longer has the template to start from");
    if (template_load(&server.config, own, &for_builds) < 0 ||
        template_load(&server.config, parent, &build->policy) < 0)
        return server.config.tenant_count > 1 ? fail("the template's policy cannot be loaded") : -1;
    build->builder = (struct builder){&server.state,
                                      &for_builds,
                                      realpath(own->workspace ?: ".", NULL),
                                      &for_builds.setup.allow,
                                      "the operator's setup.allow",
                                      for_builds.limits,
                                      own->emulate,
                                      json_is_true(json_object_get(build->recipe, "force")),
                                      .shows_all = true,
                                      .cache_scope = tenant->name,
                                      .store = IMAGE_STORE_CLOSED};
    return follow_steps(build, parent);
}

void recipe_follow(const struct tenant *tenant, json_t *recipe, int spool)
{
    struct template_build build = {tenant,         recipe,
                                   spool,          .room = tenant->builds.max_mb << 20,
                                   .step = "base", .result = json_object_get(recipe, "parent")};

    if (!json_object_get(build.result, "variables"))
        json_object_set_new(build.result, "variables", json_object());
    say_set_quiet(false);
    if (follow_recipe(&build) < 0)
        build.result = json_pack("{so ss}", "error", json_bytes(error_text()), "step", build.step);

    AUTO_FREE char *line = allocated(json_dumps(build.result, JSON_COMPACT));
    fprintf(stderr, "%s\n", line);
    for (;;)
        pause();
}
