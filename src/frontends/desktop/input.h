/* What an agent does to a screen, and whether the policy marks it. All of it is pure. */
#pragma once

#include "frontends/desktop/picture.h"
#include "lib/base/json.h"
#include "policy/desktop.h"
#include "policy/key_combo.h"

enum verb { VERB_SCREENSHOT, VERB_CLICK, VERB_DRAG, VERB_SCROLL, VERB_TYPE, VERB_KEY, VERBS };

enum { TYPED_BYTES_MAX = 16384, FIRST_WHEEL_BUTTON = 4 };

/* NULL-ended. In the order of X's buttons, from 1 and from FIRST_WHEEL_BUTTON. */
extern const char *const button_names[], *const direction_names[];

struct gesture {
    enum verb verb;
    struct point points[2];
    size_t point_count;
    unsigned button, count;
    struct key_combo key_combo;
    const char *text; /* not owned, and not NUL-ended */
    size_t length;
};

const char *verb_name(enum verb verb);

/* From arguments that fit the verb's tool (frontends/desktop/tools.h). It keeps a pointer into
 * them. */
int gesture_parse(enum verb verb, const json_t *arguments, struct gesture *gesture);

/* Takes the next character off a text that has one. CR LF is one newline. False for a control. */
bool gesture_next_key(struct gesture *typing, struct key_combo *key_combo);

/*
 * Takes the first part off a text: a key that the policy marks, or all that comes before one. So no
 * text that is typed holds a marked key.
 */
struct gesture gesture_next_part(struct gesture *typing, const struct desktop *policy);

/* The key as the policy has it, if it marks this one; or NULL. */
const char *gesture_marked_key(const struct gesture *gesture, const struct desktop *policy);
bool gesture_touches(const struct gesture *gesture, const struct region *region);
struct area region_area(const struct region *region);

/* What a person is asked to allow, or NULL if it needs nobody; and all of it. New strings. */
char *gesture_question(const struct gesture *gesture, const struct desktop *policy);
char *gesture_text(const struct gesture *gesture);

json_t *gesture_fields(const struct gesture *gesture); /* for the record */
