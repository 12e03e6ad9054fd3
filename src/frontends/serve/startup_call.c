#include "frontends/serve/startup_call.h"

#include "frontends/serve/builds/startup.h"
#include "frontends/serve/message.h"
#include "frontends/serve/sandbox_call.h"
#include "frontends/serve/user.h"
#include "lib/base/alloc.h"

#include <string.h>
#include <sys/param.h>

enum { ERRORS_MAX = 1024 };

struct startup_call {
    struct sandbox_call box;
    struct buffer errors;
    int status;
};

static const char *command_of(const struct sandbox *sandbox, const char *key, const char *operators)
{
    return sandbox_built(sandbox) ? json_word(sandbox_built(sandbox), key) : operators ?: "";
}

static int begin_startup(struct peer *peer, const char *start, const char *ready)
{
    const struct sandbox *sandbox = peer->request.sandbox;
    struct startup_call *startup = peer->request.job = xalloc(sizeof *startup);
    AUTO_STRV struct strv argv = {0}, env = {0};
    AUTO_FREE char *directory = user_begin_command(peer, "", &argv);

    startup_add_command(&argv, start, ready);
    message_add_variables(&env, json_object_get(sandbox_built(sandbox), "variables"));
    message_add_variables(&env, json_object_get(sandbox->options, "variables"));
    if (sandbox_call_open(&startup->box, peer, &peer->task, "startup") < 0 ||
        sandbox_call_keep(&startup->box, "code", start, strlen(start)) < 0)
        return -1;
    return sandbox_call_begin(&startup->box, json_pack("{so}", "directory", json_bytes(directory)),
                              &(struct call_spec){argv.items, env.items, directory});
}

int startup_call_step(struct peer *peer)
{
    const struct sandbox *sandbox = peer->request.sandbox;
    const char *start = command_of(sandbox, "start", sandbox->template->start);
    const char *ready = command_of(sandbox, "ready", sandbox->template->ready);
    struct call_event event;

    if (!*start && !*ready)
        return 1;
    if (!peer->request.job && begin_startup(peer, start, ready) < 0)
        return refuse_as(peer, BROKEN);

    struct startup_call *startup = peer->request.job;
    peer->quiet_ticks = 0; /* the command has a time limit of its own */
    while (startup->box.call.phase != CALL_IDLE && sandbox_call_next(&startup->box, &event))
        if (event.kind == CALL_OUTPUT) {
            buffer_add(&startup->errors, event.bytes,
                       MIN(event.length, ERRORS_MAX - buffer_length(&startup->errors)));
        } else if (event.kind == CALL_EXITED) {
            startup->status = call_exit_status(event.value);
            sandbox_call_finish(&startup->box, json_pack("{si}", "status", startup->status));
        } else if (event.kind != CALL_STARTED) {
            if (event.kind == CALL_NO_PROGRAM)
                (void)fail("it has no bash");
            peer->request.fault = BROKEN;
            return fail_context("the sandbox cannot run its start command");
        }
    call_flush(&startup->box.call);
    if (!call_is_finished(&startup->box.call))
        return 0;

    struct span errors = buffer_span(&startup->errors);
    errors.length -= errors.length && errors.data[errors.length - 1] == '\n';
    return startup->status ? refuse(peer, BROKEN, "the sandbox did not become ready: %.*s",
                                    (int)errors.length, errors.data)
                           : 1;
}

void startup_call_drop(struct peer *peer)
{
    AUTO_FREE struct startup_call *startup = take(&peer->request.job);

    if (startup) {
        sandbox_call_close(&startup->box);
        buffer_free(&startup->errors);
    }
}
