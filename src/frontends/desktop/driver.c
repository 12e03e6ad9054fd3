#include "frontends/desktop/driver.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/proto/screen.h"

#include <string.h>

enum {
    READY_MS = 300 * 1000, /* an emulated machine is slow */
    ANSWER_MS = 60 * 1000,
    STILL_MS = 100,
    SETTLE_MS = 1500,
    DRAG_STEPS = 10,
    DRAG_STEP_MS = 10,
};

static int give_up(struct screen_session *session, const char *why)
{
    session->is_broken = true;
    return fail("the screen's driver %s", why);
}

static int keep_waiting(struct screen_session *session, int64_t until_ns)
{
    return clock_ns() < until_ns ? screen_session_wait_until(session, until_ns)
                                 : give_up(session, "does not answer");
}

/* Valid until the next wait. */
static void *receive(struct screen_session *session, size_t length, int timeout_ms)
{
    struct buffer *answers = &session->answers;

    for (int64_t until_ns = deadline_in_ms(timeout_ms); buffer_length(answers) < length;)
        if (keep_waiting(session, until_ns) < 0)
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
        if (keep_waiting(session, until_ns) < 0)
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

/* Returns 1 if it has changed. */
static int look(struct screen_session *session)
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
    if (picture_equals(&session->screen, &seen))
        return 0;
    picture_copy(&session->screen, &seen);
    return 1;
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

static int move(struct screen_session *session, struct point to)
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

/* A modifier that stayed down would turn a later key into another, so it must be released. */
static int press(struct screen_session *session, struct key_combo key_combo)
{
    unsigned held = 0;
    int result = 0;

    for (unsigned i = 0; i < MODIFIERS && result == 0; i++)
        if (key_combo.modifiers & 1U << i &&
            (result = set(session, SCREEN_KEY, key_combo_modifier_key(i), true)) == 0)
            held |= 1U << i;
    result = result ?: tap(session, SCREEN_KEY, key_combo.keysym);
    for (unsigned i = MODIFIERS; i-- > 0;)
        if (held & 1U << i && set(session, SCREEN_KEY, key_combo_modifier_key(i), false) < 0)
            return give_up(session, "did not release a key");
    return result;
}

/* In steps, since programs tell a drag by the motion. */
static int drag(struct screen_session *session, const struct screen_input *input)
{
    struct point from = input->points[0], to = input->points[1];

    if (set(session, SCREEN_BUTTON, input->button, true) < 0)
        return -1;
    for (int step = 1; step <= DRAG_STEPS; step++)
        if (move(session, (struct point){from.x + (to.x - from.x) * step / DRAG_STEPS,
                                         from.y + (to.y - from.y) * step / DRAG_STEPS}) < 0 ||
            screen_session_pause(session, DRAG_STEP_MS) < 0)
            return give_up(session, "stopped in the middle of a drag");
    return set(session, SCREEN_BUTTON, input->button, false);
}

int driver_perform(struct screen_session *session, const struct screen_input *input)
{
    struct screen_input rest = *input;
    int result = rest.point_count ? move(session, *rest.points) : 0;

    if (rest.verb == VERB_DRAG)
        return result ?: drag(session, input);
    while (rest.length && result == 0) {
        input_next_key(&rest, &rest.key_combo);
        result = press(session, rest.key_combo);
    }
    while (rest.verb != VERB_TYPE && rest.count-- && result == 0)
        result = rest.verb == VERB_KEY ? press(session, rest.key_combo)
                                       : tap(session, SCREEN_BUTTON, rest.button);
    return result;
}
