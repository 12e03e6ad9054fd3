#include "frontends/serve/call.h"

#include "frontends/serve/server.h"
#include "state/long_lived_box.h"

enum { CALLS_A_BOX = 100, NEWS_A_TURN = 16 };

static size_t count;

size_t calls_count(void)
{
    return count;
}

static size_t calls_of(const struct tenant *tenant)
{
    const struct sandbox *sandbox;
    size_t calls = 0;

    TAILQ_FOREACH (sandbox, &sandboxes, in_all)
        calls += sandbox->tenant == tenant ? sandbox->calls : 0;
    return calls;
}

int call_open(struct call *call, struct peer *peer, struct task *task, const char *verb)
{
    struct sandbox *sandbox = peer->request.sandbox;
    size_t share = server.calls_max / server.config.tenant_count;

    if (sandbox->calls >= CALLS_A_BOX)
        return refuse(peer, TOO_MANY, "a sandbox has at most %d commands, watches and transfers",
                      CALLS_A_BOX);
    if (count >= share && calls_of(sandbox->tenant) >= share)
        return refuse(peer, TOO_MANY, "a key has at most %zu commands, watches and transfers",
                      share);
    *call = (struct call){CALL_ANNOUNCED, sandbox, task, .telling.fd = -1, .line.fd = -1};
    action_open(&call->action, &sandbox->run, verb, "serve");
    call->resets = sandbox->resets;
    sandbox->calls++;
    count++;
    return 0;
}

static int tell(struct call *call, json_t *fields)
{
    json_auto_t *held = fields;

    if (call->sandbox->phase != SANDBOX_READY || call->resets != call->sandbox->resets)
        return fail(BOX_HAS_ENDED);

    int line = action_send(&call->action, json_incref(held));
    if (line >= 0 && loop_watch(&call->telling, line, call->task) < 0) {
        fd_close(&call->telling.fd);
        return fail_errno("cannot wait for the record");
    }
    return line < 0 ? -1 : 0;
}

int call_announce(struct call *call, json_t *fields)
{
    json_object_set_new(fields, "tenant", json_string(call->sandbox->tenant->name));
    return tell(call, fields);
}

/* The client owns the line, and no other process has a copy whose events could still come. */
void call_hang_up(struct call *call)
{
    if (call->phase == CALL_RUNNING)
        client_close(&call->client);
    loop_unwatch(&call->telling);
    call->phase = CALL_CONCLUDED;
}

void call_conclude(struct call *call, json_t *fields)
{
    call_hang_up(call);
    tell(call, fields); /* if it cannot be told, the run's end keeps what was added */
}

bool call_is_recorded(struct call *call)
{
    if (call->telling.fd >= 0 && call->telling.readable)
        action_await(&call->action, take_fd(&call->telling.fd));
    return call->telling.fd < 0;
}

static int dial(struct call *call)
{
    if (action_await(&call->action, take_fd(&call->telling.fd)) < 0)
        return -1;

    AUTO_FD int line = long_lived_box_connect(&call->sandbox->run);
    if (line < 0)
        return -1;
    if (loop_watch(&call->line, line, call->task) < 0)
        return fail_errno("cannot wait for the box");
    call->order.argv = call->argv.items;
    call->order.env = call->env.items;
    call->order.directory = call->directory;
    client_open(&call->client, take_fd(&line), &call->order);
    strv_free(&call->argv);
    strv_free(&call->env);
    call->phase = CALL_RUNNING;
    return 0;
}

bool call_next(struct call *call, struct news *news)
{
    *news = (struct news){NEWS_FAILED};
    /* From then on nothing may be added to the record, which is being sealed. */
    if (call->sandbox->phase != SANDBOX_READY)
        return sandbox_fail_ended(call->sandbox);
    if (call->is_cut_off)
        return !call->sandbox->doubt_ends && fail("the call was cut off inside the sandbox") < 0;
    if (call->phase == CALL_ANNOUNCED && !call->telling.readable)
        return false;
    if (call->phase == CALL_ANNOUNCED && dial(call) < 0)
        return true;
    /* A box that never stops talking must not hold the others up. */
    if (++call->news_count % NEWS_A_TURN == 0) {
        loop_wake(call->task);
        return false;
    }
    if (!client_next(&call->client, news))
        return false;
    call->is_cut_off = news->kind == NEWS_FAILED && !news->bytes;
    if (call->is_cut_off)
        sandbox_doubt(call->sandbox);
    return !call->is_cut_off;
}

void call_flush(struct call *call)
{
    if (call->phase == CALL_RUNNING)
        client_flush(&call->client);
}

int call_keep(struct call *call, const char *name, const void *bytes, size_t length)
{
    return call->sandbox->phase == SANDBOX_READY ? action_add(&call->action, name, bytes, length)
                                                 : fail(BOX_HAS_ENDED);
}

enum status call_fault(const struct call *call)
{
    return call->sandbox->phase == SANDBOX_READY ? BROKEN : BOX_GONE;
}

void call_close(struct call *call)
{
    if (call->phase == CALL_CLOSED)
        return;
    call_hang_up(call);
    action_close(&call->action);
    strv_free(&call->argv);
    strv_free(&call->env);
    free(call->directory);
    call->sandbox->calls--;
    count--;
    *call = (struct call){CALL_CLOSED};
}
