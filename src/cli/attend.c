/* motte attend */
#include "cli/commands.h"
#include "cli/requests.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "record/request.h"
#include "state/long_lived_box.h"
#include "supervisor/approvals/prompt.h"

#include <poll.h>
#include <signal.h>
#include <termios.h>

enum { PAUSE_MS = 250, LINES_IN_VIEW = 6 };

static struct termios usual_modes;

static void restore_and_end(int number)
{
    tcsetattr(STDIN_FILENO, TCSANOW, &usual_modes);
    _exit(EXIT_SIGNAL_BASE + number);
}

/* At a question, Ctrl-C denies the request. It must not end the job that holds the box. */
static void set_asking(bool is_asking)
{
    if (is_asking)
        tcgetattr(STDIN_FILENO, &usual_modes);

    struct termios modes = usual_modes;
    if (is_asking) {
        modes.c_cc[VEOL] = CTRL('c');
        modes.c_cc[VINTR] = _POSIX_VDISABLE;
    }
    signal(SIGTERM, is_asking ? restore_and_end : SIG_DFL);
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

/* What matters most comes again, where many details cannot push it off the screen. */
static void show(const json_t *request)
{
    AUTO_STRV struct strv details = {0};
    AUTO_FREE char *action = request_action(request), *shown = text_escape(action);
    AUTO_FREE char *screenshot = text_escape(json_word(request, "screenshot"));

    request_print(request);
    request_details(request, &details);
    if (details.count > LINES_IN_VIEW)
        printf("%s%s%s, with the %zu lines above: %s\n", screenshot, *screenshot ? "\n" : "",
               json_word(request, "id"), details.count, shown);
}

static bool is_waiting(const struct state *state, const json_t *request)
{
    json_auto_t *all = json_array();
    const json_t *other;
    size_t i;

    requests_gather(state, json_word(request, "run"), all);
    json_array_foreach (all, i, other)
        if (text_is(json_word(other, "id"), json_word(request, "id")))
            return true;
    return false;
}

/* Fails at the end of the input. */
static int attend_to(const struct state *state, const json_t *request)
{
    unsigned code;
    AUTO_FREE char *question = prompt_question(request, &code);
    char line[1024] = "";
    double for_s;

    show(request);
    for (;;) {
        tcflush(STDIN_FILENO, TCIFLUSH);
        printf("%s ", question);
        fflush(stdout);
        while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, PAUSE_MS) <= 0)
            if (!is_waiting(state, request))
                return puts("(no longer waiting: see `motte log`)");

        ssize_t got = read(STDIN_FILENO, line, sizeof line - 1);
        if (got <= 0)
            return -1;
        line[got] = '\0';
        line[strcspn(line, "\r\n")] = '\0';

        const char *why = strchr(line, CTRL('c')) ? "" : prompt_denial(line);
        if (!why)
            line[strcspn(line, " ")] = '\0';

        bool is_approved = prompt_is_approval(line, code, &for_s);
        if (!is_approved && !why)
            continue;
        if (request_decide(json_word(request, "id"), is_approved, for_s, why) < 0)
            say_error();
        return 0;
    }
}

/* A reset gives a box another run. False if it has ended. */
static bool follow_box(const struct state *state, struct run *run)
{
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;
    AUTO_RUN struct run next = RUN_CLOSED;

    if (long_lived_box_open(state, json_word(run->info, "box"), &box) < 0 ||
        run_open(state, json_word(box.info, "run"), &next) < 0) {
        (void)fail("run %s has ended", run->id);
        return false;
    }
    run_close(run);
    *run = next;
    next = (struct run)RUN_CLOSED;
    return true;
}

static int attend_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;
    const char *name = *arguments->words;

    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return fail("`motte attend` needs a terminal; a program can use `motte requests --json`");
    if ((name ? open_named_run(name, &state, &run) : state_open(&state)) < 0)
        return -1;
    say("approval requests will be shown here as they arrive");
    for (;;) {
        json_auto_t *all = json_array();

        if (requests_gather(&state, name ? run.id : NULL, all) < 0 &&
            (errno != ESRCH || !follow_box(&state, &run))) {
            say("%s", error_text());
            return 0;
        }
        /* In the background, to touch the terminal would stop this process's whole job. */
        if (!json_array_size(all) || tcgetpgrp(STDIN_FILENO) != getpgrp()) {
            poll(NULL, 0, PAUSE_MS);
            continue;
        }
        set_asking(true);

        int result = attend_to(&state, json_array_get(all, 0));
        set_asking(false);
        if (result < 0)
            return 0;
    }
}

const struct command attend_command = {
    .name = "attend",
    .usage = "[RUN]",
    .summary = "Wait for approval requests, and prompt you for each one as it arrives.",
    .details = "If you name no RUN, it shows the requests of all your running boxes. It needs a\n"
               "terminal.\n\n"
               "examples:\n"
               "  motte attend\n"
               "  motte attend dev\n",
    .max_words = 1,
    .main = attend_main,
};
