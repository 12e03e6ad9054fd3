#include "supervisor/plan/git.h"

#include "boundary/boundary.h"
#include "box/paths.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/init.h"
#include "lib/proto/lfs.h"
#include "policy/installed.h"
#include "workspace/git/config.h"
#include "workspace/git/installation.h"
#include "workspace/git/program.h"
#include "workspace/hide.h"

#define CONFIG_PATH "/etc/gitconfig"
#define UNSIGNED                                                                 \
    "'commit.gpgsign=false' 'tag.gpgsign=false' 'tag.forceSignAnnotated=false' " \
    "'push.gpgsign=false'"

/*
 * As a filter, git-lfs installs its hooks and marks .git/config. In the user's repository both
 * would be sensitive changes that nobody asked for; a clone that is made in the box needs the
 * hooks.
 */
#define LFS_WITHOUT_CHANGES                                                \
    "git config --local lfs.repositoryformatversion >/dev/null || "        \
    "trap 'git config --local --unset lfs.repositoryformatversion' EXIT; " \
    "git -c core.hooksPath=/dev/null lfs filter-process"

/* The state while some of the user's programs are added to one box. */
struct git_mounts {
    const struct run_context *context;
    struct policy *policy;
    struct mount_plan *mounts;
    struct workspace *workspace;
    struct hide hide;
    struct strv foreign;
};

static void git_mounts_free(struct git_mounts *job)
{
    hide_free(&job->hide);
    strv_free(&job->foreign);
}

static bool is_in_system(const char *path)
{
    return path_within(path, "/usr");
}

static void add_helpers(struct policy *box, const char *exec_path)
{
    STRV_FOREACH (entry, &box->execute) {
        const char *name =
            text_after(entry, "/usr/lib/git-core/") ?: text_after(entry, "/usr/libexec/git-core/");
        AUTO_FREE char *path = name ? path_join(exec_path, name) : NULL;
        AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;

        if (real && installed_is_trusted(path, &box->foreign))
            strv_add_once(&box->executables, real);
    }
}

/* Whether the host's programs can run in it. */
static bool has_host_system(const struct policy *box)
{
    return !policy_has_image(box) && caps_of(box)->runs == RUNS_PROGRAMS;
}

static bool may_execute_git(const struct policy *box)
{
    return !box->execute.count || strv_has(&box->executables, git_program());
}

void git_plan_helpers(const struct run_context *context)
{
    git_search_path(context->workspace);

    AUTO_FREE char *exec_path =
        context->policy->tools.count || context->policy->execute.count ? git_exec_path() : NULL;
    BOXES_FOREACH (box, context->policy)
        if (exec_path && has_host_system(box) && may_execute_git(box))
            add_helpers(box, exec_path);
}

/* Another tool's box has only git's shim, if git is a tool. */
static bool needs_git(const struct git_mounts *job)
{
    const struct policy *run = job->context->policy, *box = job->policy;
    const struct tool *tool = tools_find(&run->tools, "git");
    AUTO_FREE char *dot_git = path_join(job->context->workspace, ".git");

    if (!may_execute_git(box))
        return false;
    if (box->execute.count || strv_has(&box->installed, "git"))
        return true;
    if (tool)
        return box == tool->sandbox || (box == run && tool->boxed.count);
    return box->inputs != INPUTS_NONE && access(dot_git, F_OK) == 0;
}

static int begin_git_mounts(struct git_mounts *job)
{
    const char *workspace = job->context->workspace;

    STRV_FOREACH (path, &job->policy->exposed)
        strv_add(&job->foreign, path);
    installed_list_untrusted(workspace, user_home(), &job->foreign);
    STRV_FOREACH (pattern, &job->policy->hide)
        if (hide_add(&job->hide, pattern, workspace) < 0)
            return -1;
    return 0;
}

static bool may_show(const struct git_mounts *job, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);

    return real && installed_is_trusted(path, &job->foreign) &&
           !hide_matches(&job->hide, real, true) && !path_within(real, job->context->state->path);
}

static int mask_hidden(const struct git_mounts *job, const char *path)
{
    AUTO_FD int folder = job->hide.count ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

    return folder < 0 ? 0
                      : workspace_find_hidden(job->policy, job->context->workspace, path, folder,
                                              &job->workspace->masked);
}

/* A library is mounted on the name of its link, which a kept home would hold past an upgrade. */
static int show_file(const struct git_mounts *job, const char *path)
{
    AUTO_FREE char *parent = path_parent(path), *real = realpath(path, NULL);
    AUTO_FREE char *folder = may_show(job, path) ? paths_resolve(job->mounts, parent, NULL) : NULL;
    AUTO_FREE char *place = folder ? path_join(folder, path_name(path)) : NULL;
    struct stat status;

    if (!place || !real || stat(real, &status) < 0)
        return 0;

    bool is_shown = is_in_system(place) || mount_plan_shows(job->mounts, place);
    if (!is_shown)
        mount_plan_add(job->mounts, MOUNT_OWN, place, real)->is_idmapped =
            !(status.st_mode & S_IROTH);
    if (job->policy->execute.count && S_ISREG(status.st_mode) &&
        (!is_shown || is_in_system(real) || mount_plan_shows(job->mounts, real)))
        strv_add_once(&job->mounts->programs, is_shown ? real : place);
    return is_shown ? 0 : mask_hidden(job, place);
}

static int show_program(const struct git_mounts *job, const char *name, const char *real,
                        const struct strv *files)
{
    AUTO_FREE char *link = xformat("%s%s", name, real);

    if (!may_show(job, real))
        return 0;
    if (!is_in_system(real))
        strv_add_once(&job->policy->programs, link);
    STRV_FOREACH (file, files)
        if (show_file(job, file) < 0)
            return -1;
    return 0;
}

static int show_git(const struct git_mounts *job, const char *prefix)
{
    AUTO_STRV struct strv files = {0};
    AUTO_FREE char *libraries = path_join(prefix, "lib");

    /* Started from UNBOXED_PATH, it looks for $ORIGIN/../lib. */
    if (job->context->policy->tools.count)
        mount_plan_add(job->mounts, MOUNT_LINK, "/.motte/lib", libraries);
    git_list_files(&files);
    return show_program(job, "git", git_program(), &files);
}

static int show_lfs(const struct git_mounts *job)
{
    AUTO_FREE char *path = installed_find("git-lfs", &job->foreign, false);
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
    AUTO_STRV struct strv files = {0};

    if (!real || !text_is(path_name(real), "git-lfs") ||
        (job->policy->execute.count && !strv_has(&job->policy->executables, real)))
        return 0;
    strv_add(&files, real);
    list_libraries(real, &files);
    return show_program(job, "git-lfs", real, &files);
}

/* Whether the first program of that name on PATH lies elsewhere than the system's would. */
static bool has_own(const char *name)
{
    AUTO_STRV struct strv folders = {0};

    strv_split(&folders, getenv("PATH") ?: "", ":");
    STRV_FOREACH (folder, &folders) {
        AUTO_FREE char *path = path_join(folder, name);

        if (access(path, X_OK) == 0)
            return !text_is(folder, "/usr/bin") && !text_is(folder, "/bin");
    }
    return false;
}

int git_plan_programs(const struct run_context *context, struct policy *policy,
                      struct mount_plan *mounts, struct workspace *workspace)
{
    SCOPED(git_mounts_free)
    struct git_mounts job = {context, policy, mounts, workspace};
    bool has_git = has_own("git");
    bool has_lfs = (workspace->git.settings.has_lfs || policy->execute.count) && has_own("git-lfs");

    if (!(has_git || has_lfs) || !has_host_system(policy) || !git_program())
        return 0;

    AUTO_FREE char *prefix = git_prefix();
    if (begin_git_mounts(&job) < 0 || (prefix && needs_git(&job) && show_git(&job, prefix) < 0))
        return -1;
    return has_lfs ? show_lfs(&job) : 0;
}

static bool executes_lfs(const struct policy *policy)
{
    STRV_FOREACH (program, &policy->executables)
        if (text_is(path_name(program), "git-lfs"))
            return true;
    return false;
}

static void add_rules(struct mount_plan *mounts, FILE *out, const char *key, const char *path,
                      const char *text)
{
    if (!text)
        return;
    mount_plan_add(mounts, MOUNT_TEXT, path, text);
    config_print(out, key, path);
}

static void add_lfs_filter(struct mount_plan *mounts, FILE *out, const char *git_folder)
{
    AUTO_FREE char *pattern = glob_escape(git_folder);
    AUTO_FREE char *itself = xformat("includeIf.gitdir:%s.path", pattern);
    AUTO_FREE char *beneath = xformat("includeIf.gitdir:%s/.path", pattern);

    if (strchr(git_folder, '\n')) /* which a config file cannot spell */
        return;
    mount_plan_add(mounts, MOUNT_TEXT, CONFIG_PATH ".lfs",
                   "[filter \"lfs\"]\n\tprocess = \"" LFS_WITHOUT_CHANGES "\"\n");
    config_print(out, itself, "gitconfig.lfs");
    config_print(out, beneath, "gitconfig.lfs");
}

static void add_settings(const struct workspace_git *git, const char *logins,
                         struct mount_plan *mounts)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = allocated(open_memstream(&text, &size));

    /* A copy has other inode numbers and change times; git would read every file again for that. */
    fputs("[core]\n\tcheckStat = minimal\n\ttrustctime = false\n", out);
    add_rules(mounts, out, "core.excludesFile", "/etc/gitignore", git->ignores);
    add_rules(mounts, out, "core.attributesFile", "/etc/gitattributes", git->attributes);
    fputs(git->settings.text ?: "", out);
    if (git->settings.has_lfs && git->folder)
        add_lfs_filter(mounts, out, git->folder);
    fputs(logins, out);
    fclose(out);
    mount_plan_add(mounts, MOUNT_TEXT, CONFIG_PATH, text);
}

void git_plan_mounts(const struct workspace_git *git, const struct policy *policy,
                     const struct box_credentials *credentials, struct mount_plan *mounts)
{
    AUTO_FREE char *logins = credentials_for_git(credentials, !policy->execute.count);

    add_settings(git, logins, mounts);
    if (executes_lfs(policy)) {
        mount_plan_add(mounts, MOUNT_LINK, LFS_FILTER_PATH, GUEST_PATH);
        mount_plan_add(mounts, MOUNT_LINK, LFS_HOOK_PATH, GUEST_PATH);
    }
    if (git->borrowed && policy->inputs != INPUTS_NONE)
        STRV_FOREACH (place, &git->alternates)
            if (!is_reserved(place))
                mount_plan_add(mounts, MOUNT_OWN, place, git->borrowed);
}

static const char *variable(const struct strv *env, const char *name)
{
    STRV_FOREACH (setting, env) {
        const char *rest = text_after(setting, name);

        if (rest && *rest == '=')
            return rest + 1;
    }
    return NULL;
}

static void set_default(struct strv *env, const char *name, const char *value)
{
    strv_set(env, name, variable(env, name) ? NULL : value);
}

/* These outrank the repository's settings. The policy's own come later, and outrank them. */
static void add_parameters(struct strv *env, const char *parameters)
{
    const char *later = variable(env, "GIT_CONFIG_PARAMETERS") ?: "";
    AUTO_FREE char *all = xformat("%s%s%s", parameters, *later ? " " : "", later);

    strv_set(env, "GIT_CONFIG_PARAMETERS", all);
}

void git_set_variables(const struct git_settings *settings, const struct policy *policy,
                       const char *bundle, struct strv *env)
{
    /* Such a git looks beneath its own prefix for both. */
    if (has_own("git")) {
        set_default(env, "GIT_CONFIG_SYSTEM", CONFIG_PATH);
        set_default(env, "GIT_SSL_CAINFO", bundle);
    }
    if (settings->signs)
        add_parameters(env, UNSIGNED);
    if (settings->has_lfs && executes_lfs(policy))
        add_parameters(env, "'filter.lfs.process=" LFS_FILTER_PATH "'");
    if (settings->lfs_skips_smudge)
        set_default(env, "GIT_LFS_SKIP_SMUDGE", "1");
}
