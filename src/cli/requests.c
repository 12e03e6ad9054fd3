/* motte requests, approve, deny and attend */
#include "audit/request.h"
#include "base/alloc.h"
#include "base/error.h"
#include "base/say.h"
#include "base/text.h"
#include "cli/commands.h"
#include "run/approvals.h"
#include "run/prompt.h"
#include "state/berth.h"
#include "state/control.h"

#include <poll.h>
#include <termios.h>

enum { ATTEND_PAUSE_MS = 250 };

static void print_escaped(const char *lead, const char *raw)
{
    AUTO_FREE char *text = text_escape(raw);

    printf("%s%s\n", lead, text);
}

static void print_request(const json_t *request)
{
    AUTO_STRV struct strv details = {0};
    AUTO_FREE char *action = request_action(request),
                   *lead = xformat("%s  ", json_word(request, "id"));

    print_escaped(lead, action);
    printf("    %s; %lld waiting, for %lld s more\n", request_cause(request),
           json_integer_value(json_object_get(request, "count")),
           json_integer_value(json_object_get(request, "expires_s")));
    request_details(request, &details);
    STRV_FOREACH (line, &details)
        print_escaped("    ", line);
}

/* Fails with ESRCH only if `only` is given, and that run has ended. */
static int gather(const struct state *state, const char *only, json_t *all)
{
    AUTO_STRV struct strv ids = {0};

    if (only)
        strv_add(&ids, only);
    else if (run_list(state, &ids) < 0)
        return -1;
    STRV_FOREACH (id, &ids) {
        json_auto_t *answer = control_call(state, id, json_pack("{ss}", "do", "requests"));

        if (!answer && errno == ESRCH && only)
            return -1;
        if (!answer && errno != ESRCH)
            say_error();
        json_array_extend(all, json_object_get(answer, "requests"));
    }
    return 0;
}

static int requests_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    json_auto_t *all = json_array();

    if (state_open(&state) < 0 || gather(&state, NULL, all) < 0)
        return -1;
    if (flag_value(arguments, "json"))
        json_print(stdout, all);
    else if (!json_array_size(all))
        say("nothing is waiting for approval");
    for (size_t i = 0; i < json_array_size(all) && !flag_value(arguments, "json"); i++)
        print_request(json_array_get(all, i));
    return 0;
}

/* An id is given whole: with a prefix or `last`, one might approve what one has not read. */
static int decide(const char *id, bool yes, double for_s)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    size_t length = strspn(id, "0123456789abcdef");
    AUTO_FREE char *run_id = xstrndup(id, length);
    char *end = NULL;
    long number =
        length == RUN_ID_LENGTH && id[length] == '-' ? strtol(id + length + 1, &end, 10) : 0;

    if (number <= 0 || number > INT_MAX || *end)
        return fail("'%.64s' is not the id of a request; see `motte requests`", id);
    if (state_open(&state) < 0)
        return -1;

    json_auto_t *answer = control_call(&state, run_id,
                                       json_pack("{ss si sb sf}", "do", "decide", "number",
                                                 (int)number, "yes", yes, "for_s", for_s));
    if (answer)
        say("%s request %s", yes ? "approved" : "denied", id);
    return answer ? 0 : -1;
}

static int approve_main(const struct arguments *arguments)
{
    double for_s;

    if (approvals_parse_span(flag_value(arguments, "for") ?: "once", &for_s) < 0)
        return fail_context("--for");
    return decide(*arguments->words, true, for_s);
}

static int deny_main(const struct arguments *arguments)
{
    return decide(*arguments->words, false, 0);
}

/* motte attend */

static bool is_waiting(const struct state *state, const json_t *request)
{
    json_auto_t *all = json_array();
    const json_t *other;
    size_t i;

    gather(state, json_word(request, "run"), all);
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
    char line[64] = "";
    double for_s;

    print_request(request);
    for (;;) {
        tcflush(STDIN_FILENO, TCIFLUSH);
        printf("%s ", question);
        fflush(stdout);
        while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, ATTEND_PAUSE_MS) <= 0)
            if (!is_waiting(state, request))
                return puts("(no longer waiting: see `motte log`)");

        ssize_t got = read(STDIN_FILENO, line, sizeof line - 1);
        if (got <= 0)
            return -1;
        line[got] = '\0';
        line[strcspn(line, " \r\n")] = '\0';

        bool yes = prompt_is_yes(line, code, &for_s);
        if (!yes && strcasecmp(line, "n") != 0 && strcasecmp(line, "no") != 0)
            continue;
        if (decide(json_word(request, "id"), yes, for_s) < 0)
            say_error();
        return 0;
    }
}

/* A reset gives a box another run. False if it has ended. */
static bool follow_box(const struct state *state, struct run *run)
{
    AUTO_BERTH struct berth berth = BERTH_CLOSED;
    AUTO_RUN struct run next = RUN_CLOSED;

    if (berth_open(state, json_word(run->info, "box"), &berth) < 0 ||
        run_open(state, json_word(berth.info, "run"), &next) < 0) {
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
    say("requests will be shown here as they come; Ctrl-C leaves");
    for (;;) {
        json_auto_t *all = json_array();

        if (gather(&state, name ? run.id : NULL, all) < 0 &&
            (errno != ESRCH || !follow_box(&state, &run))) {
            say("%s", error_text());
            return 0;
        }
        /* In the background, to touch the terminal would stop this process's whole job. */
        if (!json_array_size(all) || tcgetpgrp(STDIN_FILENO) != getpgrp())
            poll(NULL, 0, ATTEND_PAUSE_MS);
        else if (attend_to(&state, json_array_get(all, 0)) < 0)
            return 0;
    }
}

const struct command attend_command = {
    .name = "attend",
    .usage = "[RUN]",
    .summary = "Stay, and be asked about each request as it comes.",
    .details = "With no RUN, it attends to all of your boxes.\n\n"
               "examples:\n"
               "  motte attend\n"
               "  motte attend dev\n",
    .max_words = 1,
    .main = attend_main,
};

const struct command requests_command = {
    .name = "requests",
    .usage = "[--json]",
    .summary = "List what running boxes are waiting to be allowed.",
    .details = "examples:\n"
               "  motte requests\n",
    .flags = (const struct flag[]){{"json", 0, NULL, "print a JSON array"}, {0}},
    .main = requests_main,
};

const struct command approve_command = {
    .name = "approve",
    .usage = "ID [--for TIME|run]",
    .summary = "Allow a request that is waiting.",
    .details = "Without --for it is allowed once, or for ten minutes if it is for a grant.\n\n"
               "examples:\n"
               "  motte approve 3f2a9c1b7d40-1\n"
               "  motte approve 3f2a9c1b7d40-2 --for 10m\n",
    .flags = (const struct flag[]){{"for", 0, "TIME|run", "allow its like too, for so long"}, {0}},
    .min_words = 1,
    .max_words = 1,
    .main = approve_main,
};

const struct command deny_command = {
    .name = "deny",
    .usage = "ID",
    .summary = "Refuse a request that is waiting.",
    .details = "examples:\n"
               "  motte deny 3f2a9c1b7d40-1\n",
    .min_words = 1,
    .max_words = 1,
    .main = deny_main,
};
