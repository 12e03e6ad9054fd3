/* With no mounts, motte's files for the box lie in the run's folder, and variables point there. */
#include "boundary/process/layout.h"

#include "boundary/process/syscall_broker.h"
#include "box/trust.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/data.h"

#include <arpa/inet.h>

/* Those of motte's files that a variable can point at. */
static bool is_movable(const struct mount *mount, const char *run_folder)
{
    return ((mount->kind == MOUNT_TEXT || mount->kind == MOUNT_LINK) &&
            !path_within(mount->path, GUEST_BIN) &&
            (path_within(mount->path, "/.motte") || text_after(mount->path, "/etc/git"))) ||
           (mount->kind == MOUNT_OWN && !mount->writable && path_within(mount->source, run_folder));
}

/* git's settings name the files of the user's ignore rules and attributes. */
static char *move_rules(const char *text, const char *root_path)
{
    const char *named = strstr(text, "\"/etc/git");

    if (!named)
        return xstrdup(text);

    AUTO_FREE char *rest = move_rules(named + 1, root_path);
    return xformat("%.*s%s%s", (int)(named + 1 - text), text, root_path, rest);
}

static int make_node(int root, const struct mount *mount, const char *root_path)
{
    AUTO_FREE char *parent = path_parent(mount->path + 1);
    AUTO_FD int dir = make_beneath(root, parent, 0700);
    const char *name = path_name(mount->path);

    if (mount->kind == MOUNT_LINK)
        return symlinkat(mount->source, dir, name);
    if (mount->kind == MOUNT_OWN)
        return linkat(AT_FDCWD, mount->source, dir, name, 0);

    AUTO_FREE char *text = move_rules(mount->source, root_path);
    AUTO_FD int file = open_beneath(dir, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    return file < 0 ? -1 : write_all(file, text, strlen(text));
}

/* Where the box really finds what a container would have at `path`. */
static char *real_place(const struct syscall_broker *broker, const struct boundary_plan *plan,
                        const char *path, const char *run_folder)
{
    const struct mount *mount = *path == '/' ? mount_plan_find(plan->mounts, path) : NULL;

    if (path_within(path, "/.motte") || (mount && is_movable(mount, run_folder)))
        return xformat("%s/root%s", broker->folder, path);
    if (mount && (mount->kind == MOUNT_OVERLAY || mount->kind == MOUNT_OWN))
        return path_join(mount->source, path_within(path, mount->path));
    if (mount && mount->kind == MOUNT_SCRATCH && text_is(mount->path, plan->home)) {
        AUTO_FREE char *home = path_join(broker->folder, "home");

        return path_join(home, path_within(path, mount->path));
    }
    return xstrdup(path);
}

static void move_variables(const struct syscall_broker *broker, const struct boundary_plan *plan,
                           const char *run_folder)
{
    for (char **variable = plan->env->items; *variable; variable++) {
        AUTO_FREE char *old = *variable;
        AUTO_STRV struct strv parts = {0};
        char *rest = old, *name = strsep(&rest, "=");

        while (rest)
            strv_take(&parts,
                      real_place(broker, plan, strsep(&rest, text_is(name, "PATH") ? ":" : ""),
                                 run_folder));

        AUTO_FREE char *value = strv_join(&parts, ":");
        *variable = xformat("%s=%s", name, value);
    }
}

static void add_variables(const struct syscall_broker *broker, bool has_data, struct strv *env)
{
    static const char *const proxies[] = {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"};
    AUTO_FREE char *scratch = path_join(broker->folder, "tmp"),
                   *git = path_join(broker->folder, "root/etc/gitconfig");
    AUTO_FREE char *proxy = xformat("http://" PROXY_ADDRESS ":%d", PROXY_PORT);
    AUTO_FREE char *direct = xformat("localhost,127.0.0.1,::1,%s%s", inet_ntoa(broker->loopback),
                                     has_data ? "," DATA_ADDRESS : "");

    strv_set(env, "TMPDIR", scratch);
    strv_set(env, "XDG_RUNTIME_DIR", scratch);
    strv_set(env, "GIT_CONFIG_SYSTEM", git);
    for (size_t i = 0; i < COUNT(proxies); i++)
        strv_set(env, proxies[i], proxy);
    strv_set(env, "no_proxy", direct);
    strv_set(env, "NO_PROXY", direct);
    strv_set(env, "NODE_USE_ENV_PROXY", "1");
}

/* The system's roots cannot be covered, and neither wget nor Java has a variable for others. */
static int name_roots(int root, const char *root_path, const struct boundary_plan *plan)
{
    const char *bundle = strv_get(plan->env, "SSL_CERT_FILE");

    if (!box_trusts_run_ca(plan->policy))
        return 0;
    FOREACH (mount, plan->mounts)
        if (mount->kind == MOUNT_OWN && text_is(path_name(mount->path), "cacerts")) {
            AUTO_FREE char *store = xformat("%s%s", root_path, mount->path);

            trust_tell_java(plan->env, store);
            break;
        }

    AUTO_FREE char *text = xformat("ca_certificate = %s\n", bundle),
                   *path = xformat("%s" WGET_ROOTS_PATH, root_path),
                   *empty = xformat("%s.empty", path);
    strv_set(plan->env, "WGETRC", strv_get(plan->env, "WGETRC") ? NULL : path);
    /* wget would find /etc/wgetrc, and say that it cannot read it. */
    strv_set(plan->env, "SYSTEM_WGETRC", empty);
    return make_node(root, &(struct mount){MOUNT_TEXT, (char[]){WGET_ROOTS_PATH}, text},
                     root_path) < 0 ||
                   make_node(root,
                             &(struct mount){MOUNT_TEXT, (char[]){WGET_ROOTS_PATH ".empty"},
                                             (char[]){""}},
                             root_path) < 0
               ? fail_errno("cannot make the box's " WGET_ROOTS_PATH)
               : 0;
}

int layout_make(struct syscall_broker *broker, const struct boundary_plan *plan)
{
    AUTO_FREE char *run_folder = xformat("%s/runs/%s", plan->state->path, plan->run->id);
    const char *lasting = plan->mounts->scratch;

    broker->folder = lasting ? xstrdup(lasting) : path_join(run_folder, RUN_SCRATCH);

    AUTO_FD int top =
        make_beneath(plan->state->fd, path_within(broker->folder, plan->state->path), 0700);
    AUTO_FD int root =
        lasting && remove_tree(top, "root") < 0 ? -1 : make_beneath(top, "root", 0700);
    AUTO_FD int temporary = make_beneath(top, "tmp", 0700), home = make_beneath(top, "home", 0700);
    if (root < 0 || temporary < 0 || home < 0)
        return fail_errno("cannot make %s", broker->folder);

    AUTO_FREE char *root_path = path_join(broker->folder, "root");
    for (const struct mount *mount = plan->mounts->items;
         mount < plan->mounts->items + plan->mounts->count; mount++)
        if (is_movable(mount, run_folder) && make_node(root, mount, root_path) < 0)
            return fail_errno("cannot make the box's %s", mount->path);
    broker->directory = real_place(broker, plan, plan->directory, run_folder);
    move_variables(broker, plan, run_folder);
    add_variables(broker, plan->policy->data.count, plan->env);
    return name_roots(root, root_path, plan);
}
