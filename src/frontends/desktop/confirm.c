#include "frontends/desktop/confirm.h"

#include "frontends/desktop/driver.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

enum {
    ASKS_MAX = 3,
    DONE_MAX = 200,
    BLINK_MS = 1500, /* longer than a text cursor takes to come back */
    BLINK_LOOK_MS = 60,
    BUTTON_HEIGHT_MAX = 100,
};

struct inquiry {
    struct act *act;
    const char *question;
    struct picture shown;
    struct areas moved; /* while the person was last asked */
    bool was_unseen;    /* an earlier yes covered it */
};

void confirm_note(struct screen_session *session, const struct gesture *gesture)
{
    struct strv *done = &session->done;
    AUTO_FREE char *text = gesture_text(gesture);

    if (done->count == DONE_MAX) {
        free(*done->items);
        memmove(done->items, done->items + 1, done->count-- * sizeof *done->items);
        session->done_before++;
    }
    strv_take(done, gesture->verb == VERB_KEY && gesture->count > 1
                        ? xformat("  %s, %u times", text, gesture->count)
                        : xformat("  %s", text));
}

/* What the person is shown */

static char *areas_text(const struct areas *areas)
{
    AUTO_STRV struct strv places = {0};

    for (const struct area *at = areas->items; at < areas->items + areas->count; at++)
        strv_take(&places, xformat("%dx%d at %d,%d", at->width, at->height, at->x, at->y));
    return strv_join(&places, "; ");
}

static void describe(const struct inquiry *inquiry, const struct areas *changes, struct strv *lines)
{
    const struct screen_session *session = inquiry->act->session;
    const struct gesture *gesture = inquiry->act->gesture;
    const char *since = session->has_confirmed ? "the last confirmation" : "the start";
    AUTO_FREE char *text = gesture_text(gesture), *changed = areas_text(changes),
                   *moved = areas_text(&inquiry->moved);

    strv_take(lines, xformat("done since %s:%s", since, session->done.count ? "" : " nothing"));
    if (session->done_before)
        strv_take(lines, xformat("  %zu earlier action%s, NOT SHOWN; see `motte log`",
                                 session->done_before, plural(session->done_before)));
    for (size_t i = 0, run = 1; i < session->done.count; i++, run++) {
        char *const *line = &session->done.items[i];

        if (i + 1 < session->done.count && text_is(line[0], line[1]))
            continue;
        strv_take(lines, run > 1 ? xformat("%s (%zu such)", *line, run) : xstrdup(*line));
        run = 0;
    }
    strv_take(lines, changes->count
                         ? xformat("changed since %s, outlined in blue: %s", since, changed)
                         : xformat("changed since %s: nothing", since));
    if (inquiry->moved.count)
        strv_take(lines,
                  xformat("ASKED AGAIN, because the screen changed before your yes: %s", moved));
    strv_take(lines, gesture->point_count
                         ? xformat("the target, marked in red: %s", text)
                         : xformat("the target is whatever has the focus; the policy marks %s",
                                   gesture_marked_key(gesture, session->policy)));
}

/* The agent chooses the point, and must not get to cover a button's label with the mark. */
static struct area kept_clear(const struct regions *regions, struct point point)
{
    struct area spot = {point.x, point.y, 1, 1};

    for (size_t i = 0; i < regions->count; i++) {
        struct area area = region_area(&regions->items[i]);

        if (area_holds(area, spot) && area.height <= BUTTON_HEIGHT_MAX)
            return area;
    }
    return spot;
}

static int portray(const struct inquiry *inquiry, const struct areas *changes,
                   struct screen_image *screenshot)
{
    const struct regions *regions = &inquiry->act->session->policy->regions;
    const struct gesture *gesture = inquiry->act->gesture;
    AUTO_PICTURE struct picture marked = {0};

    picture_copy(&marked, &inquiry->shown);
    for (size_t i = 0; i < changes->count; i++)
        picture_outline(&marked, changes->items[i], COLOUR_CHANGE);
    for (size_t i = 0; i < regions->count; i++)
        if (gesture_touches(gesture, &regions->items[i]))
            picture_outline(&marked, region_area(&regions->items[i]), COLOUR_TARGET);
    for (size_t i = 0; i < gesture->point_count; i++)
        picture_aim(&marked, gesture->points[i], kept_clear(regions, gesture->points[i]));
    if (screenshot_update(screenshot, &marked) < 0)
        return -1;
    return screenshot->size > ACTION_FILE_BYTES_MAX
               ? fail("the screenshot is too large to show to the user")
               : 0;
}

/* Returns the line on which the answer comes. */
static int pose(struct inquiry *inquiry)
{
    struct act *act = inquiry->act;
    AUTO_SCREENSHOT struct screen_image screenshot = {0};
    AUTO_STRV struct strv lines = {0};

    picture_copy(&inquiry->shown, &act->session->screen);

    struct areas changes = picture_changes(&act->session->confirmed, &inquiry->shown);
    describe(inquiry, &changes, &lines);
    if (portray(inquiry, &changes, &screenshot) < 0 ||
        act_tell(act, gesture_fields(act->gesture), &screenshot) < 0)
        return -1;
    return action_ask(&act->action, inquiry->question, lines.items);
}

/* The answer */

/* Other orders are answered meanwhile: one that was left to wait would hit a screen unseen. */
static enum screen_outcome await_answer(struct inquiry *inquiry, int line)
{
    enum { ANSWER, CLIENT, ORDERS };
    struct act *act = inquiry->act;
    struct screen_session *session = act->session;
    AUTO_FD int asked = line;

    for (;;) {
        struct pollfd waits[] = {
            {asked, POLLIN}, {act->client, POLLRDHUP}, {session->orders, POLLIN}};

        if (screen_session_wait(session, waits, COUNT(waits), 0) < 0)
            return SCREEN_FAILED;
        if (waits[CLIENT].revents || session->program.client.is_over)
            return fail("withdrawn: %s",
                        waits[CLIENT].revents ? "its client has gone" : "the program has ended");
        if (waits[ANSWER].revents) {
            int answer = action_await(&act->action, take_fd(&asked));

            inquiry->was_unseen = answer > 0;
            return answer < 0 ? SCREEN_DENIED : SCREEN_DONE;
        }
        if (waits[ORDERS].revents)
            act_serve(session);
    }
}

/* Returns 1 if the screen is what the person saw, or is so again within a blink. */
static int is_as_shown(struct inquiry *inquiry)
{
    struct screen_session *session = inquiry->act->session;
    const struct regions *ignored = &session->policy->ignored;
    int64_t until_ns = in_ms(BLINK_MS);

    while (driver_look(session) == 0) {
        for (size_t i = 0; i < ignored->count; i++)
            picture_paste(&inquiry->shown, &session->screen, region_area(&ignored->items[i]));

        struct areas changes = picture_changes(&inquiry->shown, &session->screen);
        if (!changes.count)
            return 1;
        if (clock_ns() > until_ns) {
            inquiry->moved = changes;
            return 0;
        }
        if (screen_session_pause(session, BLINK_LOOK_MS) < 0)
            break;
    }
    return -1;
}

static enum screen_outcome inquire(struct inquiry *inquiry)
{
    for (int asks = 0; asks < ASKS_MAX; asks++) {
        int line = pose(inquiry);
        enum screen_outcome outcome = line < 0 ? SCREEN_FAILED : await_answer(inquiry, line);

        if (outcome != SCREEN_DONE)
            return outcome;

        int is_same = is_as_shown(inquiry);
        if (is_same)
            return is_same < 0 ? SCREEN_FAILED : SCREEN_DONE;
    }
    (void)fail("the screen changed each time before the user's yes; a policy can `ignore` a clock");
    return SCREEN_DENIED;
}

enum screen_outcome confirm(struct act *act, const char *question)
{
    struct screen_session *session = act->session;
    struct inquiry inquiry = {act, question};

    session->is_asking = true;

    enum screen_outcome outcome = inquire(&inquiry);
    session->is_asking = false;
    if (outcome == SCREEN_DONE && !inquiry.was_unseen) {
        picture_copy(&session->confirmed, &inquiry.shown);
        strv_free(&session->done);
        session->done_before = 0;
        session->has_confirmed = true;
    } else if (outcome == SCREEN_DENIED)
        (void)fail_context("refused: to %s needs the user's yes", question);
    picture_free(&inquiry.shown);
    return outcome;
}
