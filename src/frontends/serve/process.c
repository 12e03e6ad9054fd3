#include "frontends/serve/process.h"

#include "frontends/serve/message.h"
#include "frontends/serve/metrics.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/server.h"
#include "frontends/serve/user.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/mux/streams.h"
#include "lib/proto/exec_server.h"

#include <sys/param.h>
#include <sys/wait.h>

enum { HELD_MAX = 1 << 20, UNCLAIMED_MS = 10 * 60 * 1000, RECONNECT_MS = 10 * 1000 };

#define TIMED_OUT_TEXT "the command ran past its timeout, and was killed"

#define FOLLOWERS_FOREACH(item, followed)                                            \
    for (struct peer * (item) = LIST_FIRST(&(followed)->box.sandbox->peers); (item); \
         (item) = LIST_NEXT(item, in_sandbox))                                       \
        if ((item)->request.process == (followed) && (item)->request.dialect == STREAM)

bool process_is_running(const struct process *process)
{
    return process->pid && process->box.call.phase == CALL_RUNNING;
}

bool process_can_be_followed(const struct process *process)
{
    return process_is_running(process) || process->is_unclaimed;
}

static const char *take_held(struct process *process)
{
    return buffer_take(&process->held, strlen(buffer_span(&process->held).data) + 1).data;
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
    while (buffer_length(&process->held))
        reply_message_text(peer, take_held(process));
    buffer_free(&process->held);
    process->is_unclaimed = false;
}

/* Takes `fields`. The command of a sandbox that was let go is for a later server. */
static void finish_call(struct process *process, json_t *fields)
{
    if (process->box.sandbox->phase != SANDBOX_GONE)
        call_release(&process->box.call);
    sandbox_call_finish(&process->box, fields);
    process->paused_ms = 0;
    task_set_timeout(&process->task, process->is_unclaimed ? UNCLAIMED_MS : 0);
}

static void give_up(struct process *process, enum status fault)
{
    process->fault = fault;
    process->error = xstrdup(error_text());
    finish_call(process, json_pack("{so}", "error", json_bytes(process->error)));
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
    finish_call(process, json_pack("{si}", "status", call_exit_status(status)));
}

static void pass_output(struct process *process, const struct call_event *event)
{
    const char *name = event->value == STDERR_FILENO ? "stderr" : "stdout";
    AUTO_BUFFER struct buffer message = {0};

    if (sandbox_call_keep(&process->box, name, event->bytes, event->length) < 0) {
        give_up(process, BROKEN);
        return;
    }
    buffer_add_text(&message, "{\"event\":{\"data\":{\"",
                    process->box.call.streams.has_terminal ? "pty" : name, "\":\"");
    buffer_add_base64(&message, event->bytes, event->length);
    buffer_add(&message, "\"}}}", sizeof "\"}}}");
    FOLLOWERS_FOREACH (peer, process)
        reply_message_text(peer, message.data);
    if (process->is_unclaimed)
        buffer_add(&process->held, message.data, buffer_length(&message));
    while (buffer_length(&process->held) >
           (buffers_held() > server.buffered_max / 2 ? 0 : HELD_MAX))
        take_held(process);
    buffer_free_if_empty(&process->held);
}

/* Reconnecting */

/* `next_slot` is CONNECTIONS_MAX if there are no more to ask for. */
static void stop_asking(struct process *process, int next_slot)
{
    struct sandbox *sandbox = process->box.sandbox;

    process->is_asking = sandbox->reconnection.is_asking = false;
    sandbox->reconnection.slot = next_slot;
    task_set_timeout(&process->task, 0);
    loop_wake(&sandbox->task);
}

/* All of this is the box's word. A client that follows the command trusts it with more. */
static void keep_texts(json_t *to, const json_t *from, const char *const *keys)
{
    for (; *keys; keys++)
        if (json_is_string(json_object_get(from, *keys)))
            json_object_set(to, *keys, json_object_get(from, *keys));
}

/* It comes from the box, and other JSON could take far more memory than its size. */
static json_t *clean_listing(const json_t *listing)
{
    enum { ARGUMENTS_MAX = 4096 };
    json_t *given = json_object_get(listing, "config"), *arguments = json_object_get(given, "args");
    json_t *clean = json_pack("{s{s[]}}", "config", "args"),
           *config = json_object_get(clean, "config");

    keep_texts(clean, listing, (const char *[]){"tag", NULL});
    keep_texts(config, given, (const char *[]){"cmd", "cwd", NULL});
    for (size_t i = 0; i < ARGUMENTS_MAX && json_is_string(json_array_get(arguments, i)); i++)
        json_array_append(json_object_get(config, "args"), json_array_get(arguments, i));
    if (message_check_texts(given, "envs", true) == 0)
        json_object_set(config, "envs", json_object_get(given, "envs"));
    return clean;
}

static void take_found_call(struct process *process, int pid)
{
    const struct call_found *found = &process->box.call.streams.found;
    struct span text = buffer_span(&found->label);
    json_auto_t *label = json_loadb(text.data, text.length, 0, NULL);
    AUTO_FREE char *action = xformat("%.*s", RUN_ID_LENGTH, json_word(label, "action"));
    AUTO_FD int answer __attribute__((unused)) =
        action_send(&process->box.call.action,
                    json_pack("{ss so si sI}", "tenant", process->box.sandbox->tenant->name, "exec",
                              json_bytes(action), "pid", pid, "missed_bytes",
                              (json_int_t)(found->status.missed & INT64_MAX)));

    stop_asking(process, MAX(found->status.slot, process->box.sandbox->reconnection.slot) + 1);
    process->pid = pid;
    process->listing = clean_listing(json_object_get(label, "listing"));
    json_object_set_new(process->listing, "pid", json_integer(pid));
    process->input_ends =
        found->status.input_ended || json_is_true(json_object_get(label, "input_ends"));
    process->has_timed_out = found->status.has_timed_out;
    process->is_unclaimed = true;
    task_set_timeout(&process->task, process->has_timed_out ? 0 : found->status.left_ms);
}

/* A call that ends just as it is asked for answers nothing, and a paused box refuses. */
static void take_answer(struct process *process, const struct call_event *event)
{
    struct sandbox *sandbox = process->box.sandbox;
    bool has_no_more = text_is(error_text(), EXEC_SERVER_NO_CALL);

    if (event->kind == CALL_STARTED) {
        take_found_call(process, event->value);
        return;
    }
    sandbox_catch_up(sandbox);
    stop_asking(process, has_no_more ? CONNECTIONS_MAX
                                     : sandbox->reconnection.slot + !sandbox_is_paused(sandbox));
    sandbox_call_finish(&process->box, NULL);
}

/* The task */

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
        (void)fail(TIMED_OUT_TEXT);
        if (process->has_timed_out)
            give_up(process, TIMED_OUT);
        else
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
    buffer_free(&process->input);
    buffer_free(&process->held);
    json_decref(process->listing);
    json_decref(process->end);
    free(process->error);
    free(process);
}

/* A timeout stands still while the sandbox is paused. */
static void check_timeout(struct process *process)
{
    struct task *task = &process->task;
    bool is_idle = process->box.call.phase <= CALL_IDLE;

    if (!is_idle && sandbox_is_paused(process->box.sandbox) && task->deadline) {
        process->paused_ms = MAX((task->deadline - loop_now()) / NS_PER_MS, 1);
        task_set_timeout(task, 0);
    } else if (!sandbox_is_paused(process->box.sandbox) && process->paused_ms) {
        task_set_timeout(task, process->paused_ms);
        process->paused_ms = 0;
    }
    if (!task_timed_out(task))
        return;
    task_set_timeout(task, 0);
    (void)fail(TIMED_OUT_TEXT);
    if (process->is_asking) {
        stop_asking(process, CONNECTIONS_MAX);
        sandbox_call_finish(&process->box, NULL);
    } else if (is_idle) {
        process->is_unclaimed = false;
    } else {
        give_up(process, TIMED_OUT);
    }
}

static void run(struct task *task)
{
    struct process *process = (struct process *)task;
    struct sandbox_call *box = &process->box;
    struct call_event event;

    check_timeout(process);
    while (box->call.phase > CALL_IDLE && !is_held_up(process) && sandbox_call_next(box, &event))
        (process->is_asking ? take_answer : on_event)(process, &event);
    if (process_is_running(process))
        feed(process);
    call_flush(&box->call);
    /* Another run may use its process id. */
    process->is_unclaimed &= box->sandbox->phase == SANDBOX_READY &&
                             text_is(box->client.run.id, box->sandbox->client.run.id);
    if (call_is_finished(&box->call))
        sandbox_call_close(box);
    if (box->call.phase == CALL_CLOSED && !process->is_unclaimed)
        finish(process);
}

static void add_process(struct process *process, int64_t timeout_ms)
{
    LIST_INSERT_HEAD(&process->box.sandbox->processes, process, in_sandbox);
    loop_add(&process->task, run);
    task_set_timeout(&process->task, timeout_ms);
}

bool processes_reconnect(struct sandbox *sandbox)
{
    if (sandbox->reconnection.is_asking)
        return false;
    if (!sandbox->reconnection.is_wanted || sandbox->reconnection.slot >= CONNECTIONS_MAX)
        return true;

    AUTO_FREE struct process *process = xalloc(sizeof *process);
    if (sandbox_call_open_own(&process->box, sandbox, &process->task, "reconnect") < 0 ||
        call_reattach(&process->box.call, sandbox->reconnection.slot) < 0) {
        sandbox_call_close(&process->box);
        sandbox->reconnection.is_wanted = false;
        return true;
    }
    process->is_asking = sandbox->reconnection.is_asking = true;
    add_process(take(&process), RECONNECT_MS);
    return false;
}

/* Starting */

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
                         struct call_spec spec)
{
    const json_t *arguments = json_object_get(config, "args");
    AUTO_STRV struct strv argv = {0}, env = {0};
    AUTO_FREE char *directory = user_begin_command(peer, json_word(config, "cwd"), &argv);

    strv_add(&argv, json_word(config, "cmd"));
    for (size_t i = 0; i < json_array_size(arguments); i++)
        strv_add(&argv, json_string_value(json_array_get(arguments, i)));
    sandbox_add_variables(box->sandbox, &env);
    message_add_variables(&env, json_object_get(config, "envs"));
    spec.argv = argv.items;
    spec.env = env.items;
    spec.directory = directory;
    return begin(box, &argv, &spec);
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

    bool has_terminal = json_is_object(json_object_get(request, "pty"));
    process->input_ends = !has_terminal && json_is_false(json_object_get(request, "stdin"));

    json_auto_t *label = json_pack("{ss so sb}", "action", box->call.action.id, "listing",
                                   listing_of(request), "input_ends", process->input_ends);
    AUTO_FREE char *text = allocated(json_dumps(label, JSON_COMPACT));
    if (begin_command(box, peer, json_object_get(request, "process"),
                      (struct call_spec){.has_terminal = has_terminal,
                                         .size = size,
                                         .label = text,
                                         .timeout_ms = (int)MIN(timeout_ms, INT32_MAX)}) < 0) {
        sandbox_call_close(box);
        return refuse_as(peer, BROKEN);
    }
    process->listing = json_incref(json_object_get(label, "listing"));
    add_process(process, timeout_ms);
    process_follow(take(&process), peer);
    return 0;
}
