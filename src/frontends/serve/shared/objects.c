#include "frontends/serve/shared/objects.h"

#include "frontends/serve/server.h"
#include "frontends/serve/shared/layout.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"
#include "state/space.h"
#include "workspace/mirror/copy.h"

enum { LISTING_BYTES_MAX = 256 << 20, COMPLAINT_MAX = 1000 };

int staging_open(struct staging *staging)
{
    if (box_snapshot_begin(&server.state, &staging->draft) < 0)
        return -1;
    staging->fd = staging->draft.fd;
    return 0;
}

static char *staging_path(const struct staging *staging)
{
    return xformat("%s/" BOX_SNAPSHOTS "/%s", server.state.path, staging->draft.name);
}

void staging_close(struct staging *staging)
{
    AUTO_FD int all = open_beneath(server.state.fd, BOX_SNAPSHOTS, O_PATH | O_DIRECTORY, 0);

    if (staging->draft.name && *staging->draft.name == '.')
        remove_tree(all, staging->draft.name);
    box_snapshot_close(&staging->draft);
    staging->fd = -1;
}

char *objects_folder(const struct tenant *tenant, const char *kind)
{
    return xformat("tenants/%s/%s", tenant->name, kind);
}

int64_t objects_now(void)
{
    return clock_real_ns() / 1000;
}

/* rclone */

static char *remote_path(const char *folder)
{
    const char *remote = server.config.shared.rclone;

    return xformat("%s%s%s", remote, strchr(":/", remote[strlen(remote) - 1]) ? "" : "/", folder);
}

static int fail_as_rclone(int complaints, int status)
{
    char text[COMPLAINT_MAX + 1] = "";
    off_t size = lseek(complaints, 0, SEEK_END);
    ssize_t got =
        pread(complaints, text, COMPLAINT_MAX, size > COMPLAINT_MAX ? size - COMPLAINT_MAX : 0);

    if (got > 0 && text[got - 1] == '\n')
        text[got - 1] = '\0';

    const char *last_line = strrchr(text, '\n');
    return fail("rclone ended with status %d: %s", status, last_line ? last_line + 1 : text);
}

/* `to`, `names` and `output` may be NULL. Only a copy to the store minds a missing folder. */
static int run_rclone(const char *command, const char *from, const char *to,
                      const struct strv *names, char **output)
{
    enum { NO_SUCH_FOLDER = 3 };
    AUTO_FREE char *lines = names ? strv_join(names, "\n") : xstrdup(""), *printed = NULL;
    AUTO_FD int input = memory_file(lines, strlen(lines)), complaints = memory_file("", 0);
    AUTO_STRV struct strv argv = {0};

    strv_add(&argv, "rclone");
    strv_split(&argv, command, " ");
    strv_split(&argv,
               "-q --retries=2 --low-level-retries=4 --contimeout=10s --timeout=1m --transfers=16",
               " ");
    if (server.config.shared.rclone_config)
        strv_take(&argv, xformat("--config=%s", server.config.shared.rclone_config));
    if (names)
        strv_split(&argv, "--files-from-raw=- --no-traverse", " ");
    strv_add(&argv, "--");
    strv_add(&argv, from);
    if (to)
        strv_add(&argv, to);

    int status = spawn_capture(&(struct spawn){argv.items, .searches_path = true,
                                               .fds = FDS(input, SPAWN_CAPTURED, complaints)},
                               LISTING_BYTES_MAX, output ?: &printed, NULL);
    if (status <= 0 || (status == NO_SUCH_FOLDER && (names || !to)))
        return status < 0 ? -1 : 0;
    return fail_as_rclone(complaints, status);
}

static int list_remote(const char *folder, int depth, json_t *listing)
{
    AUTO_FREE char *command =
        xformat("lsf --files-only --format=sp --separator=; -R --max-depth=%d", depth);
    AUTO_FREE char *remote = remote_path(folder), *text = NULL;

    if (run_rclone(command, remote, NULL, NULL, &text) < 0)
        return -1;
    for (char *rest = text; rest;) {
        char *path = strsep(&rest, "\n");
        const char *size = strsep(&path, ";");

        if (path)
            json_object_set_new(listing, path, json_integer(strtoll(size, NULL, 10)));
    }
    return 0;
}

/* A folder. Another server may have written anything there, so no link is followed. */

static int open_shared(const char *folder, bool makes)
{
    AUTO_FD int top = open(server.config.shared.folder, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (top < 0 && errno == ENOENT) /* which is not the same as an empty store */
        errno = ENODEV;
    if (top < 0)
        return -1;
    return makes ? make_beneath(top, folder, S_IRWXU)
                 : open_beneath(top, folder, O_PATH | O_DIRECTORY, 0);
}

static int fail_in_folder(const char *verb, const char *folder)
{
    return fail_errno("cannot %s %s/%s", verb, server.config.shared.folder, folder);
}

static int list_folder(int dir, const char *within, int depth, json_t *listing)
{
    AUTO_STRV struct strv names = {0};
    struct stat status;

    if (list_dir(dir, within, &names) < 0)
        return errno == ENOENT ? 0 : -1;
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *path = path_join(within, name);

        if (fstatat(dir, path, &status, AT_SYMLINK_NOFOLLOW) < 0) {
            if (errno != ENOENT && errno != ESTALE)
                return -1;
        } else if (S_ISREG(status.st_mode)) {
            json_object_set_new(listing, path, json_integer(status.st_size));
        } else if (S_ISDIR(status.st_mode) && depth > 1 &&
                   list_folder(dir, path, depth - 1, listing) < 0) {
            return -1;
        }
    }
    return 0;
}

static int copy_object(int from_dir, const char *name, int to_dir, const char *to_name, bool syncs)
{
    AUTO_FD int from = open_beneath(from_dir, name, O_RDONLY | O_NONBLOCK, 0);
    struct stat status;

    if (from < 0 || fstat(from, &status) < 0)
        return -1;

    AUTO_FD int to = open_beneath(to_dir, to_name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    if (to < 0 || !space_has_room(to, (uint64_t)status.st_size) || copy_data(from, to, &status) < 0)
        return -1;
    return syncs ? fsync(to) : 0;
}

static int put_in_folder(const char *folder, const struct staging *from, const char *name)
{
    AUTO_FREE char *partial = object_name_make(PARTIAL_KEY, objects_now(), token_make().text);
    AUTO_FD int dir = open_shared(folder, true);

    if (dir >= 0 && copy_object(from->fd, name, dir, partial, true) == 0 &&
        renameat(dir, partial, dir, name) == 0) {
        AUTO_FD int synced = open_beneath(dir, "", O_RDONLY | O_DIRECTORY, 0);

        fsync(synced); /* not every file system can */
        return 0;
    }
    (void)fail_in_folder("write to", folder);
    unlinkat(dir, partial, 0);
    return -1;
}

static int remove_from_folder(int dir, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FD int inner = open_beneath(dir, parent, O_PATH | O_DIRECTORY, 0);

    if ((inner < 0 || unlinkat(inner, path_name(path), 0) < 0) && errno != ENOENT)
        return -1;
    if (*parent)
        unlinkat(dir, parent, AT_REMOVEDIR);
    return 0;
}

/* Either */

int objects_check(const struct server_config *config)
{
    const char *folder = config->shared.folder;
    AUTO_FD int top = folder ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    AUTO_FREE char *real = folder ? realpath(folder, NULL) : NULL;

    if (folder && (top < 0 || !real || access(folder, R_OK | W_OK | X_OK) < 0))
        return fail_errno("cannot use the shared folder %s", folder);
    if (real && (path_within(real, server.state.path) || path_within(server.state.path, real)))
        return fail("the shared folder overlaps the state folder, which must be this server's own");
    if (config->shared.rclone_config && access(config->shared.rclone_config, R_OK) < 0)
        return fail_errno("cannot read %s", config->shared.rclone_config);
    if (!folder &&
        spawn_run(&(struct spawn){(char *const[]){(char *)"rclone", (char *)"version", NULL},
                                  .searches_path = true, .fds = FDS_NULL}) != 0)
        return fail("`shared.rclone` needs the program rclone; install it, or use `shared.folder`");
    return 0;
}

json_t *objects_list(const char *folder, int depth)
{
    json_auto_t *listing = json_object();

    if (server.config.shared.rclone)
        return list_remote(folder, depth, listing) < 0 ? NULL : json_incref(listing);

    AUTO_FD int dir = open_shared(folder, false);
    if (dir < 0 ? errno == ENOENT : list_folder(dir, "", depth, listing) == 0)
        return json_incref(listing);
    (void)fail_in_folder("list", folder);
    return NULL;
}

int objects_get(const char *folder, const struct strv *names, const struct staging *into)
{
    if (server.config.shared.rclone) {
        AUTO_FREE char *remote = remote_path(folder), *local = staging_path(into);

        return run_rclone("copy --no-check-dest", remote, local, names, NULL);
    }

    AUTO_FD int dir = open_shared(folder, false);
    STRV_FOREACH (name, names)
        if ((dir < 0 || copy_object(dir, name, into->fd, name, false) < 0) && errno != ENOENT)
            return fail_in_folder("read from", folder);
    return 0;
}

int objects_put(const char *folder, const struct staging *from)
{
    AUTO_STRV struct strv names = {0};

    if (server.config.shared.rclone) {
        AUTO_FREE char *remote = remote_path(folder), *local = staging_path(from);

        return run_rclone("copy --no-check-dest --no-traverse", local, remote, NULL, NULL);
    }
    if (list_dir(from->fd, "", &names) < 0)
        return fail_errno("cannot list the files to be shared");
    STRV_FOREACH (name, &names)
        if (put_in_folder(folder, from, name) < 0)
            return -1;
    return 0;
}

int objects_put_text(const char *folder, const char *name, const char *text)
{
    AUTO_STAGING struct staging staging = STAGING_CLOSED;

    if (staging_open(&staging) < 0)
        return -1;
    return replace_file(staging.fd, name, text, strlen(text)) < 0
               ? fail_errno("cannot write %s", name)
               : objects_put(folder, &staging);
}

int objects_remove(const char *folder, const struct strv *paths)
{
    if (!paths->count)
        return 0;
    if (server.config.shared.rclone) {
        AUTO_FREE char *remote = remote_path(folder);

        return run_rclone("delete", remote, NULL, paths, NULL);
    }

    AUTO_FD int dir = open_shared(folder, false);
    STRV_FOREACH (path, paths)
        if (dir < 0 ? errno != ENOENT : remove_from_folder(dir, path) < 0)
            return fail_in_folder("remove from", folder);
    return 0;
}
