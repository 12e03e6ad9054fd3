/* The routes of E2B's Process service. */
#include "frontends/serve/handlers.h"
#include "frontends/serve/message.h"
#include "frontends/serve/process.h"
#include "frontends/serve/reply.h"
#include "lib/base/text.h"

#include <nettle/base64.h>
#include <signal.h>
#include <sys/param.h>

enum {
    INPUT_BACKLOG = 256 << 10,
    ARGUMENT_MAX = 128 << 10,
    COMMAND_MAX = 512 << 10,
    ARGUMENTS_MAX = 4096,
    KILL_WAIT_MS = 2000,
};

static int read_size(const json_t *message, struct winsize *size)
{
    const json_t *given = json_object_get(json_object_get(message, "pty"), "size");
    int64_t rows = 24, columns = 80;

    if (message_number(given, "rows", UINT16_MAX, &rows) < 0 ||
        message_number(given, "cols", UINT16_MAX, &columns) < 0)
        return -1;
    *size = (struct winsize){(unsigned short)rows, (unsigned short)columns};
    return 0;
}

static int check_command(const json_t *message)
{
    json_t *config = json_object_get(message, "process");
    const json_t *arguments = json_object_get(config, "args");

    if (!*json_word(config, "cmd") || (arguments && !json_is_array(arguments)))
        return fail("`process` needs a `cmd`, and its `args` must be a list");
    if (json_array_size(arguments) > ARGUMENTS_MAX)
        return fail("a command can have at most %d args", ARGUMENTS_MAX);
    if (json_dumpb(message, NULL, 0, JSON_COMPACT) > COMMAND_MAX)
        return fail("a command and its variables can be at most %s; write a file, and run that",
                    text_size(COMMAND_MAX).text);
    for (size_t i = 0; i < json_array_size(arguments); i++) {
        const json_t *argument = json_array_get(arguments, i);

        if (!json_is_string(argument))
            return fail("each entry of `args` must be a string");
        if (json_string_length(argument) >= ARGUMENT_MAX)
            return fail(
                "Linux does not accept an argument of %s or more; write a file, and run that",
                text_size(ARGUMENT_MAX).text);
    }
    return message_check_texts(config, "envs", true);
}

int commands_start(struct peer *peer)
{
    long long timeout_ms = strtoll(peer_field(peer, "Connect-Timeout-Ms"), NULL, 10);
    struct winsize size;

    if (check_command(peer->request.message) < 0 || read_size(peer->request.message, &size) < 0)
        return -1;
    return process_start(peer, size, MIN(MAX(timeout_ms, 0), 100LL * INT32_MAX));
}

static struct process *select_among(struct peer *peer, bool (*fits)(const struct process *))
{
    const json_t *selector = json_object_get(peer->request.message, "process");
    const char *tag = json_word(selector, "tag");
    json_int_t pid = json_integer_value(json_object_get(selector, "pid"));
    struct process *process;

    LIST_FOREACH (process, &peer->request.sandbox->processes, in_sandbox)
        if (fits(process) &&
            (*tag ? text_is(tag, json_word(process->listing, "tag")) : process->pid == pid)) {
            loop_wake(&process->task);
            return process;
        }
    (void)refuse(peer, NOT_FOUND, "no such command is running");
    return NULL;
}

static struct process *select_process(struct peer *peer)
{
    return select_among(peer, process_is_running);
}

int commands_connect(struct peer *peer)
{
    struct process *process = select_among(peer, process_can_be_followed);

    if (!process)
        return -1;
    process_follow(process, peer);
    return 0;
}

int commands_list(struct peer *peer)
{
    json_t *list = json_array();
    struct process *process;

    LIST_FOREACH (process, &peer->request.sandbox->processes, in_sandbox)
        if (process_is_running(process))
            json_array_insert(list, 0, process->listing);
    return reply_json(peer, OK, json_pack("{so}", "processes", list));
}

/* A command that does not read holds up the client that writes. */
static int add_input(struct peer *peer)
{
    struct process *process = peer->request.process;
    struct span bytes = buffer_span(&peer->request.body);

    if (!process || !process_is_running(process))
        return refuse(peer, NOT_FOUND, "the command has ended");
    if (process->input_ends)
        return fail("the command's stdin is closed; start it with `stdin: true`");
    if (buffer_length(&process->input) >= INPUT_BACKLOG)
        return 0;
    if (sandbox_call_keep(&process->box, "stdin", bytes.data, bytes.length) < 0)
        return refuse_as(peer, sandbox_call_fault(&process->box));
    buffer_add(&process->input, bytes.data, bytes.length);
    loop_wake(&process->task);
    return reply_json(peer, OK, json_object());
}

int commands_send_input(struct peer *peer)
{
    struct request *request = &peer->request;
    const json_t *input = json_object_get(request->message, "input");
    const char *text = json_word(input, json_object_get(input, "pty") ? "pty" : "stdin");
    size_t length = BASE64_DECODE_LENGTH(strlen(text));
    uint8_t *bytes = (uint8_t *)buffer_reserve(&request->body, length);
    struct base64_decode_ctx decoder;

    base64_decode_init(&decoder);
    if (!base64_decode_update(&decoder, &length, bytes, strlen(text), text) ||
        !base64_decode_final(&decoder))
        return fail("the input is not in base64");
    request->body.end += length;
    request->process = select_process(peer);
    request->step = add_input;
    return request->process ? 0 : -1;
}

int commands_close_input(struct peer *peer)
{
    struct process *process = select_process(peer);

    if (!process)
        return -1;
    if (process->box.call.streams.has_terminal)
        return fail("a terminal has no stdin to close; send it Ctrl-D");
    process->input_ends = true;
    return reply_json(peer, OK, json_object());
}

/* A command's end is not seen while its output waits for a client, so this does not wait long. */
static int await_kill(struct peer *peer)
{
    const struct process *process = peer->request.process;

    return process && process_is_running(process) && !peer->quiet_ticks
               ? 0
               : reply_json(peer, OK, json_object());
}

int commands_signal(struct peer *peer)
{
    const json_t *given = json_object_get(peer->request.message, "signal");
    const char *name = json_string_value(given) ?: "";
    json_int_t number = text_is(name, "SIGNAL_SIGKILL")   ? SIGKILL
                        : text_is(name, "SIGNAL_SIGTERM") ? SIGTERM
                                                          : json_integer_value(given);
    struct process *process = select_process(peer);

    if (!process)
        return -1;
    if (number != SIGKILL && number != SIGTERM)
        return fail("the signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL");
    call_signal(&process->box.call, (int)number);
    if (number != SIGKILL)
        return reply_json(peer, OK, json_object());
    peer->request.process = process;
    peer->request.step = await_kill;
    task_set_timeout(&peer->task, KILL_WAIT_MS);
    return 0;
}

int commands_resize(struct peer *peer)
{
    struct process *process = select_process(peer);
    struct winsize size;

    if (!process || read_size(peer->request.message, &size) < 0)
        return -1;
    if (!process->box.call.streams.has_terminal)
        return fail("the command has no terminal");
    call_resize(&process->box.call, size);
    return reply_json(peer, OK, json_object());
}
