#include "client/live_screen.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "policy/key_combo.h"

enum {
    SIDE_MAX = 1 << 15,
    NOTCHES_MAX = 20,
    CLICK_SLACK = 4, /* pixels that a hand may move during a click */
    ALL_BUTTONS = LIVE_LEFT | LIVE_RIGHT | LIVE_MIDDLE,
    ALL_MODIFIERS = LIVE_ALT | LIVE_CONTROL | LIVE_META | LIVE_SHIFT,
    FIRST_NAMED_KEY = 0xff00,
    LAST_NAMED_KEY = 0xffff,
};

/* The record */

/* Takes `fields`. */
static int record(struct action *action, json_t *fields)
{
    json_object_set_new(fields, "by", json_string("person"));
    return action_record(action, fields);
}

int live_screen_finish(struct live_screen *live)
{
    json_int_t count = live->count;

    live->count = 0;
    if (!count)
        return 0;
    return record(&live->series,
                  json_pack("{sI si}", live->direction ? "times" : "keys", count, "status", 0));
}

/* Begins an action, which ends any series. Takes `fields`. */
static int record_new(struct live_screen *live, const char *verb, json_t *fields)
{
    json_auto_t *taken = fields;

    if (live_screen_finish(live) < 0)
        return -1;
    action_open(&live->series, live->client, verb);
    return record(&live->series, json_incref(taken));
}

static json_t *point_at(int x, int y)
{
    return json_pack("[ii]", x, y);
}

/* `direction` is NULL for keys. */
static int add_to_series(struct live_screen *live, const char *direction, int count)
{
    if (count && (!live->count || live->direction != direction) &&
        record_new(live, direction ? "scroll" : "type",
                   json_pack("{ss* so*}", "direction", direction, "point",
                             direction ? point_at(live->x, live->y) : NULL)) < 0)
        return -1;
    if (count)
        live->direction = direction;
    live->count += count;
    return 0;
}

/* Only its release tells a click from a drag. */
static int record_release(struct live_screen *live, unsigned released, int x, int y)
{
    bool is_drag = abs(x - live->press_x) > CLICK_SLACK || abs(y - live->press_y) > CLICK_SLACK;

    if (!released)
        return 0;
    return record_new(live, is_drag ? "drag" : "click",
                      json_pack("{so so* ss}", "point", point_at(live->press_x, live->press_y),
                                "to", is_drag ? point_at(x, y) : NULL, "button",
                                released & LIVE_LEFT    ? "left"
                                : released & LIVE_RIGHT ? "right"
                                                        : "middle"));
}

/* Requests */

static int set_mode(struct live_screen *live, int mode)
{
    static const char *const verbs[] = {
        [LIVE_AGENT] = "hand_back", [LIVE_PAUSED] = "pause", [LIVE_PERSON] = "take_over"};

    if (mode < LIVE_AGENT || mode > LIVE_PERSON)
        return fail("a screen has no mode %d", mode);
    if (mode == (int)live->mode)
        return 0;
    if (record_release(live, live->buttons, live->x, live->y) < 0 ||
        record_new(live, verbs[mode], json_object()) < 0)
        return -1;
    live->mode = (enum live_mode)mode;
    live->buttons = 0;
    return 0;
}

static int move_pointer(struct live_screen *live, int x, int y, uint64_t buttons)
{
    if (x < 0 || x >= SIDE_MAX || y < 0 || y >= SIDE_MAX || buttons > ALL_BUTTONS)
        return fail("the pointer's position or buttons are invalid");
    if (record_release(live, live->buttons & ~(unsigned)buttons, x, y) < 0)
        return -1;
    if (buttons & ~live->buttons) {
        live->press_x = x;
        live->press_y = y;
    }
    live->x = x;
    live->y = y;
    live->buttons = (unsigned)buttons;
    return 0;
}

static int scroll(struct live_screen *live, int right, int down)
{
    static const char *const directions[] = {"left", "right", "up", "down"};

    if (right < -NOTCHES_MAX || right > NOTCHES_MAX || down < -NOTCHES_MAX || down > NOTCHES_MAX)
        return fail("a scroll may have up to %d notches", NOTCHES_MAX);
    return add_to_series(live, directions[right > 0], abs(right))
               ?: add_to_series(live, directions[2 + (down > 0)], abs(down));
}

static int press_key(struct live_screen *live, int keysym, int modifiers)
{
    bool is_known =
        (keysym >= ' ' && keysym <= '~') || (keysym >= FIRST_NAMED_KEY && keysym <= LAST_NAMED_KEY);

    if (!is_known || modifiers < 0 || modifiers > ALL_MODIFIERS)
        return fail("the key or its modifiers are invalid");
    return add_to_series(live, NULL, 1);
}

static int type_text(struct live_screen *live, const char *text)
{
    int count = 0;

    for (size_t left = strlen(text), size; left; text += size, left -= size, count++) {
        uint32_t character;

        if (!(size = text_decode(text, left, &character)) ||
            !key_combo_for_character(character, &(struct key_combo){0}))
            return fail("the text is not UTF-8, or has a control character");
    }
    return add_to_series(live, NULL, count);
}

int live_screen_admit(struct live_screen *live, const struct message *request)
{
    if (request->type < LIVE_STATE || request->type > LIVE_TEXT)
        return fail("a screen does not know the request %d", request->type);
    if (request->type >= LIVE_POINTER && live->mode != LIVE_PERSON)
        return fail("take over the screen first");
    switch (request->type) {
    case LIVE_SET_MODE:
        return set_mode(live, request->value);
    case LIVE_POINTER:
        return move_pointer(live, request->value, request->extra, request->id);
    case LIVE_SCROLL:
        return scroll(live, request->value, request->extra);
    case LIVE_KEY:
        return press_key(live, request->value, request->extra);
    case LIVE_TEXT:
        return type_text(live, request->text);
    default:
        return 0;
    }
}

/* Replies */

void live_screen_reply(const struct live_screen *live, int connection, int result)
{
    struct message reply = {result < 0 ? LIVE_REFUSED : LIVE_DONE, (int)live->mode};

    snprintf(reply.text, sizeof reply.text, "%s", result < 0 ? error_text() : "");
    channel_send(connection, &reply, NULL, 0);
}

void live_screen_reply_frame(const struct live_screen *live, int connection,
                             const struct message *request, uint64_t id, struct span image,
                             const char *address)
{
    struct message reply = {LIVE_DONE, (int)live->mode, .id = id};
    AUTO_FD int file = -1;

    if (id != request->id && (file = memory_file(image.data, image.length)) < 0) {
        live_screen_reply(live, connection, fail_errno("cannot send the picture"));
        return;
    }
    snprintf(reply.text, sizeof reply.text, "%s", address);
    channel_send(connection, &reply, &file, file >= 0);
}

const char *live_screen_obstacle(const struct live_screen *live)
{
    return live->mode == LIVE_PERSON   ? "the user has taken over the screen"
           : live->mode == LIVE_PAUSED ? "the user has paused the screen"
                                       : NULL;
}
