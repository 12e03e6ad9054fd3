#include "frontends/serve/sandbox_call.h"

#include "frontends/serve/port_connection.h"
#include "frontends/serve/server.h"
#include "lib/base/text.h"

/* The box has room for a few more, which are for the operator. */
enum { CALLS_A_BOX = 100, WITH_PORTS_A_BOX = 112 };

static size_t count;

size_t sandbox_calls_count(void)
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

bool sandbox_has_room(const struct sandbox *sandbox)
{
    return sandbox->calls + sandbox->port_connection_count < WITH_PORTS_A_BOX;
}

int sandbox_call_open_own(struct sandbox_call *box, struct sandbox *sandbox, struct task *task,
                          const char *verb)
{
    size_t share = server.calls_max / server.config.tenant_count;

    if (sandbox->calls >= CALLS_A_BOX)
        return fail("a sandbox can have at most %d commands, watches and transfers", CALLS_A_BOX);
    if (!sandbox_has_room(sandbox))
        port_connections_close_kept(sandbox);
    if (!sandbox_has_room(sandbox))
        return fail("a sandbox can have at most %d commands, watches, transfers and connections "
                    "to its ports",
                    WITH_PORTS_A_BOX);
    if (count >= share && calls_of(sandbox->tenant) >= share)
        return fail("a key can have at most %zu commands, watches and transfers", share);
    *box = (struct sandbox_call){.sandbox = sandbox, .client = sandbox->client};
    call_open(&box->call, &box->client, verb, task);
    sandbox->calls++;
    count++;
    return 0;
}

int sandbox_call_open(struct sandbox_call *box, struct peer *peer, struct task *task,
                      const char *verb)
{
    return sandbox_call_open_own(box, peer->request.sandbox, task, verb) < 0
               ? refuse_as(peer, TOO_MANY)
               : 0;
}

/* Once it is not, nothing may be added to the record, which is being finalized. */
static bool is_ready(const struct sandbox_call *box)
{
    return box->sandbox->phase == SANDBOX_READY && box->sandbox->state != BOX_IS_SAVED;
}

int sandbox_call_begin(struct sandbox_call *box, json_t *fields, const struct call_spec *spec)
{
    json_auto_t *taken = fields;

    json_object_set_new(taken, "tenant", json_string(box->sandbox->tenant->name));
    return is_ready(box) ? call_begin(&box->call, json_incref(taken), spec) : fail(BOX_HAS_ENDED);
}

/* If the run is ending, the sandbox wakes the call when it has gone, is saved or has another. */
bool sandbox_call_next(struct sandbox_call *box, struct call_event *event)
{
    if (is_ready(box) && !box->awaits_end) {
        if (!call_next(&box->call, event))
            return false;
        if (event->kind != CALL_CUT_OFF)
            return true;
        box->awaits_end = !client_is_running(&box->client);
    }
    *event = (struct call_event){CALL_FAILED};
    if (box->sandbox->phase != SANDBOX_READY)
        return sandbox_fail_ended(box->sandbox);
    if (!is_ready(box))
        return fail("the sandbox was paused without its memory, which ended its commands");
    if (box->awaits_end && text_is(box->client.run.id, box->sandbox->client.run.id))
        return false;

    struct box_end end = box->awaits_end ? client_await_end(&box->client) : (struct box_end){0};
    return *end.limit ? fail("the sandbox hit its %s limit, and has started again with its files",
                             end.limit)
                      : fail("the call was interrupted inside the sandbox");
}

void sandbox_call_finish(struct sandbox_call *box, json_t *fields)
{
    json_auto_t *taken = fields;

    call_finish(&box->call, is_ready(box) ? json_incref(taken) : NULL);
}

int sandbox_call_keep(struct sandbox_call *box, const char *name, const void *bytes, size_t length)
{
    return is_ready(box) ? action_add(&box->call.action, name, bytes, length) : fail(BOX_HAS_ENDED);
}

enum status sandbox_call_fault(const struct sandbox_call *box)
{
    return is_ready(box) ? BROKEN : BOX_GONE;
}

void sandbox_call_close(struct sandbox_call *box)
{
    if (box->call.phase == CALL_CLOSED)
        return;
    call_close(&box->call);
    box->sandbox->calls--;
    port_connections_note_room(box->sandbox);
    count--;
}
