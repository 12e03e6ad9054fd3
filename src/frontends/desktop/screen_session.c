#include "frontends/desktop/screen_session.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/proto/screen.h"

#include <sys/param.h>

enum {
    SHOWN_LINE_MAX = 1000,
    HELD_BACK_MAX = 1 << 20,
    ANSWERS_MAX = 3 * SCREEN_SIDE_MAX * SCREEN_SIDE_MAX + (1 << 10),
    EVENTS_AT_ONCE = 64, /* so that a flood holds nothing else up */
};

int64_t deadline_in_ms(int ms)
{
    return clock_ns() + (int64_t)ms * NS_PER_MS;
}

int screen_session_call(struct screen_session *session, struct screen_call *call, const char *label,
                        json_t *fields, char *const argv[])
{
    call_open(&call->call, &session->client, "exec", NULL);
    if (call_begin(&call->call, fields, &(struct call_spec){argv}) < 0)
        return -1;
    call->label = label;
    call->status = -1;
    return 0;
}

/* Escaped and labelled, since this is the terminal on which a person is asked. */
static void show_lines(struct screen_call *call, bool all)
{
    for (size_t held; (held = buffer_length(&call->output));) {
        const char *line = call->output.data + call->output.start;
        const char *end = memchr(line, '\n', MIN(held, SHOWN_LINE_MAX));
        size_t length = end ? (size_t)(end - line) : MIN(held, SHOWN_LINE_MAX);

        if (!end && held < SHOWN_LINE_MAX && !all)
            return;
        say_problem("%s: %.*s", call->label, (int)length, line);
        call->output.start += length + !!end;
    }
}

static void on_event(struct screen_session *session, struct screen_call *call,
                     const struct call_event *event)
{
    bool is_answer = call == &session->driver && event->value == STDOUT_FILENO;

    call->is_over = event->kind >= CALL_EXITED;
    if (event->kind == CALL_OUTPUT && is_answer) {
        session->is_broken |= buffer_length(&session->answers) + event->length > ANSWERS_MAX;
        if (!session->is_broken)
            buffer_add(&session->answers, event->bytes, event->length);
    } else if (event->kind == CALL_OUTPUT && buffer_length(&call->output) < HELD_BACK_MAX) {
        buffer_add(&call->output, event->bytes, event->length);
    } else if (event->kind == CALL_STARTED && call == &session->program) {
        call_end_input(&call->call);
    } else if (event->kind == CALL_EXITED) {
        call->status = call_exit_status(event->value);
    } else if (event->kind == CALL_NO_PROGRAM) {
        say_problem("%s: %s", call->label,
                    event->value == ENOENT ? "command not found in the box"
                                           : strerror(event->value));
        call->status = exit_status_of_exec(event->value);
    }
}

int screen_session_set_flag(void *context, const struct pollfd *waits __attribute__((unused)))
{
    *(bool *)context = true;
    return 0;
}

static int do_nothing(void *context __attribute__((unused)),
                      const struct pollfd *waits __attribute__((unused)))
{
    return 0;
}

void screen_session_watch(struct poller *poller, int fd, short events)
{
    poller_add(poller, fd, events, do_nothing, NULL);
}

static void serve_call(struct screen_session *session, struct screen_call *call,
                       struct poller *poller)
{
    struct call_event event;

    for (size_t count = 0; count < EVENTS_AT_ONCE && call_next(&call->call, &event); count++) {
        on_event(session, call, &event);
        poller_timeout(poller, 0);
    }
    if (!session->question)
        show_lines(call, false);

    struct pollfd wait = call_flush(&call->call);
    screen_session_watch(poller, wait.fd, wait.events);
}

int screen_session_wait(struct screen_session *session, struct poller *poller)
{
    serve_call(session, &session->driver, poller);
    serve_call(session, &session->program, poller);
    if (session->driver.is_over || session->is_broken)
        return fail("the desktop has ended");
    poller_add(poller, session->stop, POLLIN, screen_session_set_flag, &session->is_stopped);
    screen_session_watch(poller, session->outcomes.follower, POLLIN);
    if (poller_run(poller) < 0)
        return -1;
    outcomes_update(&session->outcomes);
    return session->is_stopped ? fail("the desktop was stopped") : 0;
}

int screen_session_wait_until(struct screen_session *session, int64_t deadline_ns)
{
    struct poller poller;

    poller_begin(&poller);
    poller_deadline(&poller, deadline_ns);
    return screen_session_wait(session, &poller);
}

int screen_session_pause(struct screen_session *session, int ms)
{
    for (int64_t until_ns = deadline_in_ms(ms); clock_ns() < until_ns;)
        if (screen_session_wait_until(session, until_ns) < 0)
            return -1;
    return 0;
}

static void end_call(struct screen_call *call)
{
    show_lines(call, true);
    call_close(&call->call);
    buffer_free(&call->output);
}

void screen_session_close(struct screen_session *session)
{
    end_call(&session->program);
    end_call(&session->driver);
    fd_close(&session->listener);
    fd_close(&session->live_listener);
    while (session->wait_count)
        close(session->waits[--session->wait_count].connection);
    while (session->console_count)
        close(session->consoles[--session->console_count]);
    outcomes_close(&session->outcomes);
    screenshot_free(&session->frame);
    buffer_free(&session->answers);
    picture_free(&session->screen);
    picture_free(&session->confirmed);
    screenshot_free(&session->screenshot);
    strv_free(&session->done);
}
