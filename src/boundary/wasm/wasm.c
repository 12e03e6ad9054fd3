/* The wasm boundary: a container whose command is motte-wasm, which becomes wasmer. */
#include "boundary/boundary.h"
#include "guest/wasm/layout.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "policy/installed.h"

#define HOW_TO_GET                                                                              \
    "install wasmer 7, as with `micromamba create -p ~/wasmer -c conda-forge wasmer`, and put " \
    "it on your PATH"
#define ROOTS_FOLDER "/.motte/roots"

enum { WASMER_THREADS = 6 }; /* and one for each core */

#define NO_LISTENING "a WASI module cannot listen"

static int probe(const struct state *state, bool emulate)
{
    AUTO_FREE char *wasmer = installed_find("wasmer", &(struct strv){0}, false);

    return wasmer ? container_boundary.probe(state, emulate)
                  : fail("wasmer is missing; " HOW_TO_GET);
}

static int check(const struct policy *policy, bool has_tools)
{
    const struct refusal refusals[] = {
        {has_tools, "tools", "a module cannot start a program"},
        {policy->execute.count, "filesystem.execute", "a module cannot start a program"},
        {policy->installed.count, "filesystem.installed", "a module cannot start a program"},
        {policy->root, "root", "a module has no users"},
        {policy->nested, "nested", "a module cannot start a program"},
        {policy->caches.count, "filesystem.caches", "a module runs no package manager"},
        {policy->image, "filesystem.image", "a module has no system folders"},
        {policy->etc.count, "filesystem.etc", "a module has no system folders"},
        {policy->publish.count, "network.publish", NO_LISTENING},
        {policy->data.count, "data", "a WASI module cannot connect to the data broker"},
    };

    return boundary_refuse(refusals, COUNT(refusals));
}

/* Only a conda prefix brings its libraries: any other lib/ is not wasmer's alone. */
static int add_wasmer(const struct boundary_plan *plan)
{
    AUTO_STRV struct strv foreign = {0};

    STRV_FOREACH (path, &plan->policy->exposed)
        strv_add(&foreign, path);
    installed_list_untrusted(plan->run->workspace, user_home(), &foreign);

    AUTO_FREE char *found = installed_find("wasmer", &foreign, false);
    AUTO_FREE char *real = found ? realpath(found, NULL) : NULL;
    if (!real)
        return fail("the wasmer on your PATH is in a place where a box or a repository could have "
                    "put it; outside the workspace, " HOW_TO_GET);

    AUTO_FREE char *conda = path_absolute(real, "../../conda-meta");
    AUTO_FREE char *libraries = path_absolute(real, "../../lib");
    boundary_add_own(plan->mounts, WASMER_PATH, real);
    json_object_set_new(plan->layers, "wasmer", json_bytes(real));
    if (access(conda, F_OK) < 0)
        return 0;
    STRV_FOREACH (path, &foreign)
        if (path_within(path, libraries))
            return fail("a box could change wasmer's libraries in %s; grant less", path);
    boundary_add_own(plan->mounts, RUNTIME_PATH "/lib", libraries);
    return 0;
}

/* Before its version 3, Landlock could not keep a module's runtime from truncating what is kept. */
static int add_compiled(const struct boundary_plan *plan)
{
    const struct identity *identity = plan->identity;

    if (landlock_abi() < 3) {
        mount_plan_add(plan->mounts, MOUNT_SCRATCH, COMPILED_PATH, NULL);
        return 0;
    }

    AUTO_FREE char *source = path_join(plan->state->path, COMPILED_STORE);
    AUTO_FD int store = make_beneath(plan->state->fd, COMPILED_STORE, 0700);
    if (store < 0 || (identity->from_root && fchownat(store, "", identity->host_uid,
                                                      identity->host_gid, AT_EMPTY_PATH) < 0))
        return fail_errno("cannot make %s", source);
    mount_plan_add(plan->mounts, MOUNT_OWN, COMPILED_PATH, source)->writable = true;
    return 0;
}

/* wasmer gives only folders. That of a single file will do if the box has nothing else in it. */
static char *folder_of_file(const struct mount_plan *mounts, const struct mount *file)
{
    AUTO_FREE char *folder = path_parent(file->path);

    for (const struct mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++)
        if (mount->kind != MOUNT_MASK && !mount->is_explicit &&
            (path_within(mount->path, folder) || path_within(folder, mount->path)))
            return NULL;
    return take(&folder);
}

static bool is_given(const struct boundary_plan *plan, const struct mount *mount)
{
    struct stat status;

    if (mount->kind == MOUNT_PROGRAM || path_within(mount->path, "/dev"))
        return false;
    if (mount->kind == MOUNT_OWN) /* a mirror or a kept home, but no file of certificates */
        return mount->is_explicit && stat(mount->source, &status) == 0 && S_ISDIR(status.st_mode);
    return mount->is_explicit || text_is(mount->path, "/tmp") || text_is(mount->path, plan->home);
}

/* Only the outermost, since wasmer cannot nest them; the box's mounts beneath them hold anyway. */
static int list_folders(const struct boundary_plan *plan, struct strv *folders)
{
    const struct mount_plan *mounts = plan->mounts;
    AUTO_STRV struct strv all = {0};
    struct stat status;

    for (const struct mount *mount = mounts->items; mount < mounts->items + mounts->count;
         mount++) {
        if (!is_given(plan, mount) || path_within_any(mount->path, &all))
            continue;

        bool is_file = mount->kind == MOUNT_GRANT && stat(mount->path, &status) == 0 &&
                       !S_ISDIR(status.st_mode);
        char *folder = is_file ? folder_of_file(mounts, mount) : xstrdup(mount->path);
        if (!folder)
            return fail("a module can be given only whole folders, and the folder of %s contains "
                        "system files; grant the folder explicitly",
                        mount->path);
        strv_take(&all, folder);
    }
    strv_sort(&all);
    STRV_FOREACH (folder, &all)
        if (!path_within_any(folder, folders))
            strv_add(folders, folder);
    return 0;
}

static bool policy_sets(const struct policy *policy, const char *name)
{
    STRV_FOREACH (setting, &policy->env_set)
        if (text_after(setting, name) && setting[strlen(name)] == '=')
            return true;
    return strv_has(&policy->env_pass, name);
}

/*
 * motte's variables that name a file lead nowhere here. One is kept, for a module that speaks TLS,
 * and its file goes in a folder of its own.
 */
static void choose_variables(const struct boundary_plan *plan, struct strv *folders)
{
    AUTO_STRV struct strv all = *plan->env;

    *plan->env = (struct strv){0};
    STRV_FOREACH (setting, &all) {
        AUTO_FREE char *name = xstrndup(setting, strcspn(setting, "="));
        const char *value = setting + strlen(name) + 1;
        const struct mount *mount = mount_plan_find(plan->mounts, value);

        if (*value != '/' || text_is(name, "HOME") || text_is(name, "PWD") ||
            policy_sets(plan->policy, name))
            strv_add(plan->env, setting);
        else if (text_is(name, "SSL_CERT_FILE") && mount && mount->kind == MOUNT_OWN) {
            AUTO_FREE char *source = xstrdup(mount->source);

            mount_plan_add(plan->mounts, MOUNT_OWN, ROOTS_FOLDER "/bundle.pem", source);
            strv_add(plan->env, "SSL_CERT_FILE=" ROOTS_FOLDER "/bundle.pem");
            strv_add(folders, ROOTS_FOLDER);
        }
    }
}

/* A tool's name means its program, whatever its caller has put in the working directory. */
static char *module_path(const struct boundary_plan *plan, const char *name)
{
    AUTO_FREE char *program = path_join("/.motte/programs", name);
    const struct mount *mount = strchr(name, '/') ? NULL : mount_plan_find(plan->mounts, program);

    return mount && text_is(mount->path, program) ? take(&program) : xstrdup(name);
}

static int plan_wasm(struct boundary_plan *plan)
{
    AUTO_FREE char *launcher = own_program("motte-wasm"), *read_only = own_program("motte-wasm.so");
    AUTO_STRV struct strv command = *plan->argv;
    struct limit_setting *tasks = &plan->limits->of[LIMIT_PROCESSES];

    *plan->argv = (struct strv){0};
    if (plan->has_ssh_agent)
        return fail("a module has no Unix sockets; leave out `ssh_agent`");

    AUTO_STRV struct strv folders = {0};
    AUTO_FREE char *module = module_path(plan, *command.items);
    if (!launcher || !read_only || list_folders(plan, &folders) < 0 || add_wasmer(plan) < 0 ||
        add_compiled(plan) < 0)
        return -1;
    boundary_add_own(plan->mounts, LAUNCHER_PATH, launcher);
    boundary_add_own(plan->mounts, READ_ONLY_PATH, read_only);
    mount_plan_add(plan->mounts, MOUNT_SCRATCH, WASMER_HOME, NULL);
    choose_variables(plan, &folders);

    strv_add(plan->argv, LAUNCHER_PATH);
    STRV_FOREACH (folder, &folders) {
        if (strchr(folder, ':'))
            return fail("wasmer cannot give a module %s, which has a colon; rename it", folder);
        strv_add(plan->argv, folder);
    }
    strv_add(plan->argv, "--");
    strv_add(plan->argv, module);
    STRV_FOREACH (word, &command)
        strv_add(plan->argv, word);
    if (tasks->is_explicit)
        tasks->value += WASMER_THREADS + (double)sysconf(_SC_NPROCESSORS_ONLN);
    return 0;
}

const struct boundary wasm_boundary = {
    .caps = {.runs = RUNS_MODULE,
             .has_namespaces = true,
             .no_ports = NO_LISTENING,
             .no_late_commands = "it runs only one module",
             .no_late_paths = "wasmer cannot give a module more folders after it starts"},
    .probe = probe,
    .check = check,
    .plan = plan_wasm,
};
