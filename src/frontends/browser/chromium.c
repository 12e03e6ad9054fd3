#include "frontends/browser/chromium.h"

#include "client/call.h"
#include "frontends/browser/frontend.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <sys/wait.h>

enum { MESSAGE_MAX = 256 << 20, LAST_ERRORS_MAX = 1024, EVENTS_A_TURN = 64 };

static struct call call;
static void (*on_message)(struct span text);
static struct buffer in, out, last_errors;
static bool has_more; /* in `call`, where poll cannot see it */

int chromium_start(char *const argv[], void (*handler)(struct span text))
{
    on_message = handler;
    call_open(&call, &frontend.client, "launch", NULL);
    return call_begin(&call, json_pack("{sb}", "chromium_sandbox", frontend.options.keeps_sandbox),
                      &(struct call_spec){argv});
}

void chromium_send(json_t *message)
{
    AUTO_FREE char *text = allocated(json_dumps(message, JSON_COMPACT));

    buffer_add(&out, text, strlen(text) + 1);
    json_decref(message);
}

json_t *chromium_command(const char *session, const char *method, json_t *params)
{
    static int last_id;

    last_id = last_id % (INT32_MAX - 1) + 1;
    return json_pack("{si ss so* ss*}", "id", last_id, "method", method, "params", params,
                     "sessionId", session);
}

int chromium_ask(const char *session, const char *method, json_t *params)
{
    json_t *command = chromium_command(session, method, params);
    int id = (int)json_integer_value(json_object_get(command, "id"));

    chromium_send(command);
    return id;
}

bool chromium_answers(const json_t *message, int id)
{
    return id && json_number_value(json_object_get(message, "id")) == id;
}

size_t chromium_backlog(void)
{
    return buffer_length(&out);
}

static int take_output(const struct call_event *event)
{
    const char *at = event->bytes, *end = at + event->length;

    for (const char *nul; (nul = memchr(at, '\0', (size_t)(end - at))); at = nul + 1) {
        buffer_add(&in, at, (size_t)(nul - at));
        on_message(buffer_span(&in));
        buffer_free(&in);
    }
    buffer_add(&in, at, (size_t)(end - at));
    return buffer_length(&in) > MESSAGE_MAX
               ? fail("the browser sent a message of more than %s", text_size(MESSAGE_MAX).text)
               : 0;
}

static void keep_errors(const struct call_event *event)
{
    buffer_add(&last_errors, event->bytes, event->length);
    if (buffer_length(&last_errors) > LAST_ERRORS_MAX)
        buffer_take(&last_errors, buffer_length(&last_errors) - LAST_ERRORS_MAX);
}

static int explain_end(int status)
{
    AUTO_FREE char *errors = xstrndup(buffer_span(&last_errors).data, buffer_length(&last_errors));
    AUTO_STRV struct strv lines = {0};

    strv_split(&lines, errors, "\n");

    const char *last = lines.count ? lines.items[lines.count - 1] : "nothing";
    frontend.status = call_exit_status(status);
    if (WIFSIGNALED(status))
        return fail("Chromium was killed by signal %d; its last output was: %s", WTERMSIG(status),
                    last);
    if (WEXITSTATUS(status) == EXIT_NOT_FOUND)
        return fail("the box cannot run Chromium (%s); install the package `chromium`, or name "
                    "one with --chromium",
                    last);
    return fail("Chromium ended with status %d; its last output was: %s", WEXITSTATUS(status),
                last);
}

static int read_events(void *context __attribute__((unused)),
                       const struct pollfd *wait __attribute__((unused)))
{
    struct call_event event;

    for (int i = 0; i < EVENTS_A_TURN && (has_more = call_next(&call, &event)); i++)
        if (event.kind == CALL_EXITED)
            return event.value ? explain_end(event.value) : 1;
        else if (event.kind == CALL_NO_PROGRAM)
            return fail("the box has no /bin/sh to start Chromium with");
        else if (event.kind == CALL_OUTPUT && event.value == STDERR_FILENO)
            keep_errors(&event);
        else if (event.kind >= CALL_FAILED)
            return event.kind == CALL_CUT_OFF ? 1 : -1;
        else if (event.kind == CALL_OUTPUT && take_output(&event) < 0)
            return -1;
    return 0;
}

void chromium_watch(struct poller *poller)
{
    if (call.streams.started)
        buffer_take(&out, call_write(&call, buffer_span(&out).data, buffer_length(&out)));
    buffer_free_if_empty(&out);
    *poller_add_group(poller, 1, read_events, NULL) = call_flush(&call);
    if (has_more)
        poller_timeout(poller, 0);
}
