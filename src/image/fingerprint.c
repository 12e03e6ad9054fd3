#include "image/fingerprint.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/proto/image.h"

#include <string.h>
#include <time.h>

void fingerprint_begin(struct fingerprint *print)
{
    *print = (struct fingerprint){0};
    sha256_init(&print->context);
}

int fingerprint_add(struct fingerprint *print, const char *name, const struct stat *status)
{
    const uint64_t fields[] = {status->st_dev,
                               status->st_ino,
                               status->st_mode,
                               (uint64_t)status->st_size,
                               (uint64_t)timespec_ns(status->st_mtim),
                               (uint64_t)timespec_ns(status->st_ctim)};

    sha256_update(&print->context, strlen(name) + 1, (const uint8_t *)name);
    sha256_update(&print->context, sizeof fields, (const uint8_t *)fields);
    if (timespec_ns(status->st_ctim) > timespec_ns(print->newest))
        print->newest = status->st_ctim;
    return ++print->entries > IMAGE_ENTRIES_MAX
               ? fail("it has more than %d files", IMAGE_ENTRIES_MAX)
               : 0;
}

void fingerprint_end(struct fingerprint *print)
{
    print->hash = hash_finish(&print->context);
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
