#include "frontends/desktop/person.h"

#include "frontends/desktop/confirm.h"
#include "frontends/desktop/driver.h"
#include "frontends/desktop/reply.h"
#include "lib/base/alloc.h"

#include <string.h>
#include <sys/socket.h>

/* Frames have a picture of their own, so none can reach the agent or the record. */
static void send_frame(struct screen_session *session, int connection,
                       const struct message *request)
{
    struct screen_image *frame = &session->frame;
    AUTO_PICTURE struct picture seen = {0};

    if (driver_capture(session, &seen) < 0) {
        live_screen_reply(&session->live, connection, -1);
        return;
    }
    session->frame_id += !picture_equals(&frame->picture, &seen);
    if (screenshot_update(frame, &seen, &session->client) < 0)
        live_screen_reply(&session->live, connection, -1);
    else
        live_screen_reply_frame(&session->live, connection, request, session->frame_id,
                                (struct span){frame->png, frame->size}, "");
}

static int change_buttons(struct screen_session *session, unsigned before)
{
    static const unsigned in_order_of_x[] = {LIVE_LEFT, LIVE_MIDDLE, LIVE_RIGHT};
    unsigned now = session->live.buttons;

    for (unsigned i = 0; i < COUNT(in_order_of_x); i++)
        if ((before ^ now) & in_order_of_x[i] &&
            driver_set_button(session, i + 1, now & in_order_of_x[i]) < 0)
            return -1;
    return 0;
}

/* `first` is the button for a negative count, and the next one is for the other way. */
static int turn_wheel(struct screen_session *session, unsigned first, int notches)
{
    return driver_perform(session,
                          &(struct screen_input){VERB_SCROLL, .button = first + (notches > 0),
                                                 .count = (unsigned)abs(notches)});
}

static int press_key(struct screen_session *session, int keysym, int held)
{
    unsigned modifiers = (held & LIVE_CONTROL ? MOD_CTRL : 0) | (held & LIVE_ALT ? MOD_ALT : 0) |
                         (held & LIVE_SHIFT ? MOD_SHIFT : 0) | (held & LIVE_META ? MOD_SUPER : 0);

    return driver_press(session, (struct key_combo){modifiers, (uint32_t)keysym});
}

static int type_text(struct screen_session *session, const char *text)
{
    struct screen_input rest = {VERB_TYPE, .text = text, .length = strlen(text)};
    int result = driver_check(session, &rest);

    while (rest.length && result == 0) {
        input_next_key(&rest, &rest.key_combo);
        result = driver_press(session, rest.key_combo);
    }
    return result;
}

static void follow_mode(struct screen_session *session, enum live_mode before)
{
    bool is_taken = session->live.mode == LIVE_PERSON;

    outcomes_update(&session->outcomes);
    session->outcomes.is_private = is_taken;
    if (before != LIVE_PERSON || is_taken)
        return;
    confirm_note_text(session, "(you took over the screen)");
    outcomes_add(&session->outcomes,
                 xstrdup("the user has used the screen, so it may have changed"), false);
}

/* The policy's keys and regions ask this same person, and so do not apply. */
static int carry_out(struct screen_session *session, const struct message *request)
{
    struct live_screen before = session->live;

    if (live_screen_admit(&session->live, request) < 0)
        return -1;
    switch (request->type) {
    case LIVE_SET_MODE:
        follow_mode(session, before.mode);
        return change_buttons(session, before.buttons);
    case LIVE_POINTER:
        return driver_move(session, (struct point){request->value, request->extra})
                   ?: change_buttons(session, before.buttons);
    case LIVE_SCROLL:
        return turn_wheel(session, FIRST_WHEEL_BUTTON, request->extra)
                   ?: turn_wheel(session, FIRST_WHEEL_BUTTON + 2, request->value);
    case LIVE_KEY:
        return press_key(session, request->value, request->extra);
    case LIVE_TEXT:
        return type_text(session, request->text);
    default:
        return 0;
    }
}

/* Connections */

void person_watch(struct screen_session *session, struct poller *poller)
{
    screen_session_watch(poller, session->live_listener, POLLIN);
    for (size_t i = 0; i < session->console_count; i++)
        screen_session_watch(poller, session->consoles[i], POLLIN);
}

static int take_console(struct screen_session *session, size_t number)
{
    int *place = &session->consoles[number], connection = *place;

    memmove(place, place + 1, (--session->console_count - number) * sizeof *place);
    return connection;
}

/* Returns the oldest connection that has sent its request, or -1. */
static int next_console(struct screen_session *session)
{
    int fresh = accept4(session->live_listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fresh >= 0 && session->console_count == CONSOLES_MAX)
        close(take_console(session, 0));
    if (fresh >= 0)
        session->consoles[session->console_count++] = fresh;
    for (size_t i = 0; i < session->console_count; i++)
        if (poll(&(struct pollfd){session->consoles[i], POLLIN}, 1, 0) > 0)
            return take_console(session, i);
    return -1;
}

/* A console that has given up has told the person that nothing was done. */
void person_serve(struct screen_session *session)
{
    AUTO_FD int connection = next_console(session);
    struct message request;

    if (connection < 0 || reply_is_unwanted(connection) ||
        channel_receive(connection, &request, NULL) <= 0)
        return;
    if (request.type == LIVE_FRAME)
        send_frame(session, connection, &request);
    else
        live_screen_reply(&session->live, connection, carry_out(session, &request));
}
