#include "frontends/desktop/outcomes.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "state/control.h"

#include <poll.h>

enum { UNTOLD_MAX = 16, MESSAGE_S = 1, MESSAGES_AT_ONCE = 64 };

void outcomes_follow(struct outcomes *outcomes)
{
    const struct client *client = outcomes->client;

    json_decref(outcomes->held);
    outcomes->held = allocated(json_object());
    outcomes->follower = control_send(client_connect(client, SOCKET_SUPERVISOR), client->run.id,
                                      json_pack("{ss}", "do", "follow"));
}

void outcomes_add(struct outcomes *outcomes, char *text, bool is_denial)
{
    struct strv *untold = &outcomes->untold;

    if (untold->count > UNTOLD_MAX) { /* the first line says so, and the second goes */
        free(untold->items[0]);
        free(untold->items[1]);
        memmove(untold->items, untold->items + 1, untold->count-- * sizeof *untold->items);
        untold->items[0] = xstrdup("earlier requests have ended too, and are not listed");
    }
    strv_take(untold, text);
    outcomes->has_denial |= is_denial;
}

void outcomes_mark_told(struct outcomes *outcomes)
{
    strv_free(&outcomes->untold);
    outcomes->has_denial = false;
}

static json_t *describe_request(const json_t *request)
{
    const char *method = json_word(request, "method"), *host = json_word(request, "host");
    AUTO_FREE char *text =
        !*method
            ? xformat("connection to %s", host)
            : xformat("%s %s%.200s",
                      json_is_true(json_object_get(request, "websocket")) ? "WebSocket to" : method,
                      host, json_word(request, "path"));

    return json_bytes(text);
}

static char *describe_end(const char *request, const json_t *end)
{
    const char *by = json_word(end, "by");
    AUTO_FREE char *why = json_to_bytes(json_object_get(end, "why"));

    if (text_is(json_word(end, "decision"), "allow"))
        return xformat("approved: the program's %s was let through", request);
    return xformat("denied: the program's %s was not sent, because %s%s%s", request,
                   text_is(by, "timeout")     ? "nobody answered in time"
                   : text_is(by, "withdrawn") ? "the program stopped waiting for it"
                                              : "the user denied it",
                   why ? ": " : "", why ?: "");
}

static void take_in(struct outcomes *outcomes, const json_t *message)
{
    const char *id = json_word(message, "id"), *decision = json_word(message, "decision");
    const char *request = json_string_value(json_object_get(outcomes->held, id));

    if (!*decision && !outcomes->is_private) {
        json_object_set_new(outcomes->held, id, describe_request(message));
        outcomes->held_ever++;
    }
    if (*decision && request) {
        outcomes_add(outcomes, describe_end(request, message), !text_is(decision, "allow"));
        json_object_del(outcomes->held, id);
    }
}

void outcomes_update(struct outcomes *outcomes)
{
    for (int count = 0;
         count < MESSAGES_AT_ONCE && poll(&(struct pollfd){outcomes->follower, POLLIN}, 1, 0) > 0;
         count++) {
        json_auto_t *message = control_receive(outcomes->follower, MESSAGE_S);

        if (*json_word(message, "id")) {
            take_in(outcomes, message);
            continue;
        }
        /* The run is ending, or this process has fallen behind and was cut off. */
        if (json_object_size(outcomes->held))
            outcomes_add(outcomes, xstrdup("it is unknown how the program's requests ended"), true);
        json_object_clear(outcomes->held);
        fd_close(&outcomes->follower);
        if (!message)
            outcomes_follow(outcomes);
        return;
    }
}

void outcomes_close(struct outcomes *outcomes)
{
    fd_close(&outcomes->follower);
    json_decref(take(&outcomes->held));
    strv_free(&outcomes->untold);
}
