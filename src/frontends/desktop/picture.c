#include "frontends/desktop/picture.h"

#include "lib/base/alloc.h"

#include <string.h>
#include <sys/param.h>

enum { DEPTH = 3, NEAR = 12, LINE = 2, WHITE = 0xffffff, CROSSHAIR_GAP = 6, CROSSHAIR_ARM = 14 };

size_t picture_size(const struct picture *picture)
{
    return (size_t)picture->width * (size_t)picture->height * DEPTH;
}

void picture_copy(struct picture *to, const struct picture *from)
{
    picture_free(to);
    *to = *from;
    if (from->pixels)
        to->pixels = memcpy(xalloc(picture_size(from)), from->pixels, picture_size(from));
}

void picture_paste(struct picture *to, const struct picture *from, struct area area)
{
    int width = MIN(area.width, to->width - area.x);

    if (to->width != from->width || to->height != from->height || width <= 0)
        return;
    for (int y = area.y; y < MIN(area.y + area.height, to->height); y++) {
        size_t at = 3 * ((size_t)y * (size_t)to->width + (size_t)area.x);

        memcpy(to->pixels + at, from->pixels + at, 3 * (size_t)width);
    }
}

void picture_free(struct picture *picture)
{
    free(picture->pixels);
    *picture = (struct picture){0};
}

static bool is_same_size(const struct picture *one, const struct picture *other)
{
    return one->width == other->width && one->height == other->height;
}

bool picture_equals(const struct picture *one, const struct picture *other)
{
    return is_same_size(one, other) &&
           (!one->pixels || memcmp(one->pixels, other->pixels, picture_size(one)) == 0);
}

static uint8_t *pixel_at(const struct picture *picture, int x, int y)
{
    return picture->pixels + ((size_t)y * (size_t)picture->width + (size_t)x) * DEPTH;
}

/* Areas */

struct area area_grown(struct area area, int margin)
{
    return (struct area){area.x - margin, area.y - margin, area.width + 2 * margin,
                         area.height + 2 * margin};
}

static struct area joined(struct area one, struct area other)
{
    int x = MIN(one.x, other.x), y = MIN(one.y, other.y);

    return (struct area){x, y, MAX(one.x + one.width, other.x + other.width) - x,
                         MAX(one.y + one.height, other.y + other.height) - y};
}

bool area_holds(struct area outer, struct area inner)
{
    struct area both = joined(outer, inner);

    return both.width == outer.width && both.height == outer.height;
}

bool areas_meet(struct area one, struct area other)
{
    struct area both = joined(one, other);

    return both.width < one.width + other.width && both.height < one.height + other.height;
}

static void add_area(struct areas *areas, struct area area)
{
    size_t near = 0;

    while (near < areas->count && !areas_meet(area_grown(areas->items[near], NEAR), area))
        near++;
    if (near == areas->count && near < AREAS_MAX) {
        areas->items[areas->count++] = area;
        return;
    }
    near = MIN(near, AREAS_MAX - 1);
    area = joined(area, areas->items[near]);
    memmove(areas->items + near, areas->items + near + 1, (--areas->count - near) * sizeof area);
    add_area(areas, area); /* having grown, it may meet others */
}

static void add_row(struct areas *areas, const struct picture *before, const struct picture *after,
                    int y)
{
    int first = -1, last = -1;

    for (int x = 0; x < after->width; x++) {
        if (memcmp(pixel_at(before, x, y), pixel_at(after, x, y), DEPTH) != 0) {
            first = first < 0 ? x : first;
            last = x;
        }
        if (first >= 0 && (x - last == NEAR || x == after->width - 1)) {
            add_area(areas, (struct area){first, y, last - first + 1, 1});
            first = -1;
        }
    }
}

struct areas picture_changes(const struct picture *before, const struct picture *after)
{
    struct areas areas = {0};

    if (!is_same_size(before, after))
        return (struct areas){{{0, 0, after->width, after->height}}, 1};
    for (int y = 0; y < after->height; y++)
        add_row(&areas, before, after, y);
    return areas;
}

/* Drawing */

static void fill(struct picture *picture, struct area area, uint32_t colour)
{
    const uint8_t bytes[DEPTH] = {(uint8_t)(colour >> 16), (uint8_t)(colour >> 8), (uint8_t)colour};

    for (int y = MAX(area.y, 0); y < MIN(area.y + area.height, picture->height); y++)
        for (int x = MAX(area.x, 0); x < MIN(area.x + area.width, picture->width); x++)
            memcpy(pixel_at(picture, x, y), bytes, DEPTH);
}

/* Just inside `area`, or inside the picture's edge where it goes past that. */
static void frame(struct picture *picture, struct area area, int line, uint32_t colour)
{
    int x = MAX(area.x, 0), width = MIN(area.x + area.width, picture->width) - x;
    int y = MAX(area.y, 0), height = MIN(area.y + area.height, picture->height) - y;

    fill(picture, (struct area){x, y, width, line}, colour);
    fill(picture, (struct area){x, y + height - line, width, line}, colour);
    fill(picture, (struct area){x, y, line, height}, colour);
    fill(picture, (struct area){x + width - line, y, line, height}, colour);
}

/* With a white rim, so that it shows on its own colour too. */
void picture_outline(struct picture *picture, struct area area, enum rgb colour)
{
    frame(picture, area_grown(area, 2 * LINE + 1), 1, WHITE);
    frame(picture, area_grown(area, 2 * LINE), LINE, colour);
}

void picture_crosshair(struct picture *picture, struct point point, struct area around)
{
    struct area clear = area_grown(around, CROSSHAIR_GAP);
    const struct area arms[] = {{clear.x - CROSSHAIR_ARM, point.y - 1, CROSSHAIR_ARM, 3},
                                {clear.x + clear.width, point.y - 1, CROSSHAIR_ARM, 3},
                                {point.x - 1, clear.y - CROSSHAIR_ARM, 3, CROSSHAIR_ARM},
                                {point.x - 1, clear.y + clear.height, 3, CROSSHAIR_ARM}};

    for (size_t i = 0; i < COUNT(arms); i++) {
        fill(picture, area_grown(arms[i], 1), WHITE);
        fill(picture, arms[i], COLOUR_TARGET);
    }
}
