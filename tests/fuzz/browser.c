/* What motte-browser reads: an agent's handshake and frames, and DevTools messages of both sides.
 */
#include "frontends/browser/admission.h"
#include "frontends/browser/chromium.h"
#include "frontends/browser/command.h"
#include "frontends/browser/download.h"
#include "frontends/browser/frontend.h"
#include "frontends/browser/live.h"
#include "frontends/browser/page_write.h"
#include "frontends/browser/reattach.h"
#include "frontends/browser/takeover.h"
#include "fuzz.h"
#include "lib/http/reader.h"
#include "lib/http/websocket.h"

#define TOKEN "0123456789abcdef"

/* In place of Chromium and the record. */

struct browser_frontend frontend;
static int last_id;

int64_t frontend_deadline(int64_t ms)
{
    return ms % 2000 ? 1 : INT64_MAX; /* some are past already, and the rest never come */
}

void frontend_record(const char *verb, json_t *fields, const void *png, size_t length)
{
    assert(*verb && json_is_object(fields) && !png == !length);
    json_decref(fields);
}

void chromium_send(json_t *message)
{
    assert(json_is_object(message));
    json_decref(message);
}

json_t *chromium_command(const char *session, const char *method, json_t *params)
{
    return json_pack("{si ss so* ss*}", "id", ++last_id, "method", method, "params", params,
                     "sessionId", session);
}

int chromium_ask(const char *session, const char *method, json_t *params)
{
    chromium_send(chromium_command(session, method, params));
    return last_id;
}

bool chromium_answers(const json_t *message, int id)
{
    return id && json_number_value(json_object_get(message, "id")) == id;
}

void downloads_rewrite(json_t *command __attribute__((unused)),
                       char **folder __attribute__((unused)))
{
}

/* In place of the live screen. */

const char *live_obstacle(void)
{
    return takeover_admits_agents() ? NULL : "taken over";
}

char *live_words(const char *advice)
{
    return xstrdup(advice);
}

void live_announce(struct agent_session *session __attribute__((unused)))
{
}

/* One agent, whose root session is "a". */
static struct buffer to_agent;
static struct browser_driver driver = {&to_agent, .is_playwright = true};

static void from_agent(struct span text)
{
    json_auto_t *command = devtools_parse(text);
    struct agent_session *session = session_of_agent(&driver, devtools_id_of(command, "sessionId"));

    if (command && devtools_check_form(command) == 0)
        commands_take(session ?: driver.root, json_incref(command), text.length);
    commands_run_due();
}

static void to_session(struct agent_session *session, struct span text)
{
    int id;

    if (reattach_on_message(session, text))
        return;
    if (devtools_is_reply(text, &id))
        commands_on_reply(session, id, text);
    else
        session_relay_target_event(session, text);
}

static void from_chromium(struct span text, json_t *sessions)
{
    struct devtools_id session = devtools_session(text);
    json_auto_t *message = devtools_parse(text);
    const json_t *params = json_object_get(message, "params");
    AUTO_FREE char *name = download_name(json_word(params, "suggestedFilename"), 0);

    assert(*name && *name != '.' && !strchr(name, '/') && is_printable(name, strlen(name), ""));
    json_array_append_new(sessions, json_string(devtools_id_of(params, "sessionId").text));
    pages_on_message(message, session);
    commands_on_own_message(message);
    reattach_on_own_message(message);
    if (pages_find(session)) {
        page_writes_on_event(pages_find(session), message);
        takeover_on_message(pages_find(session), message);
        page_writes_match("example.com", "/");
    }
    devtools_is_event(text, "Target.");
    if (session_of_chromium(session))
        to_session(session_of_chromium(session), text);
    else
        assert(devtools_drop_session(text).length <= text.length);
}

/* A message a line. Those that start with > are an agent's; + takes over, and - hands back. */
static void as_devtools(struct span input)
{
    json_auto_t *sessions = json_array();

    while (input.length) {
        AUTO_FREE char *line = cut_line(&input);

        if (*line == '>')
            from_agent((struct span){line + 1, strlen(line + 1)});
        else if (*line == '+' || *line == '-')
            takeover_set(*line == '+');
        else
            from_chromium((struct span){line, strlen(line)}, sessions);
        takeover_run_due();
        commands_run_due();
        pages_run_due(false);
    }
    pages_dismiss_dialogs();
    for (size_t i = 0; i < json_array_size(sessions); i++) {
        json_auto_t *event = json_pack("{ss s{sO}}", "method", "Target.detachedFromTarget",
                                       "params", "sessionId", json_array_get(sessions, i));

        pages_on_message(event, (struct devtools_id){""});
    }
    assert(!pages_backlog());
}

static void as_connection(struct span input, size_t step)
{
    AUTO_BUFFER struct buffer in = {0}, out = {0};
    struct websocket_inbox inbox = {0};
    struct http http = {0};
    int head = 0, frames = 0;

    http_begin(&http, HTTP_REQUEST);
    while (input.length && head >= 0 && frames >= 0) {
        struct span piece = cut(&input, step);

        buffer_add(&in, piece.data, piece.length);
        if (!head && (head = http_read_head(&http, &in)) > 0) {
            if (admission_check(&http, TOKEN, &out) != ADMIT_SOCKET)
                break;
            websocket_accept(&http, &out);
        }
        while (head > 0 && (frames = websocket_read(&inbox, &in, &out)) > 0) {
            from_agent(buffer_span(&inbox.message));
            buffer_free(&inbox.message);
        }
    }
    buffer_free(&inbox.message);
    http_free(&http);
}

FUZZ(input)
{
    size_t step = choice(&input);

    last_id = 0;
    frontend.placeholders = frontend.placeholders ?: json_array();
    driver.contexts = json_object();
    driver.root = session_new(&driver, NULL, (struct devtools_id){"a"}, (struct devtools_id){""});
    if (step)
        as_connection(input, step);
    else
        as_devtools(input);
    pages_run_due(true);
    session_free(driver.root);
    takeover_set(false);
    takeover_run_due();
    assert(TAILQ_EMPTY(&all_sessions) && !commands_backlog());
    json_decref(driver.contexts);
    buffer_free(&to_agent);
}
