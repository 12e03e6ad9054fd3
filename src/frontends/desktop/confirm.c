#include "frontends/desktop/confirm.h"

#include "frontends/desktop/driver.h"
#include "frontends/desktop/reply.h"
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
    STANDING_ANSWER_MS = 300, /* in which an earlier decision answers, so that nothing has waited */
};

struct confirmation {
    struct screen_request *request;
    const char *question;
    struct picture shown;
    struct areas moved; /* while the person was last asked */
    bool was_unseen;    /* an earlier approval covered it */
    int64_t tell_ns;    /* when the caller is next told that it waits */
};

void confirm_note_text(struct screen_session *session, const char *text)
{
    struct strv *done = &session->done;

    if (done->count == DONE_MAX) {
        free(*done->items);
        memmove(done->items, done->items + 1, done->count-- * sizeof *done->items);
        session->done_before++;
    }
    strv_take(done, xformat("  %s", text));
}

void confirm_note(struct screen_session *session, const struct screen_input *input)
{
    AUTO_FREE char *text = input_text(input);
    AUTO_FREE char *repeated = input->verb == VERB_KEY && input->count > 1
                                   ? xformat("%s, %u times", text, input->count)
                                   : NULL;

    confirm_note_text(session, repeated ?: text);
}

/* What the person is shown */

static char *areas_text(const struct areas *areas)
{
    AUTO_STRV struct strv places = {0};

    for (const struct area *at = areas->items; at < areas->items + areas->count; at++)
        strv_take(&places, xformat("%dx%d at %d,%d", at->width, at->height, at->x, at->y));
    return strv_join(&places, "; ");
}

static void describe(const struct confirmation *confirmation, const struct areas *changes,
                     struct strv *lines)
{
    const struct screen_session *session = confirmation->request->session;
    const struct screen_input *input = confirmation->request->input;
    const char *since = session->has_confirmed ? "the last approval" : "the start";
    AUTO_FREE char *text = input_text(input), *changed = areas_text(changes),
                   *moved = areas_text(&confirmation->moved);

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
    if (confirmation->moved.count)
        strv_take(lines, xformat("ASKED AGAIN, because the screen changed before you approved: %s",
                                 moved));
    strv_take(
        lines,
        input->point_count
            ? xformat("the target, marked in red: %s", text)
            : xformat("the target is whatever has the focus; the policy requires approval for %s",
                      input_marked_key(input, session->policy)));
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

static int draw_marks(const struct confirmation *confirmation, const struct areas *changes,
                      struct screen_image *screenshot)
{
    const struct regions *regions = &confirmation->request->session->policy->regions;
    const struct screen_input *input = confirmation->request->input;
    AUTO_PICTURE struct picture marked = {0};

    picture_copy(&marked, &confirmation->shown);
    for (size_t i = 0; i < changes->count; i++)
        picture_outline(&marked, changes->items[i], COLOUR_CHANGE);
    for (size_t i = 0; i < regions->count; i++)
        if (input_touches(input, &regions->items[i]))
            picture_outline(&marked, region_area(&regions->items[i]), COLOUR_TARGET);
    for (size_t i = 0; i < input->point_count; i++)
        picture_crosshair(&marked, input->points[i], kept_clear(regions, input->points[i]));
    if (screenshot_update(screenshot, &marked, &confirmation->request->session->client) < 0)
        return -1;
    return screenshot->size > ACTION_FILE_BYTES_MAX
               ? fail("the screenshot is too large to show to the user")
               : 0;
}

/* Returns the connection on which the answer comes. */
static int ask(struct confirmation *confirmation)
{
    struct screen_request *request = confirmation->request;
    AUTO_SCREENSHOT struct screen_image screenshot = {0};
    AUTO_STRV struct strv lines = {0};

    picture_copy(&confirmation->shown, &request->session->screen);

    struct areas changes = picture_changes(&request->session->confirmed, &confirmation->shown);
    describe(confirmation, &changes, &lines);
    if (draw_marks(confirmation, &changes, &screenshot) < 0 ||
        screen_request_record(request, input_fields(request->input), &screenshot) < 0)
        return -1;
    return action_ask(&request->action, confirmation->question, lines.items);
}

/* The answer */

/* A caller whose patience is over gets its answer, and the request then stands without it. */
static int tell_caller(struct confirmation *confirmation)
{
    struct screen_session *session = confirmation->request->session;
    struct screen_caller *caller = confirmation->request->caller;

    if (caller->connection < 0 || clock_ns() < confirmation->tell_ns)
        return 0;
    if (clock_ns() < caller->patient_until_ns) {
        reply_send_text(caller->connection, SCREEN_ASKING, confirmation->question);
        confirmation->tell_ns = caller->patient_until_ns;
        return 0;
    }

    AUTO_FD int connection = caller->connection;
    caller->connection = -1;
    (void)fail("waiting for the user's approval to %s. It will be done if they approve, so do not "
               "repeat it; use `wait` to learn the outcome",
               confirmation->question);
    return reply_send(session, connection, SCREEN_WAITING, 0);
}

static int check_still_stands(const struct screen_request *request)
{
    if (request->session->program.is_over)
        return fail("withdrawn: the program has ended");
    if (request->session->live.mode == LIVE_PERSON)
        return fail("withdrawn: the user has taken over the screen; use `wait` until it is back");
    return screen_request_check_wanted(request);
}

/*
 * Other requests are answered meanwhile: one that was left to wait would hit a screen unseen. While
 * the screen is paused, the answer is left unread.
 */
static enum screen_outcome await_answer(struct confirmation *confirmation, int connection)
{
    struct screen_request *request = confirmation->request;
    struct screen_session *session = request->session;
    AUTO_FD int asked = connection;

    confirmation->tell_ns = deadline_in_ms(STANDING_ANSWER_MS);
    for (;;) {
        bool is_answered = false;
        struct poller poller;

        poller_begin(&poller);
        if (session->live.mode == LIVE_AGENT)
            poller_add(&poller, asked, POLLIN, screen_session_set_flag, &is_answered);
        screen_session_watch(&poller, request->caller->connection, POLLRDHUP);
        if (request->caller->connection >= 0)
            poller_deadline(&poller, confirmation->tell_ns);
        if (screen_requests_serve(session, &poller) < 0 || check_still_stands(request) < 0)
            return SCREEN_FAILED;
        if (is_answered && session->live.mode == LIVE_AGENT) {
            int answer = action_await(&request->action, take_fd(&asked));

            confirmation->was_unseen = answer > 0;
            return answer < 0 ? SCREEN_DENIED : SCREEN_DONE;
        }
        if (tell_caller(confirmation) < 0)
            return SCREEN_FAILED;
    }
}

/* Returns 1 if the screen is what the person saw, or is so again within a blink. */
static int is_as_shown(struct confirmation *confirmation)
{
    struct screen_session *session = confirmation->request->session;
    const struct regions *ignored = &session->policy->ignored;
    int64_t until_ns = deadline_in_ms(BLINK_MS);

    while (driver_look(session) == 0) {
        for (size_t i = 0; i < ignored->count; i++)
            picture_paste(&confirmation->shown, &session->screen, region_area(&ignored->items[i]));

        struct areas changes = picture_changes(&confirmation->shown, &session->screen);
        if (!changes.count)
            return 1;
        if (clock_ns() > until_ns) {
            confirmation->moved = changes;
            return 0;
        }
        if (screen_session_pause(session, BLINK_LOOK_MS) < 0)
            break;
    }
    return -1;
}

static enum screen_outcome ask_until_unchanged(struct confirmation *confirmation)
{
    for (int asks = 0; asks < ASKS_MAX; asks++) {
        int connection = ask(confirmation);
        enum screen_outcome outcome =
            connection < 0 ? SCREEN_FAILED : await_answer(confirmation, connection);

        if (outcome != SCREEN_DONE)
            return outcome;

        int is_same = is_as_shown(confirmation);
        if (is_same)
            return is_same < 0 ? SCREEN_FAILED : SCREEN_DONE;
    }
    (void)fail("the screen changed each time before the user approved; a policy can `ignore` a "
               "region such as a clock");
    return SCREEN_DENIED;
}

enum screen_outcome confirm(struct screen_request *request, const char *question)
{
    struct screen_session *session = request->session;
    struct confirmation confirmation = {request, question};

    session->question = question;

    enum screen_outcome outcome = ask_until_unchanged(&confirmation);
    session->question = NULL;
    if (outcome == SCREEN_DONE && !confirmation.was_unseen) {
        picture_copy(&session->confirmed, &confirmation.shown);
        strv_free(&session->done);
        session->done_before = 0;
        session->has_confirmed = true;
    } else if (outcome == SCREEN_DENIED)
        (void)fail_context("refused: the user's approval is needed to %s", question);
    picture_free(&confirmation.shown);
    return outcome;
}
