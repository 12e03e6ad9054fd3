#include "supervisor/advice.h"

#include "boundary/boundary.h"
#include "box/paths.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "policy/preset.h"
#include "supervisor/plan/environment.h"
#include "workspace/git/program.h"
#include "workspace/mirror/lower.h"

enum { FIRST_LINE_MAX = 256, LINKS_NAMED_MAX = 3 };

/* The file that the command would be outside the box, or NULL. */
static char *host_program(const char *directory, const char *name)
{
    AUTO_STRV struct strv folders = {0};
    struct stat status;

    if (strchr(name, '/'))
        strv_add(&folders, "");
    else
        strv_split(&folders, getenv("PATH") ?: "", ":");
    STRV_FOREACH (folder, &folders) {
        AUTO_FREE char *named = path_join(folder, name);
        AUTO_FREE char *path = path_absolute(directory, named);

        if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & 0111))
            return take(&path);
    }
    return NULL;
}

/* The installation that has this folder of programs; never the home, ~/.local or the like. */
static char *installation(const char *folder)
{
    const char *in_home = path_within(folder, user_home());
    char *above = path_parent(folder);

    if (in_home && *in_home == '.' && !path_within(in_home, ".local") &&
        !path_within(in_home, ".config") && !path_within(in_home, ".cargo")) {
        free(above);
        return xstrndup(folder, (size_t)(strchrnul(in_home, '/') - folder));
    }
    if ((text_is(path_name(folder), "bin") || text_is(path_name(folder), "shims")) &&
        !path_within(user_home(), above) && *path_name(above) != '.')
        return above;
    free(above);
    return xstrdup(folder);
}

static void add_read_flag(struct strv *flags, const char *path)
{
    const char *in_home = path_within(path, user_home());
    AUTO_FREE char *word = xstrdup(in_home ? in_home : path);
    AUTO_FREE char *quoted = text_command((char *[]){word, NULL});
    AUTO_FREE char *flag = xformat("--read %s%s", in_home ? "~/" : "", quoted);

    strv_add_once(flags, flag);
    if (text_is(flag, "--read ~/.cargo/bin")) /* not all of ~/.cargo, which holds a token */
        strv_add_once(flags, "--read ~/.rustup");
}

static void add_flags_for_folder(const struct mount_plan *mounts, const char *folder,
                                 struct strv *flags)
{
    AUTO_FREE char *real = realpath(folder, NULL);

    /* The host's programs would not find their libraries in an image. */
    if (real && !mounts->image && !mount_plan_shows(mounts, real) &&
        !path_within(user_home(), real)) {
        AUTO_FREE char *whole = installation(folder);
        add_read_flag(flags, whole);
    }
}

/* The flags without which the box cannot run the host's `program`. */
static void add_flags_for_program(const struct mount_plan *mounts, const char *program,
                                  struct strv *flags)
{
    AUTO_FREE char *real = program ? realpath(program, NULL) : NULL;

    if (!real || mount_plan_shows(mounts, program) + mount_plan_shows(mounts, real) == 2)
        return;

    AUTO_FREE char *folder = path_parent(program), *real_folder = path_parent(real);
    add_flags_for_folder(mounts, folder, flags);
    if (!mount_plan_shows(mounts, real))
        add_flags_for_folder(mounts, real_folder, flags);
}

static char *interpreter_of(const char *script)
{
    char line[FIRST_LINE_MAX] = "";
    AUTO_FD int fd = script ? open(script, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;

    if (fd < 0 || read(fd, line, sizeof line - 1) < 0 || !text_after(line, "#!"))
        return NULL;

    const char *start = line + 2 + strspn(line + 2, " \t");
    return xstrndup(start, strcspn(start, " \t\n"));
}

/* What a shell's <(...) turns into, alone or as the value of a flag. */
static void mention_descriptors(char *const argv[])
{
    for (; *argv; argv++) {
        const char *equals = strchr(*argv, '='), *path = equals ? equals + 1 : *argv;
        const char *number = text_after(path, "/dev/fd/") ?: text_after(path, "/proc/self/fd/");
        char *end;

        if (number && strtol(number, &end, 10) > STDERR_FILENO && !*end) {
            say("%s is not passed to the box, which gets only stdin, stdout and stderr; use a "
                "pipe, as in `... | motte run -- COMMAND /dev/stdin`",
                path);
            return;
        }
    }
}

static bool is_linked(const struct mount_plan *mounts, const struct tools *tools, const char *name)
{
    AUTO_FREE char *link = path_join(PROGRAMS_PATH, name);
    const struct mount *mount = mount_plan_find(mounts, link);

    return (mount && mount->kind == MOUNT_LINK) || tools_find(tools, name);
}

/* In the workspace a tool's program gets no shim, so its path leads to the program itself. */
static void mention_tool_path(const struct box_plan *plan)
{
    const char *word = plan->invocation.argv[0];
    AUTO_FREE char *path = path_absolute(plan->invocation.directory, word);

    FOREACH (tool, &plan->policy->tools) {
        AUTO_FREE char *program = tool->program ? path_absolute("/", tool->program) : NULL;

        if (program && strchr(word, '/') && text_is(path, program) &&
            path_within(path, plan->context->workspace))
            say("%s runs in this box, without the tool's rules or secrets; to start the tool, "
                "write %s",
                word, tool->name);
    }
}

/* The preset of the agent that is the command, unless the policy has provided for that agent. */
static const char *missing_preset(const struct box_plan *plan)
{
    const struct policy *policy = plan->policy;
    const char *name = path_name(plan->invocation.argv[0]);

    return preset_is_for_agent(name) && !strv_has(&policy->installed, name) &&
                   !policy->secrets.count && !policy->logins.count
               ? name
               : NULL;
}

void advise_before(const struct box_plan *plan, const struct strv *sockets)
{
    const char *name = plan->invocation.argv[0], *preset = missing_preset(plan);
    AUTO_FREE char *program =
        say_is_quiet() || strchr(name, '/') ? NULL : host_program(plan->invocation.directory, name);
    AUTO_STRV struct strv flags = {0};

    STRV_FOREACH (socket, sockets)
        say("the box can reach the socket %s, which this kernel's Landlock cannot block; `hide` it",
            socket);
    mention_descriptors(plan->invocation.argv);
    mention_tool_path(plan);
    if (preset)
        say("to give %s its model provider, your login and your settings, add the preset: `motte "
            "run -p %s -- %s`",
            preset, preset, preset);
    else if (!is_linked(&plan->mounts, &plan->policy->tools, name))
        add_flags_for_program(&plan->mounts, program, &flags);

    AUTO_FREE char *fix = strv_join(&flags, " ");
    if (flags.count)
        say("your %s is %s, which is not in the box; to use that one, add %s", name, program, fix);
}

/* The fix for a word that only a shell would take as a command, or NULL. */
static char *fix_for_word(const char *directory, char *word)
{
    AUTO_FREE char *quoted = text_command((char *[]){word, NULL});
    AUTO_FREE char *here = path_absolute(directory, word);
    size_t name_length = strcspn(word, "=/ ");
    struct stat status;

    if (stat(here, &status) == 0) {
        if (strchr(word, '/') || !S_ISREG(status.st_mode))
            return NULL;
        return status.st_mode & 0111
                   ? xformat("; for the file here, write ./%s", quoted)
                   : xformat("; for the file here, put its interpreter first, as in `python3 %s`",
                             quoted);
    }
    if (name_length && word[name_length] == '=')
        return xformat("; to set a variable, put `--env %.*s=VALUE` before the `--`",
                       (int)name_length, word);
    if (strpbrk(word, " |;&<>"))
        return xformat("; leave out the quotes, or ask for a shell: `sh -c %s`", quoted);
    return NULL;
}

static void explain_missing(const struct box_plan *plan)
{
    const char *name = plan->invocation.argv[0];
    AUTO_FREE char *program = host_program(plan->invocation.directory, name), *interpreter = NULL;
    AUTO_STRV struct strv flags = {0};

    if (program && !strchr(name, '/') && missing_preset(plan))
        strv_take(&flags, xformat("-p %s", name));
    else if (!is_linked(&plan->mounts, &plan->policy->tools, name))
        add_flags_for_program(&plan->mounts, program, &flags);
    if (!flags.count && (interpreter = interpreter_of(program)))
        add_flags_for_program(&plan->mounts, interpreter, &flags);

    AUTO_FREE char *fix = (flags.count || interpreter
                               ? NULL
                               : fix_for_word(plan->invocation.directory, plan->invocation.argv[0]))
                              ?: strv_join(&flags, " ");
    say_problem("%s: %s%s not found in the box%s%s", name,
                interpreter ? "its interpreter " : "command", interpreter ? interpreter : "",
                flags.count ? "; add " : "", fix);
}

/* A shell in the box gave 127. The missing program is unknown, so this names likely folders. */
static void explain_path(const struct mount_plan *mounts)
{
    AUTO_STRV struct strv folders = {0}, flags = {0};

    strv_split(&folders, getenv("PATH") ?: "", ":");
    STRV_FOREACH (folder, &folders)
        if (*folder == '/')
            add_flags_for_folder(mounts, folder, &flags);

    AUTO_FREE char *fix = strv_join(&flags, " ");
    if (flags.count)
        say("if a program was not found: parts of your PATH are not in the box without %s", fix);
}

static void explain_repository(const struct mount_plan *mounts, const char *workspace)
{
    AUTO_FREE char *top = git_top(workspace);

    if (!top || mount_plan_shows(mounts, top) || path_within(user_home(), top))
        return;

    AUTO_FREE char *quoted = text_command((char *[]){top, NULL});
    say("if git was needed: the repository is above the workspace; add --workspace %s", quoted);
}

/* The link may be untrusted, so nothing is suggested that looks like the user's keys. */
static bool is_worth_granting(const struct mount_plan *mounts, const char *target)
{
    const struct mount *mount = mount_plan_find(mounts, target);
    const char *in_home = path_within(target, user_home());

    return !mount_plan_shows(mounts, target) && !(mount && mount->kind == MOUNT_MASK) &&
           !is_reserved(target) && !path_within(target, "/etc") &&
           !path_within(user_home(), target) && !(in_home && *in_home == '.');
}

static void explain_links(const struct mount_plan *mounts, const struct workspace_tree *tree)
{
    AUTO_FD int top = open(tree->path, O_PATH | O_CLOEXEC);
    AUTO_LOWER struct lower shown = LOWER_CLOSED;
    AUTO_STRV struct strv names = {0};
    size_t reported = 0;
    char first;

    lower_open(tree->lower ?: tree->path, tree->base, &shown);
    list_dir(top, "", &names);
    STRV_FOREACH (name, &names) {
        if (readlinkat(lower_layer(shown, name), name, &first, 1) < 0)
            continue;

        AUTO_FREE char *link = path_join(tree->path, name), *target = realpath(link, NULL);
        AUTO_STRV struct strv flags = {0};
        if (!target || !is_worth_granting(mounts, target) || ++reported > LINKS_NAMED_MAX)
            continue;
        add_read_flag(&flags, target);
        say("the link %s leads out of the box; if the command needs it and may see it, add %s",
            name, flags.items[0]);
    }
}

static void explain_without_namespaces(const struct policy *policy, const struct events *events)
{
    if (events->hit.of[LIMIT_DISK])
        say("with this boundary, a folder that cannot be read counts as a full disk");
    if (events->wanted_udp && events->outcome.status && policy_has_network(policy))
        say("if a name was not found: this boundary has no DNS, and a client must use "
            "$https_proxy");
}

void advise_after(const struct box_plan *plan, const struct events *events)
{
    const struct outcome *outcome = &events->outcome;

    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        const struct limit_setting *setting = &plan->limits.of[limit];
        AUTO_FREE char *name = xstrdup(limit_name(limit));

        for (char *gap; (gap = strchr(name, '_'));)
            *gap = ' ';
        if (events->hit.of[limit])
            say_problem("the run hit its %s limit (%s: %.10g%s)", name, limit_key(limit),
                        setting->value, setting->is_explicit ? "" : ", the default");
    }
    if (events->hit.disk_reserve)
        say_problem("the run hit its disk limit: it kept writing when the disk that holds %s had "
                    "less than %s free, or few inodes; `motte discard` and `motte gc` free space, "
                    "and MOTTE_STATE_DIR can name a larger disk",
                    plan->context->state->path, text_size(events->hit.disk_reserve).text);
    if (!caps_of(plan->policy)->has_namespaces)
        explain_without_namespaces(plan->policy, events);
    if (events->hit.upload)
        say_problem("the run hit its upload limit (upload_mb: %ju)",
                    (uintmax_t)plan->policy->limits.upload_mb);
    if (events->exec_errno == ENOENT)
        explain_missing(plan);
    else if (events->exec_errno)
        say_problem("%s: %s", plan->invocation.argv[0], strerror(events->exec_errno));
    else if (outcome->status == EXIT_NOT_FOUND && caps_of(plan->policy)->runs != RUNS_MODULE)
        explain_path(&plan->mounts);
    /* These are guesses, for a command that failed by itself. */
    if (events->exec_errno || !outcome->status || outcome->signal || outcome->limit ||
        say_is_quiet() || !plan->workspace->tree_count)
        return;
    explain_repository(&plan->mounts, plan->context->workspace);
    explain_links(&plan->mounts, plan->workspace->trees);
}
