/* The calls that use a run's control socket: its requests, and grants. */
#include "frontends/console/answer.h"
#include "frontends/console/calls.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/channel.h"
#include "lib/proto/live_screen.h"
#include "record/request.h"
#include "state/control.h"
#include "supervisor/grants/access.h"

#include <poll.h>
#include <sys/socket.h>

/* In the same words as in a terminal. The page itself shows the screenshot and the body's fields.
 */
static json_t *describe(json_t *request)
{
    json_t *body = json_object_get(request, "body");
    json_auto_t *rest = json_copy(request), *rest_of_body = json_copy(body);
    AUTO_FREE char *action = request_action(request);
    AUTO_STRV struct strv details = {0}, notes = {0};

    json_object_del(rest, "body");
    json_object_del(rest, "screenshot");
    request_details(rest, &details);
    json_object_del(rest_of_body, "fields");
    request_body_lines(rest_of_body, "", &notes);

    json_t *shown = json_pack(
        "{so so so sO* so sb sb}", "action", json_bytes(action), "cause",
        json_bytes(request_cause(request)), "details", json_bytes_list(details.items), "body", body,
        "body_notes", json_bytes_list(notes.items), "only_once", request_is_unreadable(request),
        "never_once", text_is(json_word(request, "cause"), "asked"));
    static const char *const copied[] = {"id", "count", "expires_s", "screenshot_age_s"};
    for (size_t i = 0; i < COUNT(copied); i++)
        json_object_set(shown, copied[i], json_object_get(request, copied[i]));
    return shown;
}

json_t *console_list_requests(const struct run *run)
{
    AUTO_FD int connection =
        control_send(socket_connect_at(run->fd, RUN_CONTROL, SOCK_SEQPACKET | SOCK_NONBLOCK),
                     run->id, json_pack("{ss}", "do", "requests"));

    if (connection < 0 || poll(&(struct pollfd){connection, POLLIN}, 1, CONSOLE_PATIENCE_MS) <= 0)
        return NULL;

    json_auto_t *reply = control_await(take_fd(&connection), run->id);
    json_t *list = reply ? json_array() : NULL, *request;
    size_t i;
    json_array_foreach (json_object_get(reply, "requests"), i, request)
        json_array_append_new(list, describe(request));
    return list;
}

static int show_screenshot(const json_t *request)
{
    AUTO_FREE char *path = json_to_bytes(json_object_get(request, "screenshot")), *bytes = NULL;
    AUTO_FD int file = path ? open_if_regular(path) : -1;
    size_t length;

    if (file < 0 || read_all(file, LIVE_FRAME_MAX, &bytes, &length) < 0)
        return fail("the request has no screenshot that can be read");
    answer_put(json_pack("{so?}", "picture", answer_picture(bytes, length)));
    return 0;
}

int console_screenshot(struct console_call *call)
{
    json_auto_t *reply =
        control_call(&call->state, call->run.id, json_pack("{ss}", "do", "requests"));
    AUTO_FREE char *id = xformat("%s-%lld", call->run.id, console_call_number(call, "number"));
    const json_t *request;
    size_t i;

    json_array_foreach (json_object_get(reply, "requests"), i, request)
        if (text_is(json_word(request, "id"), id))
            return show_screenshot(request);
    return reply ? fail("request %s is no longer waiting", id) : -1;
}

/* Takes `request`, and adds the call's duration and reason to it. */
static int send_as_console(const struct console_call *call, json_t *request)
{
    const char *reason = strv_get(&call->fields, "reason");
    json_auto_t *taken = request;
    double for_s;

    if (grant_duration_parse(strv_get(&call->fields, "for") ?: "once", &for_s) < 0)
        return -1;
    json_object_update_new(taken, json_pack("{ss sf so*}", "via", "console", "for_s", for_s,
                                            "reason", reason ? json_bytes(reason) : NULL));

    json_auto_t *reply = control_call(&call->state, call->run.id, json_incref(taken));
    if (*json_word(reply, "remark"))
        say("%s", json_word(reply, "remark"));
    return reply ? 0 : -1;
}

/* A run gives a number to one request only, and never changes what that asks for. */
int console_decide(struct console_call *call)
{
    return send_as_console(call, json_pack("{ss sI sb}", "do", "decide", "number",
                                           console_call_number(call, "number"), "yes",
                                           text_is(call->name, "approve")));
}

int console_grant(struct console_call *call)
{
    if (text_is(strv_get(&call->fields, "for") ?: "", "once"))
        return fail("a grant lasts for a time such as 10m, or for the `run`");
    return send_as_console(
        call, json_pack("{ss ss}", "do", call->name, "allow", strv_get(&call->fields, "host")));
}
