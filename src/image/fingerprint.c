#include "image/fingerprint.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/walk.h"
#include "lib/proto/image.h"

#include <string.h>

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

int fingerprint_take(int source, struct fingerprint *print)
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

void fingerprint_wait_for_tick(const struct fingerprint *print)
{
    /* The kernel's tick, or that of a file system which keeps only seconds. */
    int64_t grain = print->newest.tv_nsec ? 20LL * NS_PER_MS : 2LL * NS_PER_S;
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);

    int64_t left = timespec_ns(print->newest) + grain - timespec_ns(now);
    if (left > 0 && left <= grain)
        nanosleep(&(struct timespec){left / NS_PER_S, left % NS_PER_S}, NULL);
}
