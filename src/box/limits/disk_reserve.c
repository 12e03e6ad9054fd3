#include "box/limits/disk_reserve.h"

#include "lib/base/clock.h"

#include <sys/param.h>

enum {
    SLACK_SHARE = 16,     /* under the minimum, a box may still write a sixteenth of it */
    NEAR_BYTES = 1 << 30, /* more than a fast disk writes between two slow checks */
};

void disk_reserve_begin(struct disk_reserve_watch *watch)
{
    watch->last_room_ns = clock_file_ns();
    watch->disk = space_measure(watch->fd);
    watch->last_free = watch->disk.free;
}

/* Whether `amount` is more than the slack, in something of which the disk is short. */
static bool is_too_much(const struct disk *disk, struct space amount)
{
    return (disk->free.bytes < disk->floor.bytes &&
            amount.bytes > disk->floor.bytes / SLACK_SHARE) ||
           (disk->free.inodes < disk->floor.inodes &&
            amount.inodes > disk->floor.inodes / SLACK_SHARE);
}

static struct space excess(struct space of, struct space over)
{
    return (struct space){of.bytes - MIN(of.bytes, over.bytes),
                          of.inodes - MIN(of.inodes, over.inodes)};
}

bool disk_reserve_is_low(struct disk_reserve_watch *watch)
{
    int64_t now = clock_file_ns();
    struct disk disk = space_measure(watch->fd);

    watch->is_near_minimum =
        disk.free.bytes < watch->disk.free.bytes && disk.free.bytes < disk.floor.bytes + NEAR_BYTES;
    watch->disk = disk;
    if (disk.free.bytes >= disk.floor.bytes && disk.free.inodes >= disk.floor.inodes) {
        watch->last_free = disk.free;
        watch->last_room_ns = now;
        watch->has_base = false;
        return false;
    }
    watch->last_free.bytes = MAX(watch->last_free.bytes, disk.free.bytes);
    watch->last_free.inodes = MAX(watch->last_free.inodes, disk.free.inodes);
    return is_too_much(&disk, excess(watch->last_free, disk.free));
}

/*
 * The times of files show growth that was over before the first walk. They miss one long write,
 * which dates its file as it begins; the next walk sees that.
 */
bool disk_reserve_is_taken_by_box(struct disk_reserve_watch *watch,
                                  const struct usage_sources *sources)
{
    struct disk_usage used = usage_of_state_disk(sources, watch->fd, watch->last_room_ns);

    if (!watch->has_base)
        watch->base = used.all;
    watch->has_base = true;
    watch->last_free = watch->disk.free;
    return is_too_much(&watch->disk, used.recent) ||
           is_too_much(&watch->disk, excess(used.all, watch->base));
}
