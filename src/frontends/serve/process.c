#include "frontends/serve/process.h"

#include "frontends/serve/message.h"
#include "frontends/serve/metrics.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/user.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/proto/exec_server.h"

#include <sys/wait.h>

#define FOLLOWERS_FOREACH(item, followed)                                            \
    for (struct peer * (item) = LIST_FIRST(&(followed)->box.sandbox->peers); (item); \
         (item) = LIST_NEXT(item, in_sandbox))                                       \
        if ((item)->request.process == (followed) && (item)->request.dialect == STREAM)

bool process_is_running(const struct process *process)
{
    return process->pid && process->box.call.phase == CALL_RUNNING;
}

static void send_start(const struct process *process, struct peer *peer)
{
    reply_message(peer, json_pack("{s{s{si}}}", "event", "start", "pid", process->pid));
}

/* The process does all the writing. */
static int wait_for_events(struct peer *peer __attribute__((unused)))
{
    return 0;
}

void process_follow(struct process *process, struct peer *peer)
{
    peer->request.process = process;
    peer->request.step = wait_for_events;
    peer->request.keepalive = "{\"event\":{\"keepalive\":{}}}";
    if (process->pid)
        send_start(process, peer);
}

static void give_up(struct process *process, enum status fault)
{
    process->fault = fault;
    process->error = xstrdup(error_text());
    sandbox_call_finish(&process->box, json_pack("{so}", "error", json_bytes(process->error)));
}

/* With the text of E2B's own server, which programs look for. */
static void note_exit(struct process *process, int status)
{
    bool exited = WIFEXITED(status);
    int code = exited ? WEXITSTATUS(status) : -1, signal = WTERMSIG(status);
    AUTO_FREE char *words = exited ? xformat("exit status %d", code)
                                   : xformat("signal: %s", sigdescr_np(signal) ?: "unknown");

    if (!exited)
        words[strlen("signal: ")] |= 0x20;
    process->end = json_pack("{s{s{si sb ss ss*}}}", "event", "end", "exitCode", code, "exited",
                             exited, "status", words, "error", code ? words : NULL);
    sandbox_call_finish(&process->box, json_pack("{si}", "status", call_exit_status(status)));
}

static void pass_output(struct process *process, const struct call_event *event)
{
    const char *name = event->value == STDERR_FILENO ? "stderr" : "stdout";
    AUTO_BUFFER struct buffer message = {0};

    if (sandbox_call_keep(&process->box, name, event->bytes, event->length) < 0) {
        give_up(process, BROKEN);
        return;
    }
    FOLLOWERS_FOREACH (peer, process) {
        if (!message.data) {
            buffer_add_text(&message, "{\"event\":{\"data\":{\"",
                            process->box.call.streams.has_terminal ? "pty" : name, "\":\"");
            buffer_add_base64(&message, event->bytes, event->length);
            buffer_add(&message, "\"}}}", sizeof "\"}}}");
        }
        reply_message_text(peer, message.data);
    }
}

static void on_event(struct process *process, const struct call_event *event)
{
    const json_t *config = json_object_get(process->listing, "config");

    switch (event->kind) {
    case CALL_STARTED:
        process->pid = event->value;
        json_object_set_new(process->listing, "pid", json_integer(process->pid));
        metrics.commands++;
        FOLLOWERS_FOREACH (peer, process)
            send_start(process, peer);
        break;
    case CALL_OUTPUT:
        pass_output(process, event);
        break;
    case CALL_EXITED:
        note_exit(process, event->value);
        break;
    case CALL_NO_PROGRAM:
        errno = event->value;
        (void)fail_errno("cannot run %.200s", json_word(config, "cmd"));
        give_up(process, BAD_REQUEST);
        break;
    case CALL_FAILED:
    case CALL_CUT_OFF:
        give_up(process, text_after(error_text(), EXEC_SERVER_CANNOT_ENTER)
                             ? BAD_REQUEST
                             : sandbox_call_fault(&process->box));
        break;
    }
}

static bool is_held_up(const struct process *process)
{
    FOLLOWERS_FOREACH (peer, process)
        if (peer_is_behind(peer))
            return process->box.sandbox->phase == SANDBOX_READY;
    return false;
}

static void feed(struct process *process)
{
    struct span input = buffer_span(&process->input);
    struct peer *peer;

    if (input.length) {
        buffer_take(&process->input, call_write(&process->box.call, input.data, input.length));
        buffer_free_if_empty(&process->input);
        LIST_FOREACH (peer, &process->box.sandbox->peers, in_sandbox)
            if (peer->request.process == process && buffer_length(&process->input) < input.length)
                loop_wake(&peer->task);
    }
    if (process->input_ends && !buffer_length(&process->input))
        call_end_input(&process->box.call);
}

static void finish(struct process *process)
{
    struct sandbox *sandbox = process->box.sandbox;
    struct peer *peer;

    FOLLOWERS_FOREACH (follower, process) {
        if (process->end) {
            reply_message(follower, json_incref(process->end));
            reply_end(follower);
        } else {
            (void)refuse(follower, process->fault, "%s", process->error);
            reply_error(follower);
        }
    }
    LIST_FOREACH (peer, &sandbox->peers, in_sandbox)
        if (peer->request.process == process) {
            peer->request.process = NULL;
            loop_wake(&peer->task);
        }
    LIST_REMOVE(process, in_sandbox);
    loop_wake(&sandbox->task);
    loop_remove(&process->task);
    sandbox_call_close(&process->box);
    buffer_free(&process->input);
    json_decref(process->listing);
    json_decref(process->end);
    free(process->error);
    free(process);
}

static void run(struct task *task)
{
    struct process *process = (struct process *)task;
    struct sandbox_call *box = &process->box;
    struct call_event event;

    if (task_timed_out(task)) {
        task_set_timeout(task, 0);
        (void)fail("the command ran past its timeout, and was killed");
        if (box->call.phase != CALL_IDLE)
            give_up(process, TIMED_OUT);
    }
    while (box->call.phase != CALL_IDLE && !is_held_up(process) && sandbox_call_next(box, &event))
        on_event(process, &event);
    if (process_is_running(process))
        feed(process);
    call_flush(&box->call);
    if (call_is_finished(&box->call))
        finish(process);
}

/* What follows a shell's -c is kept as code, and so is left out of the event. */
static int begin(struct sandbox_call *box, const struct strv *argv, const struct call_spec *spec)
{
    json_t *words = json_bytes_list(argv->items);
    const char *last = argv->items[argv->count - 1];
    bool has_code = argv->count > 2 && text_is(argv->items[argv->count - 2], "-c");
    json_auto_t *fields =
        json_pack("{so so}", "argv", words, "directory", json_bytes(spec->directory));

    if (has_code) {
        json_array_remove(words, argv->count - 1);
        if (sandbox_call_keep(box, "code", last, strlen(last)) < 0)
            return -1;
    }
    return sandbox_call_begin(box, json_incref(fields), spec);
}

static int begin_command(struct sandbox_call *box, const struct peer *peer, const json_t *config,
                         bool has_terminal, struct winsize size)
{
    const struct sandbox *sandbox = box->sandbox;
    json_auto_t *variables = json_object();
    const json_t *arguments = json_object_get(config, "args");
    AUTO_STRV struct strv argv = {0}, env = {0};
    AUTO_FREE char *directory = user_begin_command(peer, json_word(config, "cwd"), &argv);

    strv_add(&argv, json_word(config, "cmd"));
    for (size_t i = 0; i < json_array_size(arguments); i++)
        strv_add(&argv, json_string_value(json_array_get(arguments, i)));
    json_object_update(variables, json_object_get(sandbox->options, "variables"));
    json_object_update(variables, json_object_get(config, "envs"));
    message_add_variables(&env, variables);
    return begin(box, &argv,
                 &(struct call_spec){argv.items, env.items, directory, .has_terminal = has_terminal,
                                     .size = size});
}

static json_t *listing_of(const json_t *request)
{
    const json_t *config = json_object_get(request, "process");

    return json_pack("{s{ss sO* sO* ss*} ss*}", "config", "cmd", json_word(config, "cmd"), "args",
                     json_object_get(config, "args"), "envs", json_object_get(config, "envs"),
                     "cwd", json_string_value(json_object_get(config, "cwd")), "tag",
                     json_string_value(json_object_get(request, "tag")));
}

int process_start(struct peer *peer, struct winsize size, int64_t timeout_ms)
{
    json_t *request = peer->request.message;
    AUTO_FREE struct process *process = xalloc(sizeof *process);
    struct sandbox_call *box = &process->box;

    if (sandbox_call_open(box, peer, &process->task, "exec") < 0)
        return -1;
    if (begin_command(box, peer, json_object_get(request, "process"),
                      json_is_object(json_object_get(request, "pty")), size) < 0) {
        sandbox_call_close(box);
        return refuse_as(peer, BROKEN);
    }
    process->listing = listing_of(request);
    process->input_ends =
        !box->call.streams.has_terminal && json_is_false(json_object_get(request, "stdin"));
    LIST_INSERT_HEAD(&box->sandbox->processes, process, in_sandbox);
    loop_add(&process->task, run);
    task_set_timeout(&process->task, timeout_ms);
    process_follow(take(&process), peer);
    return 0;
}
