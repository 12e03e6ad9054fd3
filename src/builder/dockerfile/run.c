/* RUN */
#include "builder/dockerfile/stage.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

/* As the kernel reads it: a program, and all the rest of the line as one argument. */
static void add_interpreter(const char *line, struct strv *argv)
{
    const char *program = line + strspn(line, " \t");
    size_t length = strcspn(program, " \t\n");
    const char *argument = program + length + strspn(program + length, " \t");

    strv_take(argv, xstrndup(program, length));
    if (!strchr("\n", *argument))
        strv_take(argv, xstrndup(argument, strcspn(argument, "\n")));
    strv_add(argv, STEP_SCRIPT_PATH);
}

static void choose_command(const struct build_stage *stage, const struct instruction *instruction,
                           struct command_step *step)
{
    const struct heredoc *heredoc = instruction->heredocs.items;
    bool is_script = heredoc && text_is(heredoc->word, instruction->text);

    if (instruction->is_list) {
        STRV_FOREACH (word, &instruction->words)
            strv_add(&step->argv, word);
    } else if (is_script && text_after(heredoc->text, "#!")) {
        step->script = heredoc->text;
        add_interpreter(heredoc->text + strlen("#!"), &step->argv);
    } else {
        json_to_strv(json_object_get(stage->config, "Shell"), &step->argv);
        if (!step->argv.count)
            strv_split(&step->argv, "/bin/sh -c", " ");
        strv_take(&step->argv, is_script ? xstrdup(heredoc->text)
                                         : instruction_text(instruction, instruction->text));
    }
}

/* The value of the first of `names` that the mount has, or NULL. */
static const char *mount_option(const struct strv *options, const char *names)
{
    AUTO_STRV struct strv list = {0};

    strv_split(&list, names, " ");
    STRV_FOREACH (name, &list)
        if (strv_get(options, name))
            return strv_get(options, name);
    return NULL;
}

/* The step sees the mount as one more layer, which the image does not get. */
static int add_layer(const struct build_stage *stage, const struct strv *options, bool is_empty,
                     const char *target, struct command_step *step)
{
    AUTO_FREE char *source = glob_escape(mount_option(options, "source src") ?: ".");
    AUTO_FREE char *to = xformat("%s%s", target, is_empty ? "/" : "");
    AUTO_COPY_STEP struct copy_step copy = {.request = json_object()};

    if (!is_empty && stage_source(stage, strv_get(options, "from"), &copy) < 0)
        return -1;
    json_object_update_new(copy.request, json_pack("{s[o*] so sb}", "sources",
                                                   is_empty ? NULL : json_bytes(source), "to",
                                                   json_bytes(to), "replaces", true));
    strv_add(&step->temporary, target);
    return step_copy(stage_builder(stage), &copy, &step->root);
}

/* A cache may be empty at any time, and a secret that is not required may be missing. */
static int add_mount(const struct build_stage *stage, const char *text, struct command_step *step)
{
    AUTO_STRV struct strv options = {0};

    strv_split(&options, text, ",");

    const char *type = strv_get(&options, "type") ?: "bind";
    const char *named = mount_option(&options, "target dst destination");
    AUTO_FREE char *path = stage_path(stage, named ?: "/"), *target = path_absolute("/", path);
    if (text_is(type, "secret") || text_is(type, "ssh")) {
        builder_note(stage_builder(stage), "gets no secret or ssh agent");
        return strv_has(&options, "required") || strv_has(&options, "required=true")
                   ? fail("it requires a secret or an ssh agent, and a build is given neither")
                   : 0;
    }
    if (text_is(target, "/"))
        return fail("--mount needs a target other than /");
    if (!text_is(type, "bind") && !text_is(type, "cache") && !text_is(type, "tmpfs"))
        return fail("--mount has no type '%.32s'; use bind, cache, tmpfs, secret or ssh", type);
    return add_layer(stage, &options, !text_is(type, "bind") && !strv_get(&options, "from"), target,
                     step);
}

int stage_run(struct build_stage *stage, const struct instruction *instruction)
{
    AUTO_FREE char *user = json_to_bytes(json_object_get(stage->config, "User"));
    AUTO_FREE char *directory = stage_path(stage, "."), *network = NULL;
    AUTO_COMMAND_STEP struct command_step step = {stage->files, &stage->variables, user, directory};
    AUTO_STRV struct strv mounts = {0};

    if (flags_check(instruction, "mount network") < 0 ||
        flags_expand(&stage->scope, instruction, "mount", &mounts) < 0 ||
        flag_expand(&stage->scope, instruction, "network", &network) < 0)
        return -1;
    step.is_offline = network && text_is(network, "none");
    if (network && !step.is_offline && !text_is(network, "default"))
        return fail("--network can be default or none; only the policy can grant more");
    STRV_FOREACH (mount, &mounts)
        if (add_mount(stage, mount, &step) < 0)
            return -1;
    choose_command(stage, instruction, &step);
    if (!step.argv.count)
        return fail("it has no command");
    return step_run_command(stage_builder(stage), &step, &stage->files);
}
