#include "frontends/serve/startup_call.h"

#include "frontends/serve/builds/startup.h"
#include "frontends/serve/message.h"
#include "frontends/serve/sandbox_call.h"
#include "frontends/serve/server.h"
#include "frontends/serve/user.h"
#include "lib/base/alloc.h"

#include <string.h>
#include <sys/param.h>

enum { ERRORS_MAX = 1024, READ_BYTES = 64 << 10, FIRST_EVENT_MAX = 16 << 20 };

struct startup_call {
    struct sandbox_call box;
    struct buffer errors;
    int status;
};

static const char *command_of(const struct sandbox *sandbox, const char *key, const char *operators)
{
    return sandbox_built(sandbox) ? json_word(sandbox_built(sandbox), key) : operators ?: "";
}

bool sandbox_has_startup(const struct sandbox *sandbox)
{
    return *command_of(sandbox, "start", sandbox->template->start) ||
           *command_of(sandbox, "ready", sandbox->template->ready);
}

/* As the record's first event says. */
static bool has_earlier_memory(const struct sandbox *sandbox)
{
    AUTO_FD int record = connector_open(&sandbox->client, SERVER_OPEN_RECORD, "", NULL);
    AUTO_BUFFER struct buffer text = {0};

    while (!memchr(buffer_span(&text).data, '\n', text.end) && text.end < FIRST_EVENT_MAX) {
        ssize_t got = read(record, buffer_reserve(&text, READ_BYTES), READ_BYTES);

        if (got <= 0)
            return false;
        text.end += (size_t)got;
    }

    json_auto_t *first = json_loadb(text.data, text.end, JSON_DISABLE_EOF_CHECK, NULL);
    return json_is_true(json_object_get(json_object_get(first, "parent"), "memory"));
}

static int begin_startup(struct sandbox *sandbox, const char *start, const char *ready)
{
    struct startup_call *startup = sandbox->startup = xalloc(sizeof *startup);
    AUTO_STRV struct strv argv = {0}, env = {0};
    AUTO_FREE char *directory = user_begin_own_command(sandbox, &argv);

    startup_add_command(&argv, start, ready);
    message_add_variables(&env, json_object_get(sandbox_built(sandbox), "variables"));
    sandbox_add_variables(sandbox, &env);
    if (sandbox_call_open_own(&startup->box, sandbox, &sandbox->task, "startup") < 0 ||
        sandbox_call_keep(&startup->box, "code", start, strlen(start)) < 0)
        return -1;
    return sandbox_call_begin(&startup->box, json_pack("{so}", "directory", json_bytes(directory)),
                              &(struct call_spec){argv.items, env.items, directory});
}

int startup_call_step(struct sandbox *sandbox)
{
    const char *start = command_of(sandbox, "start", sandbox->template->start);
    const char *ready = command_of(sandbox, "ready", sandbox->template->ready);
    struct call_event event;

    if (!sandbox->startup && (!sandbox_has_startup(sandbox) || has_earlier_memory(sandbox)))
        return 1;
    if (!sandbox->startup && begin_startup(sandbox, start, ready) < 0)
        return -1;

    struct startup_call *startup = sandbox->startup;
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
            return fail_context("the sandbox cannot run its start command");
        }
    call_flush(&startup->box.call);
    if (!call_is_finished(&startup->box.call))
        return 0;

    struct span errors = buffer_span(&startup->errors);
    errors.length -= errors.length && errors.data[errors.length - 1] == '\n';
    return startup->status
               ? fail("the sandbox did not become ready: %.*s", (int)errors.length, errors.data)
               : 1;
}

void startup_call_drop(struct sandbox *sandbox)
{
    AUTO_FREE struct startup_call *startup = take(&sandbox->startup);

    if (startup) {
        sandbox_call_close(&startup->box);
        buffer_free(&startup->errors);
    }
}
