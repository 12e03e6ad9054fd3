/* A screen's pixels: comparing them, and drawing on them for a person. All of it is pure. */
#pragma once

#include "lib/base/scope.h"

#include <stdbool.h>
#include <stdint.h>

/* All zeroes is empty. */
struct picture {
    int width, height;
    uint8_t *pixels; /* RGB, row by row from the top */
};

struct point {
    int x, y;
};

struct area {
    int x, y, width, height;
};

enum { AREAS_MAX = 16 };

struct areas {
    struct area items[AREAS_MAX];
    size_t count;
};

enum rgb { COLOUR_TARGET = 0xff0000, COLOUR_CHANGE = 0x0070ff };

#define AUTO_PICTURE SCOPED(picture_free)

size_t picture_size(const struct picture *picture);
void picture_copy(struct picture *to, const struct picture *from); /* in place of what it held */
void picture_paste(struct picture *to, const struct picture *from,
                   struct area area); /* if alike in size */
void picture_free(struct picture *picture);
bool picture_equals(const struct picture *one, const struct picture *other);

/* Areas that hold every pixel that differs. Those near each other, or too many, are merged. */
struct areas picture_changes(const struct picture *before, const struct picture *after);

/* These draw around what they point at, and leave that in view. They stay within the picture. */
void picture_outline(struct picture *picture, struct area area, enum rgb colour);
void picture_crosshair(struct picture *picture, struct point point, struct area around);

struct area area_grown(struct area area, int margin);
bool area_holds(struct area outer, struct area inner);
bool areas_meet(struct area one, struct area other);
