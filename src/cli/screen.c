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

static int set_argument(json_t *given, const char *name, bool is_number, const char *word)
{
    char *end;
    long long number = strtoll(word, &end, 10);
    json_t *value = is_number && *word && !*end ? json_integer(number) : json_string(word);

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

/* What a tool requires is given as words, in order, and the rest as flags. */
static int gather(const struct arguments *arguments, const struct mcp_tool *tool, json_t *given)
{
    const char *button = flag_value(arguments, "button"), *count = flag_value(arguments, "count");
    char **word = arguments->words + 2;

    for (const struct tool_field *field = tool->parameters; field && field->is_required; field++) {
        if (!*word)
            return refuse_words(tool);
        if (set_argument(given, field->name, field->type == FIELD_INTEGER, *word++) < 0)
            return -1;
    }
    if (*word)
        return refuse_words(tool);
    if (button && set_argument(given, "button", false, button) < 0)
        return -1;
    return count ? set_argument(given, "count", true, count) : 0;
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

static int save(int output, const struct remote_screenshot *screenshot)
{
    if ((output != STDOUT_FILENO && ftruncate(output, 0) < 0 && errno != EINVAL) ||
        write_all(output, screenshot->png, screenshot->size) < 0)
        return fail_errno("the action was performed, but the screenshot cannot be written");
    return 0;
}

static int screen_main(const struct arguments *arguments)
{
    AUTO_CLIENT struct client client = CLIENT_CLOSED;
    SCOPED(remote_screenshot_free) struct remote_screenshot screenshot = {0};
    json_auto_t *given = json_object();
    int output = -1;
    enum verb verb;

    if (verb_parse(arguments->words[1], &verb) < 0 ||
        gather(arguments, &screen_tools[verb], given) < 0 ||
        client_open(&client, *arguments->words, "command") < 0 ||
        open_output(flag_value(arguments, "output"), verb, &output) < 0)
        return -1;

    AUTO_FD int connection = remote_connect(&client.run);
    if (connection < 0)
        return -1;

    enum screen_outcome outcome =
        remote_request(connection, verb, given, "command", -1, &screenshot);
    if (outcome == SCREEN_DENIED) {
        say_error();
        return EXIT_CANNOT_RUN;
    }
    return outcome == SCREEN_DONE && output >= 0 ? save(output, &screenshot) : outcome;
}

const struct command screen_command = {
    .name = "screen",
    .usage = "BOX screenshot|click|drag|scroll|type|key [ARGUMENT]... [flags]",
    .summary = "Take a screenshot of a desktop, or control its mouse and keyboard.",
    .details = "Actions that the policy lists under `desktop.confirm` wait for approval. The exit\n"
               "status is 126 if the action is denied.\n\n"
               "examples:\n"
               "  motte screen books screenshot -o screen.png\n"
               "  motte screen books click 200 120\n"
               "  motte screen books click 200 120 --count 2\n"
               "  motte screen books click 200 120 --button right\n"
               "  motte screen books drag 200 120 400 120\n"
               "  motte screen books scroll 200 300 down --count 5\n"
               "  motte screen books type -- '-12.50'\n"
               "  motte screen books key ctrl+s -o after.png\n",
    .flags =
        (const struct flag[]){
            {"output", 'o', "FILE", "save a screenshot as a PNG after the action; - is stdout"},
            {"button", 0, "NAME", "the mouse button for a click or a drag: left, middle or right"},
            {"count", 0, "N", "the number of clicks, scroll steps or key presses"},
            {0}},
    .min_words = 2,
    .max_words = SIZE_MAX,
    .main = screen_main,
};
