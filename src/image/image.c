#include "image/image.h"

#include "image/unpacker.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/base/walk.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"
#include "lib/proto/image.h"
#include "workspace/gc.h"

#include <limits.h>
#include <sys/file.h>
#include <time.h>

/* Fingerprints: a hash of the stat of an image's files shows a change without reading them. */

struct fingerprint {
    struct hash hash;
    struct timespec newest; /* of the times of change, which no user can set */
};

struct fingerprint_walk {
    struct sha256_ctx context;
    struct timespec newest;
    size_t entries;
};

static void note(struct fingerprint_walk *walk, const char *name, const struct stat *status)
{
    const uint64_t fields[] = {status->st_dev,
                               status->st_ino,
                               status->st_mode,
                               (uint64_t)status->st_size,
                               (uint64_t)timespec_ns(status->st_mtim),
                               (uint64_t)timespec_ns(status->st_ctim)};

    sha256_update(&walk->context, strlen(name) + 1, (const uint8_t *)name);
    sha256_update(&walk->context, sizeof fields, (const uint8_t *)fields);
    if (timespec_ns(status->st_ctim) > timespec_ns(walk->newest))
        walk->newest = status->st_ctim;
}

static int add_entry(void *context, const struct walk_entry *entry)
{
    struct fingerprint_walk *walk = context;

    if (!entry->depth)
        return 0;
    note(walk, entry->name, &entry->status);
    if (++walk->entries > IMAGE_ENTRIES_MAX ||
        (S_ISDIR(entry->status.st_mode) && entry->depth > IMAGE_DEPTH_MAX))
        return fail("it has more than %d files, or is more than %d folders deep", IMAGE_ENTRIES_MAX,
                    IMAGE_DEPTH_MAX);
    return 0;
}

/* Covers a file, or a folder and all beneath it on the same mount. */
static int fingerprint_take(int source, struct fingerprint *print)
{
    struct fingerprint_walk walk = {0};
    struct stat status;

    if (fstat(source, &status) < 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return fail("it is neither a file nor a folder; save it to a file first");
    sha256_init(&walk.context);
    note(&walk, "", &status);
    /* What cannot be read is skipped here, and the unpacker will report it. */
    if (S_ISDIR(status.st_mode) &&
        walk_at(&(struct walk){add_entry, &walk, IMAGE_DEPTH_MAX + 1, .stays_on_mount = true},
                source, ".", "") < 0)
        return -1;
    *print = (struct fingerprint){hash_finish(&walk.context), walk.newest};
    return 0;
}

/* Waits until a further change would get a later time than any that was seen. */
static void fingerprint_wait_for_tick(const struct fingerprint *print)
{
    /* The kernel's tick, or that of a file system which keeps only seconds. */
    int64_t grain = print->newest.tv_nsec ? 20LL * NS_PER_MS : 2LL * NS_PER_S;
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);

    int64_t left = timespec_ns(print->newest) + grain - timespec_ns(now);
    if (left > 0 && left <= grain)
        nanosleep(&(struct timespec){left / NS_PER_S, left % NS_PER_S}, NULL);
}

/* Running the unpacker */

enum { ANSWER_MAX = 1 << 20, DIGEST_DIGITS = 64 };

struct unpacker_job {
    int source, target;
    int lock; /* it holds this too, so that no second one starts while it is dying */
    uid_t uid;
    gid_t gid;
};

static bool is_digest(const char *text)
{
    const char *digits = text_after(text, "sha256:");

    return digits && strlen(digits) == DIGEST_DIGITS &&
           strspn(digits, "0123456789abcdef") == DIGEST_DIGITS;
}

/* The unpacker has parsed an untrusted image, so its answer is untrusted too. */
static int read_answer(const char *text, json_t **facts)
{
    json_auto_t *answer = json_loads(text, 0, NULL);
    const char *kind = json_word(answer, "kind"), *manifest = json_word(answer, "manifest");
    AUTO_STRV struct strv given = {0}, env = {0};

    if (!is_digest(json_word(answer, "digest")) || (*manifest && !is_digest(manifest)) ||
        !(text_is(kind, "folder") || text_is(kind, "tar") || text_is(kind, "layout")))
        return fail("the unpacker sent an invalid reply");
    json_to_strv(json_object_get(answer, "env"), &given);
    STRV_FOREACH (setting, &given)
        if (*setting != '=' && strchr(setting, '='))
            strv_add(&env, setting);
    *facts = json_pack("{ss ss ss* so}", "kind", kind, "digest", json_word(answer, "digest"),
                       "manifest", *manifest ? manifest : NULL, "env", json_bytes_list(env.items));
    return 0;
}

/* `facts` gets `kind`, `digest`, `env` and perhaps `manifest`, all checked for their form. */
static int unpacker_run(const struct unpacker_job *job, json_t **facts)
{
    AUTO_FREE char *program = own_program("motte-unpack"), *text = NULL;
    AUTO_FREE char *uid = xformat("%u", job->uid), *gid = xformat("%u", job->gid);
    struct spawn child = {
        (char *[]){(char[]){"motte-unpack"}, uid, gid, NULL}, (char *[]){NULL}, program,
        .fds = FDS(SPAWN_NULL, SPAWN_CAPTURED, SPAWN_NULL, job->source, job->target, job->lock),
        .group = GROUP_NEW_SESSION};
    int status = program ? spawn_capture(&child, ANSWER_MAX, &text, NULL) : -1;

    if (status <= 0)
        return status < 0 ? -1 : read_answer(text, facts);
    if (*text)
        return fail("%.1024s", text);
    return fail("%s ended with status %d; it needs libarchive, and at most 4 GiB of memory",
                program, status);
}

/* The store */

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
        return fail_errno("cannot lock its entry in the state folder");
    if (faccessat(image->hold, FACTS, F_OK, 0) == 0)
        return json_read_at(image->hold, FACTS, IMAGE_FORMAT, &image->facts);
    say_progress("unpacking %s; later runs will reuse the result", request->source);

    AUTO_FD int work =
        remove_tree(image->hold, WORK) < 0 ? -1 : make_beneath(image->hold, WORK, 0700);
    if (work < 0 || fchownat(work, "", request->uid, request->gid, AT_EMPTY_PATH) < 0)
        return fail_errno("cannot create its entry in the state folder");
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
