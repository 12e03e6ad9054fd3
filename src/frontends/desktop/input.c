#include "frontends/desktop/input.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/proto/screen.h"

#include <sys/param.h>

const char *const button_names[] = {"left", "middle", "right", NULL};
const char *const direction_names[] = {"up", "down", "left", "right", NULL};

const char *verb_name(enum verb verb)
{
    static const char *const names[VERBS] = {"screenshot", "click", "drag",  "scroll",
                                             "type",       "key",   "hover", "wait"};

    return names[verb];
}

/* Reading */

static int number_in(const json_t *arguments, const char *name)
{
    return (int)json_number_value(json_object_get(arguments, name));
}

static unsigned place_of(const char *name, const char *const *names)
{
    for (unsigned i = 0; names[i]; i++)
        if (text_is(names[i], name))
            return i;
    return 0;
}

static int check_text(struct screen_input typing)
{
    if (typing.length > TYPED_BYTES_MAX)
        return fail("the text has more than %d bytes; type it in parts", TYPED_BYTES_MAX);
    for (struct key_combo key_combo; typing.length;)
        if (!input_next_key(&typing, &key_combo))
            return fail(
                "the text contains the control character U+%04X; press such keys with `key`",
                key_combo.keysym);
    return 0;
}

int input_parse(enum verb verb, const json_t *arguments, struct screen_input *input)
{
    *input = (struct screen_input){
        verb,
        {{number_in(arguments, "x"), number_in(arguments, "y")},
         {number_in(arguments, "to_x"), number_in(arguments, "to_y")}},
        verb == VERB_DRAG ? 2 : verb == VERB_CLICK || verb == VERB_SCROLL || verb == VERB_HOVER,
        verb == VERB_SCROLL
            ? FIRST_WHEEL_BUTTON + place_of(json_word(arguments, "direction"), direction_names)
            : 1 + place_of(json_word(arguments, "button"), button_names),
        (unsigned)number_in(arguments, "count") ?: 1,
        .text = json_word(arguments, "text"),
    };
    input->length = strlen(input->text);
    if (*json_word(arguments, "hold"))
        return key_combo_parse_modifiers(json_word(arguments, "hold"), &input->held);
    return verb == VERB_KEY ? key_combo_parse(json_word(arguments, "key"), &input->key_combo)
                            : check_text(*input);
}

bool input_next_key(struct screen_input *typing, struct key_combo *key_combo)
{
    uint32_t character = 0;
    size_t size = text_decode(typing->text, typing->length, &character) ?: 1;

    size += character == '\r' && typing->length > 1 && typing->text[1] == '\n';
    typing->text += size;
    typing->length -= size;
    return key_combo_for_character(character == '\r' ? '\n' : character, key_combo);
}

/* Marks */

const char *input_marked_key(const struct screen_input *input, const struct desktop *policy)
{
    struct key_combo mark,
        pressed = input->held ? (struct key_combo){input->held, NO_KEY} : input->key_combo;

    STRV_FOREACH (key, &policy->keys)
        if ((input->verb == VERB_KEY || input->held) &&
            (key_combo_parse(key, &mark) < 0 || key_combo_covers(mark, pressed)))
            return key;
    return NULL;
}

struct screen_input input_next_part(struct screen_input *typing, const struct desktop *policy)
{
    struct screen_input part = *typing, key = {VERB_KEY, .count = 1};

    for (struct screen_input ahead = *typing; ahead.length; *typing = ahead) {
        input_next_key(&ahead, &key.key_combo);
        if (!input_marked_key(&key, policy))
            continue;
        if (typing->text != part.text)
            break;
        *typing = ahead;
        return key;
    }
    part.length -= typing->length;
    return part;
}

static int on_screen(uint64_t number)
{
    return (int)MIN(number, SCREEN_SIDE_MAX);
}

struct area region_area(const struct region *region)
{
    return (struct area){on_screen(region->x), on_screen(region->y), on_screen(region->width),
                         on_screen(region->height)};
}

bool input_touches(const struct screen_input *input, const struct region *region)
{
    for (const struct point *at = input->points; at < input->points + input->point_count; at++)
        if (area_holds(region_area(region), (struct area){at->x, at->y, 1, 1}))
            return true;
    return false;
}

/* Descriptions */

static const char *button_name(const struct screen_input *input)
{
    return input->verb == VERB_SCROLL ? direction_names[input->button - FIRST_WHEEL_BUTTON]
                                      : button_names[input->button - 1];
}

static char *held_text(const struct screen_input *input)
{
    return input->held ? key_combo_text((struct key_combo){input->held, NO_KEY}) : NULL;
}

/* "double right click", "scroll down", "ctrl+click" */
static char *motion_text(const struct screen_input *input)
{
    AUTO_FREE char *held = held_text(input);
    const char *keys = held ?: "", *plus = held ? "+" : "";

    if (input->verb == VERB_SCROLL)
        return xformat("%s%sscroll %s", keys, plus, button_name(input));

    bool is_left = input->button == 1;
    return xformat("%s%s%s%s%s%s", keys, plus,
                   input->count == 1   ? ""
                   : input->count == 2 ? "double "
                                       : "triple ",
                   is_left ? "" : button_name(input), is_left ? "" : " ", verb_name(input->verb));
}

char *input_question(const struct screen_input *input, const struct desktop *policy)
{
    AUTO_STRV struct strv names = {0};

    for (size_t i = 0; i < policy->regions.count; i++)
        if (input_touches(input, &policy->regions.items[i]))
            strv_add_once(&names, policy->regions.items[i].name);
    if (!names.count && !input_marked_key(input, policy))
        return NULL;
    if (!names.count)
        return input->point_count ? motion_text(input) : input_text(input);

    AUTO_FREE char *motion = motion_text(input), *list = strv_join(&names, "' and '");
    return xformat("%s in '%s'", motion, list);
}

char *input_text(const struct screen_input *input)
{
    const struct point *at = input->points;
    AUTO_FREE char *part = input->verb == VERB_KEY ? key_combo_text(input->key_combo)
                           : input->point_count    ? motion_text(input)
                                                   : xstrndup(input->text, input->length);

    switch (input->verb) {
    case VERB_KEY:
        return xformat("press %s", part);
    case VERB_TYPE:
        return xformat("type \"%s\"", part);
    case VERB_DRAG:
        return xformat("%s from %d,%d to %d,%d", part, at[0].x, at[0].y, at[1].x, at[1].y);
    case VERB_SCROLL:
        return xformat("%s by %u at %d,%d", part, input->count, at->x, at->y);
    default:
        return xformat("%s at %d,%d", part, at->x, at->y);
    }
}

json_t *input_fields(const struct screen_input *input)
{
    static const char *const point_names[] = {"point", "to"};
    AUTO_FREE char *key = input->verb == VERB_KEY ? key_combo_text(input->key_combo) : NULL;
    AUTO_FREE char *held = held_text(input);
    json_t *fields = json_pack("{ss* ss*}", "key", key, "hold", held);

    if (input->verb == VERB_TYPE)
        json_object_set_new(fields, "text", json_stringn(input->text, input->length));
    for (size_t i = 0; i < MIN(input->point_count, COUNT(point_names)); i++)
        json_object_set_new(fields, point_names[i],
                            json_pack("[ii]", input->points[i].x, input->points[i].y));
    if (input->point_count && input->verb != VERB_HOVER)
        json_object_set_new(fields, input->verb == VERB_SCROLL ? "direction" : "button",
                            json_string(button_name(input)));
    if (input->count > 1)
        json_object_set_new(fields, "times", json_integer(input->count));
    return fields;
}
