#include "frontends/browser/held.h"

#include "frontends/browser/frontend.h"
#include "frontends/browser/live.h"
#include "frontends/browser/notice.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "state/control.h"

#include <sys/param.h>

enum {
    REQUESTS_MAX = 128,      /* far more than can wait; the rest have ended */
    PATIENCE_MS = 20 * 1000, /* Playwright and Puppeteer give up on a step after 30 s */
    /* More than between two polls of a client, and with the usual wait less than its 5 s. */
    LAST_CHANCE_MS = 1500,
};

static struct held_request storage[REQUESTS_MAX]; /* the oldest first */
static struct {
    struct held_request *items;
    size_t count;
} requests = {storage};
static int supervisor = -1;

static bool is_waiting(const struct held_request *request)
{
    return !json_object_get(request->news, "decision");
}

static struct agent_session *session_of(const struct held_request *request)
{
    if (!request->driver)
        return NULL;
    return session_last_used(request->driver, request->write.target)
               ?: session_last_used(request->driver, (struct devtools_id){""});
}

/* Words */

static char *action_of(const struct held_request *request)
{
    const json_t *news = request->news;

    return xformat("%s %s%s",
                   json_object_get(news, "websocket") ? "a WebSocket to"
                   : *json_word(news, "method")       ? json_word(news, "method")
                                                      : "a connection to",
                   json_word(news, "host"), json_word(news, "path"));
}

static const char *state_of(const struct held_request *request)
{
    const char *by = json_word(request->news, "by");

    return is_waiting(request)                                      ? "waiting"
           : text_is(json_word(request->news, "decision"), "allow") ? "approved"
           : text_is(by, "withdrawn")                               ? "withdrawn"
           : text_is(by, "timeout")                                 ? "unanswered"
                                                                    : "denied";
}

static char *waiting_words(const struct held_request *request, const char *advice)
{
    AUTO_FREE char *action = action_of(request);

    return xformat("motte: %s is waiting for a person's approval (request %s). It has not failed, "
                   "so do not repeat it. It is sent if they approve, and is withdrawn if you "
                   "disconnect. %s",
                   action, json_word(request->news, "id"), advice);
}

char *held_words(const struct held_request *request)
{
    return waiting_words(
        request, "To learn the answer, send the DevTools command Motte.waitForApprovals. To "
                 "have each step wait instead, add &wait=SECONDS to the endpoint.");
}

static char *outcome_words(const struct held_request *request)
{
    AUTO_FREE char *action = action_of(request);
    const char *state = state_of(request), *why = json_word(request->news, "why");

    return xformat("motte: %s (request %s) was %s%s%s", action, json_word(request->news, "id"),
                   text_is(state, "approved")    ? "approved, and is being sent."
                   : text_is(state, "denied")    ? "denied, and was not sent."
                   : text_is(state, "withdrawn") ? "withdrawn while it was waiting for approval, "
                                                   "and was not sent."
                                                 : "not answered in time, and was not sent.",
                   *why ? " The person's reason: " : "", why);
}

json_t *held_describe(const struct browser_driver *driver)
{
    json_t *list = json_array();

    FOREACH (request, &requests) {
        AUTO_FREE char *action = action_of(request);

        if (request->driver == driver)
            json_array_append_new(list, json_pack("{ss so ss sO*}", "id",
                                                  json_word(request->news, "id"), "action",
                                                  json_bytes(action), "state", state_of(request),
                                                  "reason", json_object_get(request->news, "why")));
    }
    return list;
}

void held_announce(const struct held_request *request)
{
    AUTO_FREE char *words = waiting_words(
        request, "Accept this dialog to wait for the answer, or dismiss it to go on meanwhile.");

    notice_show(session_of(request), words);
}

/* The supervisor */

/* It fails if the request has just been decided, which the supervisor then reports. */
static void withdraw(const struct held_request *request, bool has_gone)
{
    const char *run = frontend.client.run.id;
    int connection =
        control_send(client_connect(&frontend.client, SOCKET_SUPERVISOR), run,
                     json_pack("{ss sO* sb}", "do", "withdraw", "number",
                               json_object_get(request->news, "number"), "has_gone", has_gone));

    json_decref(connection < 0 ? NULL : control_await(connection, run));
}

static void find_write(struct held_request *request)
{
    struct page_write write =
        page_writes_match(json_word(request->news, "host"), json_word(request->news, "path"));

    if (write.kind)
        request->write = write;
}

static void forget_oldest_ended(void)
{
    struct held_request *request = storage;

    while (is_waiting(request) && request < storage + requests.count - 1)
        request++;
    json_decref(request->news);
    json_decref(request->input);
    memmove(request, request + 1, (size_t)(storage + --requests.count - request) * sizeof *request);
}

/* One that matches no page's request may be a worker's, or that of a command in the box. */
static void on_asked(json_t *news)
{
    if (requests.count == REQUESTS_MAX)
        forget_oldest_ended();

    struct held_request *request = &storage[requests.count++];
    *request = (struct held_request){json_incref(news), .write.began = clock_ns()};
    find_write(request);

    const struct agent_session *session = session_last_used(NULL, request->write.target)
                                              ?: session_last_used(NULL, (struct devtools_id){""});
    if (session && !request->write.kind)
        request->write.target = session->target;
    request->driver = session ? session->driver : NULL;
    if (!session && request->write.kind)
        withdraw(request, true);

    AUTO_FREE char *words = waiting_words(request, "Its outcome will follow.");
    notice_log(session, "warning", words);
}

static void on_ended(struct held_request *request, json_t *news)
{
    json_decref(request->news);
    request->news = json_incref(news);

    AUTO_FREE char *words = outcome_words(request);
    struct agent_session *session = session_of(request);
    bool is_shown = request->write.kind == WRITE_PAGE; /* by the page that comes next */

    if (session && request->is_announced && !live_obstacle())
        notice_close(session);
    if (!is_shown && !live_obstacle() &&
        (request->is_announced || text_is(state_of(request), "denied")))
        notice_show(session, words);
    else
        notice_log(session, "warning", words);
}

static int on_news(void *context __attribute__((unused)),
                   const struct pollfd *wait __attribute__((unused)))
{
    json_auto_t *news = control_receive(supervisor, 1);

    if (!news) { /* the run is ending, or this process has fallen behind */
        fd_close(&supervisor);
        FOREACH (request, &requests)
            if (is_waiting(request))
                withdraw(request, false);
        while (requests.count)
            forget_oldest_ended();
        return held_follow() < 0 && errno != ESRCH ? -1 : 0;
    }
    if (json_object_get(news, "error"))
        return fail("cannot follow the requests that wait: %s", json_word(news, "error"));
    if (!json_object_get(news, "decision") && !frontend.is_private) /* else it is the person's */
        on_asked(news);
    else
        FOREACH (request, &requests)
            if (json_equal(json_object_get(request->news, "id"), json_object_get(news, "id")))
                on_ended(request, news);
    return 0;
}

int held_follow(void)
{
    supervisor = control_send(client_connect(&frontend.client, SOCKET_SUPERVISOR),
                              frontend.client.run.id, json_pack("{ss}", "do", "follow"));
    return supervisor < 0 ? -1 : 0;
}

void held_watch(struct poller *poller)
{
    poller_add(poller, supervisor, POLLIN, on_news, NULL);
}

void held_on_agent_gone(const struct browser_driver *driver)
{
    FOREACH (request, &requests) {
        if (request->driver != driver)
            continue;
        if (is_waiting(request))
            withdraw(request, true);
        request->driver = NULL;
    }
}

/* Telling the agent */

int64_t held_patience_ms(const struct browser_driver *driver)
{
    return MAX(driver->wait_ms, PATIENCE_MS);
}

/* Playwright dismisses a dialog at once unless something is there to read it. */
static bool is_told(const struct held_request *request)
{
    const struct agent_session *session = session_of(request);

    return request->has_failed_command || request->has_been_read ||
           (request->is_announced && request->driver->is_playwright && session &&
            session->notice_opened);
}

void held_mark_read(const struct browser_driver *driver)
{
    FOREACH (request, &requests)
        request->has_been_read |= request->driver == driver;
}

/* Playwright sends nothing while it expects a navigation, so no command could fail. */
static void interrupt_navigation(const struct held_request *request)
{
    const struct agent_session *session = session_of(request);
    AUTO_FREE char *words = held_words(request);

    if (session && request->driver->is_playwright && request->write.kind == WRITE_PAGE)
        session_put_event(session, "Network.loadingFailed",
                          json_pack("{ss si ss so}", "requestId", request->write.id, "timestamp", 0,
                                    "type", "Document", "errorText", json_bytes(words)));
}

static int64_t run_due(struct held_request *request, int64_t now)
{
    if (!request->write.kind)
        find_write(request);

    int64_t announce_at = request->write.began + request->driver->wait_ms * NS_PER_MS;
    if (!request->is_announced && now < announce_at)
        return announce_at;
    if (!request->is_announced) {
        request->is_announced = true;
        request->last_chance =
            frontend_deadline(request->write.kind == WRITE_BEACON ? PATIENCE_MS : LAST_CHANCE_MS);
        held_announce(request);
        interrupt_navigation(request);
    }
    if (is_told(request))
        return 0;
    if (now < request->last_chance)
        return request->last_chance;
    request->has_been_read = true; /* so that this happens once */
    withdraw(request, false);
    return 0;
}

int64_t held_run_due(void)
{
    int64_t next = 0, now = clock_ns();

    FOREACH (request, &requests)
        if (request->driver && is_waiting(request))
            next = sooner(next, run_due(request, now));
    return next;
}

static bool waits_on_page(const struct held_request *request, const struct agent_session *session)
{
    return is_waiting(request) && *session->target.text &&
           text_is(request->write.target.text, session->target.text);
}

struct held_request *held_blocking(const struct agent_session *session, int64_t from, int64_t until)
{
    FOREACH (request, &requests)
        if (waits_on_page(request, session) &&
            (request->write.kind == WRITE_PAGE ||
             (request->write.kind != WRITE_BEACON && request->write.began >= from &&
              request->write.began <= until)))
            return request;
    return NULL;
}

struct held_request *held_overdue(const struct agent_session *session)
{
    FOREACH (request, &requests)
        if (is_waiting(request) && request->driver == session->driver && request->is_announced &&
            !request->has_failed_command && !request->has_been_read &&
            request->write.kind != WRITE_BEACON)
            return request;
    return NULL;
}

static bool has_same(const json_t *one, const json_t *other, const char *key)
{
    return json_equal(json_object_get(one, key), json_object_get(other, key));
}

struct held_request *held_for_click(const struct agent_session *session, const json_t *params)
{
    FOREACH (request, &requests)
        if (waits_on_page(request, session) && has_same(request->input, params, "x") &&
            has_same(request->input, params, "y"))
            return request;
    return NULL;
}

struct held_request *held_first(const struct browser_driver *driver)
{
    FOREACH (request, &requests)
        if (is_waiting(request) && request->driver == driver)
            return request;
    return NULL;
}
