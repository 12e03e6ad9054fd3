#include "image/image.h"

#include "image/fingerprint.h"
#include "image/unpacker.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/proto/image.h"
#include "workspace/gc.h"

#include <limits.h>
#include <sys/file.h>
#include <time.h>

#define STORE "images/1"
#define FACTS "image.json"
#define WORK "work"

enum { IMAGE_FORMAT = 1, SOURCE_DIGITS = 16 };

static int collect_entry(int store, const char *name, struct image_gc *gc)
{
    AUTO_FD int entry = open_beneath(store, name, O_RDONLY | O_DIRECTORY, 0);
    struct stat status;

    if (entry < 0 || flock(entry, LOCK_EX | LOCK_NB) < 0) {
        gc->in_use += errno == EWOULDBLOCK;
        return 0;
    }
    if (gc->age > 0 && fstatat(entry, FACTS, &status, 0) == 0 &&
        difftime(time(NULL), status.st_mtime) < gc->age)
        return 0;
    gc->bytes_freed += disk_usage(store, name);
    gc->removed++;
    /* The facts go first, so that what an interrupted removal leaves is not taken for whole. */
    if (remove_tree(entry, FACTS) < 0 || remove_tree(store, name) < 0)
        return fail_errno("cannot remove " STORE "/%s from the state folder", name);
    return 0;
}

static int collect_store(int store, const char *prefix, struct image_gc *gc)
{
    AUTO_STRV struct strv names = {0};

    list_dir(store, "", &names);
    STRV_FOREACH (name, &names)
        if (text_after(name, prefix) && collect_entry(store, name, gc) < 0)
            return -1;
    return 0;
}

int images_gc(const struct state *state, struct image_gc *gc)
{
    AUTO_FD int store = open_beneath(state->fd, STORE, O_PATH | O_DIRECTORY, 0);

    return collect_store(store, "", gc);
}

/* `motte gc` may remove the folder while this waits for its lock. */
static int hold_entry(int store, const char *name)
{
    for (;;) {
        if (mkdirat(store, name, 0700) < 0 && errno != EEXIST)
            return fail_errno("cannot make " STORE "/%s in the state folder", name);

        AUTO_FD int entry = open_beneath(store, name, O_RDONLY | O_DIRECTORY, 0);
        struct stat status = {0};
        if (entry < 0 ? errno != ENOENT : flock(entry, LOCK_SH) < 0 || fstat(entry, &status) < 0)
            return fail_errno("cannot use " STORE "/%s in the state folder", name);
        if (status.st_nlink)
            return take_fd(&entry);
    }
}

static int unpack(const struct unpacker_job *job, const struct fingerprint *before, json_t **facts)
{
    struct fingerprint after;

    fingerprint_wait_for_tick(before);
    if (unpacker_run(job, facts) < 0 || fingerprint_take(job->source, &after) < 0)
        return -1;
    if (!text_is(before->hash.hex, after.hash.hex))
        return fail("it changed while it was being unpacked; try again");
    return syncfs(job->lock) < 0 ? fail_errno("cannot write it to the disk") : 0;
}

static int fill_entry(const struct image_request *request, int source,
                      const struct fingerprint *print, struct image *image)
{
    AUTO_FD int lock = open_beneath(image->hold, "lock", O_RDWR | O_CREAT, 0600);

    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return fail_errno("cannot lock its place in the state folder");
    if (faccessat(image->hold, FACTS, F_OK, 0) == 0)
        return json_read_at(image->hold, FACTS, IMAGE_FORMAT, &image->facts);
    say("unpacking %s, which later runs need not do", request->source);

    AUTO_FD int work =
        remove_tree(image->hold, WORK) < 0 ? -1 : make_beneath(image->hold, WORK, 0700);
    if (work < 0 || fchownat(work, "", request->uid, request->gid, AT_EMPTY_PATH) < 0)
        return fail_errno("cannot make its place in the state folder");
    if (unpack(&(struct unpacker_job){source, work, lock, request->uid, request->gid}, print,
               &image->facts) < 0)
        return -1;
    json_object_set_new(image->facts, "version", json_integer(IMAGE_FORMAT));
    json_object_set_new(image->facts, "source", json_bytes(request->source));
    return json_write_at(image->hold, FACTS, image->facts);
}

static int open_entry(const struct image_request *request, int source, struct image *image)
{
    AUTO_FD int store = make_beneath(request->state->fd, STORE, 0700);
    struct fingerprint print;

    if (store < 0)
        return fail_errno("cannot make " STORE " in the state folder");
    if (fingerprint_take(source, &print) < 0)
        return -1;

    AUTO_FREE char *whose = xformat("%u:%u:%s", request->uid, request->gid, request->source);
    AUTO_FREE char *prefix = xformat("%.*s-", SOURCE_DIGITS, hash_bytes(whose, strlen(whose)).hex);
    AUTO_FREE char *name = xformat("%s%s", prefix, print.hash.hex);
    image->root = xformat("%s/" STORE "/%s/" WORK "/" UNPACKED_ROOT, request->state->path, name);
    if ((image->hold = hold_entry(store, name)) < 0)
        return -1;
    if (utimensat(image->hold, FACTS, NULL, 0) == 0)
        return json_read_at(image->hold, FACTS, IMAGE_FORMAT, &image->facts);
    /* What this path held before can never be wanted again. */
    if (collect_store(store, prefix, &(struct image_gc){0}) < 0)
        return -1;
    if (fill_entry(request, source, &print, image) == 0)
        return 0;
    fd_close(&image->hold);
    collect_entry(store, name, &(struct image_gc){0});
    return -1;
}

int image_open(const struct image_request *request, struct image **image)
{
    SCOPED(image_free) struct image *made = xalloc(sizeof *made);
    AUTO_FD int source =
        open_resolved(AT_FDCWD, request->source, O_RDONLY | O_NONBLOCK, 0, RESOLVE_NO_SYMLINKS);

    *made = (struct image){.hold = -1, .owner_pid = getpid()};
    if (source < 0)
        return fail("%s", strerror(errno));
    if (open_entry(request, source, made) < 0)
        return -1;
    json_to_strv(json_object_get(made->facts, "env"), &made->env);
    *image = take(&made);
    return 0;
}

void image_free(struct image **image)
{
    AUTO_FREE struct image *old = take(image);

    if (!old)
        return;
    if (old->owner_pid ==
        getpid()) /* a tool runner has closed its copy, and used the number again */
        fd_close(&old->hold);
    json_decref(old->facts);
    strv_free(&old->env);
    free(old->root);
}

const char *image_variable(const struct image *image, const char *name)
{
    const char *value = NULL;

    STRV_FOREACH (setting, &image->env)
        if (text_after(setting, name) && setting[strlen(name)] == '=')
            value = setting + strlen(name) + 1;
    return value;
}

int image_open_root(const struct image *image)
{
    return open_resolved(AT_FDCWD, image->root, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
}

static int open_in(const struct image *image, const char *path)
{
    AUTO_FD int root = image_open_root(image);

    return root < 0 ? -1 : open_in_root(root, path, O_PATH);
}

char *image_find_file(const struct image *image, const char *path)
{
    AUTO_FD int fd = open_in(image, path);
    char real[PATH_MAX] = "";
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        readlink(fd_path(fd).text, real, sizeof real - 1) < 0 || !path_within(real, image->root))
        return NULL;
    return path_join("/", path_within(real, image->root));
}

void image_list(const struct image *image, const char *folder, struct strv *names)
{
    AUTO_FD int fd = open_in(image, folder);

    list_dir(fd, "", names);
}
