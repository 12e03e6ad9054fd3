#include "frontends/desktop/act.h"

#include "frontends/desktop/confirm.h"
#include "frontends/desktop/driver.h"
#include "frontends/desktop/tools.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/channel.h"
#include "state/control.h"

#include <sys/socket.h>

enum { ORDER_S = 1 };

int act_tell(struct act *act, json_t *fields, const struct screen_image *of)
{
    json_auto_t *taken = fields;

    if (of && action_add(&act->action, "screenshot", of->png, of->size) < 0)
        return -1;
    return action_tell(&act->action, json_incref(taken));
}

static int tell_with_screen(struct act *act, json_t *fields)
{
    json_auto_t *taken = fields;
    struct screen_session *session = act->session;

    if (screenshot_update(&session->screenshot, &session->screen) < 0)
        return -1;
    return act_tell(act, json_incref(taken), &session->screenshot);
}

/* Records the pending error, and keeps it. */
static enum screen_outcome fall_short(struct act *act, enum screen_outcome outcome)
{
    AUTO_FREE char *error = xstrdup(error_text());
    json_t *fields = gesture_fields(act->gesture);

    json_object_update_new(fields, json_pack("{so ss*}", "error", json_bytes(error), "decision",
                                             outcome == SCREEN_DENIED ? "deny" : NULL));
    tell_with_screen(act, fields);
    (void)fail("%s", error);
    return outcome;
}

/* A point is recorded with the screen that it was aimed at. */
static enum screen_outcome begin(struct act *act)
{
    struct screen_session *session = act->session;
    AUTO_FREE char *question = gesture_question(act->gesture, session->policy);

    if (session->is_asking) {
        (void)fail("refused: another action waits for the user, and until that is answered the "
                   "screen takes no input");
        return SCREEN_DENIED;
    }
    if (question)
        return confirm(act, question);
    return act->gesture->point_count ? tell_with_screen(act, gesture_fields(act->gesture))
                                     : act_tell(act, gesture_fields(act->gesture), NULL);
}

static enum screen_outcome carry_out(struct act act, const struct gesture *gesture)
{
    struct screen_session *session = act.session;
    enum screen_outcome outcome;

    act.gesture = gesture;
    action_open(&act.action, &session->run, verb_name(gesture->verb), act.action.via);
    if (gesture->verb == VERB_SCREENSHOT)
        outcome = tell_with_screen(&act, json_pack("{si}", "status", 0));
    else if ((outcome = begin(&act)) == SCREEN_DONE) {
        confirm_note(session, gesture);
        if (driver_perform(session, gesture) < 0 || driver_settle(session) < 0 ||
            tell_with_screen(&act, json_pack("{si}", "status", 0)) < 0)
            outcome = fail_context("it may have been done in whole or in part");
    }
    if (outcome != SCREEN_DONE)
        fall_short(&act, outcome);
    action_close(&act.action);
    return outcome;
}

/* A yes is for one press of a marked key, be that in a text or one of several. */
static enum screen_outcome carry_out_in_parts(struct act act, struct gesture whole)
{
    const struct desktop *policy = act.session->policy;
    enum screen_outcome outcome;
    size_t done = 0;

    if (whole.verb == VERB_TYPE && whole.length) {
        const char *start = whole.text;

        do {
            done = (size_t)(whole.text - start);

            struct gesture part = gesture_next_part(&whole, policy);
            outcome = carry_out(act, &part);
        } while (whole.length && outcome == SCREEN_DONE);
        if (outcome && done)
            (void)fail_context("only the first %zu byte%s of the text went in", done, plural(done));
        return outcome;
    }

    unsigned times = gesture_marked_key(&whole, policy) ? whole.count : 1;
    whole.count /= times;
    while ((outcome = carry_out(act, &whole)) == SCREEN_DONE && ++done < times)
        continue;
    if (outcome && done)
        (void)fail_context("the key was pressed only %zu time%s", done, plural(done));
    return outcome;
}

static enum screen_outcome obey(struct screen_session *session, int client, const json_t *order)
{
    json_auto_t *arguments = NULL;
    struct gesture gesture;
    enum verb verb;

    if (verb_parse(json_word(order, "verb"), &verb) < 0 ||
        tool_check(&screen_tools[verb], json_object_get(order, "arguments"), &arguments) < 0 ||
        gesture_parse(verb, arguments, &gesture) < 0 || driver_look(session) < 0 ||
        driver_check(session, &gesture) < 0)
        return SCREEN_FAILED;
    return carry_out_in_parts(
        (struct act){session, .action.via = json_word(order, "via"), .client = client}, gesture);
}

void act_serve(struct screen_session *session)
{
    AUTO_FD int client = accept4(session->orders, NULL, NULL, SOCK_CLOEXEC);
    json_auto_t *order = client < 0 ? NULL : control_receive(client, ORDER_S);
    const struct screen_image *screenshot = &session->screenshot;

    if (!order || poll(&(struct pollfd){client, POLLRDHUP}, 1, 0) > 0)
        return;

    struct message answer = {obey(session, client, order)};
    AUTO_FD int png = answer.type ? -1 : memory_file(screenshot->png, screenshot->size);
    answer.value = screenshot->picture.width;
    answer.extra = screenshot->picture.height;
    snprintf(answer.text, sizeof answer.text, "%s", answer.type ? error_text() : "");
    channel_send(client, &answer, &png, png >= 0);
}
