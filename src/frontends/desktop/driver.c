#include "frontends/desktop/driver.h"

#include "frontends/desktop/screen_server.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/proto/screen.h"

#include <string.h>
#include <sys/param.h>

enum {
    READY_MS = 300 * 1000, /* an emulated machine is slow */
    ANSWER_MS = 60 * 1000,
    STILL_MS = 100,
    SETTLE_MS = 1500,
    DRAG_STEPS = 10,
    DRAG_STEP_MS = 10,
    TOOLTIP_MS = 800, /* GTK shows one after 500, and Qt after 700 */
    PAUSE_LOOK_MS = 1000,
};

static int give_up(struct screen_session *session, const char *why)
{
    session->is_broken = true;
    return fail("the screen's driver %s", why);
}

/* The time for which the box is paused does not count. */
static int keep_waiting(struct screen_session *session, int64_t *until_ns)
{
    int64_t look_ns = deadline_in_ms(PAUSE_LOOK_MS);

    if (clock_ns() >= *until_ns)
        return give_up(session, "does not answer");
    if (screen_session_wait_until(session, MIN(*until_ns, look_ns)) < 0)
        return -1;
    if (clock_ns() >= look_ns &&
        connector_ask(&session->client, SCREEN_SERVER_CHECK_RUNNING, 0, "", NULL) < 0)
        *until_ns = MAX(*until_ns, deadline_in_ms(ANSWER_MS));
    return 0;
}

/* Valid until the next wait. */
static void *receive(struct screen_session *session, size_t length, int timeout_ms)
{
    struct buffer *answers = &session->answers;

    for (int64_t until_ns = deadline_in_ms(timeout_ms); buffer_length(answers) < length;)
        if (keep_waiting(session, &until_ns) < 0)
            return NULL;
    return buffer_take(answers, length).data;
}

static int receive_answer(struct screen_session *session, struct screen_answer *answer,
                          int timeout_ms)
{
    const void *bytes = receive(session, sizeof *answer, timeout_ms);

    if (!bytes)
        return -1;
    memcpy(answer, bytes, sizeof *answer);
    return 0;
}

static int exchange(struct screen_session *session, struct screen_command command,
                    struct screen_answer *answer)
{
    int64_t until_ns = deadline_in_ms(ANSWER_MS);

    for (size_t sent = 0; (sent += call_write(&session->driver.call, (char *)&command + sent,
                                              sizeof command - sent)) < sizeof command;)
        if (keep_waiting(session, &until_ns) < 0)
            return -1;
    return receive_answer(session, answer, ANSWER_MS);
}

int driver_start(struct screen_session *session, char *const argv[])
{
    if (screen_session_call(session, &session->driver, "the screen's driver", NULL, argv) < 0 ||
        receive_answer(session, &(struct screen_answer){0}, READY_MS) < 0)
        return -1;
    return driver_look(session);
}

int driver_capture(struct screen_session *session, struct picture *picture)
{
    struct screen_answer answer;

    if (exchange(session, (struct screen_command){SCREEN_SHOT}, &answer) < 0)
        return -1;
    if (!answer.is_done || !answer.width || answer.width > SCREEN_SIDE_MAX || !answer.height ||
        answer.height > SCREEN_SIDE_MAX)
        return give_up(session, "sent a screenshot with an invalid size");

    struct picture seen = {(int)answer.width, (int)answer.height};
    if (!(seen.pixels = receive(session, picture_size(&seen), ANSWER_MS)))
        return -1;
    if (picture_equals(picture, &seen))
        return 0;
    picture_copy(picture, &seen);
    return 1;
}

static int look(struct screen_session *session)
{
    return driver_capture(session, &session->screen);
}

int driver_look(struct screen_session *session)
{
    return look(session) < 0 ? -1 : 0;
}

int driver_settle(struct screen_session *session)
{
    int64_t until_ns = deadline_in_ms(SETTLE_MS);
    int changed = screen_session_pause(session, STILL_MS / 2) < 0 || look(session) < 0 ? -1 : 1;

    while (changed > 0 && clock_ns() < until_ns)
        changed = screen_session_pause(session, STILL_MS) < 0 ? -1 : look(session);
    return changed < 0 ? -1 : 0;
}

/* Input */

static int send_command(struct screen_session *session, struct screen_command command)
{
    struct screen_answer answer;

    if (exchange(session, command, &answer) < 0)
        return -1;
    return answer.is_done ? 0
                          : fail("this screen has no such %s",
                                 command.verb == SCREEN_BUTTON ? "button" : "key");
}

static int set(struct screen_session *session, enum screen_verb verb, uint32_t code, bool is_down)
{
    return send_command(session, (struct screen_command){verb, .code = code, .is_down = is_down});
}

static int tap(struct screen_session *session, enum screen_verb verb, uint32_t code)
{
    return set(session, verb, code, true) < 0 ? -1 : set(session, verb, code, false);
}

int driver_move(struct screen_session *session, struct point to)
{
    return send_command(session,
                        (struct screen_command){SCREEN_MOVE, (uint32_t)to.x, (uint32_t)to.y});
}

int driver_check(struct screen_session *session, const struct screen_input *input)
{
    const struct picture *screen = &session->screen;
    struct screen_input rest = *input;

    for (const struct point *at = input->points; at < input->points + input->point_count; at++)
        if (at->x >= screen->width || at->y >= screen->height)
            return fail("%d,%d is off the screen, which is %d by %d", at->x, at->y, screen->width,
                        screen->height);
    while (rest.length) {
        const char *character = rest.text;

        input_next_key(&rest, &rest.key_combo);
        if (set(session, SCREEN_CAN_TYPE, rest.key_combo.keysym, false) < 0)
            return fail_context("cannot type '%.*s', so nothing was typed",
                                (int)(rest.text - character), character);
    }
    return input->verb == VERB_KEY ? set(session, SCREEN_CAN_TYPE, rest.key_combo.keysym, false)
                                   : 0;
}

int driver_set_button(struct screen_session *session, unsigned button, bool is_down)
{
    return set(session, SCREEN_BUTTON, button, is_down);
}

/* Adds to `held` each that has gone down, also if it fails. */
static int hold_modifiers(struct screen_session *session, unsigned modifiers, unsigned *held)
{
    for (unsigned i = 0; i < MODIFIERS; i++) {
        if (modifiers & 1U << i && set(session, SCREEN_KEY, key_combo_modifier_key(i), true) < 0)
            return -1;
        *held |= modifiers & 1U << i;
    }
    return 0;
}

/* One that stayed down would turn a later key into another. Otherwise it returns `result`. */
static int release_modifiers(struct screen_session *session, unsigned held, int result)
{
    for (unsigned i = MODIFIERS; i-- > 0;)
        if (held & 1U << i && set(session, SCREEN_KEY, key_combo_modifier_key(i), false) < 0)
            return give_up(session, "did not release a key");
    return result;
}

int driver_press(struct screen_session *session, struct key_combo key_combo)
{
    unsigned held = 0;
    int result = hold_modifiers(session, key_combo.modifiers, &held)
                     ?: tap(session, SCREEN_KEY, key_combo.keysym);

    return release_modifiers(session, held, result);
}

/* In steps, since programs tell a drag by the motion. */
static int drag(struct screen_session *session, const struct screen_input *input)
{
    struct point from = input->points[0], to = input->points[1];

    if (driver_set_button(session, input->button, true) < 0)
        return -1;
    for (int step = 1; step <= DRAG_STEPS; step++)
        if (driver_move(session, (struct point){from.x + (to.x - from.x) * step / DRAG_STEPS,
                                                from.y + (to.y - from.y) * step / DRAG_STEPS}) <
                0 ||
            screen_session_pause(session, DRAG_STEP_MS) < 0)
            return give_up(session, "stopped in the middle of a drag");
    return driver_set_button(session, input->button, false);
}

static int use_mouse(struct screen_session *session, const struct screen_input *input)
{
    int result = input->point_count ? driver_move(session, *input->points) : 0;

    if (input->verb == VERB_HOVER)
        return result ?: screen_session_pause(session, TOOLTIP_MS);
    if (input->verb == VERB_DRAG)
        return result ?: drag(session, input);
    for (unsigned i = 0; i < input->count && result == 0; i++)
        result = tap(session, SCREEN_BUTTON, input->button);
    return result;
}

int driver_perform(struct screen_session *session, const struct screen_input *input)
{
    unsigned held = 0;
    int result = hold_modifiers(session, input->held, &held) ?: use_mouse(session, input);

    return release_modifiers(session, held, result);
}
