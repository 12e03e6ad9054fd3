#include "supervisor/approvals/approvals.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "policy/duration.h"
#include "record/recorded.h"
#include "record/request.h"
#include "supervisor/control.h"
#include "supervisor/session.h"

enum {
    TIMEOUT_S = 120,
    REFUSAL_LASTS_S = 30,
    GRANT_LASTS_S = 600,
    RECORDED_MAX = 10000,
    STANDING_MAX = 4096
};

int approvals_parse_span(const char *text, double *for_s)
{
    if (text_is(text, "once") || text_is(text, "run")) {
        *for_s = *text == 'o' ? FOR_ONCE : FOR_THE_RUN;
        return 0;
    }
    if (duration_parse(text, for_s) < 0 || *for_s <= 0 || *for_s >= FOR_THE_RUN)
        return fail("'%.64s' is not once, run, or a time like 90s, 10m or 2h", text);
    return 0;
}

static int64_t in_seconds(double seconds)
{
    return clock_ns() + (int64_t)(seconds * NS_PER_S);
}

static struct pending *find(const struct approvals *approvals, unsigned number)
{
    for (size_t i = 0; i < approvals->count; i++)
        if (approvals->pending[i].number == number)
            return &approvals->pending[i];
    return NULL;
}

json_t *approvals_describe(const struct session *session, const struct pending *pending)
{
    AUTO_FREE char *id = xformat("%s-%u", session->run->id, pending->number);
    json_t *request = json_pack("{ss ss sI sI}", "id", id, "run", session->run->id, "count",
                                (json_int_t)pending->waiter_count, "expires_s",
                                (json_int_t)((pending->deadline_ns - clock_ns()) / NS_PER_S));

    json_object_update_missing(request, pending->question);
    screenshot_describe(&pending->screenshot, session->request->state, session->run, request);
    return request;
}

/* With no decision, it has just been asked. A body and a query may hold secrets, and are left out.
 */
static int note(struct session *session, const struct pending *pending,
                const struct decision *decision)
{
    static const char *const unrecorded[] = {"run",   "expires_s",   "body",    "query",
                                             "count", "caller_argv", "details", "screenshot"};
    struct approvals *approvals = &session->approvals;

    if (!(decision && !decision->answer) && approvals->recorded++ >= RECORDED_MAX) {
        approvals->omitted++;
        return 0;
    }

    json_t *fields = approvals_describe(session, pending);
    AUTO_STRV struct strv argv = {0};
    for (size_t i = 0; i < COUNT(unrecorded); i++)
        json_object_del(fields, unrecorded[i]);
    record_redact_member(session->record, fields, "host");
    record_redact_member(session->record, fields, "path");
    record_redact_member(session->record, fields, "reason");
    json_to_strv(json_object_get(fields, "argv"), &argv);
    if (argv.count)
        json_object_set_new(fields, "argv", record_argv_cut(session->record, argv.items));
    if (!decision)
        screenshot_vouch(&pending->screenshot, fields);
    if (decision)
        json_object_update_new(
            fields, json_pack("{ss ss so*}", "decision", decision->answer ? "deny" : "allow", "by",
                              decision->by, "for_s",
                              decision->answer ? NULL : grants_span(decision->for_s)));
    if (decision && decision->detail)
        json_object_set_new(fields, "detail", json_bytes(decision->detail));
    return record_add(session->record, SOURCE_SUPERVISOR, "request", fields);
}

static void tell(struct session *session, const struct waiter *waiter, const json_t *question,
                 enum reason answer)
{
    AUTO_FREE char *action = request_action(question);

    if (waiter->address_length)
        ask_socket_reply(session, waiter, !answer, answer ? reason_phrase(answer) : action);
    else if (waiter->line)
        control_answer(waiter->line, answer ? reason_phrase(answer) : NULL, false);
    else if (waiter->runner)
        calls_answer(&session->calls, waiter, answer);
    else
        gateway_answer(&session->gateway, waiter->ticket, answer);
}

/* Lasting decisions */

/* A decision covers a method and a path, whatever the query and the body; or one exact call. */
static char *scope_of(const json_t *question)
{
    json_auto_t *bare = json_copy((json_t *)question);

    json_object_del(bare, "query");

    AUTO_FREE char *action = request_action(bare);
    return xformat("%s %s %s %s", json_word(question, "cause"), json_word(question, "tool"),
                   json_word(question, "caller"), action);
}

static void remember(struct approvals *approvals, const json_t *question, struct decision decision)
{
    AUTO_FREE char *scope = scope_of(question);

    approvals->standing = approvals->standing ?: json_object();
    if (!decision.answer || json_object_size(approvals->standing) < STANDING_MAX)
        json_object_set_new_nocheck(
            approvals->standing, scope,
            json_pack("[iI]", decision.answer, (json_int_t)in_seconds(decision.for_s)));
}

static bool recall(const struct approvals *approvals, const json_t *question, enum reason *answer)
{
    AUTO_FREE char *scope = scope_of(question);
    const json_t *entry = json_object_get(approvals->standing, scope);

    *answer = (enum reason)json_integer_value(json_array_get(entry, 0));
    return entry && clock_ns() < json_integer_value(json_array_get(entry, 1));
}

/* The queue */

int approvals_ask(struct session *session, json_t *question, struct waiter waiter)
{
    struct approvals *approvals = &session->approvals;
    json_auto_t *taken = question;
    double timeout_s = session->policy->approval_timeout_s;
    struct pending *same = NULL;
    enum reason answer;

    for (size_t i = 0; i < approvals->count; i++)
        if (json_equal(approvals->pending[i].question, taken))
            same = &approvals->pending[i];

    bool is_decided = recall(approvals, taken, &answer);
    if (is_decided && waiter.line) {
        control_answer(waiter.line,
                       answer ? "its like was just refused, and is not asked again for 30 s" : NULL,
                       true);
        return 0;
    }
    if (is_decided || (same ? same->waiter_count == ASKS_MAX : approvals->count == PENDING_MAX)) {
        tell(session, &waiter, taken, is_decided ? answer : REASON_TOO_MANY);
        approvals->omitted += waiter.address_length > 0; /* the gateway records its own */
        return 0;
    }
    if (same) {
        same->waiters[same->waiter_count++] = waiter;
        return 0;
    }
    approvals->pending = approvals->pending ?: xalloc(PENDING_MAX * sizeof *approvals->pending);

    struct pending *fresh = &approvals->pending[approvals->count++];
    *fresh = (struct pending){++approvals->last_number,
                              json_incref(taken),
                              in_seconds(timeout_s > 0 ? timeout_s : TIMEOUT_S),
                              {waiter},
                              1,
                              screenshot_show(&approvals->screenshot, session->run)};
    return note(session, fresh, NULL);
}

static void drop(struct session *session, struct pending *pending)
{
    struct approvals *approvals = &session->approvals;

    screenshot_withdraw(&pending->screenshot, session->run);
    json_decref(pending->question);
    memmove(pending, pending + 1,
            (size_t)(approvals->pending + --approvals->count - pending) * sizeof *pending);
}

static void release(struct session *session, struct pending *pending, enum reason answer)
{
    for (size_t i = 0; i < pending->waiter_count; i++)
        tell(session, &pending->waiters[i], pending->question, answer);
    drop(session, pending);
}

/* Only the first goes on. The rest are a new request, so that no answer can count twice. */
static int release_one(struct session *session, struct pending *pending)
{
    tell(session, pending->waiters, pending->question, REASON_NONE);
    memmove(pending->waiters, pending->waiters + 1,
            --pending->waiter_count * sizeof *pending->waiters);
    if (!pending->waiter_count) {
        drop(session, pending);
        return 0;
    }
    pending->number = ++session->approvals.last_number;
    return note(session, pending, NULL);
}

/* Releases every request that a lasting decision covers. */
static int release_like(struct session *session, const json_t *question, struct decision decision)
{
    struct approvals *approvals = &session->approvals;
    AUTO_FREE char *scope = scope_of(question);

    for (size_t i = approvals->count; i-- > 0;) {
        struct pending *pending = &approvals->pending[i];
        AUTO_FREE char *its = scope_of(pending->question);

        if (!text_is(its, scope))
            continue;
        if (note(session, pending, &decision) < 0)
            return -1;
        release(session, pending, decision.answer);
    }
    return 0;
}

/* Grants are for the agent's box, and say nothing of a tool's. */
static bool is_agents_unlisted(const json_t *question)
{
    return text_is(json_word(question, "cause"), "unlisted") && !json_object_get(question, "tool");
}

/* What to grant for a yes that lasts, if that is how it is kept; or NULL. */
static json_t *grant_for(const json_t *question)
{
    unsigned port = recorded_port(question);

    if (text_is(json_word(question, "cause"), "asked"))
        return json_incref((json_t *)question);
    if (!is_agents_unlisted(question))
        return NULL;
    return json_pack("{ss}", "allow", endpoint_text(json_word(question, "host"), port).text);
}

int approvals_decide(struct session *session, unsigned number, struct decision decision)
{
    struct pending *pending = find(&session->approvals, number);

    if (!pending)
        return -fail("no request %s-%u is waiting; see `motte requests`", session->run->id, number);

    json_auto_t *question = json_incref(pending->question);
    json_auto_t *grant = grant_for(question);
    if (decision.answer)
        decision.for_s = REFUSAL_LASTS_S; /* or a client that tries again would ask again at once */
    else if (decision.for_s == FOR_ONCE && grant == question)
        decision.for_s = GRANT_LASTS_S;
    if (decision.for_s == FOR_ONCE)
        return note(session, pending, &decision) < 0 ? -1 : release_one(session, pending);

    /* To grant waits for the gateway, whose questions may change the queue meanwhile. */
    int result =
        grant && !decision.answer ? grants_give(session, grant, decision.for_s, decision.by) : 0;
    AUTO_FREE char *error = result > 0 ? xstrdup(error_text()) : NULL;
    AUTO_FREE char *detail = error ? xformat("it was approved, but %s", error) : NULL;
    if (error)
        decision = (struct decision){REASON_IMPOSSIBLE, 0, decision.by, detail};
    else if (!grant || decision.answer)
        remember(&session->approvals, question, decision);
    if (result < 0 || release_like(session, question, decision) < 0)
        return -1;
    return error ? -fail("%s", error) : 0;
}

int approvals_release_granted(struct session *session, const json_t *grant, double for_s)
{
    struct approvals *approvals = &session->approvals;
    struct endpoint granted;

    if (endpoint_parse_pattern(json_word(grant, "allow"), &granted) < 0)
        return 0;
    for (size_t i = approvals->count; i-- > 0;) {
        struct pending *pending = &approvals->pending[i];
        const json_t *question = pending->question;

        if (!is_agents_unlisted(question) ||
            !rule_covers(&(struct rule){granted.host, granted.port}, json_word(question, "host"),
                         recorded_port(question)))
            continue;
        if (note(session, pending, &(struct decision){REASON_NONE, for_s, "command"}) < 0)
            return -1;
        release(session, pending, REASON_NONE);
    }
    return 0;
}

static int end_unanswered(struct session *session, struct pending *pending, const char *by)
{
    int result = note(session, pending, &(struct decision){REASON_UNANSWERED, .by = by});

    release(session, pending, REASON_UNANSWERED);
    return result;
}

/* Returns 1 if it has found one, by the tool runner and unless `any_ticket` by the ticket too. */
static int withdraw_one(struct session *session, const struct waiter *like, bool any_ticket)
{
    struct approvals *approvals = &session->approvals;

    for (struct pending *pending = approvals->pending;
         pending && pending < approvals->pending + approvals->count; pending++)
        for (struct waiter *waiter = pending->waiters;
             waiter < pending->waiters + pending->waiter_count; waiter++) {
            if (waiter->address_length || waiter->runner != like->runner ||
                waiter->line != like->line || (!any_ticket && waiter->ticket != like->ticket))
                continue;
            if (pending->waiter_count == 1)
                return end_unanswered(session, pending, "withdrawn") ?: 1;
            tell(session, waiter, pending->question, REASON_UNANSWERED);
            *waiter = pending->waiters[--pending->waiter_count];
            return 1;
        }
    return 0;
}

int approvals_withdraw(struct session *session, const struct waiter *waiter)
{
    return withdraw_one(session, waiter, false) < 0 ? -1 : 0;
}

int approvals_withdraw_all(struct session *session, pid_t runner)
{
    int found;

    while ((found = withdraw_one(session, &(struct waiter){.runner = runner}, true)) > 0)
        continue;
    return found;
}

static const struct waiter *find_gone_client(const struct approvals *approvals)
{
    for (size_t i = 0; i < approvals->count; i++)
        for (size_t j = 0; j < approvals->pending[i].waiter_count; j++) {
            const struct waiter *waiter = &approvals->pending[i].waiters[j];

            if (waiter->line && poll(&(struct pollfd){waiter->line, POLLRDHUP}, 1, 0) > 0)
                return waiter;
        }
    return NULL;
}

int approvals_expire(struct session *session)
{
    struct approvals *approvals = &session->approvals;

    for (const struct waiter *gone; (gone = find_gone_client(approvals));)
        if (approvals_withdraw(session, &(struct waiter){.line = gone->line}) < 0)
            return -1;

    while (approvals->count && approvals->pending->deadline_ns <= clock_ns())
        if (end_unanswered(session, approvals->pending, "timeout") < 0)
            return -1;
    return 0;
}

int approvals_finish(struct session *session)
{
    struct approvals *approvals = &session->approvals;

    while (approvals->count)
        if (end_unanswered(session, approvals->pending, "withdrawn") < 0)
            return -1;
    return approvals->omitted
               ? record_add(session->record, SOURCE_SUPERVISOR, "request",
                            json_pack("{sI}", "omitted", (json_int_t)approvals->omitted))
               : 0;
}

void approvals_free(struct approvals *approvals)
{
    while (approvals->count)
        json_decref(approvals->pending[--approvals->count].question);
    free(approvals->screenshot.png);
    free(approvals->pending);
    json_decref(approvals->standing);
}
