#include "frontends/desktop/screen_session.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/proto/screen.h"
#include "state/long_lived_box.h"

#include <sys/param.h>
#include <sys/wait.h>

enum {
    HELD_BACK_MAX = 1 << 20,
    ANSWERS_MAX = 3 * SCREEN_SIDE_MAX * SCREEN_SIDE_MAX + (1 << 10),
    NEWS_AT_ONCE = 64, /* so that a flood holds nothing else up */
};

int64_t in_ms(int ms)
{
    return clock_ns() + (int64_t)ms * NS_PER_MS;
}

int screen_session_call(struct screen_session *session, struct box_call *call, const char *label,
                        char *const argv[])
{
    int line = long_lived_box_connect(&session->run);

    if (line < 0)
        return -1;
    client_open(&call->client, line, &(struct client_order){argv});
    call->label = label;
    call->status = -1;
    return 0;
}

/* Escaped and labelled, since this is the terminal on which a person is asked. */
static void show_lines(struct box_call *call, bool all)
{
    for (size_t held; (held = bytes_held(&call->said));) {
        const char *line = call->said.data + call->said.start;
        const char *end = memchr(line, '\n', MIN(held, SAID_MAX));
        size_t length = end ? (size_t)(end - line) : MIN(held, SAID_MAX);

        if (!end && held < SAID_MAX && !all)
            return;
        say_problem("%s: %.*s", call->label, (int)length, line);
        call->said.start += length + !!end;
    }
}

static void take_news(struct screen_session *session, struct box_call *call,
                      const struct news *news)
{
    bool is_answer = call == &session->driver && news->value == STDOUT_FILENO;

    if (news->kind == NEWS_OUTPUT && is_answer) {
        session->is_broken |= bytes_held(&session->answers) + news->length > ANSWERS_MAX;
        if (!session->is_broken)
            bytes_add(&session->answers, news->bytes, news->length);
    } else if (news->kind == NEWS_OUTPUT && bytes_held(&call->said) < HELD_BACK_MAX) {
        bytes_add(&call->said, news->bytes, news->length);
    } else if (news->kind == NEWS_STARTED && call == &session->program) {
        client_end_input(&call->client);
    } else if (news->kind == NEWS_EXITED) {
        call->status = WIFSIGNALED(news->value) ? EXIT_SIGNAL_BASE + WTERMSIG(news->value)
                                                : WEXITSTATUS(news->value);
    } else if (news->kind == NEWS_NO_PROGRAM) {
        say_problem("%s: %s", call->label,
                    news->value == ENOENT ? "command not found in the box" : strerror(news->value));
        call->status = exit_status_of_exec(news->value);
    }
}

/* Returns whether there was news, and says what to wait for. */
static bool carry(struct screen_session *session, struct box_call *call, struct pollfd *wait)
{
    size_t count = 0;

    *wait = (struct pollfd){-1};
    if (!call->label)
        return false;
    for (struct news news; count < NEWS_AT_ONCE && client_next(&call->client, &news); count++)
        take_news(session, call, &news);
    if (!session->is_asking)
        show_lines(call, false);
    if (!call->client.is_over)
        *wait = (struct pollfd){call->client.transport.from,
                                client_flush(&call->client) ? POLLIN | POLLOUT : POLLIN};
    return count;
}

int screen_session_wait(struct screen_session *session, struct pollfd *waits, size_t count,
                        int64_t until_ns)
{
    enum { DRIVER = SCREEN_SESSION_WAITS, PROGRAM, STOP, ALL };
    struct pollfd all[ALL] = {[STOP] = {session->stop, POLLIN}};
    int64_t left_ms = until_ns ? MAX((until_ns - clock_ns()) / NS_PER_MS + 1, 0) : -1;
    bool has_news = carry(session, &session->driver, &all[DRIVER]);

    has_news |= carry(session, &session->program, &all[PROGRAM]);
    for (size_t i = 0; i < SCREEN_SESSION_WAITS; i++)
        all[i] = i < count ? waits[i] : (struct pollfd){-1};
    if (session->driver.client.is_over || session->is_broken)
        return fail("the desktop has ended");
    poll(all, ALL, has_news ? 0 : (int)left_ms);
    for (size_t i = 0; i < count; i++)
        waits[i].revents = all[i].revents;
    session->is_stopped |= all[STOP].revents != 0;
    return session->is_stopped ? fail("the desktop was stopped") : 0;
}

int screen_session_pause(struct screen_session *session, int ms)
{
    for (int64_t until_ns = in_ms(ms); clock_ns() < until_ns;)
        if (screen_session_wait(session, NULL, 0, until_ns) < 0)
            return -1;
    return 0;
}

static void end_call(struct box_call *call)
{
    if (!call->label)
        return;
    show_lines(call, true);
    client_close(&call->client);
    free(call->said.data);
}

void screen_session_close(struct screen_session *session)
{
    end_call(&session->program);
    end_call(&session->driver);
    fd_close(&session->orders);
    free(session->answers.data);
    picture_free(&session->screen);
    picture_free(&session->confirmed);
    screenshot_free(&session->screenshot);
    strv_free(&session->done);
    run_close(&session->run);
}
