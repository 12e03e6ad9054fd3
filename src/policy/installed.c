/*
 * `filesystem.installed`: programs and toolchain folders that are granted if the user has them. The
 * programs of `execute` and of `tools` are found in the same way.
 *
 * A program is found by the user's PATH, and brings the least that it can run from: its own file,
 * or its npm package. Never its folder or its prefix, where other things keep their tokens. Since
 * links decide what is granted here, none may lie where an untrusted repository or a box could put
 * it.
 */
#include "policy/installed.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "policy/types.h"

#include <limits.h>

enum { LINKS_MAX = 40, FIRST_LINE_MAX = 128 };

static int set_installed(const struct setting *setting)
{
    const char *text = setting->text;

    if (*text == '/' || text_after(text, "~/"))
        return paths_type.set(setting);
    if (strchr(text, '/'))
        return fail("'%.64s' would be inside the workspace; start a path with / or ~/", text);
    return check_label("a program's name", text) < 0 ? -1 : add_item(setting, text);
}

/* Whether each step on the way to `path`, through every link, stays out of `untrusted`. */
static bool avoids_untrusted(const char *path, const struct strv *untrusted, int *links_left)
{
    if (text_is(path, "/"))
        return true;

    AUTO_FREE char *parent = path_parent(path), *folder = realpath(parent, NULL);
    if (!folder || !avoids_untrusted(parent, untrusted, links_left))
        return false;

    AUTO_FREE char *place = path_absolute(folder, path_name(path));
    char target[PATH_MAX] = "";
    if (path_within_any(place, untrusted))
        return false;
    if (readlink(place, target, sizeof target - 1) < 0)
        return errno == EINVAL;

    AUTO_FREE char *next = path_join(*target == '/' ? "" : folder, target);
    return --*links_left >= 0 && avoids_untrusted(next, untrusted, links_left);
}

bool installed_is_trusted(const char *path, const struct strv *untrusted)
{
    return *path == '/' && avoids_untrusted(path, untrusted, &(int){LINKS_MAX});
}

void installed_list_untrusted(const char *workspace, const char *home, struct strv *untrusted)
{
    AUTO_FREE char *real_home = home ? realpath(home, NULL) : NULL, *folder = xstrdup(workspace);

    while (*folder && !path_within(real_home ?: "/", folder)) {
        AUTO_FREE char *git = path_join(folder, ".git"), *below = take(&folder);

        if (text_is(below, workspace) || access(git, F_OK) == 0)
            strv_add(untrusted, below);
        folder = path_parent(below);
    }
}

void installed_list_foreign(const struct policy *policy, const char *workspace,
                            struct strv *untrusted)
{
    STRV_FOREACH (folder, &policy->exposed)
        strv_add(untrusted, folder);
    installed_list_untrusted(workspace, getenv("HOME"), untrusted);
}

char *installed_search_path(const struct strv *untrusted)
{
    AUTO_STRV struct strv folders = {0}, own = {0};

    strv_split(&folders, getenv("PATH") ?: "", ":");
    STRV_FOREACH (folder, &folders)
        if (installed_is_trusted(folder, untrusted))
            strv_add(&own, folder);
    return strv_join(&own, ":");
}

/* A version manager's shim runs only with the rest of that manager. */
static bool is_shim(const char *folder, const char *real)
{
    return text_is(path_name(folder), "shims") || text_is(path_name(real), "volta-shim") ||
           text_is(path_name(real), "snap");
}

bool installed_is_program(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & 0111);
}

char *installed_find(const char *name, const struct strv *untrusted, bool shims)
{
    AUTO_STRV struct strv folders = {0};

    strv_split(&folders, getenv("PATH") ?: "", ":");
    STRV_FOREACH (folder, &folders) {
        AUTO_FREE char *path = path_join(folder, name), *real = realpath(path, NULL);

        if (real && installed_is_program(real) && (shims || !is_shim(folder, real)) &&
            installed_is_trusted(path, untrusted))
            return take(&path);
    }
    return NULL;
}

/* npm keeps what a global package needs inside it. Yarn and Bun keep that beside it. */
char *installed_package_of(const char *real)
{
    const char *modules = strstr(real, "/node_modules/");

    if (!modules)
        return xstrdup(real);

    const char *name = modules + strlen("/node_modules/");
    const char *global = strstr(real, "/lib/node_modules/");
    bool is_npms = global && global < modules;
    const char *end = is_npms ? strchrnul(*name == '@' ? next_part(name) : name, '/') : name - 1;
    return xstrndup(real, (size_t)(end - real));
}

char *installed_interpreter_name(const char *script)
{
    char line[FIRST_LINE_MAX] = "";
    AUTO_FD int fd = open_if_regular(script);
    AUTO_STRV struct strv words = {0};

    if (fd < 0 || read(fd, line, sizeof line - 1) < 0 || !text_after(line, "#!"))
        return NULL;
    *strchrnul(line, '\n') = '\0';
    strv_split(&words, line + strlen("#!"), " \t");
    for (size_t i = 1; i < words.count && text_is(path_name(*words.items), "env"); i++)
        if (*words.items[i] != '-')
            return strchr(words.items[i], '/') ? NULL : xstrdup(words.items[i]);
    return NULL;
}

static bool is_in_system(const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);

    return real && path_within(real, "/usr");
}

/* Returns its real path, or NULL if there is no such file. */
static char *grant_file(struct policy *policy, const char *name, const char *path, bool by_link)
{
    char *real = path ? realpath(path, NULL) : NULL;

    if (!real)
        return NULL;

    AUTO_FREE char *folder = path_parent(path), *package = installed_package_of(real);
    AUTO_FREE char *link = xformat("%s%s", name, real);
    if (!is_in_system(real))
        strv_add_once(&policy->read, package);
    if (by_link || !is_in_system(real) || !is_in_system(folder))
        strv_add_once(&policy->programs, link);
    return real;
}

static char *grant_program(struct policy *policy, const char *name)
{
    AUTO_FREE char *path = installed_find(name, &policy->foreign, false);

    return grant_file(policy, name, path, false);
}

static void grant_interpreter(struct policy *policy, const char *script)
{
    AUTO_FREE char *interpreter = script ? installed_interpreter_name(script) : NULL;

    if (interpreter)
        free(grant_program(policy, interpreter));
}

/* Returns the real path of what it has granted, or NULL. */
static char *grant_entry(struct policy *policy, const char *entry)
{
    if (*entry != '/')
        return grant_program(policy, entry);
    if (!installed_is_trusted(entry, &policy->foreign))
        return NULL;
    strv_add_once(&policy->read, entry);
    return realpath(entry, NULL);
}

static void grant_entries(struct policy *policy)
{
    STRV_FOREACH (entry, &policy->installed) {
        AUTO_FREE char *real = grant_entry(policy, entry);

        grant_interpreter(policy, *entry == '/' ? NULL : real);
    }
    STRV_FOREACH (entry, &policy->execute) {
        AUTO_FREE char *real =
            *entry == '/' && is_in_system(entry) && installed_is_trusted(entry, &policy->foreign)
                ? realpath(entry, NULL)
                : grant_entry(policy, entry);

        if (real)
            strv_add_once(&policy->executables, real);
    }
}

/* A file that the policy names is not granted at its own place, which may be in the workspace. */
static void grant_tool(struct tool *tool)
{
    struct policy *own = tool->sandbox;

    if (own->image && !tool->program) {
        tool->found = xstrdup(own->image); /* which has the program */
        return;
    }
    tool->found = tool->program
                      ? installed_is_program(tool->program) ? realpath(tool->program, NULL) : NULL
                      : installed_find(tool->name, &own->foreign, false);

    AUTO_FREE char *real = tool->program ? NULL : grant_file(own, tool->name, tool->found, true);
    grant_interpreter(own, tool->found);
    if (real && own->execute.count)
        strv_add_once(&own->executables, real);
}

static void list_exposed(const struct policy *run, struct strv *exposed)
{
    BOXES_FOREACH (box, run)
        STRV_FOREACH (path, &box->write)
            strv_take(exposed, realpath(path, NULL) ?: xstrdup(path));
}

void finalize_installed(struct policy *policy, const struct policy_request *request)
{
    BOXES_FOREACH (box, policy) {
        list_exposed(policy, &box->exposed);
        if (!policy->tools.count && !box->installed.count && !box->execute.count &&
            !box->dotfiles.count)
            continue;
        list_exposed(policy, &box->foreign);
        installed_list_untrusted(request->workspace, request->home, &box->foreign);
        grant_entries(box);
    }
    FOREACH (tool, &policy->tools)
        grant_tool(tool);
}

// clang-format off
const struct type installed_type = {SHAPE_LIST, set_installed, describe_nonempty_list,
    SCHEMA({"type": ["array", "null"],
            "items": {"type": "string", "pattern": "^(~?/|[A-Za-z0-9_][A-Za-z0-9._-]{0,63}$)"}}),
    .release = release_list};
const struct type execute_type = {SHAPE_NONEMPTY_LIST, set_installed, describe_nonempty_list,
    SCHEMA({"type": "array", "minItems": 1,
            "items": {"type": "string", "pattern": "^(~?/|[A-Za-z0-9_][A-Za-z0-9._-]{0,63}$)"}}),
    .release = release_list};
// clang-format on
