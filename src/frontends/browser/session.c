#include "frontends/browser/session.h"

#include "frontends/browser/command.h"
#include "frontends/browser/page.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/websocket.h"

enum { SESSIONS_MAX = 8192 };

struct session_list all_sessions = TAILQ_HEAD_INITIALIZER(all_sessions);
static size_t session_count;

struct agent_session *session_new(struct browser_driver *driver, struct agent_session *parent,
                                  struct devtools_id id, struct devtools_id target)
{
    if (parent && session_count >= SESSIONS_MAX)
        return NULL;

    struct agent_session *session = xalloc(sizeof *session);
    *session = (struct agent_session){driver, parent, id, id, target, .setup = json_object()};
    TAILQ_INSERT_TAIL(&all_sessions, session, in_all);
    session_count++;
    return session;
}

static bool descends_from(const struct agent_session *session, const struct agent_session *ancestor)
{
    while (session && session != ancestor)
        session = session->parent;
    return session;
}

void session_free(struct agent_session *session)
{
    struct agent_session *each = TAILQ_LAST(&all_sessions, session_list), *earlier;

    for (bool is_done = false; !is_done; each = earlier) {
        earlier = TAILQ_PREV(each, session_list, in_all);
        is_done = each == session;
        if (!descends_from(each, session))
            continue;
        commands_forget(each);
        TAILQ_REMOVE(&all_sessions, each, in_all);
        session_count--;
        json_decref(each->attach);
        json_decref(each->setup);
        free(each->retry_error);
        free(each);
    }
}

struct agent_session *session_of_agent(const struct browser_driver *driver, struct devtools_id id)
{
    struct agent_session *session;

    TAILQ_FOREACH (session, &all_sessions, in_all)
        if (session->driver == driver && text_is(session->id.text, id.text))
            break;
    return session;
}

struct agent_session *session_of_chromium(struct devtools_id real)
{
    struct agent_session *session;

    TAILQ_FOREACH (session, &all_sessions, in_all)
        if (*real.text && text_is(session->real.text, real.text))
            break;
    return session;
}

/* A client may have a second session with a page, on which nothing listens for dialogs. */
static int64_t rank(const struct agent_session *session)
{
    return session->attach && !json_object_get(session->setup, "Page.enable") ? 1 : session->used;
}

struct agent_session *session_last_used(const struct browser_driver *driver,
                                        struct devtools_id target)
{
    struct agent_session *session, *last = NULL;

    TAILQ_FOREACH (session, &all_sessions, in_all)
        if (session->used && (!driver || session->driver == driver) &&
            (!*target.text || text_is(session->target.text, target.text)) &&
            (!last || rank(session) > rank(last)) && pages_find(session->target))
            last = session;
    return last;
}

void session_relay(const struct agent_session *session, struct span text)
{
    size_t length = strlen(session->real.text);

    if (!session->parent)
        text = devtools_drop_session(text);
    else if (length == strlen(session->id.text)) /* as all of Chromium's are */
        memcpy(text.data + text.length - strlen("\"}") - length, session->id.text, length);
    websocket_put_text(session->driver->out, text);
}

void session_put(const struct agent_session *session, json_t *message)
{
    if (session->parent)
        json_object_set_new(message, "sessionId", json_string(session->id.text));

    AUTO_FREE char *text = allocated(json_dumps(message, JSON_COMPACT));
    websocket_put_text(session->driver->out, (struct span){text, strlen(text)});
    json_decref(message);
}

void session_put_event(const struct agent_session *session, const char *method, json_t *params)
{
    session_put(session, json_pack("{ss so}", "method", method, "params", params));
}

void session_relay_target_event(struct agent_session *session, struct span text)
{
    json_auto_t *event = devtools_parse(text);
    const char *method = json_word(event, "method");
    json_t *params = json_object_get(event, "params");
    struct devtools_id real = devtools_id_of(params, "sessionId");
    struct agent_session *child = session_of_chromium(real);

    if (text_is(method, "Target.detachedFromTarget") && child && child->parent == session) {
        json_object_set_new(params, "sessionId", json_string(child->id.text));
        session_free(child);
        session_put_event(session, method, json_incref(params));
        return;
    }
    if (text_is(method, "Target.attachedToTarget") && *real.text && !child)
        session_new(session->driver, session, real,
                    devtools_id_of(json_object_get(params, "targetInfo"), "targetId"));
    session_relay(session, text);
}
