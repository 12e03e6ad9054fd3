#include "frontends/browser/command.h"

#include "frontends/browser/chromium.h"
#include "frontends/browser/download.h"
#include "frontends/browser/frontend.h"
#include "frontends/browser/held.h"
#include "frontends/browser/live.h"
#include "frontends/browser/notice.h"
#include "frontends/browser/reattach.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <sys/param.h>

enum {
    COMMANDS_MAX = 1 << 16,
    CAUSE_MS = 1000, /* a write that begins this soon after a command is taken to be its doing */
    /* How long an input's reply is kept for a write that is not known to wait. */
    SCRIPT_WRITE_MS = 2000,
    PAGE_WRITE_MS = 5000,
    RETRY_MS = 5000,   /* within which Playwright begins to repeat an input that has failed */
    READING_MS = 1000, /* an alert that is dismissed sooner was not read */
};

struct agent_command {
    enum {
        COMMAND_KEPT, /* from Chromium */
        COMMAND_SENT,
        COMMAND_DONE,    /* an input, whose reply is kept */
        COMMAND_CUT_OFF, /* its session was detached */
        COMMAND_AWAITS,  /* it asks to wait for the person */
    } state;
    struct agent_session *session;
    int id;
    enum devtools_kind kind;
    json_t *message; /* once it is sent, only if it is needed for its reply */
    size_t size;
    int64_t arrived, done;
    int barrier;    /* the id of a command that the page answers after it has handled the input */
    bool has_press; /* of the same click, whose reply is kept with this one's */
    int press_id;
    TAILQ_ENTRY(agent_command) in_all;
};

static TAILQ_HEAD(, agent_command) commands = TAILQ_HEAD_INITIALIZER(commands);
static size_t command_count, backlog;

size_t commands_backlog(void)
{
    return backlog;
}

static int64_t after(int64_t start, int64_t ms)
{
    return start + ms * NS_PER_MS;
}

/* Replies. Each frees the command, and returns 0 for its deadline. */

static int64_t release(struct agent_command *command)
{
    backlog -= command->state == COMMAND_KEPT ? command->size : 0;
    TAILQ_REMOVE(&commands, command, in_all);
    command_count--;
    json_decref(command->message);
    free(command);
    return 0;
}

static void answer_press(const struct agent_command *command)
{
    if (command->has_press)
        session_put(command->session, json_pack("{si s{}}", "id", command->press_id, "result"));
}

static int64_t succeed(struct agent_command *command, json_t *result)
{
    answer_press(command);
    session_put(command->session, json_pack("{si so}", "id", command->id, "result", result));
    return release(command);
}

/* If only the release of a click failed, Puppeteer would take the button to be still down. */
static int64_t reject(struct agent_command *command, const char *words)
{
    if (command->has_press)
        session_put(command->session, devtools_error(command->press_id, DEVTOOLS_REFUSED, words));
    session_put(command->session, devtools_error(command->id, DEVTOOLS_REFUSED, words));
    return release(command);
}

/* Playwright retries after an error of the protocol, but not after a script's exception. */
static int64_t interrupt(struct agent_command *command, const char *words)
{
    return command->kind == DEVTOOLS_SCRIPT || command->kind == DEVTOOLS_HELPER
               ? succeed(command, devtools_exception(words))
               : reject(command, words);
}

static int64_t refuse(struct agent_command *command)
{
    const char *url = json_word(json_object_get(command->message, "params"), "url");
    AUTO_FREE char *words = xformat("motte: %s", error_text());

    frontend_record("command",
                    json_pack("{ss ss so* so}", "decision", "deny", "method",
                              json_word(command->message, "method"), "url",
                              *url ? devtools_excerpt(url) : NULL, "error",
                              json_bytes(error_text())),
                    NULL, 0);
    return reject(command, words);
}

static bool is_input(const struct agent_command *command)
{
    return command->kind == DEVTOOLS_INPUT || command->kind == DEVTOOLS_ACTIVATION;
}

static bool is_of_type(const struct agent_command *command, const char *type)
{
    return is_input(command) &&
           text_is(json_word(json_object_get(command->message, "params"), "type"), type);
}

static int64_t interrupt_for(struct agent_command *command, struct held_request *request)
{
    struct agent_session *session = command->session;
    AUTO_FREE char *words = held_words(request);

    request->has_failed_command |= request->driver == session->driver;
    if (command->state == COMMAND_DONE && !request->input)
        request->input = json_incref(json_object_get(command->message, "params"));
    if (is_input(command) && session->driver->is_playwright) {
        free(session->retry_error);
        session->retry_error = xstrdup(words);
        session->retry_until = after(clock_ns(), RETRY_MS);
    }
    return interrupt(command, words);
}

/* What is due in each state. These return the command's next deadline, or 0. */

static int64_t wait_for(struct agent_command *command, struct held_request *request, int64_t now)
{
    int64_t due =
        after(MAX(command->arrived, request->write.began), command->session->driver->wait_ms);

    return now < due ? due : interrupt_for(command, request);
}

/* An input is not kept, since the screen may be another when the agent may go on. */
static int64_t wait_for_person(struct agent_command *command, int64_t now)
{
    int64_t due = after(command->arrived, held_patience_ms(command->session->driver));

    if (command->kind == DEVTOOLS_HELPER && !frontend.is_private)
        return 0;
    if (now < due && !is_input(command))
        return due;

    AUTO_FREE char *words = live_words("Try again later, or send the DevTools command "
                                       "Motte.waitForApprovals to wait for that.");
    return interrupt(command, words);
}

/* What goes on is written afresh from what was checked. */
static int64_t send_on(struct agent_command *command, int64_t now)
{
    struct agent_session *session = command->session;
    json_t *params = json_object_get(command->message, "params");
    const struct agent_session *named =
        session_of_agent(session->driver, devtools_id_of(params, "sessionId"));

    if (named)
        json_object_set_new(params, "sessionId", json_string(named->real.text));
    json_object_set_new(command->message, "sessionId", json_string(session->real.text));

    /* Chromium would dispose of the context at a takeover, so that is left to agent.c. */
    bool makes_context = json_is_true(json_object_get(params, "disposeOnDetach"));
    if (makes_context)
        json_object_del(params, "disposeOnDetach");
    if (pages_pass(command->message, command->size, session->target) < 0)
        return refuse(command);
    backlog -= command->size;
    command->state = COMMAND_SENT;
    command->arrived = now;
    if (!makes_context && !is_input(command) && !reattach_needs(command->message))
        json_decref(take(&command->message));
    return 0;
}

static int64_t run_kept(struct agent_command *command, int64_t now)
{
    struct agent_session *session = command->session;
    const json_t *params = json_object_get(command->message, "params");
    struct held_request *request;

    if (command->kind == DEVTOOLS_SCRIPT && session->retry_error && now < session->retry_until &&
        devtools_looks_for_element(command->message)) {
        AUTO_FREE char *words = take(&session->retry_error);

        return interrupt(command, words);
    }
    if (live_obstacle() && !(*session->real.text && devtools_only_releases(command->message)))
        return wait_for_person(command, now);
    if (command->kind != DEVTOOLS_OTHER && command->kind != DEVTOOLS_NAVIGATION &&
        (request = held_blocking(session, 1, 0)))
        return wait_for(command, request, now);
    if ((command->kind == DEVTOOLS_SCRIPT && (request = held_overdue(session))) ||
        (is_of_type(command, "mousePressed") && (request = held_for_click(session, params))))
        return interrupt_for(command, request);
    return send_on(command, now);
}

static int64_t run_sent(struct agent_command *command, int64_t now)
{
    bool is_script = command->kind == DEVTOOLS_SCRIPT;
    int64_t settled = after(command->arrived, CAUSE_MS);
    struct held_request *request =
        held_blocking(command->session, command->arrived, is_script ? settled : 0);

    if (request && command->kind != DEVTOOLS_NAVIGATION)
        return wait_for(command, request, now);
    if (!is_script || !(request = held_overdue(command->session)))
        return 0;
    return now < settled ? settled : interrupt_for(command, request);
}

static int64_t run_done(struct agent_command *command, int64_t now)
{
    const struct agent_session *session = command->session;
    struct held_request *request =
        held_blocking(session, command->arrived, after(command->done, CAUSE_MS));
    enum page_write_kind write = page_writes_since(session->target, command->arrived);
    int64_t due = after(command->done, write == WRITE_PAGE ? PAGE_WRITE_MS : SCRIPT_WRITE_MS);

    if (request)
        return wait_for(command, request, now);
    if (now < due && !session->has_dialog && (command->barrier || write > WRITE_BEACON))
        return due;
    return succeed(command, json_object());
}

/* Clients take these words to mean that they should look at the page again. */
static int64_t run_cut_off(struct agent_command *command, int64_t now)
{
    return live_obstacle() ? wait_for_person(command, now)
                           : reject(command, "Execution context was destroyed, since a person has "
                                             "used the screen; look at the page again.");
}

static int64_t run_awaits(struct agent_command *command, int64_t now)
{
    struct browser_driver *driver = command->session->driver;
    const struct held_request *request = held_first(driver);
    int64_t due = after(command->arrived, held_patience_ms(driver));

    held_mark_read(driver); /* also those that have begun meanwhile */
    if ((request || live_obstacle()) && now < due)
        return due;
    if (text_after(json_word(command->message, "method"), "Motte."))
        return succeed(command, json_pack("{so ss*}", "requests", held_describe(driver), "screen",
                                          live_obstacle()));
    if (live_obstacle())
        live_announce(command->session);
    else if (request)
        held_announce(request);
    return succeed(command, json_object());
}

static int64_t run(struct agent_command *command, int64_t now)
{
    static int64_t (*const steps[])(struct agent_command *,
                                    int64_t) = {[COMMAND_KEPT] = run_kept,
                                                [COMMAND_SENT] = run_sent,
                                                [COMMAND_DONE] = run_done,
                                                [COMMAND_CUT_OFF] = run_cut_off,
                                                [COMMAND_AWAITS] = run_awaits};

    return steps[command->state](command, now);
}

int64_t commands_run_due(void)
{
    int64_t next = 0, now = clock_ns();

    for (struct agent_command *command = TAILQ_FIRST(&commands), *later; command; command = later) {
        later = TAILQ_NEXT(command, in_all);
        next = sooner(next, run(command, now));
    }
    return next;
}

/* Arrivals */

static void await_person(struct agent_command *command)
{
    backlog -= command->size;
    command->state = COMMAND_AWAITS;
}

static void answer_notice(struct agent_command *command)
{
    struct agent_session *session = command->session;
    int64_t opened = session->notice_opened;

    notice_close(session);
    if (json_is_true(json_object_get(json_object_get(command->message, "params"), "accept"))) {
        await_person(command);
        return;
    }
    if (opened && after(opened, READING_MS) < command->arrived)
        held_mark_read(session->driver);
    succeed(command, json_object());
}

static void note_use(struct agent_command *command)
{
    struct agent_session *session = command->session;

    if (command->kind != DEVTOOLS_OTHER)
        session->used = command->arrived;
    /* Puppeteer's locators click again after any error, even once the write has been sent. */
    session->is_in_locator |= devtools_is_of_locator(command->message);
    if (command->kind == DEVTOOLS_ACTIVATION && session->is_in_locator) {
        command->kind = DEVTOOLS_INPUT;
        session->is_in_locator = false;
    }
}

void commands_take(struct agent_session *session, json_t *message, size_t size)
{
    const char *method = json_word(message, "method");
    struct agent_command *command = xalloc(sizeof *command);

    *command = (struct agent_command){COMMAND_KEPT,
                                      session,
                                      (int)json_number_value(json_object_get(message, "id")),
                                      devtools_kind(message),
                                      message,
                                      size,
                                      clock_ns()};
    TAILQ_INSERT_TAIL(&commands, command, in_all);
    backlog += size;
    note_use(command);
    if (++command_count > COMMANDS_MAX)
        reject(command, "motte: too many commands have no reply yet");
    else if (text_is(method, "Motte.getPlaceholders"))
        succeed(command, json_pack("{sO}", "placeholders", frontend.placeholders));
    else if (text_is(method, "Motte.waitForApprovals"))
        await_person(command);
    else if (notice_is_answered_by(session, message))
        answer_notice(command);
    else if (devtools_check_reach(message) < 0)
        refuse(command);
    else
        downloads_rewrite(message, &session->driver->download_folder);
}

/* From Chromium */

static void note_result(struct agent_command *command, const json_t *result)
{
    struct agent_session *session = command->session;

    if (reattach_needs(command->message))
        reattach_note(session, command->message, command->size, result);
    else if (*devtools_id_of(result, "browserContextId").text)
        json_object_set_new(session->driver->contexts, json_word(result, "browserContextId"),
                            json_true());
}

/* False unless it is a press whose release has been sent already, and can answer for both. */
static bool join_release(struct agent_command *press)
{
    struct agent_command *next = TAILQ_NEXT(press, in_all);

    while (next && (next->session != press->session || !is_input(next)))
        next = TAILQ_NEXT(next, in_all);
    if (!is_of_type(press, "mousePressed") || !next || !is_of_type(next, "mouseReleased"))
        return false;
    next->has_press = true;
    next->press_id = press->id;
    release(press);
    return true;
}

void commands_on_reply(struct agent_session *session, int id, struct span text)
{
    const struct tab *tab = pages_find(session->target);
    struct agent_command *command;

    TAILQ_FOREACH (command, &commands, in_all)
        if (command->session == session && command->id == id && command->state == COMMAND_SENT)
            break;
    if (!command)
        return;

    json_auto_t *reply = command->message ? devtools_parse(text) : NULL;
    const json_t *result = json_object_get(reply, "result");
    if (result && tab && command->kind == DEVTOOLS_ACTIVATION) {
        command->state = COMMAND_DONE;
        command->done = clock_ns();
        command->barrier = chromium_ask(tab->session.text, "Page.enable", NULL);
        return;
    }
    if (result && is_input(command) && join_release(command))
        return;
    if (result)
        note_result(command, result);
    answer_press(command);
    session_relay(session, text);
    release(command);
}

void commands_on_own_message(const json_t *message)
{
    struct agent_command *command;

    if (json_object_get(message, "id"))
        TAILQ_FOREACH (command, &commands, in_all)
            if (chromium_answers(message, command->barrier))
                command->barrier = 0;
}

void commands_cut_off(void)
{
    struct agent_command *command;

    TAILQ_FOREACH (command, &commands, in_all)
        if (command->state == COMMAND_SENT || command->state == COMMAND_DONE) {
            command->state = COMMAND_CUT_OFF;
            command->arrived = clock_ns();
        }
}

void commands_forget(const struct agent_session *session)
{
    for (struct agent_command *command = TAILQ_FIRST(&commands), *later; command; command = later) {
        later = TAILQ_NEXT(command, in_all);
        if (command->session == session && command->state == COMMAND_DONE)
            succeed(command, json_object()); /* the click has closed its page */
        else if (command->session == session)
            release(command);
    }
}
