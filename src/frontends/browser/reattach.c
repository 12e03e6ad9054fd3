#include "frontends/browser/reattach.h"

#include "frontends/browser/chromium.h"
#include "frontends/browser/command.h"
#include "frontends/browser/page.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"

#define ADD_SCRIPT "Page.addScriptToEvaluateOnNewDocument"

enum { SETUP_MAX = 4096, SETUP_BYTES_MAX = 32 << 20, FRAME_DEPTH_MAX = 64 };

static bool is_reattaching;

/* What is kept */

bool reattach_needs(const json_t *command)
{
    const char *method = json_word(command, "method");

    return devtools_configures(method) || text_after(method, "Target.attachTo");
}

/* A later command with the same key replaces the earlier one, in its place. */
static char *key_of(const char *method, const json_t *params, const json_t *result)
{
    if (text_is(strchr(method, '.'), ".disable"))
        return xformat("%.*s.enable", (int)strcspn(method, "."), method);
    if (strstr(method, "ScriptToEvaluateOnNewDocument"))
        return xformat("script %s%s", json_word(params, "identifier"),
                       json_word(result, "identifier"));
    if (strstr(method, "Binding"))
        return xformat("binding %s", json_word(params, "name"));
    return xformat("%s%s%s", method, json_word(params, "browserContextId"),
                   json_word(params, "origin"));
}

void reattach_note(struct agent_session *session, json_t *command, size_t size,
                   const json_t *result)
{
    const char *method = json_word(command, "method");
    json_t *params = json_object_get(command, "params");

    if (text_after(method, "Target.attachTo")) {
        struct agent_session *child = session_of_chromium(devtools_id_of(result, "sessionId"));

        if (child && child->parent == session && !child->attach)
            child->attach = json_incref(command);
        return;
    }

    AUTO_FREE char *key = key_of(method, params, result);
    json_t *earlier = json_object_get(session->setup, key);

    if (text_is(strchr(method, '.'), ".disable") || text_is(method, "Runtime.removeBinding"))
        json_object_del(session->setup, key);
    else if (text_after(method, "Page.removeScript")) /* later scripts must keep their numbers */
        json_object_set_new(json_object_get(earlier, "params"), "source", json_string(""));
    else if ((earlier || json_object_size(session->setup) < SETUP_MAX) &&
             session->setup_bytes + size < SETUP_BYTES_MAX) {
        session->setup_bytes += earlier && size < SETUP_BYTES_MAX / SETUP_MAX ? 0 : size;
        json_object_set_nocheck(session->setup, key, command);
    }
}

/* Detaching */

void reattach_detach_all(void)
{
    struct agent_session *session;

    is_reattaching = false;
    TAILQ_FOREACH (session, &all_sessions, in_all) {
        if (!session->parent && *session->real.text)
            chromium_ask(NULL, "Target.detachFromTarget",
                         json_pack("{ss}", "sessionId", session->real.text));
        if (session->has_dialog)
            session_put_event(session, "Page.javascriptDialogClosed",
                              json_pack("{sb ss}", "result", false, "userInput", ""));
        session->has_dialog = false;
        *session->real.text = '\0';
        session->attach_id = session->tree_id = session->last_id = 0;
    }
    commands_cut_off();
}

/* Attaching again */

static int repeat(const struct agent_session *session, const json_t *command)
{
    json_t *params = json_deep_copy(json_object_get(command, "params"));

    if (text_is(json_word(command, "method"), ADD_SCRIPT))
        json_object_set_new(params, "runImmediately", json_true());
    return chromium_ask(session->real.text, json_word(command, "method"), params);
}

/* Sessions that the agent made itself come first, so that they are not taken for automatic ones. */
static void configure(struct agent_session *session)
{
    struct agent_session *child;
    const json_t *command;
    const char *key;

    TAILQ_FOREACH (child, &all_sessions, in_all)
        if (child->parent == session && child->attach)
            child->attach_id = repeat(session, child->attach);
    json_object_foreach (session->setup, key, command)
        repeat(session, command);
    session->last_id = chromium_ask(session->real.text, "Runtime.runIfWaitingForDebugger", NULL);
}

static void bind_to(struct agent_session *session, struct devtools_id real)
{
    session->attach_id = 0;
    session->real = real;
    if (*real.text && json_object_get(session->setup, "Page.enable"))
        session->tree_id = chromium_ask(real.text, "Page.getFrameTree", NULL);
    else if (*real.text)
        configure(session);
}

static void announce_frames(const struct agent_session *session, const json_t *tree, unsigned depth)
{
    json_t *frame = json_object_get(tree, "frame"), *child;
    size_t i;

    if (!frame || depth > FRAME_DEPTH_MAX)
        return;
    if (depth)
        session_put_event(session, "Page.frameAttached",
                          json_pack("{ss ss}", "frameId", json_word(frame, "id"), "parentFrameId",
                                    json_word(frame, "parentId")));
    session_put_event(session, "Page.frameNavigated",
                      json_pack("{sO ss}", "frame", frame, "type", "Navigation"));
    json_array_foreach (json_object_get(tree, "childFrames"), i, child)
        announce_frames(session, child, depth + 1);
}

void reattach_begin(void)
{
    struct agent_session *session;

    is_reattaching = true;
    TAILQ_FOREACH (session, &all_sessions, in_all)
        if (!session->parent)
            session->attach_id = chromium_ask(NULL, "Target.attachToBrowserTarget", NULL);
}

static bool take_attach_reply(const struct agent_session *parent, const json_t *message)
{
    struct agent_session *session;

    TAILQ_FOREACH (session, &all_sessions, in_all)
        if (session->parent == parent && chromium_answers(message, session->attach_id)) {
            bind_to(session, devtools_id_of(json_object_get(message, "result"), "sessionId"));
            return true;
        }
    return false;
}

bool reattach_on_own_message(const json_t *message)
{
    return is_reattaching && take_attach_reply(NULL, message);
}

/* False for a target that is new to the agent. */
static bool take_attach_event(const struct agent_session *parent, const json_t *params)
{
    struct devtools_id target = devtools_id_of(json_object_get(params, "targetInfo"), "targetId");
    struct agent_session *session, *match = NULL;

    TAILQ_FOREACH (session, &all_sessions, in_all)
        if (session->parent == parent && session->attach_id)
            return true; /* the reply follows */
        else if (session->parent == parent && !session->attach && !*session->real.text &&
                 text_is(session->target.text, target.text))
            match = session;
    if (match)
        bind_to(match, devtools_id_of(params, "sessionId"));
    return match;
}

bool reattach_on_message(struct agent_session *session, struct span text)
{
    if (!is_reattaching)
        return false;

    json_auto_t *message = devtools_parse(text);
    if (text_is(json_word(message, "method"), "Target.attachedToTarget"))
        return take_attach_event(session, json_object_get(message, "params"));
    if (chromium_answers(message, session->tree_id)) {
        session->tree_id = 0;
        session_put_event(session, "Runtime.executionContextsCleared", json_object());
        announce_frames(session, json_object_get(json_object_get(message, "result"), "frameTree"),
                        0);
        configure(session);
    }
    if (chromium_answers(message, session->last_id))
        session->last_id = 0;
    take_attach_reply(session, message);
    return json_object_get(message, "id");
}

bool reattach_is_answered(void)
{
    const struct agent_session *session;

    TAILQ_FOREACH (session, &all_sessions, in_all)
        if (session->attach_id || session->tree_id || session->last_id)
            return false;
    return true;
}

void reattach_finish(void)
{
    is_reattaching = false;
    /* From the last, since a session takes those after it along. */
    for (struct agent_session *session = TAILQ_LAST(&all_sessions, session_list), *earlier; session;
         session = earlier) {
        earlier = TAILQ_PREV(session, session_list, in_all);
        if (*session->real.text || !session->parent)
            continue;
        session_put_event(
            session->parent, "Target.detachedFromTarget",
            json_pack("{ss ss}", "sessionId", session->id.text, "targetId", session->target.text));
        session_free(session);
    }
}
