#include "box/limits/disk_reserve.h"

#include "lib/base/clock.h"

#include <sys/param.h>

enum {
    SLACK_SHARE = 16,     /* under the floor, a box may still write a sixteenth of it */
    NEAR_BYTES = 1 << 30, /* more than a fast disk takes between two slow looks */
};

void floor_begin(struct floor_watch *watch)
{
    watch->roomy_ns = clock_file_ns();
    watch->disk = space_measure(watch->fd);
    watch->mark = watch->disk.free;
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

bool floor_look(struct floor_watch *watch)
{
    int64_t now = clock_file_ns();
    struct disk disk = space_measure(watch->fd);

    watch->is_closing_in =
        disk.free.bytes < watch->disk.free.bytes && disk.free.bytes < disk.floor.bytes + NEAR_BYTES;
    watch->disk = disk;
    if (disk.free.bytes >= disk.floor.bytes && disk.free.inodes >= disk.floor.inodes) {
        watch->mark = disk.free;
        watch->roomy_ns = now;
        watch->has_base = false;
        return false;
    }
    watch->mark.bytes = MAX(watch->mark.bytes, disk.free.bytes);
    watch->mark.inodes = MAX(watch->mark.inodes, disk.free.inodes);
    return is_too_much(&disk, excess(watch->mark, disk.free));
}

/*
 * The times of files show growth that was over before the first walk. They miss one long write,
 * which dates its file as it begins; the next walk sees that.
 */
bool floor_blames(struct floor_watch *watch, const struct gauges *gauges)
{
    struct holdings held = usage_of_state_disk(gauges, watch->fd, watch->roomy_ns);

    if (!watch->has_base)
        watch->base = held.all;
    watch->has_base = true;
    watch->mark = watch->disk.free;
    return is_too_much(&watch->disk, held.recent) ||
           is_too_much(&watch->disk, excess(held.all, watch->base));
}
