#include "frontends/desktop/screen_request.h"

#include "frontends/desktop/confirm.h"
#include "frontends/desktop/driver.h"
#include "frontends/desktop/person.h"
#include "frontends/desktop/reply.h"
#include "frontends/desktop/tools.h"
#include "frontends/desktop/waits.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "state/control.h"

#include <sys/socket.h>

enum { REQUEST_S = 1, SENDING_MS = 500 };

int screen_request_record(struct screen_request *request, json_t *fields,
                          const struct screen_image *of)
{
    json_auto_t *taken = fields;

    if (of && action_add(&request->action, "screenshot", of->png, of->size) < 0)
        return -1;
    return action_record(&request->action, json_incref(taken));
}

int screen_request_record_screen(struct screen_request *request, json_t *fields)
{
    json_auto_t *taken = fields;
    struct screen_session *session = request->session;

    if (session->live.mode == LIVE_PERSON)
        return screen_request_record(request, json_incref(taken), NULL);
    if (screenshot_update(&session->screenshot, &session->screen, &session->client) < 0)
        return -1;
    return screen_request_record(request, json_incref(taken), &session->screenshot);
}

/* Records the pending error, and keeps it. */
static enum screen_outcome record_failure(struct screen_request *request,
                                          enum screen_outcome outcome)
{
    AUTO_FREE char *error = xstrdup(error_text());
    json_t *fields = input_fields(request->input);

    json_object_update_new(fields, json_pack("{so ss*}", "error", json_bytes(error), "decision",
                                             outcome == SCREEN_DENIED ? "deny" : NULL));
    screen_request_record_screen(request, fields);
    (void)fail("%s", error);
    return outcome;
}

int screen_request_check_wanted(const struct screen_request *request)
{
    return reply_is_unwanted(request->caller->connection)
               ? fail("withdrawn: its client has disconnected")
               : 0;
}

/* Input is not kept for later, since it would hit a screen that the agent has not seen. */
static int check_accepted(const struct screen_session *session, enum verb verb)
{
    const char *obstacle = live_screen_obstacle(&session->live);

    if (verb == VERB_SCREENSHOT && session->live.mode != LIVE_PERSON)
        return 0;
    if (obstacle)
        return fail("refused: %s, so nothing was done; use `wait` until it is back", obstacle);
    if (session->question)
        return fail("refused: another action is waiting for the user's approval, and the screen "
                    "accepts no input until that is answered; use `wait`");
    return 0;
}

/* A point is recorded with the screen that it was aimed at. */
static enum screen_outcome begin(struct screen_request *request)
{
    AUTO_FREE char *question = input_question(request->input, request->session->policy);

    if (question)
        return confirm(request, question);
    return request->input->point_count
               ? screen_request_record_screen(request, input_fields(request->input))
               : screen_request_record(request, input_fields(request->input), NULL);
}

/* A text can take long, so a person may stop it between two keys, and so may the caller. */
static int press_keys(const struct screen_request *request)
{
    struct screen_session *session = request->session;
    struct screen_input rest = *request->input;

    for (size_t done = 0; rest.verb == VERB_KEY ? done < rest.count : rest.length; done++) {
        if (done)
            person_serve(session);

        const char *obstacle = live_screen_obstacle(&session->live);
        if (obstacle)
            return fail("it stopped after %zu key%s, because %s; use `wait` until it is back", done,
                        plural(done), obstacle);
        if (rest.verb == VERB_TYPE)
            input_next_key(&rest, &rest.key_combo);
        if (screen_request_check_wanted(request) < 0 || driver_press(session, rest.key_combo) < 0)
            return -1;
    }
    return 0;
}

/* A program takes a moment to send what a click has asked for, and the answer should tell of it. */
static int await_sending(struct screen_session *session, uint64_t held_before)
{
    int64_t until_ns = deadline_in_ms(SENDING_MS);

    while (session->may_hold && session->outcomes.held_ever == held_before && clock_ns() < until_ns)
        if (screen_session_wait_until(session, until_ns) < 0)
            return -1;
    return 0;
}

static int perform(struct screen_request *request)
{
    struct screen_session *session = request->session;
    const struct screen_input *input = request->input;
    uint64_t held_before = session->outcomes.held_ever;

    if (screen_request_check_wanted(request) < 0)
        return -1;
    confirm_note(session, input);
    if ((input->point_count ? driver_perform(session, input) : press_keys(request)) < 0 ||
        await_sending(session, held_before) < 0 || driver_settle(session) < 0 ||
        screen_request_record_screen(request, json_pack("{si}", "status", 0)) < 0)
        return fail_context("the action may have been performed fully or partly");
    return 0;
}

static enum screen_outcome carry_out(struct screen_request request,
                                     const struct screen_input *input)
{
    struct screen_session *session = request.session;
    enum screen_outcome outcome;

    request.input = input;
    action_open(&request.action, &session->client, verb_name(input->verb));
    request.action.via = request.caller->via;
    if (check_accepted(session, input->verb) < 0)
        outcome = SCREEN_DENIED;
    else if (input->verb == VERB_SCREENSHOT)
        outcome = screen_request_record_screen(&request, json_pack("{si}", "status", 0));
    else
        outcome = begin(&request) ?: perform(&request);
    if (outcome != SCREEN_DONE)
        record_failure(&request, outcome);
    action_close(&request.action);
    return outcome;
}

/* An approval is for one press of a marked key, be that in a text or one of several. */
static enum screen_outcome carry_out_in_parts(struct screen_request request,
                                              struct screen_input whole)
{
    const struct desktop *policy = request.session->policy;
    enum screen_outcome outcome;
    size_t done = 0;

    if (whole.verb == VERB_TYPE && whole.length) {
        const char *start = whole.text;

        do {
            done = (size_t)(whole.text - start);

            struct screen_input part = input_next_part(&whole, policy);
            outcome = carry_out(request, &part);
        } while (whole.length && outcome == SCREEN_DONE);
        if (outcome && done)
            (void)fail_context("only the first %zu byte%s of the text could be typed", done,
                               plural(done));
        return outcome;
    }

    unsigned times = whole.verb == VERB_KEY && input_marked_key(&whole, policy) ? whole.count : 1;
    whole.count /= times;
    while ((outcome = carry_out(request, &whole)) == SCREEN_DONE && ++done < times)
        continue;
    if (outcome && done)
        (void)fail_context("the key was pressed only %zu time%s", done, plural(done));
    return outcome;
}

static void answer(struct screen_session *session, struct screen_caller *caller,
                   const struct screen_input *input)
{
    bool is_hidden = session->live.mode == LIVE_PERSON;
    enum screen_outcome outcome =
        !is_hidden && (driver_look(session) < 0 || driver_check(session, input) < 0)
            ? SCREEN_FAILED
            : carry_out_in_parts((struct screen_request){session, caller}, *input);
    AUTO_FREE char *action = input->verb == VERB_SCREENSHOT ? NULL : input_text(input);

    if (caller->connection >= 0)
        reply_send(session, caller->connection, outcome,
                   outcome ? 0 : REPLY_WITH_SCREENSHOT | (action ? 0 : REPLY_WITH_PLACEHOLDERS));
    else
        outcomes_add(&session->outcomes,
                     outcome ? xformat("denied: %.100s: %s", action, error_text())
                             : xformat("approved and done: %.100s", action),
                     outcome != SCREEN_DONE);
}

static int handle(struct screen_session *session, struct screen_caller *caller,
                  const json_t *document)
{
    json_int_t patience_ms = json_integer_value(json_object_get(document, "patience_ms"));
    json_auto_t *arguments = NULL;
    struct screen_input input;
    enum verb verb;

    caller->via = json_word(document, "via");
    caller->patient_until_ns = patience_ms < 0 ? INT64_MAX : deadline_in_ms((int)patience_ms);
    if (verb_parse(json_word(document, "verb"), &verb) < 0 ||
        tool_check(&screen_tools[verb], json_object_get(document, "arguments"), &arguments) < 0 ||
        input_parse(verb, arguments, &input) < 0)
        return -1;
    if (verb == VERB_WAIT)
        return waits_add(session, &caller->connection, caller->via,
                         json_number_value(json_object_get(arguments, "seconds")));
    answer(session, caller, &input);
    return 0;
}

static void serve_agent(struct screen_session *session)
{
    struct screen_caller caller = {accept4(session->listener, NULL, NULL, SOCK_CLOEXEC)};
    json_auto_t *document =
        caller.connection < 0 ? NULL : control_receive(caller.connection, REQUEST_S);

    if (document && !reply_is_unwanted(caller.connection) && handle(session, &caller, document) < 0)
        reply_send(session, caller.connection, SCREEN_FAILED, 0);
    fd_close(&caller.connection);
}

int screen_requests_serve(struct screen_session *session, struct poller *poller)
{
    screen_session_watch(poller, session->listener, POLLIN);
    person_watch(session, poller);
    waits_watch(session, poller);
    if (screen_session_wait(session, poller) < 0)
        return -1;
    person_serve(session);
    serve_agent(session);
    waits_answer(session);
    return 0;
}
