/* Whether one more box fits on a server. Pure. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* The first two are counted in MiB. */
enum room_resource { RESOURCE_MEMORY, RESOURCE_DISK, RESOURCE_PROCESSES, RESOURCE_COUNT };

struct amounts {
    uint64_t of[RESOURCE_COUNT];
};

/* In a room, an amount of 0 means that there is no bound. */

/* The room for boxes on a server that has `total`, of which it keeps a part for itself. */
struct amounts room_for_boxes(struct amounts total);

/* A box's limits, with `defaults` in place of those that it lacks and that the room bounds. */
struct amounts room_limits(struct amounts room, struct amounts own, struct amounts defaults);

/* The first resource of which `wanted` is more than is left, or RESOURCE_COUNT if it all fits. */
enum room_resource room_lacks(struct amounts room, struct amounts reserved, struct amounts wanted);

/* The reserved share of the fullest resource, from 0 to 1. */
double room_load(struct amounts room, struct amounts reserved);

struct amounts amounts_add(struct amounts sum, struct amounts more, uint64_t times);

json_t *amounts_to_json(struct amounts amounts);
struct amounts amounts_from_json(const json_t *list);

const char *resource_name(enum room_resource resource);
