#include "supervisor/advice.h"

#include "boundary/boundary.h"
#include "box/paths.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/shell.h"
#include "lib/base/text.h"
#include "policy/installed.h"
#include "policy/preset.h"
#include "supervisor/root_advice.h"
#include "supervisor/toolchain.h"
#include "workspace/git/program.h"
#include "workspace/hide.h"
#include "workspace/mirror/lower.h"

enum { LINKS_NAMED_MAX = 3, PROGRAMS_NAMED_MAX = 5 };

/* A process supervises one run, and names each flag once. */
static struct strv flags_named;

/* Those of `flags` that have not been named yet, as one text; or NULL. Empties the list. */
static char *take_new_flags(struct strv *flags)
{
    AUTO_STRV struct strv new = {0};

    STRV_FOREACH (flag, flags)
        if (!strv_has(&flags_named, flag)) {
            strv_add(&flags_named, flag);
            strv_add(&new, flag);
        }
    strv_free(flags);
    return new.count ? strv_join(&new, " ") : NULL;
}

static struct box_view view_of(const struct box_plan *plan)
{
    return (struct box_view){plan->policy, &plan->mounts, plan->context->workspace,
                             plan->invocation.argv, plan->invocation.directory};
}

/* The host's programs would not find their libraries in an image. */
static bool runs_host_programs(const struct box_view *box)
{
    return !box->mounts->image && caps_of(box->policy)->runs == RUNS_PROGRAMS;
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

/* In the workspace a tool's program gets no shim, so its path leads to the program itself. */
static void mention_tool_path(const struct box_view *box)
{
    const char *word = box->argv[0];
    AUTO_FREE char *path = path_absolute(box->directory, word);

    FOREACH (tool, &box->policy->tools) {
        AUTO_FREE char *program = tool->program ? path_absolute("/", tool->program) : NULL;

        if (program && strchr(word, '/') && text_is(path, program) &&
            path_within(path, box->workspace))
            say("%s runs in this box, without the tool's rules or secrets; to start the tool, "
                "write %s",
                word, tool->name);
    }
}

/* The preset of the agent that is the command, unless the policy has provided for that agent. */
static const char *missing_preset(const struct box_view *box)
{
    const struct policy *policy = box->policy;
    const char *name = path_name(box->argv[0]);

    return preset_is_for_agent(name) && !strv_has(&policy->installed, name) &&
                   !policy->secrets.count && !policy->logins.count
               ? name
               : NULL;
}

static void mention_command(const struct box_view *box)
{
    const char *name = box->argv[0];
    AUTO_FREE char *program =
        strchr(name, '/') || toolchain_is_linked(box, name) ? NULL : toolchain_find(box, name);
    AUTO_STRV struct strv flags = {0};

    toolchain_flags(box, program, &flags);

    AUTO_FREE char *fix = take_new_flags(&flags);
    if (fix)
        say("your %s is %s, which is not in the box; to use that one, add %s", name, program, fix);
}

/* A shell passes over a broken link in silence, and takes the system's Python. */
static void mention_virtual_environment(const struct box_view *box, const char *folder)
{
    AUTO_FREE char *name = xformat("%s/bin/python", folder);
    AUTO_FREE char *path = path_absolute(box->workspace, name);
    AUTO_STRV struct strv flags = {0};

    if (mount_plan_shows(box->mounts, path) && installed_is_program(path))
        toolchain_flags(box, path, &flags);

    AUTO_FREE char *fix = take_new_flags(&flags);
    if (fix)
        say("the virtual environment %s needs a Python that is not in the box; to use it, add %s",
            folder, fix);
}

static void mention_public(const struct policy *run)
{
    BOXES_FOREACH (box, run)
        if (box->egress == EGRESS_PUBLIC)
            say("with `egress: public`, %s can send anything that it can read to any public "
                "host%s, "
                "and read what anyone has written there",
                box == run ? "the box" : "a tool's box",
                box->rules.public_only.count ? " that it was narrowed to" : "");
}

void advise_before(const struct box_plan *plan, const struct strv *sockets)
{
    const struct box_view view = view_of(plan), *box = &view;
    const char *preset = missing_preset(box);

    STRV_FOREACH (socket, sockets)
        say("the box can reach the socket %s, which this kernel's Landlock cannot block; `hide` it",
            socket);
    mention_public(plan->policy);
    mention_descriptors(plan->invocation.argv);
    mention_tool_path(box);
    if (preset)
        say("to give %s its model provider, your login and your settings, add the preset: `motte "
            "run -p %s -- %s`",
            preset, preset, preset);
    if (say_is_quiet() || !runs_host_programs(box))
        return;
    if (!preset)
        mention_command(box);
    mention_virtual_environment(box, ".venv");
    mention_virtual_environment(box, "venv");
    if (getenv("VIRTUAL_ENV"))
        mention_virtual_environment(box, getenv("VIRTUAL_ENV"));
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

static void explain_missing(const struct box_view *box)
{
    const char *name = box->argv[0];
    char *program = toolchain_find(box, name);
    AUTO_STRV struct strv programs = {0}, flags = {0};

    if (program)
        strv_take(&programs, program);

    json_auto_t *answers = toolchain_examine(box, &programs);
    const json_t *answer = json_array_get(answers, 0);
    bool is_there =
        program && (mount_plan_shows(box->mounts, program) || toolchain_is_linked(box, name));
    AUTO_FREE char *interpreter =
        is_there ? json_to_bytes(json_object_get(answer, "interpreter")) : NULL;
    if (program && !strchr(name, '/') && missing_preset(box))
        strv_take(&flags, xformat("-p %s", name));
    else
        json_to_strv(json_object_get(answer, "flags"), &flags);

    AUTO_FREE char *add = take_new_flags(&flags);
    AUTO_FREE char *fix = program ? NULL : fix_for_word(box->directory, box->argv[0]);
    say_problem("%s: %s%s not found in the box%s%s", name,
                interpreter ? "its interpreter " : "command", interpreter ?: "", add ? "; add " : "",
                add ?: fix ?: "");
}

/* The host's program that the box may have missed when it tried `key`, or NULL. */
static char *program_missed(const struct box_view *box, const char *key, bool may_be_missing)
{
    bool is_name = !strchr(key, '/');

    if (is_name ? !may_be_missing || toolchain_is_linked(box, key)
                : !may_be_missing && !mount_plan_shows(box->mounts, key))
        return NULL;

    AUTO_FREE char *program = toolchain_find(box, key);
    return program && !toolchain_is_systems(box, program) ? take(&program) : NULL;
}

/* Returns whether any of them lacked something. */
static bool explain_programs(const struct box_view *box, const struct events *events)
{
    AUTO_STRV struct strv keys = {0}, programs = {0};
    const char *key;
    json_t *value;
    size_t named = 0;
    bool any_lacked = false;

    json_object_foreach (events->execs.seen, key, value) {
        AUTO_FREE char *program = program_missed(box, key, json_is_true(value));

        if (program && !strv_has(&programs, program)) {
            strv_add(&keys, key);
            strv_add(&programs, program);
        }
    }

    json_auto_t *answers = toolchain_examine(box, &programs);
    for (size_t i = 0; i < programs.count && named < PROGRAMS_NAMED_MAX; i++) {
        AUTO_STRV struct strv flags = {0};

        json_to_strv(json_object_get(json_array_get(answers, i), "flags"), &flags);
        any_lacked |= flags.count > 0;

        AUTO_FREE char *fix = take_new_flags(&flags);
        const char *program = programs.items[i];
        const char *shown = path_within(program, box->workspace) ?: program;
        if (fix && ++named)
            say("the box tried to run %s; for it to work as %s does outside, add %s",
                path_name(keys.items[i]), shown, fix);
    }
    return any_lacked;
}

/* A shell in the box gave 127. The missing program is unknown, so this names likely folders. */
static void explain_path(const struct box_view *box)
{
    AUTO_STRV struct strv flags = {0};

    toolchain_flags_for_path(box, &flags);

    AUTO_FREE char *fix = take_new_flags(&flags);
    if (fix)
        say("if a program was not found: parts of your PATH are not in the box without %s", fix);
}

static void explain_toolchain(const struct box_view *box, const struct events *events)
{
    int status = events->outcome.status;

    if (say_is_quiet() || !runs_host_programs(box) ||
        (!status && events->execs.count <= 1 && !shell_script_of(box->argv)))
        return;
    if (!explain_programs(box, events) && status == EXIT_NOT_FOUND)
        explain_path(box);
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
static bool is_worth_granting(const struct box_view *box, const char *target)
{
    const struct mount_plan *mounts = box->mounts;
    const struct mount *mount = mount_plan_find(mounts, target);
    const char *in_home = path_within(target, user_home());

    return !mount_plan_shows(mounts, target) && !(mount && mount->kind == MOUNT_MASK) &&
           !is_reserved(target) && !path_within(target, "/etc") &&
           !path_within(user_home(), target) && !(in_home && *in_home == '.') &&
           !hide_covers(box->policy, box->workspace, target);
}

static void explain_links(const struct box_view *box, const struct workspace_tree *tree)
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
        AUTO_FREE char *flag = target && is_worth_granting(box, target) ? read_flag(target) : NULL;
        if (flag && !strv_has(&flags_named, flag) && ++reported <= LINKS_NAMED_MAX)
            say("the link %s leads out of the box; if the command needs it and may see it, add %s",
                name, flag);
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
    const struct box_view view = view_of(plan), *box = &view;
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
    if (events->hit.shared_limit)
        say_problem("the run hit a memory limit that it shares: motte's cgroup had nearly used up "
                    "its %s, and this was the largest busy box; run fewer boxes there, or give it "
                    "more memory",
                    text_size(events->hit.shared_limit).text);
    if (events->hit.disk_reserve)
        say_problem("the run hit its disk limit: it kept writing when the disk that holds %s had "
                    "less than %s free, or few inodes; `motte discard` and `motte gc` free space, "
                    "and MOTTE_STATE_DIR can name a larger disk",
                    plan->context->state->path, text_size(events->hit.disk_reserve).text);
    if (!caps_of(plan->policy)->has_namespaces)
        explain_without_namespaces(plan->policy, events);
    if (events->sandbox_maker && outcome->status && !events->exec_errno && !outcome->limit &&
        !policy_may_nest(plan->policy))
        say("if %s could not make its own sandbox: that needs `nested: true` in the policy, with "
            "the container or microvm boundary",
            events->sandbox_maker);
    if (events->hit.upload)
        say_problem("the run hit its upload limit (upload_mb: %ju)",
                    (uintmax_t)plan->policy->limits.upload_mb);
    if (events->exec_errno == ENOENT)
        explain_missing(box);
    else if (events->exec_errno)
        say_problem("%s: %s", plan->invocation.argv[0], strerror(events->exec_errno));
    else
        explain_toolchain(box, events);
    if (outcome->status == EXIT_NOT_FOUND && events->execs.root_advice && !plan->mounts.image &&
        root_was_sought(events->execs.seen))
        say("%s", events->execs.root_advice);
    /* These are guesses, for a command that failed by itself. */
    if (events->exec_errno || !outcome->status || outcome->signal || outcome->limit ||
        say_is_quiet() || !plan->workspace->tree_count)
        return;
    explain_repository(&plan->mounts, plan->context->workspace);
    if (!mount_plan_writes(&plan->mounts, plan->context->workspace)) /* or the box chose them */
        explain_links(box, plan->workspace->trees);
}
