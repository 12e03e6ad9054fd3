/* motte screen */
#include "cli/commands.h"
#include "client/client.h"
#include "frontends/desktop/remote.h"
#include "frontends/desktop/tools.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <sysexits.h>

static int set_argument(json_t *given, const char *name, bool is_number, const char *word)
{
    if (!word)
        return 0;

    char *end;
    double number = strtod(word, &end);
    json_t *value = (is_number && *word && !*end ? json_real(number) : NULL) ?: json_string(word);
    return json_object_set_new(given, name, value) < 0 ? fail("the %s is not UTF-8", name) : 0;
}

static int refuse_words(const struct mcp_tool *tool)
{
    AUTO_STRV struct strv names = {0};

    strv_add(&names, tool->name);
    for (const struct tool_field *field = tool->parameters; field && field->is_required; field++)
        strv_add(&names, field->name);

    AUTO_FREE char *usage = strv_join(&names, " ");
    for (char *at = usage + strlen(tool->name); *at; at++)
        *at = (char)toupper(*at);
    return fail("the usage is `motte screen BOX %s`", usage);
}

/* What a tool requires is given as words, in order, and so are the seconds. The rest are flags. */
static int gather(const struct arguments *arguments, enum verb verb, json_t *given)
{
    const struct mcp_tool *tool = &screen_tools[verb];
    char **word = arguments->words + 2;

    for (const struct tool_field *field = tool->parameters; field && field->is_required; field++) {
        if (!*word)
            return refuse_words(tool);
        if (set_argument(given, field->name, field->type == FIELD_INTEGER, *word++) < 0)
            return -1;
    }
    if (verb == VERB_WAIT && *word && set_argument(given, "seconds", true, *word++) < 0)
        return -1;
    if (*word)
        return refuse_words(tool);
    return set_argument(given, "button", false, flag_value(arguments, "button"))
               ?: set_argument(given, "hold", false, flag_value(arguments, "hold"))
               ?: set_argument(given, "count", true, flag_value(arguments, "count"));
}

/* It is opened before the action, so that a wrong path does no harm, and truncated only after. */
static int open_output(const char *path, enum verb verb, int *output)
{
    if (path && !text_is(path, "-")) {
        *output = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
        return *output < 0 ? fail_errno("cannot write %s", path) : 0;
    }
    if (!path && verb != VERB_SCREENSHOT)
        return 0;
    if (isatty(STDOUT_FILENO))
        return fail("a terminal cannot show a PNG; give -o FILE");
    *output = STDOUT_FILENO;
    return 0;
}

static int save(int output, const struct remote_answer *answer)
{
    if ((output != STDOUT_FILENO && ftruncate(output, 0) < 0 && errno != EINVAL) ||
        write_all(output, answer->png, answer->size) < 0)
        return fail_errno("the action was performed, but the screenshot cannot be written");
    return 0;
}

static void say_asking(const char *question)
{
    say_problem("waiting for the user's approval to %s. Ending this command withdraws the request; "
                "with --no-wait, it would return now and leave the request waiting",
                question);
}

static int conclude_request(enum screen_outcome outcome, const struct remote_answer *answer,
                            int output)
{
    if (outcome != SCREEN_DONE)
        say_error();
    STRV_FOREACH (note, &answer->notes)
        say_problem("%s", note);
    if (answer->png && output >= 0 && save(output, answer) < 0)
        return -1;
    return outcome == SCREEN_DENIED    ? EXIT_CANNOT_RUN
           : outcome == SCREEN_WAITING ? EX_TEMPFAIL
           : outcome == SCREEN_FAILED  ? EXIT_ERROR
                                       : 0;
}

static int screen_main(const struct arguments *arguments)
{
    AUTO_CLIENT struct client client = CLIENT_CLOSED;
    AUTO_REMOTE_ANSWER struct remote_answer answer = {0};
    json_auto_t *given = json_object();
    struct remote_request request = {.arguments = given,
                                     .via = "command",
                                     .patience_ms = flag_value(arguments, "no-wait") ? 0 : -1,
                                     .cancelled = -1,
                                     .on_asking = say_asking};
    int output = -1;

    if (verb_parse(arguments->words[1], &request.verb) < 0 ||
        gather(arguments, request.verb, given) < 0 ||
        client_open(&client, *arguments->words, "command") < 0 ||
        open_output(flag_value(arguments, "output"), request.verb, &output) < 0)
        return -1;

    AUTO_FD int connection = remote_connect(&client.run);
    if (connection < 0)
        return -1;
    return conclude_request(remote_call(connection, &request, &answer), &answer, output);
}

const struct command screen_command = {
    .name = "screen",
    .usage = "BOX screenshot|click|drag|scroll|hover|type|key|wait [ARGUMENT]... [flags]",
    .summary = "Take a screenshot of a desktop, or control its mouse and keyboard.",
    .details = "Actions that the policy lists under `desktop.confirm` wait for approval. So may a\n"
               "request that the program sends. `wait [SECONDS]` returns when the user has\n"
               "answered, or has handed the screen back. The exit status is 126 after a denial,\n"
               "and 75 if something is still waiting.\n\n"
               "examples:\n"
               "  motte screen books screenshot -o screen.png\n"
               "  motte screen books click 200 120\n"
               "  motte screen books click 200 120 --count 2\n"
               "  motte screen books click 200 120 --button right\n"
               "  motte screen books click 200 120 --hold ctrl+shift\n"
               "  motte screen books drag 200 120 400 120\n"
               "  motte screen books scroll 200 300 down --count 5\n"
               "  motte screen books hover 200 120 -o tooltip.png\n"
               "  motte screen books type -- '-12.50'\n"
               "  motte screen books key ctrl+s -o after.png\n"
               "  motte screen books wait 2 -o later.png\n",
    .flags =
        (const struct flag[]){
            {"output", 'o', "FILE", "save a screenshot as a PNG after the action; - is stdout"},
            {"button", 0, "NAME", "the mouse button for a click or a drag: left, middle or right"},
            {"count", 0, "N", "the number of clicks, scroll steps or key presses"},
            {"hold", 0, "KEYS", "hold ctrl, alt, shift or super during an action of the mouse"},
            {"no-wait", 0, NULL, "if the action needs approval, leave it waiting and exit with 75"},
            {0}},
    .min_words = 2,
    .max_words = SIZE_MAX,
    .main = screen_main,
};
