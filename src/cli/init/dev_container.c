#include "cli/init/dev_container.h"

#include "cli/init/dev_values.h"
#include "cli/init/project.h"
#include "cli/init/setup_files.h"
#include "dotfiles/redaction.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "policy/types.h"

enum { KEY_SHOWN = 80, VALUE_SHOWN = 300, NAMED_MAX = 100, ENTRIES_MAX = 256 };

struct conversion {
    struct dev_container *container;
    struct draft *draft;
    json_t *document;
    char *folder;         /* of the file, in the workspace */
    struct strv left_out; /* the keys */
    struct strv ports;
};

/* Finding the file */

static void add_if_there(const char *workspace, const char *path, struct strv *files)
{
    AUTO_FREE char *whole = path_join(workspace, path);
    struct stat status;

    if (lstat(whole, &status) == 0)
        strv_add(files, path);
}

static void list_files(const char *workspace, struct strv *files)
{
    AUTO_FD int top = open(workspace, O_PATH | O_CLOEXEC);
    AUTO_STRV struct strv names = {0};

    add_if_there(workspace, ".devcontainer/devcontainer.json", files);
    add_if_there(workspace, ".devcontainer.json", files);
    list_dir(top, ".devcontainer", &names);
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *path = xformat(".devcontainer/%s/devcontainer.json", name);

        add_if_there(workspace, path, files);
    }
}

int dev_container_find(struct dev_container *container, const char *named, struct draft *draft)
{
    AUTO_STRV struct strv files = {0};

    if (named)
        strv_add(&files, named);
    else
        list_files(container->workspace, &files);
    if (!files.count)
        return 0;

    AUTO_FREE char *real = project_resolve(container->workspace, "", *files.items);
    if (!real)
        return errno == EXDEV ? fail("%s leads out of the workspace", *files.items)
                              : fail_errno("cannot read %s", *files.items);

    AUTO_FREE char *whole = path_absolute(container->workspace, *files.items);
    container->file = xstrdup(path_within(whole, container->workspace));
    if (files.count > 1) {
        AUTO_FREE char *others = strv_join(&(struct strv){files.items + 1, files.count - 1}, ", ");

        strv_take(&draft->warnings,
                  xformat("read %s; --dev-container FILE chooses one of the others: %.*s",
                          container->file, VALUE_SHOWN, others));
    }
    return 0;
}

/* What is left out */

/* `member` may be NULL. */
static void leave_out(struct conversion *job, const char *key, const char *member,
                      const json_t *value, const char *reason)
{
    AUTO_FREE char *name =
        xformat("%.*s%s%.*s", KEY_SHOWN, key, member ? "." : "", KEY_SHOWN, member ?: "");
    AUTO_FREE char *text = allocated(json_dumps(value, JSON_ENCODE_ANY));
    AUTO_FREE char *start = xstrndup(text, DEV_VALUE_MAX);
    AUTO_FREE char *clean = redaction_apply(start, SUSPECT_TOKENS, &(struct known_secrets){0});

    if (!job->left_out.count)
        draft_note(job->draft, SLOT_HEAD, "These parts of it are left out:");
    if (job->left_out.count < NAMED_MAX)
        strv_add_once(&job->left_out, name);
    if (job->draft->lines[SLOT_HEAD].count > (size_t)2 * NAMED_MAX)
        return;
    draft_note(job->draft, SLOT_HEAD, "  %s, because %s:", name, reason);
    draft_note(job->draft, SLOT_HEAD, "      %.*s%s", VALUE_SHOWN, clean,
               strlen(clean) > VALUE_SHOWN ? "..." : "");
}

static bool is_given(const json_t *value)
{
    return value && !json_is_null(value) && !(json_is_array(value) && !json_array_size(value)) &&
           !(json_is_object(value) && !json_object_size(value));
}

static bool is_among(const char *key, const char *spaced)
{
    AUTO_STRV struct strv keys = {0};

    strv_split(&keys, spaced, " ");
    return strv_has(&keys, key);
}

static const char *reason_for(const char *key)
{
    if (is_among(key, "mounts workspaceMount runArgs capAdd securityOpt privileged secrets"))
        return "a repository grants itself nothing";
    if (is_among(key, "initializeCommand"))
        return "it would run on your machine";
    if (is_among(key, "remoteUser containerUser updateRemoteUserUID"))
        return "the command runs as you, and has sudo";
    if (is_among(key, "workspaceFolder"))
        return "the workspace has the same path as outside";
    if (is_among(key, "dockerComposeFile service runServices"))
        return "Compose is not supported";
    return "it is not supported";
}

/* `section` is NULL for the top. */
static void leave_out_rest(struct conversion *job, const char *section, json_t *object,
                           const char *handled)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value)
        if (is_given(value) && !is_among(key, handled))
            leave_out(job, section ?: key, section ? key : NULL, value, reason_for(key));
}

/* Variables */

static struct dev_scope scope_of(const struct conversion *job, const struct strv *variables)
{
    static const struct strv none;

    return (struct dev_scope){job->container->workspace, variables ?: &none};
}

static void unset(struct strv *variables, const char *name)
{
    AUTO_STRV struct strv all = *variables;
    AUTO_FREE char *start = xformat("%s=", name);

    *variables = (struct strv){0};
    STRV_FOREACH (variable, &all)
        if (!text_after(variable, start))
            strv_add(variables, variable);
}

static void read_variables(struct conversion *job, const char *key, json_t *map,
                           const struct strv *known, struct strv *variables)
{
    int (*check)(const char *name) =
        variables == &job->container->arguments ? dev_check_argument : dev_check_variable;
    const char *name;
    json_t *value;

    if (is_given(map) && (!json_is_object(map) || json_object_size(map) > ENTRIES_MAX)) {
        leave_out(job, key, NULL, map, "it is not an object of at most 256 names");
        return;
    }
    json_object_foreach (map, name, value) {
        AUTO_FREE char *text = NULL;

        if (json_is_null(value))
            unset(variables, name);
        else if (check(name) < 0 || !(text = dev_text(scope_of(job, known), value)))
            leave_out(job, key, name, value, error_text());
        else
            strv_set(variables, name, text);
    }
}

/* The image */

/* A path of the file's, as the policy must write it. NULL with the reason. */
static char *build_path(const struct conversion *job, const json_t *value, mode_t kind)
{
    const struct dev_container *container = job->container;
    AUTO_FREE char *text = dev_text(scope_of(job, NULL), value);
    AUTO_FREE char *path = text ? project_resolve(container->workspace, job->folder, text) : NULL;
    struct stat status;

    if (text && !path)
        (void)fail("%s", errno == EXDEV ? "it is outside the workspace" : "it does not exist");
    if (!path)
        return NULL;

    AUTO_FREE char *whole = path_absolute(container->workspace, path);
    if (stat(whole, &status) < 0 || (status.st_mode & S_IFMT) != kind) {
        (void)fail("it is not a %s", kind == S_IFDIR ? "folder" : "file");
        return NULL;
    }
    if (!text_is(container->policy_folder, container->workspace))
        return take(&whole);
    return *path ? path_join(".", path) : xstrdup(".");
}

static void read_build(struct conversion *job, json_t *build, const json_t *dockerfile)
{
    json_auto_t *own_folder = json_string(".");
    const json_t *target = json_object_get(build, "target");
    const json_t *context = json_object_get(build, "context")
        ?: json_object_get(job->document, "context") ?: own_folder;
    AUTO_FREE char *file = build_path(job, dockerfile, S_IFREG);
    AUTO_FREE char *folder = file ? build_path(job, context, S_IFDIR) : NULL;
    AUTO_FREE char *stage =
        folder && is_given(target) ? dev_text(scope_of(job, NULL), target) : NULL;

    if (!folder) {
        leave_out(job, "build", file ? "context" : "dockerfile", file ? context : dockerfile,
                  error_text());
        return;
    }
    job->container->has_image = job->container->has_setup = true;
    draft_add(job->draft, SLOT_SETUP, "dockerfile: ", file, "");
    draft_add(job->draft, SLOT_SETUP, "context: ", folder, "");
    if (stage && *stage)
        draft_add(job->draft, SLOT_SETUP, "target: ", stage, "");
    else if (!stage && is_given(target))
        leave_out(job, "build", "target", target, error_text());
    draft_note(job->draft, SLOT_SETUP,
               "If its FROM names a registry, add that to `allow`, or use `motte image pull`.");
    read_variables(job, "build.args", json_object_get(build, "args"), NULL,
                   &job->container->arguments);
    leave_out_rest(job, "build", build, "dockerfile context target args");
}

static void read_image(struct conversion *job)
{
    json_t *build = json_object_get(job->document, "build");
    const json_t *image = json_object_get(job->document, "image");
    const json_t *dockerfile =
        json_object_get(build, "dockerfile") ?: json_object_get(job->document, "dockerFile");
    AUTO_FREE char *name = NULL;

    if (dockerfile)
        read_build(job, build, dockerfile);
    else if (is_given(build))
        leave_out(job, "build", NULL, build, "it names no Dockerfile");
    if (!is_given(image))
        return;
    if (dockerfile) {
        leave_out(job, "image", NULL, image, "there is also a Dockerfile");
    } else if (!(name = dev_text(scope_of(job, NULL), image)) ||
               dev_check_image(name, job->container->policy_folder) < 0) {
        leave_out(job, "image", NULL, image, error_text());
    } else {
        job->container->has_image = true;
        draft_add(job->draft, SLOT_FILESYSTEM, "image: ", name, "");
    }
}

/* Ports */

static int add_port(struct conversion *job, const json_t *value)
{
    struct port_map map;

    if (dev_port(value, &map) < 0)
        return -1;

    struct port_map_text text = port_map_text(map);
    if (strv_has(&job->ports, text.text))
        return 0;
    STRV_FOREACH (other, &job->ports)
        if (map.host && policy_port(other).host == map.host)
            return fail("that port of the host is taken by another entry");
    if (job->ports.count == PUBLISHED_MAX)
        return fail("at most %d ports can be published", PUBLISHED_MAX);
    strv_add(&job->ports, text.text);
    strv_take(&job->draft->lines[SLOT_PUBLISH],
              xformat(map.host == map.box ? "- %s" : "- \"%s\"", text.text));
    return 0;
}

static void read_ports(struct conversion *job, const char *key)
{
    const json_t *given = json_object_get(job->document, key);
    size_t count = json_is_array(given) ? json_array_size(given) : is_given(given);

    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_array_get(given, i) ?: given;

        if (add_port(job, value) < 0)
            leave_out(job, key, NULL, value, error_text());
    }
}

/* Commands */

static void add_command(struct conversion *job, const char *key, const char *member,
                        const json_t *value, struct strv *commands)
{
    AUTO_FREE char *command = is_given(value)
                                  ? dev_command(scope_of(job, &job->container->variables), value)
                                  : xstrdup("");

    if (command && !command[strspn(command, " \t\r\n")])
        return;
    if (!command)
        leave_out(job, key, member, value, error_text());
    else if (!job->container->has_image)
        leave_out(job, key, member, value, "there is no image to run it on");
    else if (commands->count == ENTRIES_MAX)
        leave_out(job, key, member, value, "there are too many commands");
    else
        strv_take(commands, take(&command));
}

/* The commands of an object may run in parallel, and so also one after another. */
static void list_commands(struct conversion *job, const char *key, struct strv *commands)
{
    json_t *given = json_object_get(job->document, key), *value;
    const char *member;

    if (!json_is_object(given))
        add_command(job, key, NULL, given, commands);
    json_object_foreach (given, member, value)
        add_command(job, key, member, value, commands);
}

static void read_commands(struct conversion *job)
{
    AUTO_STRV struct strv commands = {0}, files = {0};

    list_commands(job, "onCreateCommand", &commands);
    list_commands(job, "updateContentCommand", &commands);
    list_commands(job, "postCreateCommand", &commands);
    if (!commands.count)
        return;
    job->container->has_setup = job->container->has_commands = true;
    draft_note(job->draft, SLOT_SETUP_RUN,
               "What these write in the workspace, such as node_modules or .venv, is not kept.");
    draft_note(job->draft, SLOT_SETUP_RUN,
               "Remove a command that only does that, or that needs .git, and run it in the box.");
    strv_add(&job->draft->warnings,
             "what the commands in setup.run write in the workspace, such as "
             "node_modules, is not kept; run such a command in the box instead");
    STRV_FOREACH (command, &commands) {
        draft_add(job->draft, SLOT_SETUP_RUN, "- ", command, "");
        setup_files_find(job->container->workspace, command, &files);
    }
    /* A setup with no files does not have the workspace's path at all. */
    STRV_FOREACH (command, &commands)
        if (!files.count && strstr(command, job->container->workspace))
            strv_take(&files, glob_escape(job->container->file));
    STRV_FOREACH (file, &files)
        draft_add(job->draft, SLOT_SETUP_FILES, "- ", file, "");
}

void dev_container_convert(struct dev_container *container, json_t *document, struct draft *draft)
{
    AUTO_FREE char *folder = path_parent(container->file);
    struct conversion job = {container, draft, document, folder};
    AUTO_STRV struct strv own = {0};

    draft_note(draft, SLOT_HEAD, "It follows %s, which the project wrote.", container->file);
    read_image(&job);
    if (container->has_image)
        strv_add(&draft->lines[SLOT_SANDBOX], "root: true # sudo works, and only in the box");
    read_variables(&job, "containerEnv", json_object_get(document, "containerEnv"), NULL, &own);
    STRV_FOREACH (variable, &own)
        strv_add(&container->variables, variable);
    read_variables(&job, "remoteEnv", json_object_get(document, "remoteEnv"), &own,
                   &container->variables);
    read_ports(&job, "appPort");
    read_ports(&job, "forwardPorts");
    read_commands(&job);
    leave_out_rest(&job, NULL, document,
                   "$schema name image build dockerFile context containerEnv remoteEnv appPort "
                   "forwardPorts onCreateCommand updateContentCommand postCreateCommand");

    AUTO_FREE char *keys = strv_join(&job.left_out, ", ");
    if (job.left_out.count)
        strv_take(&draft->warnings, xformat("left out of %s: %s; the policy's comments say why",
                                            container->file, keys));
    if (!container->has_image)
        strv_take(&draft->warnings,
                  xformat("%s gives no image that motte can use, so the box has this machine's "
                          "programs; set `filesystem.image` to change that",
                          container->file));
    strv_free(&job.left_out);
    strv_free(&job.ports);
}

void dev_container_free(struct dev_container *container)
{
    free(container->file);
    strv_free(&container->variables);
    strv_free(&container->arguments);
}
