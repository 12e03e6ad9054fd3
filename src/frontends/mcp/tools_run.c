/* The tools that run a program: run_command, run_code and request_access. */
#include "client/notes.h"
#include "frontends/mcp/box_call.h"
#include "frontends/mcp/cell.h"
#include "frontends/mcp/tools.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/mcp/protocol.h"
#include "lib/proto/ask.h"

#include <limits.h>

enum {
    ARGUMENT_MAX = 32 << 10, /* well below what Linux takes in one; longer code goes by stdin */
    TIMEOUT_DEFAULT_S = 50,  /* many clients give up after a minute */
    TIMEOUT_MAX_S = 86400,
    WAIT_DEFAULT_S = 20,
};

#define TIMEOUT_FIELD                                                                             \
    {                                                                                             \
        "timeout_s",                                                                              \
            "The time limit in seconds, after which the command and everything that it started "  \
            "are killed.",                                                                        \
            FIELD_NUMBER, .least = 0.1, .most = TIMEOUT_MAX_S, .default_value = TIMEOUT_DEFAULT_S \
    }
#define DIRECTORY_FIELD                                                                 \
    {                                                                                   \
        "directory", "The working directory. The default is the workspace.", FIELD_TEXT \
    }

static const struct language {
    const char *name;
    const char *programs[3]; /* the first that the box has */
    const char *for_stdin[3];
    const char *for_argument; /* the flag, if short code goes as an argument */
    bool has_cells;
} languages[] = {
    /* A shell would read a script bit by bit, and a command in it could eat the rest. */
    {"shell", {"bash", "sh"}, {"-c", "eval \"$(cat)\""}, "-c"},
    {"python", {"python3", "python"}, {"-u", "-"}, .has_cells = true},
    {"javascript", {"node", "nodejs"}, {"-"}},
};

static int run_in(const struct language *language, const char *code, struct box_call *box)
{
    bool is_argument = language->for_argument && strlen(code) <= ARGUMENT_MAX;

    box->input = code;
    box->input_length = is_argument ? 0 : strlen(code);
    for (const char *const *program = language->programs; *program; program++) {
        const char *argv[] = {*program,
                              is_argument ? language->for_argument : language->for_stdin[0],
                              is_argument ? code : language->for_stdin[1], NULL};

        if (box_call_run(box, argv) < 0)
            return -1;
        if (box->result.ending != ENDED_NO_PROGRAM)
            break;
    }
    return 0;
}

static void answer_stream(const struct clip *clip, const char *name, struct answer *answer)
{
    uint64_t omitted;
    AUTO_FREE char *text = clip_text(clip, &omitted), *key = xformat("%s_omitted_bytes", name);

    json_object_set_new(answer->fields, name, json_string(text) ?: json_bytes(text));
    if (omitted)
        json_object_set_new(answer->fields, key, json_integer((json_int_t)omitted));
    if (*text)
        strv_take(&answer->paragraphs, xformat("[%s]\n%s", name, text));
}

static void answer_outcome(const struct box_call *box, const struct cell *cell,
                           struct answer *answer)
{
    answer->is_error = box->result.ending == ENDED_TIMEOUT;
    answer->fields =
        json_pack("{si sb}", "exit_code", box->result.status, "timed_out", answer->is_error);
    strv_take(&answer->paragraphs, xformat("[exit code %d]", box->result.status));
    answer_stream(&box->out, "stdout", answer);
    answer_stream(&box->err, "stderr", answer);
    if (answer->is_error)
        strv_take(&answer->notes,
                  xformat("it was %s after %g s; give a larger timeout_s, or "
                          "start it in the background",
                          cell->has_run ? "interrupted" : "killed", box->timeout_s));
    if (cell->has_run)
        cell_answer(cell, answer);
    else if (cell->refusal && box->result.status)
        strv_take(&answer->notes,
                  xformat("no variables are kept between calls, because %s", cell->refusal));
}

static int run_text(const struct tool_call *call, const struct language *language, const char *code,
                    struct answer *answer)
{
    const json_t *command = json_object_get(call->meta, MCP_COMMAND_META);
    AUTO_FREE char *directory =
        json_to_bytes(json_object_get(command, "directory")) ?: argument_bytes(call, "directory");
    AUTO_STRV struct strv env = {0};
    AUTO_BOX_CALL struct box_call box = {BOX_CALL_FOR(call), .spec = {.directory = directory},
                                         .prefix = json_object_get(command, "prefix"),
                                         .timeout_s = argument_number(call, "timeout_s"),
                                         .keeps_output = true};
    SCOPED(cell_free) struct cell cell = {0};
    bool is_cell = language->has_cells && !json_is_true(json_object_get(call->arguments, "fresh"));

    json_to_strv(json_object_get(command, "variables"), &env);
    box.spec.env = env.items;
    if (box_call_open(&box, "code",
                      json_pack("{ss so*}", "language", language->name, "directory",
                                directory ? json_bytes(directory) : NULL),
                      "code", code, strlen(code)) < 0 ||
        (is_cell && cell_run(&cell, &box, code) < 0) ||
        (!cell.has_run && run_in(language, code, &box) < 0) || box_call_finish(&box) < 0)
        return -1;
    if (box.result.ending == ENDED_NO_PROGRAM)
        return fail("cannot run %s in the sandbox: %s", *language->programs,
                    strerror(box.result.status));
    answer_outcome(&box, &cell, answer);
    notes_collect(&box.client, &answer->notes);
    return 0;
}

static int run_command(const struct tool_call *call, struct answer *answer)
{
    return run_text(call, languages, json_word(call->arguments, "command"), answer);
}

static int run_code(const struct tool_call *call, struct answer *answer)
{
    const struct language *language = languages;

    while (!text_is(language->name, json_word(call->arguments, "language")))
        language++;
    return run_text(call, language, json_word(call->arguments, "code"), answer);
}

#define OMITTED_TEXT "How much was omitted from the middle of this stream, if anything."

// clang-format off
#define OUTCOME_FIELDS \
    {"exit_code", "The exit code; 128+n if signal n ended the command.", FIELD_INTEGER, true}, \
    {"timed_out", NULL, FIELD_BOOLEAN, true}, \
    {"stdout", NULL, FIELD_TEXT, true}, \
    {"stderr", NULL, FIELD_TEXT, true}, \
    {"stdout_omitted_bytes", OMITTED_TEXT, FIELD_INTEGER}, \
    {"stderr_omitted_bytes", OMITTED_TEXT, FIELD_INTEGER}
// clang-format on

const struct mcp_tool run_command_tool = {
    "run_command",
    "Run a command",
    "Run a shell command (bash, or else sh) in a Linux sandbox, with no stdin and no terminal. "
    "Files and background processes persist between calls; variables and `cd` do not. Start a "
    "server as `server >log 2>&1 &`. Long output is shortened to the first and last 12 KiB of each "
    "stream. The result says what the policy denied during the call.",
    TOOL_DESTROYS | TOOL_REACHES_OUT | TOOL_DESCRIBES_SANDBOX,
    (const struct tool_field[]){
        {"command", "The shell command: one line, or a whole script.", FIELD_TEXT, true},
        DIRECTORY_FIELD,
        TIMEOUT_FIELD,
        {0}},
    (const struct tool_field[]){OUTCOME_FIELDS, {0}},
    run_command,
};

const struct mcp_tool run_code_tool = {
    "run_code",
    "Run code",
    "Run a program in the same sandbox as run_command, and under the same rules. If the sandbox "
    "has ipykernel, "
    "Python runs as the next cell of a notebook: variables and imports persist, and the last "
    "expression and matplotlib figures are returned. Otherwise, and for the other languages, each "
    "call starts "
    "a new interpreter (python3, node or bash), so print what you want to see, and save what you "
    "need later in files. Modules in the working directory can be imported.",
    TOOL_DESTROYS | TOOL_REACHES_OUT,
    (const struct tool_field[]){
        {"language", "The language of the code.", FIELD_TEXT, true,
         .choices = (const char *const[]){"python", "javascript", "shell", NULL}},
        {"code", "The whole program, or the next cell.", FIELD_TEXT, true},
        {"fresh", "Run Python in a new interpreter, apart from the notebook.", FIELD_BOOLEAN},
        DIRECTORY_FIELD,
        TIMEOUT_FIELD,
        {0}},
    (const struct tool_field[]){
        OUTCOME_FIELDS,
        {"result", "The last expression's value and what was displayed, as text.", FIELD_TEXT},
        {0}},
    run_code,
};

static int ask(struct box_call *box, const char *kind, const char *target)
{
    AUTO_FREE char *flag = xformat("--%s", text_is(kind, "host") ? "allow" : kind);
    AUTO_FREE char *reason = xstrndup(json_word(box->tool->arguments, "reason"), ARGUMENT_MAX);

    return box_call_run(box, (const char *[]){ASK_NAME, flag, target, reason, NULL});
}

/* It asks from inside, as any program there can: so the model has no way in that the box lacks. */
static int request_access(const struct tool_call *call, struct answer *answer)
{
    AUTO_FREE char *target = argument_bytes(call, "target");
    const char *kind = json_word(call->arguments, "kind");
    AUTO_BOX_CALL struct box_call box = {BOX_CALL_FOR(call), .spec = {.outputs_are_one = true},
                                         .timeout_s = argument_number(call, "wait_s")};
    uint64_t omitted;

    if (!*target || strchr(target, '\n') || strlen(target) >= PATH_MAX)
        return fail("`target` must be one host or one path");
    if (box_call_open(&box, "ask", json_object(), NULL, NULL, 0) < 0 || ask(&box, kind, target) < 0)
        return -1;
    if (box.result.ending == ENDED_NO_PROGRAM)
        return fail("this sandbox cannot forward requests; tell the user what you need, and that "
                    "they can grant it with `motte grant %s`",
                    box.client.run.id);

    bool is_pending = box.result.ending != ENDED_EXIT;
    const char *decision = is_pending ? "pending" : box.result.status ? "refused" : "granted";
    AUTO_FREE char *output = clip_text(&box.out, &omitted);
    output[strcspn(output, "\n")] = '\0';

    const char *detail = is_pending ? "The user has not answered yet. Tell them what you asked "
                                      "for, and when they have approved it, try again."
                                    : text_after(output, ASK_NAME ": ") ?: output;
    answer->fields = json_pack("{ss so}", "decision", decision, "detail", json_bytes(detail));
    strv_take(&answer->paragraphs, xformat("[%s] %s", decision, detail));
    if (is_pending && !notes_collect(&box.client, &answer->notes))
        strv_add(&answer->notes,
                 "the user can see the request with `motte requests` in a terminal");
    return 0;
}

const struct mcp_tool request_access_tool = {
    "request_access",
    "Ask for access",
    "Ask the user to let the sandbox reach a host, or read or write a path on their machine. They "
    "decide outside this conversation, with `motte approve`; nothing that you send can approve it. "
    "A request that is still pending when this returns stays open for a while. Ask for the least "
    "that the task needs.",
    TOOL_REACHES_OUT,
    (const struct tool_field[]){
        {"kind", "The kind of access: to reach a host, or to read or write a path.", FIELD_TEXT,
         true, .choices = (const char *const[]){"host", "read", "write", NULL}},
        {"target", "HOST, HOST:PORT, or the path.", FIELD_TEXT, true},
        {"reason", "Why the task needs it, in a sentence for the user.", FIELD_TEXT, true},
        {"wait_s", "Seconds to wait for the answer.", FIELD_NUMBER, .least = 1,
         .most = TIMEOUT_MAX_S, .default_value = WAIT_DEFAULT_S},
        {0}},
    (const struct tool_field[]){
        {"decision", NULL, FIELD_TEXT, true,
         .choices = (const char *const[]){"granted", "refused", "pending", NULL}},
        {"detail", NULL, FIELD_TEXT, true},
        {0}},
    request_access,
};
