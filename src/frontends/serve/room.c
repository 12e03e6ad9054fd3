#include "frontends/serve/room.h"

#include "box/limits/capacity.h"

#include <sys/param.h>

const char *resource_name(enum room_resource resource)
{
    static const char *const names[] = {"memory", "disk space",
                                        "processes", [RESOURCE_COUNT] = "room"};

    return names[resource];
}

/* An eighth of the disk is for records, images and snapshots. */
struct amounts room_for_boxes(struct amounts total)
{
    struct capacity share = capacity_for_boxes(
        (struct capacity){total.of[RESOURCE_MEMORY] << 20, total.of[RESOURCE_PROCESSES]});

    return (struct amounts){{howmany(share.memory_bytes, 1 << 20),
                             total.of[RESOURCE_DISK] - total.of[RESOURCE_DISK] / 8,
                             share.processes}};
}

struct amounts room_limits(struct amounts room, struct amounts own, struct amounts defaults)
{
    for (enum room_resource i = 0; i < RESOURCE_COUNT; i++)
        if (room.of[i] && !own.of[i])
            own.of[i] = defaults.of[i];
    return own;
}

enum room_resource room_lacks(struct amounts room, struct amounts reserved, struct amounts wanted)
{
    for (enum room_resource i = 0; i < RESOURCE_COUNT; i++)
        if (room.of[i] && wanted.of[i] > room.of[i] - MIN(reserved.of[i], room.of[i]))
            return i;
    return RESOURCE_COUNT;
}

double room_load(struct amounts room, struct amounts reserved)
{
    double load = 0;

    for (enum room_resource i = 0; i < RESOURCE_COUNT; i++)
        if (room.of[i])
            load = MAX(load, (double)reserved.of[i] / (double)room.of[i]);
    return MIN(load, 1);
}

struct amounts amounts_add(struct amounts sum, struct amounts more, uint64_t times)
{
    for (enum room_resource i = 0; i < RESOURCE_COUNT; i++)
        sum.of[i] += more.of[i] * times;
    return sum;
}

json_t *amounts_to_json(struct amounts amounts)
{
    json_t *list = json_array();

    for (enum room_resource i = 0; i < RESOURCE_COUNT; i++)
        json_array_append_new(list, json_integer((json_int_t)amounts.of[i]));
    return list;
}

struct amounts amounts_from_json(const json_t *list)
{
    struct amounts amounts;

    for (enum room_resource i = 0; i < RESOURCE_COUNT; i++)
        amounts.of[i] = (uint64_t)json_integer_value(json_array_get(list, i));
    return amounts;
}
