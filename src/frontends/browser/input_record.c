#include "frontends/browser/input_record.h"

#include "frontends/browser/frontend.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "record/kept.h"

#include <nettle/base64.h>
#include <sys/param.h>

enum { PAUSE_MS = 500, TYPED_MAX = 1024, PIXELS_MAX = 1 << 20 };

int64_t input_record_flush(struct input_record *record, bool is_ending)
{
    struct span typed = buffer_span(&record->typed);

    if (record->typing && !is_ending && clock_ns() < record->typing_until)
        return record->typing_until;
    if (typed.length) {
        AUTO_FREE char *text =
            xformat("%s%.*s", json_word(record->typing, "text"), (int)typed.length, typed.data);

        json_object_set_new(record->typing, "text", json_bytes(text));
        frontend_record("type", json_incref(record->typing), NULL, 0);
    }
    buffer_free(&record->typed);
    json_decref(take(&record->typing));
    return 0;
}

static bool is_one_character(const char *text)
{
    return *text && text_decode(text, strlen(text), &(uint32_t){0}) == strlen(text);
}

static bool is_one_key(const json_t *action)
{
    return is_one_character(json_word(action, "text"));
}

bool input_record_has_characters(const json_t *action)
{
    const char *key = json_word(action, "key");

    key = text_after(key, "Control+Alt+") ?: text_after(key, "Alt+") ?: key;
    return json_object_get(action, "text") || is_one_character(text_after(key, "Shift+") ?: key);
}

static bool is_in_same_field(const json_t *one, const json_t *other)
{
    return text_is(json_word(one, "field"), json_word(other, "field")) &&
           !json_object_get(one, "password") == !json_object_get(other, "password");
}

static double coordinate(const json_t *point, size_t axis)
{
    return json_number_value(json_array_get(point, axis));
}

bool input_record_is_new(struct input_record *record, json_t *action)
{
    json_t *point = json_object_get(action, "point");
    double x = coordinate(point, 0), y = coordinate(point, 1), *pressed = record->pressed;
    bool is_release = text_is(json_word(action, "action"), "drag");

    if (is_one_key(action) && record->typing && is_in_same_field(action, record->typing) &&
        buffer_length(&record->typed) < TYPED_MAX) {
        buffer_add_text(&record->typed, json_word(action, "text"));
        record->typing_until = frontend_deadline(PAUSE_MS);
        return false;
    }
    if (is_release && x == pressed[0] && y == pressed[1])
        return false;
    if (is_release && !json_object_get(action, "to"))
        json_object_update_new(
            action, json_pack("{s[ff] sO}", "point", pressed[0], pressed[1], "to", point));
    if (is_release || text_is(json_word(action, "action"), "click")) {
        pressed[0] = x;
        pressed[1] = y;
    }
    return true;
}

void input_record_decode(const char *picture, const char *signature, struct buffer *image)
{
    size_t length = BASE64_DECODE_LENGTH(strlen(picture));
    char *bytes = buffer_reserve(image, length + 1);
    struct base64_decode_ctx context;

    base64_decode_init(&context);
    if (base64_decode_update(&context, &length, (uint8_t *)bytes, strlen(picture), picture) &&
        length > strlen(signature) && memcmp(bytes, signature, strlen(signature)) == 0)
        image->end += length;
}

static void round_off(json_t *point)
{
    for (size_t axis = 0; axis < json_array_size(point); axis++) {
        double pixel = MIN(MAX(coordinate(point, axis), -PIXELS_MAX), PIXELS_MAX);

        json_array_set_new(point, axis, json_integer((json_int_t)pixel));
    }
}

void input_record_add(struct input_record *record, json_t *action, const char *picture,
                      const char *why_none)
{
    AUTO_FREE char *verb = xstrdup(json_word(action, "action"));
    AUTO_BUFFER struct buffer decoded = {0};

    input_record_decode(picture ?: "", PNG_SIGNATURE, &decoded);

    struct span png = buffer_span(&decoded);
    round_off(json_object_get(action, "point"));
    round_off(json_object_get(action, "to"));
    if (!png.length)
        json_object_set_new(action, "no_screenshot", json_string(why_none));
    input_record_flush(record, true);
    record->typing = is_one_key(action) ? json_incref(action) : NULL;
    frontend_record(verb, action, png.length ? png.data : NULL, png.length);
    record->typing_until = frontend_deadline(PAUSE_MS); /* the next key has had to wait until now */
}
