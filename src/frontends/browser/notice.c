#include "frontends/browser/notice.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

void notice_log(const struct agent_session *session, const char *level, const char *text)
{
    int64_t now_ms = clock_real_ns() / NS_PER_MS;

    if (session && json_object_get(session->setup, "Log.enable"))
        session_put_event(session, "Log.entryAdded",
                          json_pack("{s{ss ss so sI}}", "entry", "source", "other", "level", level,
                                    "text", json_bytes(text), "timestamp", (json_int_t)now_ms));
}

void notice_close(struct agent_session *session)
{
    if (session->notice_opened)
        session_put_event(session, "Page.javascriptDialogClosed",
                          json_pack("{ss sb ss}", "frameId", session->target.text, "result", true,
                                    "userInput", ""));
    session->notice_opened = 0;
}

void notice_show(struct agent_session *session, const char *text)
{
    notice_log(session, "warning", text);
    if (!session || session->has_dialog || !json_object_get(session->setup, "Page.enable"))
        return;
    notice_close(session);
    session->had_notice = true;
    session->notice_opened = clock_ns();
    session_put_event(session, "Page.javascriptDialogOpening",
                      json_pack("{ss ss so ss sb ss}", "url", "about:blank", "frameId",
                                session->target.text, "message", json_bytes(text), "type", "alert",
                                "hasBrowserHandler", false, "defaultPrompt", ""));
}

void notice_show_to_all(const char *text)
{
    struct agent_session *session;

    TAILQ_FOREACH (session, &all_sessions, in_all)
        if (!session->parent)
            notice_show(session_last_used(session->driver, (struct devtools_id){""}), text);
}

void notice_on_dialog(struct agent_session *session, bool is_open)
{
    if (is_open)
        notice_close(session);
    session->has_dialog = is_open;
}

bool notice_is_answered_by(const struct agent_session *session, const json_t *command)
{
    return session->had_notice && !session->has_dialog &&
           text_is(json_word(command, "method"), "Page.handleJavaScriptDialog");
}
