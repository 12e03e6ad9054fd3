/* motte requests, approve and deny */
#include "cli/requests.h"
#include "cli/commands.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "record/request.h"
#include "state/control.h"
#include "supervisor/grants/access.h"

#include <limits.h>

static void print_escaped(const char *lead, const char *raw)
{
    AUTO_FREE char *text = text_escape(raw);

    printf("%s%s\n", lead, text);
}

void request_print(const json_t *request)
{
    AUTO_STRV struct strv details = {0};
    AUTO_FREE char *action = request_action(request),
                   *lead = xformat("%s  ", json_word(request, "id"));

    print_escaped(lead, action);
    printf("    %s; %lld waiting, expires in %lld s\n", request_cause(request),
           json_integer_value(json_object_get(request, "count")),
           json_integer_value(json_object_get(request, "expires_s")));
    request_details(request, &details);
    STRV_FOREACH (line, &details)
        print_escaped("    ", line);
}

int requests_gather(const struct state *state, const char *only, json_t *all)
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

    if (state_open(&state) < 0 || requests_gather(&state, NULL, all) < 0)
        return -1;
    if (flag_value(arguments, "json"))
        json_print(stdout, all);
    else if (!json_array_size(all))
        say("nothing is waiting for approval");
    for (size_t i = 0; i < json_array_size(all) && !flag_value(arguments, "json"); i++)
        request_print(json_array_get(all, i));
    return 0;
}

/* An id is given whole: with a prefix or `last`, one might approve what one has not read. */
int request_decide(const char *id, bool is_approved, double for_s, const char *reason)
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
                                       json_pack("{ss si sb sf so*}", "do", "decide", "number",
                                                 (int)number, "yes", is_approved, "for_s", for_s,
                                                 "reason", reason ? json_bytes(reason) : NULL));
    if (answer)
        say("%s request %s", is_approved ? "approved" : "denied", id);
    return answer ? 0 : -1;
}

static int approve_main(const struct arguments *arguments)
{
    double for_s;

    if (grant_duration_parse(flag_value(arguments, "for") ?: "once", &for_s) < 0)
        return fail_context("--for");
    return request_decide(*arguments->words, true, for_s, flag_value(arguments, "reason"));
}

static int deny_main(const struct arguments *arguments)
{
    return request_decide(*arguments->words, false, 0, flag_value(arguments, "reason"));
}

const struct command requests_command = {
    .name = "requests",
    .usage = "[--json]",
    .summary = "List the requests from running boxes that are waiting for approval.",
    .details = "examples:\n"
               "  motte requests\n",
    .flags = (const struct flag[]){{"json", 0, NULL, "print a JSON array"}, {0}},
    .main = requests_main,
};

const struct command approve_command = {
    .name = "approve",
    .usage = "ID [--for TIME|run] [--reason TEXT]",
    .summary = "Approve a pending request.",
    .details =
        "Without --for, the request is approved once. A request for a grant (access to a host\n"
        "or a path) is approved for ten minutes. `motte requests` lists the ids.\n\n"
        "examples:\n"
        "  motte approve 3f2a9c1b7d40-1\n"
        "  motte approve 3f2a9c1b7d40-2 --for 10m\n",
    .flags =
        (const struct flag[]){
            {"for", 0, "TIME|run",
             "also approve matching requests for this time, or for the rest of the run"},
            {"reason", 0, "TEXT", "keep this reason in the record"},
            {0}},
    .min_words = 1,
    .max_words = 1,
    .main = approve_main,
};

const struct command deny_command = {
    .name = "deny",
    .usage = "ID [--reason TEXT]",
    .summary = "Deny a pending request.",
    .details = "examples:\n"
               "  motte deny 3f2a9c1b7d40-1\n"
               "  motte deny 3f2a9c1b7d40-2 --reason 'use the test account'\n",
    .flags =
        (const struct flag[]){
            {"reason", 0, "TEXT", "tell the agent this reason, and keep it in the record"}, {0}},
    .min_words = 1,
    .max_words = 1,
    .main = deny_main,
};
