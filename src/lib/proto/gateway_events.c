/*
 * An event is its length in two bytes, its type, and its members. A member is its number, and then
 * a NUL-ended text, eight bytes of a number, or nothing for a flag. Numbers are big-endian.
 */
#include "lib/proto/gateway_events.h"

#include <endian.h>
#include <string.h>

enum { LENGTH_BYTES = 2 };

#define TEXT(name, most) {#name, KIND_TEXT, most},
#define NUMBER(name) {#name, KIND_NUMBER},
#define FLAG(name) {#name, KIND_FLAG},
static const struct {
    const char *name;
    enum member_kind kind;
    size_t most;
} members[] = {EVENT_MEMBERS(TEXT, NUMBER, FLAG)};

#define TEXT_BYTES(name, most) char name[(most) + 2];
#define OTHER_BYTES(name) char name[1 + sizeof(uint64_t)];
_Static_assert(sizeof(struct {EVENT_MEMBERS(TEXT_BYTES, OTHER_BYTES, OTHER_BYTES)}) < UINT16_MAX,
               "the length of any event fits in two bytes");
_Static_assert(MEMBER_COUNT <= 64, "each has a bit");

/* Returns the place for `length` bytes that follow `first`. */
static char *put(struct buffer *out, unsigned first, size_t length)
{
    char *place = buffer_reserve(out, 1 + length);

    *place = (char)first;
    out->end += 1 + length;
    return place + 1;
}

void event_begin(struct buffer *out, enum gateway_event type)
{
    out->start = out->end = 0;
    buffer_add(out, (char[LENGTH_BYTES + 1]){[LENGTH_BYTES] = (char)type}, LENGTH_BYTES + 1);
}

void event_put_text(struct buffer *out, enum event_member member, const char *text)
{
    size_t length = text ? strnlen(text, members[member].most) : 0;

    if (text)
        *(char *)mempcpy(put(out, member, length + 1), text, length) = '\0';
}

void event_put_size(struct buffer *out, enum event_member member, uint64_t size)
{
    memcpy(put(out, member, sizeof size), &(uint64_t){htobe64(size)}, sizeof size);
}

void event_put_number(struct buffer *out, enum event_member member, uint64_t number)
{
    if (number)
        event_put_size(out, member, number);
}

void event_put_flag(struct buffer *out, enum event_member member, bool is_set)
{
    if (is_set)
        put(out, member, 0);
}

struct span event_end(struct buffer *out)
{
    memcpy(out->data, &(uint16_t){htobe16((uint16_t)(out->end - LENGTH_BYTES))}, LENGTH_BYTES);
    return buffer_span(out);
}

bool event_read(struct reader *reader, struct network_event *event)
{
    static const char *const types[GATEWAY_EVENTS] = {"dns", "connect", "http", "body", "reply"};
    struct reader body = read_counted(reader, LENGTH_BYTES);
    unsigned type = read_byte(&body);

    if (type >= GATEWAY_EVENTS)
        return false;
    event->type = types[type];
    event->present = event->count = 0;
    while (reader_has_more(&body)) {
        unsigned member = read_byte(&body);

        if (member >= MEMBER_COUNT || event->present >> member & 1)
            return false;

        struct member_value value = {members[member].name, members[member].kind};
        if (value.kind == KIND_TEXT)
            value.text =
                (const char *)read_part(&body, strnlen((const char *)body.at, body.left) + 1).at;
        if (value.kind == KIND_NUMBER && (value.number = read_number(&body, 8)) > INT64_MAX)
            return false;
        event->present |= 1ULL << member;
        event->values[event->count++] = value;
    }
    return !body.overrun;
}
