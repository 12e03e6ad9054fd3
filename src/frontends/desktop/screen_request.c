#include "frontends/desktop/screen_request.h"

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

enum { REQUEST_S = 1 };

int screen_request_record(struct screen_request *request, json_t *fields,
                          const struct screen_image *of)
{
    json_auto_t *taken = fields;

    if (of && action_add(&request->action, "screenshot", of->png, of->size) < 0)
        return -1;
    return action_record(&request->action, json_incref(taken));
}

static int record_with_screen(struct screen_request *request, json_t *fields)
{
    json_auto_t *taken = fields;
    struct screen_session *session = request->session;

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
    record_with_screen(request, fields);
    (void)fail("%s", error);
    return outcome;
}

/* A point is recorded with the screen that it was aimed at. */
static enum screen_outcome begin(struct screen_request *request)
{
    struct screen_session *session = request->session;
    AUTO_FREE char *question = input_question(request->input, session->policy);

    if (session->is_asking) {
        (void)fail("refused: another action is waiting for the user's approval, and the screen "
                   "accepts no input until that is answered");
        return SCREEN_DENIED;
    }
    if (question)
        return confirm(request, question);
    return request->input->point_count
               ? record_with_screen(request, input_fields(request->input))
               : screen_request_record(request, input_fields(request->input), NULL);
}

static enum screen_outcome carry_out(struct screen_request request,
                                     const struct screen_input *input)
{
    struct screen_session *session = request.session;
    enum screen_outcome outcome;

    request.input = input;
    action_open(&request.action, &session->client, verb_name(input->verb));
    request.action.via = request.via;
    if (input->verb == VERB_SCREENSHOT)
        outcome = record_with_screen(&request, json_pack("{si}", "status", 0));
    else if ((outcome = begin(&request)) == SCREEN_DONE) {
        confirm_note(session, input);
        if (driver_perform(session, input) < 0 || driver_settle(session) < 0 ||
            record_with_screen(&request, json_pack("{si}", "status", 0)) < 0)
            outcome = fail_context("the action may have been performed fully or partly");
    }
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

    unsigned times = input_marked_key(&whole, policy) ? whole.count : 1;
    whole.count /= times;
    while ((outcome = carry_out(request, &whole)) == SCREEN_DONE && ++done < times)
        continue;
    if (outcome && done)
        (void)fail_context("the key was pressed only %zu time%s", done, plural(done));
    return outcome;
}

static enum screen_outcome handle(struct screen_session *session, int client,
                                  const json_t *document)
{
    json_auto_t *arguments = NULL;
    struct screen_input input;
    enum verb verb;

    if (verb_parse(json_word(document, "verb"), &verb) < 0 ||
        tool_check(&screen_tools[verb], json_object_get(document, "arguments"), &arguments) < 0 ||
        input_parse(verb, arguments, &input) < 0 || driver_look(session) < 0 ||
        driver_check(session, &input) < 0)
        return SCREEN_FAILED;
    return carry_out_in_parts(
        (struct screen_request){session, .via = json_word(document, "via"), .client = client},
        input);
}

void screen_request_serve(struct screen_session *session)
{
    AUTO_FD int client = accept4(session->listener, NULL, NULL, SOCK_CLOEXEC);
    json_auto_t *document = client < 0 ? NULL : control_receive(client, REQUEST_S);
    const struct screen_image *screenshot = &session->screenshot;

    if (!document || poll(&(struct pollfd){client, POLLRDHUP}, 1, 0) > 0)
        return;

    struct message reply = {handle(session, client, document)};
    AUTO_FD int png = reply.type ? -1 : memory_file(screenshot->png, screenshot->size);
    reply.value = screenshot->picture.width;
    reply.extra = screenshot->picture.height;
    snprintf(reply.text, sizeof reply.text, "%s", reply.type ? error_text() : "");
    channel_send(client, &reply, &png, png >= 0);
}
