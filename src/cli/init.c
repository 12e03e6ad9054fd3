/* motte init */
#include "cli/commands.h"
#include "cli/init/dev_container.h"
#include "cli/init/findings.h"
#include "cli/init/project.h"
#include "cli/init/sandboxes.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "policy/preset.h"

static void add_each(struct draft *draft, enum slot slot, const char *before,
                     const struct strv *texts, const char *after)
{
    STRV_FOREACH (text, texts)
        draft_add(draft, slot, before, text, after);
}

static void add_notes(struct draft *draft, enum slot slot, const struct strv *notes)
{
    STRV_FOREACH (note, notes)
        draft_note(draft, slot, "%s", note);
}

/* A later setting of a name replaces an earlier one. */
static void set_all(struct strv *variables, const struct strv *settings)
{
    STRV_FOREACH (setting, settings) {
        AUTO_FREE char *name = xstrndup(setting, strcspn(setting, "="));

        strv_set(variables, name, setting + strlen(name) + 1);
    }
}

static void add_findings(struct draft *draft, const struct dev_container *container)
{
    const char *rest = ", methods: [GET, HEAD], owner: motte init}";
    SCOPED(findings_free) struct findings found = {0};
    AUTO_STRV struct strv variables = {0};

    findings_gather(&found, container->workspace);
    if (!container->has_image) { /* the host's programs would not run on one */
        draft->presets = found.presets;
        found.presets = (struct strv){0};
        add_each(draft, SLOT_INSTALLED, "- ", &found.installed, "");
    }
    add_each(draft, SLOT_HIDE, "- ", &found.hide, "");
    STRV_FOREACH (scope, &found.scopes)
        strv_add(&draft->lines[SLOT_NPMRC], scope);
    set_all(&variables, &container->variables);
    set_all(&variables, &found.variables);
    draft_add_variables(draft, SLOT_VARIABLES, &variables);
    add_each(draft, SLOT_ALLOW, "- {host: ", &found.hosts, rest);
    if (found.suggested.count)
        draft_note(draft, SLOT_ALLOW,
                   "The project's own files name these. Allow one only if you trust it.");
    add_each(draft, SLOT_ALLOW, "# - {host: ", &found.suggested, rest);
    add_notes(draft, SLOT_ALLOW, &found.notes);
}

/* A setup sees nothing of `env`, so its commands get their variables as arguments. */
static void add_setup(struct draft *draft, const struct dev_container *container)
{
    SCOPED(findings_free) struct findings found = {0};
    AUTO_STRV struct strv arguments = {0};

    findings_gather_for_setup(&found, container->workspace);
    if (container->has_commands)
        set_all(&arguments, &container->variables);
    set_all(&arguments, &container->arguments);
    set_all(&arguments, &found.variables);
    draft_add_variables(draft, SLOT_SETUP_ARGS, &arguments);
    add_each(draft, SLOT_SETUP_ALLOW, "- {host: ", &found.hosts, ", methods: [GET, HEAD]}");
    draft_note(draft, SLOT_SETUP_ALLOW, "The image's own apt sources may be on other hosts.");
    add_notes(draft, SLOT_SETUP_ALLOW, &found.notes);
}

static int fail_with_way_on(void)
{
    AUTO_FREE char *reason = xstrdup(error_text());

    return fail("%s; to go on without that file, add `--dev-container none`", reason);
}

static int add_dev_container(struct draft *draft, struct dev_container *container,
                             const char *named)
{
    if (named && text_is(named, "none"))
        return 0;
    if (dev_container_find(container, named, draft) < 0)
        return fail_with_way_on();
    if (!container->file)
        return 0;

    AUTO_FREE char *path = path_join(container->workspace, container->file);
    json_auto_t *document = read_json_file(path);
    if (!document) {
        (void)fail_context("%s", container->file);
        return fail_with_way_on();
    }
    dev_container_convert(container, document, draft);
    if (container->has_setup)
        add_setup(draft, container);
    return 0;
}

static int create_policy(const char *file, const char *text)
{
    AUTO_FD int fd = open(file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    AUTO_FREE char *quoted = text_command((char *[]){(char *)file, NULL});

    if (fd < 0 && errno == EEXIST)
        return fail("%s exists; name another file, or compare it with `motte init -`", file);
    if (fd < 0 || write_all(fd, text, strlen(text)) < 0)
        return fail_errno("cannot write %s", file);
    say("wrote %s; read it, then try `motte run -p %s%s -- COMMAND`", file,
        is_preset_name(file) ? "./" : "", quoted);
    return 0;
}

static int init_main(const struct arguments *arguments)
{
    const char *file = arguments->word_count ? *arguments->words : "motte.yaml";
    AUTO_FREE char *workspace = current_workspace();

    if (!workspace || !user_home())
        return -1;

    AUTO_FREE char *path = path_absolute(workspace, file), *folder = path_parent(path);
    AUTO_FREE char *real_folder = realpath(folder, NULL);
    SCOPED(dev_container_free) struct dev_container container = {workspace, real_folder ?: folder};
    AUTO_DRAFT struct draft draft = {0};
    if (add_dev_container(&draft, &container, flag_value(arguments, "dev-container")) < 0)
        return -1;
    add_findings(&draft, &container);
    sandboxes_offer(workspace, &draft);

    AUTO_FREE char *text = draft_text(&draft);
    if (!text)
        return -1;
    STRV_FOREACH (warning, &draft.warnings)
        say("%s", warning);
    if (!text_is(file, "-"))
        return create_policy(file, text);
    fputs(text, stdout);
    return 0;
}

const struct command init_command = {
    .name = "init",
    .usage = "[FILE] [--dev-container FILE]",
    .summary = "Write a starter policy for this folder.",
    .details =
        "The policy allows the package registries and toolchains that you use, and hides\n"
        "files that probably contain secrets. It takes the image, variables, ports and create\n"
        "commands of the project's dev container, and offers the hosts and paths of your Claude\n"
        "Code or srt sandbox as comments. FILE is motte.yaml by default; use - for stdout. An\n"
        "existing file is never overwritten.\n\n"
        "examples:\n"
        "  motte init\n"
        "  motte run -p claude -p motte.yaml -- claude\n",
    .flags =
        (const struct flag[]){
            {"dev-container", 0, "FILE",
             "the devcontainer.json to follow, if the project has several; or `none`"},
            {0}},
    .max_words = 1,
    .main = init_main,
};
