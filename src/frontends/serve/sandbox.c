#include "frontends/serve/sandbox.h"

#include "frontends/serve/launcher.h"
#include "frontends/serve/metrics.h"
#include "frontends/serve/process.h"
#include "frontends/serve/retention.h"
#include "frontends/serve/server.h"
#include "frontends/serve/template.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "record/action.h"

#include <sys/param.h>

enum { SAID_MAX = 64 << 10, ORDER_AGAIN_MS = 5, TELLING_MS = 2000, DOUBT_MS = 5000 };

struct sandboxes sandboxes = TAILQ_HEAD_INITIALIZER(sandboxes);
static size_t count;

size_t sandboxes_count(void)
{
    return count;
}

static void wake_all(struct sandbox *sandbox)
{
    struct process *process;
    struct peer *peer;

    LIST_FOREACH (peer, &sandbox->peers, in_sandbox)
        loop_wake(&peer->task);
    LIST_FOREACH (process, &sandbox->processes, in_sandbox)
        loop_wake(&process->task);
    loop_wake(&sandbox->task);
}

static void enter(struct sandbox *sandbox, enum sandbox_phase phase)
{
    sandbox->phase = phase;
    task_allow(&sandbox->task, 0);
    wake_all(sandbox);
}

/* Takes `fields`. Returns a descriptor that is readable once it is written, and may be closed. */
static int tell(const struct sandbox *sandbox, const char *verb, json_t *fields)
{
    AUTO_ACTION struct action action;

    action_open(&action, &sandbox->run, verb, "serve");
    json_object_set_new(fields, "tenant", json_string(sandbox->tenant->name));
    return action_send(&action, fields);
}

static void let_go(struct sandbox *sandbox)
{
    loop_unwatch(&sandbox->telling);
    fd_close(&sandbox->lifetime_fd);
    task_allow(&sandbox->task, 0);
}

static void pass_away(struct sandbox *sandbox)
{
    let_go(sandbox);
    loop_unwatch(&sandbox->voice);
    if (sandbox->phase == SANDBOX_READY)
        sandbox->end =
            json_from_file(open_beneath(sandbox->run.fd, "end.json", O_RDONLY, 0), SAID_MAX);
    if (sandbox->run.fd >= 0)
        retention_hand_over(sandbox->run.id);
    sandbox->tenant->boxes--;
    enter(sandbox, SANDBOX_GONE);
}

void sandbox_end(struct sandbox *sandbox, const char *why)
{
    if (sandbox->phase == SANDBOX_ORDERING)
        pass_away(sandbox);
    if (sandbox->phase >= SANDBOX_ENDING)
        return;
    enter(sandbox, SANDBOX_ENDING);

    int line = sandbox->run.fd < 0 ? -1 : tell(sandbox, why, json_object());
    if (line >= 0 && loop_watch(&sandbox->telling, line, &sandbox->task) == 0)
        task_allow(&sandbox->task, TELLING_MS);
    else
        let_go(sandbox);
}

int sandbox_fail_ended(const struct sandbox *sandbox)
{
    const char *limit = json_word(sandbox->end, "limit");

    return *limit ? fail(BOX_HAS_ENDED ", after it hit its %s limit", limit) : fail(BOX_HAS_ENDED);
}

void sandbox_doubt(struct sandbox *sandbox)
{
    sandbox->doubt_ends = loop_now() + (int64_t)DOUBT_MS * NS_PER_MS;
    loop_wake(&sandbox->task);
}

static void end_doubt(struct sandbox *sandbox)
{
    sandbox->doubt_ends = 0;
    wake_all(sandbox);
}

void sandboxes_end_all(void)
{
    struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &sandboxes, in_all)
        sandbox_end(sandbox, "shutdown");
}

static void order(struct sandbox *sandbox)
{
    struct launch_request launch = {sandbox->tenant, sandbox->template, sandbox->id,
                                    sandbox->wishes};
    int voice;

    if (launcher_order(&launch, &sandbox->lifetime_fd, &voice) == 0) {
        enter(sandbox, SANDBOX_STARTING);
        if (loop_watch(&sandbox->voice, voice, &sandbox->task) < 0)
            pass_away(sandbox);
    } else if (errno == EAGAIN || errno == ETOOMANYREFS)
        task_allow(&sandbox->task, ORDER_AGAIN_MS);
    else {
        buffer_add_text(&sandbox->said, error_text());
        pass_away(sandbox);
    }
}

static void take_description(struct sandbox *sandbox, struct span line)
{
    json_auto_t *box = json_loadb(line.data, line.length, 0, NULL);
    bool is_first = sandbox->run.fd < 0;

    if (!is_first) { /* the operator has reset it */
        retention_hand_over(sandbox->run.id);
        sandbox->resets++;
        end_doubt(sandbox);
    }
    run_close(&sandbox->run);
    if (run_open(&server.state, json_word(box, "run"), &sandbox->run) < 0) {
        say_problem("sandbox %s: %s", sandbox->id, error_text());
        sandbox_end(sandbox, "kill");
        return;
    }
    retention_mark(sandbox->tenant, sandbox->run.fd);

    /* Nobody waits for it: the supervisor takes actions in the order in which they were sent. */
    int answer = tell(
        sandbox, "create",
        json_pack("{ss sO*}", "template", sandbox->template->name, "metadata", sandbox->metadata));
    fd_close(&answer);
    if (!is_first)
        return;
    metrics.boxes_started++;
    metrics.start_ns += (uint64_t)(loop_now() - sandbox->began);
    if (sandbox->phase == SANDBOX_STARTING)
        enter(sandbox, SANDBOX_READY);
}

/* Until box.json has come, all is kept as the reason why it might not. After, it is passed on. */
static void read_lines(struct sandbox *sandbox)
{
    struct span said = buffer_span(&sandbox->said);

    for (char *at = said.data, *end;
         (end = memchr(at, '\n', (size_t)(said.data + said.length - at))); at = end + 1) {
        if (*at == '{')
            take_description(sandbox, (struct span){at, (size_t)(end - at)});
        else if (sandbox->run.fd >= 0)
            say_problem("sandbox %s: %.*s", sandbox->id, (int)(end - at), at);
        if (sandbox->run.fd >= 0)
            sandbox->said.start = (size_t)(end + 1 - sandbox->said.data);
    }
    buffer_rest(&sandbox->said);
}

static void listen_to(struct sandbox *sandbox)
{
    char bytes[4096];
    ssize_t got = read(sandbox->voice.fd, bytes, sizeof bytes);

    if (got > 0) {
        if (buffer_length(&sandbox->said) < SAID_MAX)
            buffer_add(&sandbox->said, bytes, (size_t)got);
        read_lines(sandbox);
        loop_wake(&sandbox->task);
    } else if (got < 0 && errno == EAGAIN)
        sandbox->voice.readable = false;
    else
        pass_away(sandbox);
}

static void keep_time(struct sandbox *sandbox)
{
    if (sandbox->doubt_ends && sandbox->doubt_ends <= loop_now())
        end_doubt(sandbox);

    int64_t next = MIN(sandbox->ends, sandbox->doubt_ends ?: INT64_MAX);
    if (sandbox->ends <= loop_now()) {
        metrics.boxes_expired++;
        sandbox_end(sandbox, "expire");
    } else if (server.is_stopping && LIST_EMPTY(&sandbox->peers))
        sandbox_end(sandbox, "shutdown");
    else
        task_allow(&sandbox->task, (next - loop_now()) / NS_PER_MS + 1);
}

static void sandbox_free(struct sandbox *sandbox)
{
    TAILQ_REMOVE(&sandboxes, sandbox, in_all);
    count--;
    loop_remove(&sandbox->task);
    run_close(&sandbox->run);
    buffer_free(&sandbox->said);
    json_decref(sandbox->end);
    json_decref(sandbox->wishes);
    json_decref(sandbox->metadata);
    json_decref(sandbox->network);
    json_decref(sandbox->internet);
    free(sandbox);
}

static void run(struct task *task)
{
    struct sandbox *sandbox = (struct sandbox *)task;

    if (sandbox->phase == SANDBOX_ORDERING)
        order(sandbox);
    if (sandbox->voice.fd >= 0 && sandbox->voice.readable)
        listen_to(sandbox);
    if (sandbox->phase == SANDBOX_READY)
        keep_time(sandbox);
    if (sandbox->telling.fd >= 0 && (sandbox->telling.readable || task_is_late(task)))
        let_go(sandbox);
    if (sandbox->phase == SANDBOX_GONE && LIST_EMPTY(&sandbox->peers) &&
        LIST_EMPTY(&sandbox->processes))
        sandbox_free(sandbox);
}

struct sandbox *sandbox_start(struct tenant *tenant, const struct blueprint *template,
                              json_t *wishes)
{
    struct sandbox *sandbox = xalloc(sizeof *sandbox);

    *sandbox = (struct sandbox){
        .token = token_make(),
        .tenant = tenant,
        .template = template,
        .wishes = wishes,
        .serial = ++tenant->starts,
        .began = loop_now(),
        .lifetime_fd = -1,
        .voice.fd = -1,
        .telling.fd = -1,
        .run = RUN_CLOSED,
    };
    snprintf(sandbox->id, sizeof sandbox->id, "s%.19s", token_make().text);
    clock_gettime(CLOCK_REALTIME, &sandbox->began_at);
    TAILQ_INSERT_TAIL(&sandboxes, sandbox, in_all);
    count++;
    tenant->boxes++;
    loop_add(&sandbox->task, run);
    return sandbox;
}

struct sandbox *sandbox_find(const char *id)
{
    struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &sandboxes, in_all)
        if (sandbox->phase == SANDBOX_READY && text_is(sandbox->id, id))
            return sandbox;
    return NULL;
}

void sandbox_set_timeout(struct sandbox *sandbox, double seconds)
{
    double lifetime = launch_lifetime(sandbox->tenant, sandbox->template);

    sandbox->ends = MIN(loop_now() + (int64_t)(seconds * NS_PER_S),
                        sandbox->began + (int64_t)(lifetime * NS_PER_S));
    loop_wake(&sandbox->task);
}

void sandbox_attach(struct sandbox *sandbox, struct peer *peer)
{
    peer->request.sandbox = sandbox;
    LIST_INSERT_HEAD(&sandbox->peers, peer, in_sandbox);
}

void sandbox_detach(struct peer *peer)
{
    LIST_REMOVE(peer, in_sandbox);
    loop_wake(&peer->request.sandbox->task);
}

char *sandbox_path(const struct sandbox *sandbox, const char *path)
{
    const struct blueprint *template = sandbox->template;

    path = path && *path ? path : ".";
    if (!template->has_client_home || *path == '/')
        return xstrdup(path);
    if (text_is(path, "~") || text_after(path, "~/"))
        return xformat(CLIENT_HOME "%s", path + 1);
    if (template->workspace)
        return xstrdup(path);
    return path_join(CLIENT_HOME, text_is(path, ".") ? "" : path);
}
