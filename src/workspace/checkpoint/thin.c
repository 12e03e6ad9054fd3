#include "workspace/checkpoint/thin.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "workspace/checkpoint/derived.h"
#include "workspace/checkpoint/summary.h"

static json_t *entry_at(const struct history *history, size_t position)
{
    return json_array_get(history_entries(history), position);
}

static double time_of(const json_t *entry)
{
    return json_number_value(json_object_get(entry, "time_ns"));
}

/* The last checkpoint stays too, since a dropped one is folded into the next. */
static bool may_drop(const struct history *history, size_t position)
{
    const json_t *entry = entry_at(history, position);

    return checkpoint_number(entry_at(history, position + 1)) && !json_object_get(entry, "name") &&
           !derived_is_in_use(history, checkpoint_number(entry));
}

/* The gap that dropping it would leave, relative to its age. So the gaps grow with age. */
static double worth_of(const struct history *history, size_t position, double now)
{
    const json_t *entry = entry_at(history, position);

    if (summary_is_empty(json_object_get(entry, "summary")))
        return 0;
    return (time_of(entry_at(history, position + 1)) -
            (position ? time_of(entry_at(history, position - 1)) : 0)) /
           (now - time_of(entry) + 1);
}

int thin_by_count(struct history *history)
{
    for (int dropped = 0;; dropped++) {
        size_t count = json_array_size(history_entries(history)), unnamed = 0, least = count;
        double now = (double)file_time_now();

        for (size_t i = 0; i < count; i++)
            unnamed += !json_object_get(entry_at(history, i), "name");
        if (unnamed <= CHECKPOINTS_UNNAMED_MAX)
            return dropped;
        for (size_t i = 0; i + CHECKPOINTS_RECENT < count; i++)
            if ((least == count || worth_of(history, i, now) < worth_of(history, least, now)) &&
                may_drop(history, i))
                least = i;
        if (least == count)
            return dropped;
        if (history_drop(history, least) < 0)
            return -1;
    }
}

/* Adds each content that the changes name to `sizes`, by its hash. */
static void list_content(const struct changes *changes, json_t *sizes)
{
    CHANGES_FOREACH (item, changes) {
        json_object_set_new(sizes, item->before.hash.hex,
                            json_integer((json_int_t)item->before.size));
        json_object_set_new(sizes, item->after.hash.hex,
                            json_integer((json_int_t)item->after.size));
    }
}

static json_int_t bytes_beyond(json_t *sizes, const json_t *current)
{
    json_int_t bytes = 0;
    const char *hash;
    json_t *size;

    json_object_foreach (sizes, hash, size)
        bytes += json_object_get(current, hash) ? 0 : json_integer_value(size);
    return bytes;
}

/* Drops the oldest quarter of those that may go. Returns how many, or -1. */
static int drop_oldest(struct history *history)
{
    size_t wanted = json_array_size(history_entries(history)) / 4 + 1, dropped = 0;

    for (size_t i = 0; dropped < wanted && i < json_array_size(history_entries(history));)
        if (!may_drop(history, i))
            i++;
        else if (history_drop(history, i) < 0)
            return -1;
        else
            dropped++;
    return (int)dropped;
}

int thin_by_size(struct history *history, const struct changes *const scans[2])
{
    json_auto_t *current = json_object(), *needed = json_object();
    AUTO_STRV struct strv stored = {0};

    list_content(scans[0], current);
    list_content(scans[1], current);
    for (size_t kind = 0; kind < SNAPSHOTS; kind++)
        list_content(&history->now.of[kind], current);
    for (int dropped = 1; dropped;) {
        AUTO_CHANGES struct changes all = {0};

        if (history_list_changes(history, &all) < 0)
            return -1;
        json_object_clear(needed);
        list_content(&all, needed);
        dropped = bytes_beyond(needed, current) > CHECKPOINTS_BYTES_MAX ? drop_oldest(history) : 0;
        if (dropped < 0)
            return -1;
    }
    if (list_dir(history->content.fd, "", &stored) < 0)
        return fail_errno("cannot list %s", history->content.path);
    STRV_FOREACH (hash, &stored)
        if (!json_object_get(needed, hash) && !json_object_get(current, hash))
            unlinkat(history->content.fd, hash, 0);
    return 0;
}
