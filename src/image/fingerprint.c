#include "image/fingerprint.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/proto/image.h"

#include <string.h>

struct fingerprint_walk {
    struct sha256_ctx context;
    struct timespec newest;
    size_t entries;
};

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

static void note(struct fingerprint_walk *walk, const char *name, const struct stat *status)
{
    const uint64_t fields[] = {status->st_dev,
                               status->st_ino,
                               status->st_mode,
                               (uint64_t)status->st_size,
                               (uint64_t)nanoseconds(status->st_mtim),
                               (uint64_t)nanoseconds(status->st_ctim)};

    sha256_update(&walk->context, strlen(name) + 1, (const uint8_t *)name);
    sha256_update(&walk->context, sizeof fields, (const uint8_t *)fields);
    if (nanoseconds(status->st_ctim) > nanoseconds(walk->newest))
        walk->newest = status->st_ctim;
}

/* What cannot be read is passed over: the unpacker will say so. */
static int descend(struct fingerprint_walk *walk, int dir, const char *name, int depth)
{
    AUTO_FD int folder = open_on_mount(dir, name, O_PATH | O_DIRECTORY);
    AUTO_STRV struct strv names = {0};
    struct stat status;

    list_dir(folder, "", &names);
    if ((walk->entries += names.count) > IMAGE_ENTRIES_MAX || depth > IMAGE_DEPTH_MAX)
        return fail("it has more than %d files, or is more than %d folders deep", IMAGE_ENTRIES_MAX,
                    IMAGE_DEPTH_MAX);
    STRV_FOREACH (child, &names) {
        if (fstatat(folder, child, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        note(walk, child, &status);
        if (S_ISDIR(status.st_mode) && descend(walk, folder, child, depth + 1) < 0)
            return -1;
    }
    return 0;
}

int fingerprint_take(int source, struct fingerprint *print)
{
    struct fingerprint_walk walk = {0};
    struct stat status;

    if (fstat(source, &status) < 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return fail("it is neither a file nor a folder; save it to a file first");
    sha256_init(&walk.context);
    note(&walk, "", &status);
    if (S_ISDIR(status.st_mode) && descend(&walk, source, ".", 0) < 0)
        return -1;
    *print = (struct fingerprint){hash_finish(&walk.context), walk.newest};
    return 0;
}

void fingerprint_settle(const struct fingerprint *print)
{
    /* The kernel's tick, or that of a file system which keeps only seconds. */
    int64_t grain = print->newest.tv_nsec ? 20LL * NS_PER_MS : 2LL * NS_PER_S;
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);

    int64_t left = nanoseconds(print->newest) + grain - nanoseconds(now);
    if (left > 0 && left <= grain)
        nanosleep(&(struct timespec){left / NS_PER_S, left % NS_PER_S}, NULL);
}
