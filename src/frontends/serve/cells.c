/*
 * The routes of E2B's code interpreter, which clients ask of port 49999. Each is a call to the
 * interpreter in the box (lib/proto/interpreter.h), so a cell is recorded before it runs.
 */
#include "frontends/serve/handlers.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/sandbox_call.h"
#include "frontends/serve/user.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/proto/interpreter.h"

#include <sys/wait.h>

enum { ANSWER_MAX = 1 << 20 }; /* of all that is not a cell's events */

static const char first_event[] = "{\"type\":\"keepalive\"}\n";
static const char lost_event[] =
    "{\"type\":\"error\",\"name\":\"DeadKernelError\",\"traceback\":\"\",\"value\":\"the code "
    "interpreter ended during the cell, so its contexts are lost\"}\n";

struct cell_call {
    struct sandbox_call box;
    bool is_cell, is_launch, has_started, has_ended, is_within_line;
    char *request;
    struct buffer input, answer;
};

/* Only a box whose interpreter is not running pays for starting Python. */
static int begin(struct peer *peer, struct cell_call *call, json_t *fields)
{
    char *const connect[] = {(char *)INTERPRETER_OP, NULL};
    const char *const launch[] = {INTERPRETER_LAUNCH};
    AUTO_STRV struct strv argv = {0}, env = {0};

    call->has_started = false;
    buffer_free(&call->input);
    buffer_add_text(&call->input, call->is_launch ? interpreter_sources : "", call->request, "\n");
    if (!call->is_launch)
        return sandbox_call_begin(&call->box, fields,
                                  &(struct call_spec){connect, .is_file_op = true});

    AUTO_FREE char *directory = user_begin_command(peer, "", &argv);
    for (size_t i = 0; i < COUNT(launch); i++)
        strv_add(&argv, launch[i]);
    sandbox_add_variables(call->box.sandbox, &env);
    return sandbox_call_begin(&call->box, fields,
                              &(struct call_spec){argv.items, env.items, directory});
}

static bool is_accepted(const struct cell_call *call)
{
    struct span answer = buffer_span(&call->answer);

    return answer.length >= INTERPRETER_STATUS_BYTES &&
           memcmp(answer.data, "200\n", INTERPRETER_STATUS_BYTES) == 0;
}

static int pass_events(struct peer *peer, struct cell_call *call, const char *bytes, size_t length)
{
    if (!length)
        return 0;
    if (sandbox_call_keep(&call->box, "output", bytes, length) < 0)
        return refuse_as(peer, sandbox_call_fault(&call->box));
    reply_piece(peer, bytes, length);
    call->is_within_line = bytes[length - 1] != '\n';
    return 0;
}

static int take_output(struct peer *peer, struct cell_call *call, const char *bytes, size_t length)
{
    const char *end = memchr(bytes, INTERPRETER_END, length);

    length = end ? (size_t)(end - bytes) : length;
    call->has_ended = end;
    if (peer->request.has_head)
        return pass_events(peer, call, bytes, length);
    buffer_add(&call->answer, bytes, length);
    if (buffer_length(&call->answer) > ANSWER_MAX)
        return refuse(peer, BROKEN, "the code interpreter's answer is too long");
    if (!call->is_cell || !is_accepted(call))
        return 0;

    /* A client's timeout for the cell starts with the head of the answer. */
    struct span answer = buffer_span(&call->answer);
    reply_piece(peer, first_event, strlen(first_event));
    return pass_events(peer, call, answer.data + INTERPRETER_STATUS_BYTES,
                       answer.length - INTERPRETER_STATUS_BYTES);
}

static void finish(struct cell_call *call)
{
    const char *error = !call->has_ended ? "interrupted" : is_accepted(call) ? NULL : "refused";

    sandbox_call_finish(&call->box,
                        error || call->is_cell ? json_pack("{ss*}", "error", error) : NULL);
}

static int on_event(struct peer *peer, struct cell_call *call, const struct call_event *event)
{
    call->has_started |= event->kind == CALL_STARTED;
    if (event->kind == CALL_FAILED)
        return refuse_as(peer, sandbox_call_fault(&call->box));
    if (event->kind == CALL_NO_PROGRAM)
        return refuse(peer, NOT_FOUND, "the code interpreter needs python3 in the sandbox: %s",
                      strerror(event->value));
    if (event->kind == CALL_OUTPUT && event->value == STDOUT_FILENO &&
        take_output(peer, call, event->bytes, event->length) < 0)
        return -1;
    if (event->kind == CALL_EXITED && !call->is_launch && WIFEXITED(event->value) &&
        WEXITSTATUS(event->value) == ECONNREFUSED) {
        sandbox_call_finish(&call->box, NULL);
        call->is_launch = true;
        return begin(peer, call, NULL) < 0 ? refuse_as(peer, sandbox_call_fault(&call->box)) : 0;
    }
    if (call->has_ended || event->kind == CALL_EXITED)
        finish(call);
    return 0;
}

static int reply_whole(struct peer *peer, const struct cell_call *call)
{
    static const enum status statuses[] = {OK, BAD_REQUEST, NOT_FOUND, TOO_MANY};
    struct span answer = buffer_span(&call->answer);

    for (size_t i = 0; i < COUNT(statuses); i++) {
        AUTO_FREE char *line = xformat("%d\n", statuses[i]);

        if (call->has_ended && answer.length >= strlen(line) &&
            memcmp(answer.data, line, strlen(line)) == 0)
            return reply_bytes(
                peer, statuses[i],
                statuses[i] == OK ? "application/json" : "text/plain; charset=utf-8",
                (struct span){answer.data + strlen(line), answer.length - strlen(line)});
    }
    return refuse(peer, BROKEN,
                  "the code interpreter ended without an answer; it needs python3, 3.8 or newer");
}

static int step(struct peer *peer)
{
    struct cell_call *call = peer->request.job;
    struct call *running = &call->box.call;
    struct call_event event;

    while (running->phase != CALL_IDLE && !peer_is_behind(peer) &&
           sandbox_call_next(&call->box, &event))
        if (on_event(peer, call, &event) < 0)
            return -1;

    struct span input = buffer_span(&call->input);
    if (running->phase == CALL_RUNNING && call->has_started && input.length)
        buffer_take(&call->input, call_write(running, input.data, input.length));
    call_flush(running);
    if (running->phase != CALL_IDLE) /* the supervisor has the end, and records it meanwhile */
        return 0;
    if (!peer->request.has_head)
        return reply_whole(peer, call);
    if (call->is_within_line)
        return refuse(peer, BROKEN, "the code interpreter ended within a line");
    if (!call->has_ended)
        reply_piece(peer, lost_event, strlen(lost_event));
    return reply_end(peer);
}

/* Disconnecting interrupts the cell. */
static void drop(struct peer *peer)
{
    struct cell_call *call = peer->request.job;

    if (call->box.call.phase == CALL_RUNNING)
        finish(call);
    sandbox_call_close(&call->box);
    buffer_free(&call->input);
    buffer_free(&call->answer);
    free(call->request);
    free(call);
}

/* `members` are those of the client's message that the interpreter gets, which checks them. */
static int start(struct peer *peer, const char *operation, const char *const members[])
{
    struct request *request = &peer->request;
    struct cell_call *call = xalloc(sizeof *call);
    const char *code = json_word(request->message, "code");
    json_auto_t *asked = json_pack("{ss so*}", "do", operation, "context_id",
                                   request->parts.count ? json_bytes(*request->parts.items) : NULL);

    for (; *members; members++)
        json_object_update_new(
            asked, json_pack("{sO*}", *members, json_object_get(request->message, *members)));
    request->job = call;
    request->step = step;
    request->drop = drop;
    call->is_cell = text_is(operation, "execute");
    call->request = allocated(json_dumps(asked, JSON_COMPACT));
    if (sandbox_call_open(&call->box, peer, &peer->task, call->is_cell ? "code" : "context") < 0)
        return -1;

    AUTO_FREE char *language = xformat("%.64s", json_word(asked, "language"));
    AUTO_FREE char *context = xformat("%.64s", json_word(asked, "context_id"));
    if ((call->is_cell && sandbox_call_keep(&call->box, "code", code, strlen(code)) < 0) ||
        begin(peer, call,
              json_pack("{ss* so* so*}", "operation", call->is_cell ? NULL : operation, "language",
                        *language ? json_bytes(language) : NULL, "context",
                        *context ? json_bytes(context) : NULL)) < 0)
        return refuse_as(peer, sandbox_call_fault(&call->box));
    json_decref(take(&request->message));
    return 0;
}

int cells_execute(struct peer *peer)
{
    return start(peer, "execute",
                 (const char *[]){"code", "context_id", "language", "env_vars", NULL});
}

int cells_create_context(struct peer *peer)
{
    return start(peer, "create", (const char *[]){"language", "cwd", NULL});
}

int cells_list_contexts(struct peer *peer)
{
    return start(peer, "list", (const char *[]){NULL});
}

int cells_restart_context(struct peer *peer)
{
    return start(peer, "restart", (const char *[]){NULL});
}

int cells_delete_context(struct peer *peer)
{
    return start(peer, "delete", (const char *[]){NULL});
}
