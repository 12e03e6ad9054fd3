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

void confirm_note(struct station *station, const struct gesture *gesture)
{
    struct strv *done = &station->done;
    AUTO_FREE char *text = gesture_text(gesture);

    if (done->count == DONE_MAX) {
        free(*done->items);
        memmove(done->items, done->items + 1, done->count-- * sizeof *done->items);
        station->done_before++;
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
    const struct station *station = inquiry->act->station;
    const struct gesture *gesture = inquiry->act->gesture;
    const char *since = station->has_confirmed ? "the last confirmation" : "the start";
    AUTO_FREE char *text = gesture_text(gesture), *changed = areas_text(changes),
                   *moved = areas_text(&inquiry->moved);

    strv_take(lines, xformat("done since %s:%s", since, station->done.count ? "" : " nothing"));
    if (station->done_before)
        strv_take(lines, xformat("  %zu earlier action%s, NOT SHOWN; see `motte log`",
                                 station->done_before, plural(station->done_before)));
    for (size_t i = 0, run = 1; i < station->done.count; i++, run++) {
        char *const *line = &station->done.items[i];

        if (i + 1 < station->done.count && text_is(line[0], line[1]))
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
                                   gesture_marked_key(gesture, station->policy)));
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
                   struct portrait *portrait)
{
    const struct regions *regions = &inquiry->act->station->policy->regions;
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
    if (portrait_update(portrait, &marked) < 0)
        return -1;
    return portrait->size > ACTION_FILE_BYTES_MAX
               ? fail("the screenshot is too large to show to the user")
               : 0;
}

/* Returns the line on which the answer comes. */
static int pose(struct inquiry *inquiry)
{
    struct act *act = inquiry->act;
    AUTO_PORTRAIT struct portrait portrait = {0};
    AUTO_STRV struct strv lines = {0};

    picture_copy(&inquiry->shown, &act->station->screen);

    struct areas changes = picture_changes(&act->station->confirmed, &inquiry->shown);
    describe(inquiry, &changes, &lines);
    if (portray(inquiry, &changes, &portrait) < 0 ||
        act_tell(act, gesture_fields(act->gesture), &portrait) < 0)
        return -1;
    return action_ask(&act->action, inquiry->question, lines.items);
}

/* The answer */

/* Other orders are answered meanwhile: one that was left to wait would hit a screen unseen. */
static enum screen_outcome await_answer(struct inquiry *inquiry, int line)
{
    enum { ANSWER, CLIENT, ORDERS };
    struct act *act = inquiry->act;
    struct station *station = act->station;
    AUTO_FD int asked = line;

    for (;;) {
        struct pollfd waits[] = {
            {asked, POLLIN}, {act->client, POLLRDHUP}, {station->orders, POLLIN}};

        if (station_wait(station, waits, COUNT(waits), 0) < 0)
            return SCREEN_FAILED;
        if (waits[CLIENT].revents || station->program.client.is_over)
            return fail("withdrawn: %s",
                        waits[CLIENT].revents ? "its client has gone" : "the program has ended");
        if (waits[ANSWER].revents) {
            int answer = action_await(&act->action, take_fd(&asked));

            inquiry->was_unseen = answer > 0;
            return answer < 0 ? SCREEN_DENIED : SCREEN_DONE;
        }
        if (waits[ORDERS].revents)
            act_serve(station);
    }
}

/* Returns 1 if the screen is what the person saw, or is so again within a blink. */
static int is_as_shown(struct inquiry *inquiry)
{
    struct station *station = inquiry->act->station;
    const struct regions *ignored = &station->policy->ignored;
    int64_t until_ns = in_ms(BLINK_MS);

    while (driver_look(station) == 0) {
        for (size_t i = 0; i < ignored->count; i++)
            picture_paste(&inquiry->shown, &station->screen, region_area(&ignored->items[i]));

        struct areas changes = picture_changes(&inquiry->shown, &station->screen);
        if (!changes.count)
            return 1;
        if (clock_ns() > until_ns) {
            inquiry->moved = changes;
            return 0;
        }
        if (station_pause(station, BLINK_LOOK_MS) < 0)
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
    struct station *station = act->station;
    struct inquiry inquiry = {act, question};

    station->is_asking = true;

    enum screen_outcome outcome = inquire(&inquiry);
    station->is_asking = false;
    if (outcome == SCREEN_DONE && !inquiry.was_unseen) {
        picture_copy(&station->confirmed, &inquiry.shown);
        strv_free(&station->done);
        station->done_before = 0;
        station->has_confirmed = true;
    } else if (outcome == SCREEN_DENIED)
        (void)fail_context("refused: to %s needs the user's yes", question);
    picture_free(&inquiry.shown);
    return outcome;
}
