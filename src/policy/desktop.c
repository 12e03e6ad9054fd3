/* The types of the keys beneath `desktop`. */
#include "policy/desktop.h"

#include "lib/base/alloc.h"
#include "policy/document.h"
#include "policy/key_combo.h"
#include "policy/types.h"

#include <inttypes.h>

enum { USUAL_WIDTH = 1024, USUAL_HEIGHT = 768 };

uint64_t desktop_width(const struct desktop *desktop)
{
    return desktop->width ?: USUAL_WIDTH;
}

uint64_t desktop_height(const struct desktop *desktop)
{
    return desktop->height ?: USUAL_HEIGHT;
}

int desktop_check_regions(const struct desktop *desktop)
{
    const struct regions *regions = &desktop->regions;
    uint64_t width = desktop_width(desktop), height = desktop_height(desktop);

    for (size_t i = 0; i < regions->count; i++)
        if (regions->items[i].x >= width || regions->items[i].y >= height)
            return fail("the region '%s' is off the screen, which is %" PRIu64 " by %" PRIu64,
                        regions->items[i].name, width, height);
    return 0;
}

void desktop_free(struct desktop *desktop)
{
    for (size_t i = 0; i < desktop->regions.count; i++)
        free(desktop->regions.items[i].name);
    free(desktop->regions.items);
    for (size_t i = 0; i < desktop->ignored.count; i++)
        free(desktop->ignored.items[i].name);
    free(desktop->ignored.items);
    strv_free(&desktop->keys);
    *desktop = (struct desktop){0};
}

static int set_key(const struct setting *setting)
{
    return key_combo_parse(setting->text, &(struct key_combo){0}) < 0
               ? -1
               : add_item(setting, setting->text);
}

static void *open_region(const struct setting *setting)
{
    struct regions *regions = field_of(setting);

    regions->items = xgrow(regions->items, regions->count, sizeof *regions->items);
    regions->items[regions->count] = (struct region){0};
    return &regions->items[regions->count++];
}

static int refuse_region(const struct setting *setting UNUSED)
{
    return fail("write a region like {name: Post, x: 10, y: 20, width: 80, height: 30}");
}

static int close_region(const struct setting *setting)
{
    const struct regions *regions = field_of(setting);
    const struct region *last = &regions->items[regions->count - 1];

    if (regions->count > LIST_MAX)
        return fail("there are more than %d regions; merge some", LIST_MAX);
    return last->name && last->width && last->height ? 0 : refuse_region(setting);
}

static json_t *describe_regions(const struct key *key, const void *field)
{
    const struct regions *regions = field;
    json_t *list = regions->count ? json_array() : NULL;

    for (size_t i = 0; i < regions->count; i++)
        json_array_append_new(list, describe_section(&regions->items[i], key->path));
    return list;
}

// clang-format off
const struct type key_combos_type = {SHAPE_LIST, set_key, describe_nonempty_list,
    SCHEMA({"type": ["array", "null"], "items": {"type": "string"}}), .release = release_list};
const struct type regions_type = {SHAPE_LIST, refuse_region, describe_regions,
    SCHEMA({"type": ["array", "null"],
            "items": {"type": "object", "required": ["name", "width", "height"],
                      "additionalProperties": false, "properties": {}}}),
    open_region, close_region};
// clang-format on
