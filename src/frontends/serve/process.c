#include "frontends/serve/process.h"

#include "frontends/serve/metrics.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/template.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/proto/exec_server.h"

#include <sys/wait.h>

#define FOLLOWERS_FOREACH(item, followed)                                             \
    for (struct peer * (item) = LIST_FIRST(&(followed)->call.sandbox->peers); (item); \
         (item) = LIST_NEXT(item, in_sandbox))                                        \
        if ((item)->request.process == (followed) && (item)->request.dialect == STREAM)

bool process_is_running(const struct process *process)
{
    return process->pid && process->call.phase == CALL_RUNNING;
}

static void tell_start(const struct process *process, struct peer *peer)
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
        tell_start(process, peer);
}

static void give_up(struct process *process, enum status fault)
{
    process->fault = fault;
    process->error = xstrdup(error_text());
    call_conclude(&process->call, json_pack("{so}", "error", json_bytes(process->error)));
}

/* In the words of E2B's own server, which programs look for. */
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
    call_conclude(&process->call,
                  json_pack("{si}", "status", exited ? code : EXIT_SIGNAL_BASE + signal));
}

static void pass_output(struct process *process, const struct news *news)
{
    const char *name = news->value == STDERR_FILENO ? "stderr" : "stdout";
    AUTO_BUFFER struct buffer event = {0};

    if (call_keep(&process->call, name, news->bytes, news->length) < 0) {
        give_up(process, BROKEN);
        return;
    }
    FOLLOWERS_FOREACH (peer, process) {
        if (!event.data) {
            buffer_add_text(&event, "{\"event\":{\"data\":{\"",
                            process->call.order.has_terminal ? "pty" : name, "\":\"");
            buffer_add_base64(&event, news->bytes, news->length);
            buffer_add(&event, "\"}}}", sizeof "\"}}}");
        }
        reply_message_text(peer, event.data);
    }
}

static void hear(struct process *process, const struct news *news)
{
    const json_t *config = json_object_get(process->listing, "config");

    switch (news->kind) {
    case NEWS_STARTED:
        process->pid = news->value;
        json_object_set_new(process->listing, "pid", json_integer(process->pid));
        metrics.commands++;
        FOLLOWERS_FOREACH (peer, process)
            tell_start(process, peer);
        break;
    case NEWS_OUTPUT:
        pass_output(process, news);
        break;
    case NEWS_EXITED:
        note_exit(process, news->value);
        break;
    case NEWS_NO_PROGRAM:
        errno = news->value;
        (void)fail_errno("cannot run %.200s", json_word(config, "cmd"));
        give_up(process, BAD_REQUEST);
        break;
    case NEWS_FAILED:
        give_up(process, text_after(error_text(), EXEC_SERVER_CANNOT_ENTER)
                             ? BAD_REQUEST
                             : call_fault(&process->call));
        break;
    }
}

static bool is_held_up(const struct process *process)
{
    FOLLOWERS_FOREACH (peer, process)
        if (peer_is_behind(peer))
            return process->call.sandbox->phase == SANDBOX_READY;
    return false;
}

static void feed(struct process *process)
{
    struct span input = buffer_span(&process->input);
    struct peer *peer;

    if (input.length) {
        buffer_take(&process->input, client_write(&process->call.client, input.data, input.length));
        buffer_rest(&process->input);
        LIST_FOREACH (peer, &process->call.sandbox->peers, in_sandbox)
            if (peer->request.process == process && buffer_length(&process->input) < input.length)
                loop_wake(&peer->task);
    }
    if (process->input_ends && !buffer_length(&process->input) && !process->call.client.input_ended)
        client_end_input(&process->call.client);
}

static void finish(struct process *process)
{
    struct sandbox *sandbox = process->call.sandbox;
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
    call_close(&process->call);
    buffer_free(&process->input);
    json_decref(process->listing);
    json_decref(process->end);
    free(process->error);
    free(process);
}

static void run(struct task *task)
{
    struct process *process = (struct process *)task;
    struct call *call = &process->call;
    struct news news;

    if (task_is_late(task)) {
        task_allow(task, 0);
        (void)fail("the command ran past its timeout, and was killed");
        if (call->phase != CALL_CONCLUDED)
            give_up(process, TIMED_OUT);
    }
    while (call->phase != CALL_CONCLUDED && !is_held_up(process) && call_next(call, &news))
        hear(process, &news);
    if (process_is_running(process))
        feed(process);
    call_flush(call);
    if (call->phase == CALL_CONCLUDED && call_is_recorded(call))
        finish(process);
}

static void add_variables(struct strv *env, json_t *variables)
{
    const char *name;
    json_t *value;

    json_object_foreach (variables, name, value)
        strv_take(env, xformat("%s=%s", name, json_string_value(value)));
}

static void write_order(struct call *call, const json_t *config)
{
    const struct sandbox *sandbox = call->sandbox;
    json_auto_t *variables =
        json_pack("{ss*}", "HOME", sandbox->template->has_client_home ? CLIENT_HOME : NULL);
    const json_t *arguments = json_object_get(config, "args");

    strv_add(&call->argv, json_word(config, "cmd"));
    for (size_t i = 0; i < json_array_size(arguments); i++)
        strv_add(&call->argv, json_string_value(json_array_get(arguments, i)));
    json_object_update(variables, json_object_get(sandbox->wishes, "variables"));
    json_object_update(variables, json_object_get(config, "envs"));
    add_variables(&call->env, variables);
    call->directory = sandbox_path(sandbox, json_word(config, "cwd"));
}

/* What follows a shell's -c is kept as code, and so is left out of the event. */
static int announce(struct call *call)
{
    const struct strv *argv = &call->argv;
    json_t *words = json_bytes_list(argv->items);
    const char *last = argv->items[argv->count - 1];
    bool has_code = argv->count > 2 && text_is(argv->items[argv->count - 2], "-c");
    json_auto_t *fields =
        json_pack("{so so}", "argv", words, "directory", json_bytes(call->directory));

    if (has_code) {
        json_array_remove(words, argv->count - 1);
        if (call_keep(call, "code", last, strlen(last)) < 0)
            return -1;
    }
    return call_announce(call, json_incref(fields));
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
    struct call *call = &process->call;

    if (call_open(call, peer, &process->task, "exec") < 0)
        return -1;
    call->order.has_terminal = json_is_object(json_object_get(request, "pty"));
    call->order.size = size;
    write_order(call, json_object_get(request, "process"));
    if (announce(call) < 0) {
        call_close(call);
        return refuse_as(peer, BROKEN);
    }
    process->listing = listing_of(request);
    process->input_ends =
        !call->order.has_terminal && json_is_false(json_object_get(request, "stdin"));
    LIST_INSERT_HEAD(&call->sandbox->processes, process, in_sandbox);
    loop_add(&process->task, run);
    task_allow(&process->task, timeout_ms);
    process_follow(take(&process), peer);
    return 0;
}
