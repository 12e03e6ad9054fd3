#include "frontends/desktop/screen_session.h"

#include "guest/command.h"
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

int station_call(struct station *station, struct box_call *call, const char *label,
                 char *const argv[])
{
    int line = berth_dial(&station->run);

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

static void take_news(struct station *station, struct box_call *call, const struct news *news)
{
    bool is_answer = call == &station->driver && news->value == STDOUT_FILENO;

    if (news->kind == NEWS_OUTPUT && is_answer) {
        station->is_broken |= bytes_held(&station->answers) + news->length > ANSWERS_MAX;
        if (!station->is_broken)
            bytes_add(&station->answers, news->bytes, news->length);
    } else if (news->kind == NEWS_OUTPUT && bytes_held(&call->said) < HELD_BACK_MAX) {
        bytes_add(&call->said, news->bytes, news->length);
    } else if (news->kind == NEWS_STARTED && call == &station->program) {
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
static bool carry(struct station *station, struct box_call *call, struct pollfd *wait)
{
    size_t count = 0;

    *wait = (struct pollfd){-1};
    if (!call->label)
        return false;
    for (struct news news; count < NEWS_AT_ONCE && client_next(&call->client, &news); count++)
        take_news(station, call, &news);
    if (!station->is_asking)
        show_lines(call, false);
    if (!call->client.is_over)
        *wait = (struct pollfd){call->client.link.from,
                                client_flush(&call->client) ? POLLIN | POLLOUT : POLLIN};
    return count;
}

int station_wait(struct station *station, struct pollfd *waits, size_t count, int64_t until_ns)
{
    enum { DRIVER = STATION_WAITS, PROGRAM, STOP, ALL };
    struct pollfd all[ALL] = {[STOP] = {station->stop, POLLIN}};
    int64_t left_ms = until_ns ? MAX((until_ns - clock_ns()) / NS_PER_MS + 1, 0) : -1;
    bool has_news = carry(station, &station->driver, &all[DRIVER]);

    has_news |= carry(station, &station->program, &all[PROGRAM]);
    for (size_t i = 0; i < STATION_WAITS; i++)
        all[i] = i < count ? waits[i] : (struct pollfd){-1};
    if (station->driver.client.is_over || station->is_broken)
        return fail("the desktop has ended");
    poll(all, ALL, has_news ? 0 : (int)left_ms);
    for (size_t i = 0; i < count; i++)
        waits[i].revents = all[i].revents;
    station->is_stopped |= all[STOP].revents != 0;
    return station->is_stopped ? fail("the desktop was stopped") : 0;
}

int station_pause(struct station *station, int ms)
{
    for (int64_t until_ns = in_ms(ms); clock_ns() < until_ns;)
        if (station_wait(station, NULL, 0, until_ns) < 0)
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

void station_close(struct station *station)
{
    end_call(&station->program);
    end_call(&station->driver);
    fd_close(&station->orders);
    free(station->answers.data);
    picture_free(&station->screen);
    picture_free(&station->confirmed);
    portrait_free(&station->portrait);
    strv_free(&station->done);
    run_close(&station->run);
}
