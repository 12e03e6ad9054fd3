/* What an agent does to a screen, and whether the policy marks it. All of it is pure. */
#pragma once

#include "frontends/desktop/picture.h"
#include "lib/base/json.h"
#include "policy/desktop.h"
#include "policy/key_combo.h"

enum verb {
    VERB_SCREENSHOT,
    VERB_CLICK,
    VERB_DRAG,
    VERB_SCROLL,
    VERB_TYPE,
    VERB_KEY,
    VERB_HOVER,
    VERB_WAIT,
    VERBS
};

enum { TYPED_BYTES_MAX = 16384, FIRST_WHEEL_BUTTON = 4 };

/* NULL-ended. In the order of X's buttons, from 1 and from FIRST_WHEEL_BUTTON. */
extern const char *const button_names[], *const direction_names[];

struct screen_input {
    enum verb verb;
    struct point points[2];
    size_t point_count;
    unsigned button, count;
    unsigned held; /* the modifiers that are down during an action of the mouse */
    struct key_combo key_combo;
    const char *text; /* not owned, and not NUL-ended */
    size_t length;
};

const char *verb_name(enum verb verb);

/*
 * From arguments that fit the verb's tool (frontends/desktop/tools.h). It keeps a pointer into
 * them.
 */
int input_parse(enum verb verb, const json_t *arguments, struct screen_input *input);

/* Takes the next character off a text that has one. CR LF is one newline. False for a control. */
bool input_next_key(struct screen_input *typing, struct key_combo *key_combo);

/*
 * Takes the first part off a text: a key that the policy marks, or all that comes before one. So no
 * text that is typed holds a marked key.
 */
struct screen_input input_next_part(struct screen_input *typing, const struct desktop *policy);

/* The key as the policy has it, if it marks one that is pressed or held; or NULL. */
const char *input_marked_key(const struct screen_input *input, const struct desktop *policy);
bool input_touches(const struct screen_input *input, const struct region *region);
struct area region_area(const struct region *region);

/*
 * What a person is asked to allow, or NULL if it needs nobody; and the whole action. New strings.
 */
char *input_question(const struct screen_input *input, const struct desktop *policy);
char *input_text(const struct screen_input *input);

json_t *input_fields(const struct screen_input *input); /* for the record */
