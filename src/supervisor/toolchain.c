#include "supervisor/toolchain.h"

#include "box/paths.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/confine.h"
#include "lib/os/spawn.h"
#include "policy/installed.h"
#include "supervisor/plan/environment.h"
#include "workspace/git/installation.h"
#include "workspace/hide.h"

#include <elf.h>
#include <limits.h>

enum { LINKS_MAX = 40, INTERPRETERS_MAX = 4, HEAD_MAX = 4096, ANSWER_MAX = 4 << 20 };
enum { EXAMINE_S_MAX = 10 };

/* What one program lacks. */
struct needs {
    const struct box_view *box;
    struct strv untrusted; /* folders that a box or a repository may have written */
    struct strv paths;
    bool needs_library_path; /* the user's LD_LIBRARY_PATH */
    bool is_refused;         /* a part is hidden, so no flag would help */
};

#define AUTO_NEEDS SCOPED(needs_free)

static struct needs needs_begin(const struct box_view *box)
{
    struct needs needs = {box};

    installed_list_foreign(box->policy, box->workspace, &needs.untrusted);
    return needs;
}

static void needs_free(struct needs *needs)
{
    strv_free(&needs->untrusted);
    strv_free(&needs->paths);
}

/* Files on the host */

static bool has(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);

    return access(path, F_OK) == 0;
}

static char *read_head(const char *path)
{
    char head[HEAD_MAX] = "";
    AUTO_FD int fd = open_if_regular(path);

    return xstrdup(fd >= 0 && read(fd, head, sizeof head - 1) > 0 ? head : "");
}

char *toolchain_find(const struct box_view *box, const char *name)
{
    AUTO_STRV struct strv folders = {0};

    if (strchr(name, '/'))
        strv_add(&folders, "");
    else
        strv_split(&folders, getenv("PATH") ?: "", ":");
    STRV_FOREACH (folder, &folders) {
        AUTO_FREE char *named = path_join(folder, name);
        AUTO_FREE char *path = path_absolute(box->directory, named);

        if (!is_reserved(path) && installed_is_program(path))
            return take(&path);
    }
    return NULL;
}

/* Whether the user's `variable`, a list of folders, has this one. */
static bool is_listed(const char *variable, const char *folder)
{
    AUTO_STRV struct strv folders = {0};

    strv_split(&folders, getenv(variable) ?: "", ":");
    STRV_FOREACH (each, &folders) {
        AUTO_FREE char *clean = path_absolute("/", each);

        if (*each == '/' && text_is(clean, folder))
            return true;
    }
    return false;
}

/* Whether the box finds the host's `path` by that name, through each link on the way. */
static bool box_has(const struct mount_plan *mounts, const char *path)
{
    SCOPED(mount_plan_free) struct mount_plan unused = {0};
    AUTO_STRV struct strv links = {0};
    AUTO_FREE char *real = paths_resolve(&unused, path, &links);

    STRV_FOREACH (link, &links) {
        const struct mount *mount = mount_plan_find(mounts, link);

        if (!mount_plan_shows(mounts, link) && !(mount && mount->kind == MOUNT_LINK))
            return false;
    }
    return real && mount_plan_shows(mounts, real);
}

bool toolchain_is_systems(const struct box_view *box, const char *program)
{
    AUTO_FREE char *real = realpath(program, NULL);

    return real && path_within(real, "/usr") && !path_within(real, "/usr/local") &&
           box_has(box->mounts, program);
}

/* Choosing what to grant */

/* A box can give any folder any name by a link, so only the user's own links may stay in a path. */
static char *resolve_untrusted(const struct needs *needs, const char *path)
{
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *real =
        installed_is_trusted(folder, &needs->untrusted) ? NULL : realpath(folder, NULL);

    return path_join(real ?: folder, path_name(path));
}

/* Not a folder that holds all sorts of the user's things, or another of their projects. */
static bool is_narrow(const struct needs *needs, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL), *home = realpath(user_home(), NULL);

    if (!real || !home)
        return false;

    AUTO_FREE char *data = path_join(home, ".local/share"), *settings = path_join(home, ".config");
    return !path_within(data, real) && !path_within(settings, real) &&
           !path_within(needs->box->workspace, real) && !is_reserved(real) &&
           !path_within(real, "/etc");
}

/* As conda, venv and `make install` leave one. With `is_users`, a lib folder is sign enough. */
static bool is_installation(const struct needs *needs, const char *prefix, bool is_users)
{
    if (!is_narrow(needs, prefix) || has(prefix, ".git"))
        return false;
    /* A program's own dot folder is where it keeps its login. */
    return has(prefix, "conda-meta") || has(prefix, "pyvenv.cfg") ||
           (has(prefix, "lib") && *path_name(prefix) != '.' &&
            (is_users || has(prefix, "include")));
}

static void need(struct needs *needs, const char *path)
{
    const struct box_view *box = needs->box;
    AUTO_FREE char *real = realpath(path, NULL);
    const struct mount *mount = real ? mount_plan_find(box->mounts, real) : NULL;

    if (!real || !is_narrow(needs, real) || (mount && mount->kind == MOUNT_MASK) ||
        hide_covers(box->policy, box->workspace, path))
        needs->is_refused = true;
    else /* motte refuses to grant by way of a link that a box may have made */
        strv_add_once(&needs->paths, installed_is_trusted(path, &needs->untrusted) ? path : real);
}

static void need_folder_of_path(struct needs *needs, const char *folder)
{
    AUTO_FREE char *above = path_parent(folder), *rustup = path_join(user_home(), ".rustup");
    bool is_bin = text_is(path_name(folder), "bin");
    bool is_managers = text_is(path_name(folder), "shims") || has(folder, "volta-shim");

    need(needs,
         (is_managers && is_narrow(needs, above)) || (is_bin && is_installation(needs, above, true))
             ? above
             : folder);
    if (text_is(path_name(above), ".cargo") && has(rustup, "")) /* the rest of .cargo has a token */
        need(needs, rustup);
}

/* `is_users` says that neither a box nor a repository has chosen it. */
static void need_program(struct needs *needs, const char *path, bool is_users)
{
    AUTO_FREE char *folder = path_parent(path), *above = path_parent(folder);
    AUTO_FREE char *head = read_head(path);
    const char *in_opt = path_within(folder, "/opt");

    if (is_listed("PATH", folder) && is_narrow(needs, folder)) {
        need_folder_of_path(needs, folder);
    } else if (text_is(path_name(folder), "bin") && is_installation(needs, above, false)) {
        need(needs, above);
    } else if (is_users) {
        AUTO_FREE char *package = in_opt && *in_opt
                                      ? xstrndup(path, (size_t)(strchrnul(in_opt, '/') - folder))
                                      : installed_package_of(path);
        need(needs, package);
    } else if (text_after(head, ELFMAG)) {
        need(needs, path);
    } else {
        needs->is_refused = true;
    }
}

/* Each link may lie in another installation, as from a venv to conda's environment. */
static void need_links(struct needs *needs, const char *program, bool is_users)
{
    const struct box_view *box = needs->box;
    AUTO_FREE char *step = xstrdup(program);

    needs->is_refused |= hide_covers(box->policy, box->workspace, program);
    for (int i = 0; i < LINKS_MAX && !box_has(box->mounts, step); i++) {
        AUTO_FREE char *named = take(&step), *here = resolve_untrusted(needs, named);
        AUTO_FREE char *folder = path_parent(here);
        AUTO_FREE char *real_folder = realpath(folder, NULL);
        char target[PATH_MAX] = "";

        if (!box_has(box->mounts, folder))
            need_program(needs, here, is_users);
        if (!real_folder || readlink(here, target, sizeof target - 1) < 0)
            return;
        step = path_absolute(real_folder, target);
    }
}

/* Libraries */

/* Those that ld.so.cache, which the box has, may name. */
static void list_configured_folders(struct strv *folders)
{
    AUTO_FD int dir = open("/etc/ld.so.conf.d", O_PATH | O_CLOEXEC);
    AUTO_STRV struct strv names = {0}, lines = {0};

    list_dir(dir, "", &names);
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *text = NULL;

        if (read_file(dir, name, HEAD_MAX, &text, NULL) == 0)
            strv_split(&lines, text, "\n");
    }
    STRV_FOREACH (line, &lines)
        if (*line == '/' && !path_within(line, "/usr") && !text_after(line, "/lib"))
            strv_take(folders, path_absolute("/", line));
}

static void need_libraries(struct needs *needs, const char *real)
{
    const struct policy *policy = needs->box->policy;
    AUTO_STRV struct strv listed = {0}, folders = {0}, files = {0};
    bool has_own_path = strv_has(&policy->env_pass, "LD_LIBRARY_PATH");

    STRV_FOREACH (setting, &policy->env_set)
        has_own_path |= text_after(setting, "LD_LIBRARY_PATH=") != NULL;
    strv_split(&listed, getenv("LD_LIBRARY_PATH") ?: "", ":");
    STRV_FOREACH (folder, &listed)
        if (*folder == '/' && !text_after(folder, "/usr/lib") && !text_after(folder, "/lib"))
            strv_take(&folders, path_absolute("/", folder));
    list_configured_folders(&folders);
    list_libraries_also_in(real, &folders, &files);
    STRV_FOREACH (named, &files) {
        AUTO_FREE char *file = resolve_untrusted(needs, named);
        AUTO_FREE char *folder = path_parent(file), *above = path_parent(folder);
        bool is_whole =
            (strv_has(&folders, folder) && is_narrow(needs, folder)) ||
            (text_after(path_name(folder), "lib") && is_installation(needs, above, false));

        needs->needs_library_path |= !has_own_path && is_listed("LD_LIBRARY_PATH", folder);
        if (strstr(path_name(file), ".so") && !box_has(needs->box->mounts, file))
            need(needs, is_whole ? folder : file);
    }
}

/* Interpreters */

/* What the first line of a script names: a path, or after `env` a name. NULL if it is no script. */
static char *interpreter_of(const char *script)
{
    AUTO_FREE char *head = read_head(script);
    const char *line = text_after(head, "#!");

    if (!line)
        return NULL;
    line += strspn(line, " \t");
    return installed_interpreter_name(script) ?: xstrndup(line, strcspn(line, " \t\n"));
}

/* The Python of a venv may be a copy, which finds its library by way of the original. */
static char *original_python(const char *program)
{
    AUTO_FREE char *settings = path_absolute(program, "../../pyvenv.cfg");
    AUTO_FREE char *head = read_head(settings), *lines = xformat("\n%s", head);
    const char *home =
        text_after(path_name(program), "python") ? strstr(lines, "\nhome = /") : NULL;

    if (!home)
        return NULL;
    home = strchr(home, '/');
    return xformat("%.*s/python3", (int)strcspn(home, "\r\n"), home);
}

static bool is_chosen_by_user(const struct needs *needs, const char *program)
{
    AUTO_FREE char *folder = path_parent(program);
    AUTO_FREE char *command = toolchain_find(needs->box, *needs->box->argv);

    return installed_is_trusted(program, &needs->untrusted) &&
           (is_listed("PATH", folder) || (command && text_is(command, program)));
}

static void need_all(struct needs *needs, const char *program, int depth)
{
    AUTO_FREE char *real = realpath(program, NULL);

    if (!real || toolchain_is_systems(needs->box, program))
        return;
    need_links(needs, program, is_chosen_by_user(needs, program));
    need_libraries(needs, real);

    AUTO_FREE char *name = interpreter_of(real) ?: original_python(real);
    AUTO_FREE char *next =
        name && !toolchain_is_linked(needs->box, name) ? toolchain_find(needs->box, name) : NULL;
    if (next && depth < INTERPRETERS_MAX)
        need_all(needs, next, depth + 1);
}

/* Flags */

char *read_flag(const char *path)
{
    const char *in_home = path_within(path, user_home());
    AUTO_FREE char *word = xstrdup(in_home ?: path);
    AUTO_FREE char *quoted = text_command((char *[]){word, NULL});

    return xformat("--read %s%s", in_home ? "~/" : "", quoted);
}

static void add_flags(const struct needs *needs, struct strv *flags)
{
    if (needs->is_refused || needs->box->mounts->image)
        return;
    STRV_FOREACH (path, &needs->paths) {
        AUTO_FREE char *flag = read_flag(path), *above = path_parent(path);

        if (!path_within_any(above, &needs->paths))
            strv_add_once(flags, flag);
    }
    if (needs->needs_library_path)
        strv_add_once(flags, "--env LD_LIBRARY_PATH");
}

bool toolchain_is_linked(const struct box_view *box, const char *name)
{
    AUTO_FREE char *link = path_join(PROGRAMS_PATH, name);
    const struct mount *mount = mount_plan_find(box->mounts, link);

    return (mount && mount->kind == MOUNT_LINK) || tools_find(&box->policy->tools, name);
}

void toolchain_flags(const struct box_view *box, const char *program, struct strv *flags)
{
    if (!program || box_has(box->mounts, program))
        return;

    AUTO_NEEDS struct needs needs = needs_begin(box);
    need_links(&needs, program, is_chosen_by_user(&needs, program));
    add_flags(&needs, flags);
}

void toolchain_flags_for_path(const struct box_view *box, struct strv *flags)
{
    AUTO_NEEDS struct needs needs = needs_begin(box);
    AUTO_STRV struct strv folders = {0};

    strv_split(&folders, getenv("PATH") ?: "", ":");
    STRV_FOREACH (folder, &folders) {
        AUTO_FREE char *clean = path_absolute("/", folder);

        if (installed_is_trusted(folder, &needs.untrusted) && !box_has(box->mounts, clean))
            need_folder_of_path(&needs, clean);
    }
    needs.is_refused = false; /* the other folders still help */
    add_flags(&needs, flags);
}

struct examination {
    const struct box_view *box;
    const struct strv *programs;
};

static int examine(void *context)
{
    const struct examination *job = context;
    json_auto_t *answers = json_array();

    if (confine_self(PROFILE_TOOLCHAIN, NULL) < 0)
        return -1;
    STRV_FOREACH (program, job->programs) {
        AUTO_NEEDS struct needs needs = needs_begin(job->box);
        AUTO_STRV struct strv flags = {0};
        AUTO_FREE char *interpreter = interpreter_of(program);

        need_all(&needs, program, 0);
        add_flags(&needs, &flags);
        json_array_append_new(answers, json_pack("{so so*}", "flags", json_bytes_list(flags.items),
                                                 "interpreter",
                                                 interpreter ? json_bytes(interpreter) : NULL));
    }
    return json_dumpfd(answers, STDOUT_FILENO, JSON_COMPACT);
}

json_t *toolchain_examine(const struct box_view *box, const struct strv *programs)
{
    AUTO_FREE char *answer = NULL;

    if (!programs->count ||
        spawn_capture(&(struct spawn){.function = examine,
                                      .context = &(struct examination){box, programs},
                                      .fds = FDS(SPAWN_NULL, SPAWN_CAPTURED, SPAWN_NULL),
                                      .signals = SIGNALS_RESET,
                                      .seconds = EXAMINE_S_MAX},
                      ANSWER_MAX, &answer, NULL) != 0)
        return NULL;
    return json_loads(answer, 0, NULL);
}
