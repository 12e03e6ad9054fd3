#include "lib/tty/screen.h"

#include "lib/base/scope.h"

#include <string.h>
#include <sys/param.h>

enum { CANCEL = 030, SUBSTITUTE = 032, ESCAPE = 033, NUMBER_MAX = 9999, ALTERNATE_MODE = 1049 };

static void follow_text(struct screen *screen, unsigned char byte)
{
    screen->is_at_home = false;
    if ((byte & 0xc0) == 0x80)
        screen->continuations -= screen->continuations > 0;
    else
        screen->continuations = (unsigned)((byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0));
}

static void follow_cursor(struct screen *screen, bool saves, bool restores)
{
    screen->has_saved_cursor = saves || (screen->has_saved_cursor && !restores);
}

static enum screen_event end_escape(struct screen *screen, char final)
{
    if (screen->sequence.mark)
        return SCREEN_NO_EVENT;
    if (final == 'c') {
        *screen = (struct screen){.was_wiped = true};
        return SCREEN_NEW_SCREEN;
    }
    follow_cursor(screen, final == '7', final == '8');
    screen->state = final == '['              ? SCREEN_CONTROL
                    : strchr("]PX^_k", final) ? SCREEN_STRING
                                              : SCREEN_TEXT;
    return SCREEN_NO_EVENT;
}

static enum screen_event end_control(struct screen *screen, char final)
{
    const unsigned *numbers = screen->sequence.numbers;
    char mark = screen->sequence.mark;

    if (mark == '?' && (final == 'h' || final == 'l') &&
        (numbers[0] == ALTERNATE_MODE || numbers[1] == ALTERNATE_MODE)) {
        screen->was_wiped |= screen->is_alternate = final == 'h';
        return SCREEN_NEW_SCREEN;
    }
    if (mark == '!' && final == 'p') {
        screen->top = screen->bottom = 0;
        return SCREEN_NEW_SCREEN;
    }
    if (mark)
        return SCREEN_NO_EVENT;
    screen->was_wiped |= final == 'J' && (numbers[0] == 2 || screen->is_at_home);
    screen->is_at_home = final == 'H' && numbers[0] <= 1 && numbers[1] <= 1;
    follow_cursor(screen, final == 's', final == 'u');
    if (final != 'r' || (numbers[1] && numbers[1] <= numbers[0])) /* a terminal ignores that */
        return SCREEN_NO_EVENT;
    screen->top = numbers[0];
    screen->bottom = numbers[1];
    return SCREEN_NEW_REGION;
}

static enum screen_event follow_sequence(struct screen *screen, char byte)
{
    bool is_control = screen->state == SCREEN_CONTROL;
    unsigned count = screen->sequence.count;

    if (byte >= (is_control ? '@' : '0')) {
        screen->state = SCREEN_TEXT;
        return is_control ? end_control(screen, byte) : end_escape(screen, byte);
    }
    if (byte == ';')
        screen->sequence.count += count < COUNT(screen->sequence.numbers);
    else if (byte < '0' || byte > '9')
        screen->sequence.mark = byte;
    else if (count < COUNT(screen->sequence.numbers))
        screen->sequence.numbers[count] =
            MIN(10 * screen->sequence.numbers[count] + (unsigned)(byte - '0'), NUMBER_MAX);
    return SCREEN_NO_EVENT;
}

size_t screen_follow(struct screen *screen, const char *bytes, size_t length,
                     enum screen_event *event)
{
    size_t taken = 0;

    for (*event = SCREEN_NO_EVENT; taken < length && !*event; taken++) {
        unsigned char byte = (unsigned char)bytes[taken];

        if (byte == ESCAPE) {
            screen->state = SCREEN_ESCAPE;
            screen->continuations = 0;
            memset(&screen->sequence, 0, sizeof screen->sequence);
        } else if (screen->state == SCREEN_TEXT)
            follow_text(screen, byte);
        else if (byte == CANCEL || byte == SUBSTITUTE ||
                 (byte == '\a' && screen->state == SCREEN_STRING))
            screen->state = SCREEN_TEXT;
        else if (screen->state != SCREEN_STRING && byte >= ' ' && byte <= '~')
            *event = follow_sequence(screen, (char)byte);
    }
    return taken;
}
