/*
 * A copy-up is rolled back in the upper layer, with the overlay gone. The box has chosen everything
 * in there, so the walk goes by descriptor, follows no link, and replaces nothing but a whiteout.
 */
#include "supervisor/copy_up.h"

#include "box/scratch.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/proto/copy_up.h"
#include "lib/proto/init.h"
#include "workspace/mirror/lower.h"
#include "workspace/workspace.h"

#include <sys/random.h>
#include <sys/xattr.h>

enum { NOTE_FORMAT = 1 };

/*
 * These two return the upper layer, as a new string, if a lower one has a folder at this path of
 * the box, which the overlay would refuse to move. They point `inside` at its path in the layers.
 */

static char *find_in_saved_layers(const struct mount_plan *mounts, const char *path,
                                  const char **inside)
{
    AUTO_FREE char *upper = mounts->saved.count ? scratch_locate(mounts, path, inside) : NULL;
    AUTO_FREE char *wanted = upper && **inside ? path_join(upper, *inside) : NULL;

    for (size_t i = 0; wanted && i < mounts->saved.count; i++) {
        AUTO_FD int layer = open(mounts->saved.items[i], O_PATH | O_CLOEXEC);
        AUTO_FD int folder = open_beneath(layer, wanted, O_PATH | O_DIRECTORY, 0);

        if (folder >= 0)
            return path_join(mounts->scratch, upper);
    }
    return NULL;
}

static char *find_in_mirror(const struct mount_plan *mounts, const struct workspace *workspace,
                            const char *path, const char **inside)
{
    const struct mount *mount = mount_plan_find(mounts, path);

    if (!mount || mount->kind != MOUNT_OVERLAY || text_is(path, mount->path))
        return NULL;

    const struct workspace_tree *tree = &workspace->trees[mount->tree];
    *inside = path_within(path, mount->path);
    AUTO_LOWER struct lower lower = LOWER_CLOSED;
    if (lower_open(tree->lower, tree->base, &lower) < 0)
        return NULL;

    AUTO_FD int folder =
        open_beneath(lower_layer(lower, *inside), *inside, O_PATH | O_DIRECTORY, 0);
    return folder < 0 ? NULL : xstrdup(tree->upper);
}

/* The upper layer goes by its path in the run's or the state folder, since that may be moved. */
static int write_note(const struct run_context *context, const char *layer, const char *inside,
                      int *number)
{
    AUTO_FREE char *run = xformat("%s/runs/%s", context->state->path, context->run->id);
    const char *in_run = path_within(layer, run);
    const char *upper = in_run ?: path_within(layer, context->state->path);
    AUTO_FD int notes = make_beneath(context->run->fd, RUN_COPY_UPS, 0700);

    if (!upper || notes < 0 || getrandom(number, sizeof *number, 0) < 0)
        return -1;

    json_auto_t *note = json_pack("{si so so}", "version", NOTE_FORMAT, in_run ? "upper" : "saved",
                                  json_bytes(upper), "folder", json_bytes(inside));
    return json_write_at(notes, copy_up_name(*number).text, note);
}

bool copy_up_request(const struct box_plan *plan, int init, const struct syscall *call)
{
    struct message message = {.type = GUEST_COPY_UP};

    STRV_FOREACH (folder, &call->folders) {
        const char *inside = NULL;
        AUTO_FREE char *upper =
            find_in_mirror(&plan->mounts, plan->context->boxes->workspace, folder, &inside)
                ?: find_in_saved_layers(&plan->mounts, folder, &inside);
        int number;

        if (!upper || write_note(plan->context, upper, inside, &number) < 0)
            continue; /* with no note nothing is copied up, and the rename reports EXDEV */
        if (*message
                 .text) /* an exchange has two, and only the reply to the last resumes the call */
            channel_send(init, &message, NULL, 0);
        snprintf(message.text, sizeof message.text, "%s", folder);
        message.value = number;
    }
    message.id = call->id;
    return *message.text && channel_send(init, &message, NULL, 0) == 0;
}

void copy_up_forget(const struct run *run, int number)
{
    AUTO_FREE char *note = path_join(RUN_COPY_UPS, copy_up_name(number).text);

    unlinkat(run->fd, note, 0);
}

/* A folder that is open to its owner until the end of the scope, and then gets `mode`. */
struct unlocked_folder {
    int fd;
    mode_t mode;
};

#define AUTO_FOLDER SCOPED(folder_close)

static struct unlocked_folder folder_open(int dir, const char *path)
{
    AUTO_FD int place = open_beneath(dir, path, O_PATH | O_DIRECTORY, 0);
    struct stat status;

    if (place < 0 || fstat(place, &status) < 0 ||
        chmod(fd_path(place).text, status.st_mode | S_IRWXU) < 0)
        return (struct unlocked_folder){-1};
    return (struct unlocked_folder){open_beneath(place, "", O_RDONLY | O_DIRECTORY, 0),
                                    status.st_mode};
}

static void folder_close(struct unlocked_folder *folder)
{
    int saved = errno;

    if (folder->fd >= 0)
        fchmod(folder->fd, folder->mode);
    fd_close(&folder->fd);
    errno = saved;
}

static int put_back(int from, const char *temporary, int to, const char *name, int depth);

static int merge(const struct unlocked_folder *temporary, struct unlocked_folder *original,
                 int depth)
{
    AUTO_STRV struct strv names = {0};
    mode_t mode;
    int result = 0;

    if (depth > COPY_UP_DEPTH_MAX || list_dir(temporary->fd, "", &names) < 0)
        return -1;
    if (fgetxattr(temporary->fd, COPY_UP_MODE_XATTR, &mode, sizeof mode) == sizeof mode)
        original->mode = mode;
    STRV_FOREACH (name, &names)
        if (put_back(temporary->fd, name, original->fd, name, depth + 1) < 0)
            result = -1;
    return result;
}

static int remove_whiteout(int dir, const char *name)
{
    struct stat status;

    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -1;
    return S_ISCHR(status.st_mode) && status.st_rdev == 0 ? unlinkat(dir, name, 0) : 0;
}

static int put_back(int from, const char *temporary, int to, const char *name, int depth)
{
    AUTO_FOLDER struct unlocked_folder moved = folder_open(from, temporary);
    AUTO_FOLDER struct unlocked_folder original = moved.fd < 0 ? moved : folder_open(to, name);

    if (original.fd >= 0)
        return merge(&moved, &original, depth) < 0 ? -1 : unlinkat(from, temporary, AT_REMOVEDIR);
    /* A folder whose original has gone is whole, so nothing of the mirror may show through it. */
    if ((moved.fd >= 0 && fsetxattr(moved.fd, OPAQUE_XATTR, "y", 1, 0) < 0) ||
        remove_whiteout(to, name) < 0)
        return -1;
    return renameat2(from, temporary, to, name, RENAME_NOREPLACE);
}

static int roll_back(const struct run *run, const json_t *note, const char *temporary)
{
    const json_t *saved = json_object_get(note, "saved");
    AUTO_FREE char *upper = json_to_bytes(saved ?: json_object_get(note, "upper"));
    AUTO_FREE char *folder = json_to_bytes(json_object_get(note, "folder"));

    if (!upper || !folder)
        return fail("the stored information about %s is damaged", temporary);

    AUTO_FREE char *above = path_parent(folder);
    AUTO_FD int top = openat(run->fd, saved ? "../.." : ".", O_PATH | O_CLOEXEC);
    AUTO_FD int layer = open_beneath(top, upper, O_PATH | O_DIRECTORY, 0);
    AUTO_FOLDER struct unlocked_folder parent = folder_open(layer, above);
    AUTO_FD int left = open_beneath(parent.fd, temporary, O_PATH | O_DIRECTORY, 0);

    /* With no temporary folder, the copy-up had not begun or was over. */
    if (left >= 0 && put_back(parent.fd, temporary, parent.fd, path_name(folder), 0) < 0)
        return fail(
            "the box ended while it was renaming %s, and part of it remains next to it in %s",
            folder, temporary);
    return 0;
}

void copy_up_roll_back(const struct run *run)
{
    AUTO_FD int notes = open_beneath(run->fd, RUN_COPY_UPS, O_PATH | O_DIRECTORY, 0);
    AUTO_STRV struct strv names = {0};

    if (notes < 0)
        return;
    list_dir(notes, "", &names);
    STRV_FOREACH (name, &names) {
        json_auto_t *note = NULL;

        if (text_after(name, COPY_UP_PREFIX) &&
            (json_read_at(notes, name, NOTE_FORMAT, &note) < 0 || roll_back(run, note, name) < 0))
            say_problem("run %s: %s", run->id, error_text());
    }
    remove_tree(run->fd, RUN_COPY_UPS);
}
