#include "supervisor/approvals/approvals.h"

#include "box/identity.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "record/request.h"
#include "state/control.h"
#include "supervisor/network/body_redaction.h"

#include <poll.h>

enum {
    TIMEOUT_S = 120,
    DENIAL_LASTS_S = 30,
    GRANT_LASTS_S = 600,
    RECORDED_MAX = 10000,
    REMEMBERED_MAX = 4096,
    WHO_MAX = 100,
    WHY_MAX = 500,
};

static int64_t in_seconds(double seconds)
{
    return clock_ns() + (int64_t)(seconds * NS_PER_S);
}

struct message reply_as_message(int type, uint64_t id, struct reply_to_waiter reply)
{
    struct message message = {type, (int)reply.answer, (int)reply.number, id};

    snprintf(message.text, sizeof message.text, "%s", reply.detail ?: "");
    return message;
}

static int check_length(const char *name, const char *text, size_t most)
{
    if (text && strlen(text) > most)
        return fail("the %s is longer than %zu bytes", name, most);
    return 0;
}

int decision_check(struct decision decision)
{
    return check_length("name", decision.who, WHO_MAX)
               ?: check_length("reason", decision.why, WHY_MAX);
}

json_t *approvals_describe(const struct approvals *approvals, const struct pending *pending)
{
    AUTO_FREE char *id = xformat("%s-%u", approvals->run->id, pending->number);
    json_t *request = json_pack("{ss ss sI sI}", "id", id, "run", approvals->run->id, "count",
                                (json_int_t)pending->waiter_count, "expires_s",
                                (json_int_t)((pending->deadline_ns - clock_ns()) / NS_PER_S));

    json_object_update_missing(request, pending->question.fields);
    screenshot_describe(&pending->screenshot, approvals->state, approvals->run, request);
    return request;
}

/* What the person is shown of a body is recorded once, when it is asked. */
static json_t *describe_for_record(const struct approvals *approvals, const struct pending *pending)
{
    static const char *const unrecorded[] = {"run",   "expires_s",   "body",    "query",
                                             "count", "caller_argv", "details", "screenshot"};
    json_t *fields = approvals_describe(approvals, pending);
    AUTO_STRV struct strv argv = {0};

    for (size_t i = 0; i < COUNT(unrecorded); i++)
        json_object_del(fields, unrecorded[i]);
    record_redact_member(approvals->record, fields, "host");
    record_redact_member(approvals->record, fields, "method");
    record_redact_member(approvals->record, fields, "path");
    record_redact_member(approvals->record, fields, "operation");
    record_redact_member(approvals->record, fields, "reason");
    json_to_strv(json_object_get(fields, "argv"), &argv);
    if (argv.count)
        json_object_set_new(fields, "argv", record_argv_cut(approvals->record, argv.items));
    return fields;
}

static json_t *text_if_any(const char *text)
{
    return text && *text ? json_bytes(text) : NULL;
}

static json_t *describe_decision(const struct decision *decision)
{
    return json_pack("{ss ss so* so* so* so*}", "decision", decision->answer ? "deny" : "allow",
                     "by", decision->by, "who", text_if_any(decision->who), "why",
                     text_if_any(decision->why), "for_s",
                     decision->answer ? NULL : grant_duration_describe(decision->for_s), "detail",
                     text_if_any(decision->detail));
}

/* So that its agent can be told. This never blocks: a follower that falls behind is cut off. */
static void tell_follower(struct approvals *approvals, const struct pending *pending,
                          const struct decision *decision)
{
    static const char *const told[] = {"id", "host", "port", "method", "path", "websocket"};

    if (!approvals->follower || !json_object_get(pending->question.fields, "host"))
        return;

    json_auto_t *fields = describe_for_record(approvals, pending);
    json_t *news = decision ? describe_decision(decision) : json_object();
    json_object_del(news, "who");
    json_object_set_new(news, "number", json_integer(pending->number));
    for (size_t i = 0; i < COUNT(told); i++)
        json_object_set(news, told[i], json_object_get(fields, told[i]));
    if (control_put(approvals->follower, news) < 0) {
        close(approvals->follower);
        approvals->follower = 0;
    }
}

/* With no decision, it has just been asked. An approval is recorded even past the limit. */
static int record_request(struct approvals *approvals, const struct pending *pending,
                          const struct decision *decision)
{
    tell_follower(approvals, pending, decision);
    if (!(decision && !decision->answer) && approvals->recorded++ >= RECORDED_MAX) {
        approvals->omitted++;
        return 0;
    }

    json_t *fields = describe_for_record(approvals, pending);
    if (!decision)
        json_object_set_new(fields, "body",
                            body_redact_request(approvals->record, pending->question.fields));
    if (!decision)
        screenshot_describe_for_record(&pending->screenshot, fields);
    else
        json_object_update_new(fields, describe_decision(decision));
    return record_add(approvals->record, SOURCE_SUPERVISOR, "request", fields);
}

/* What the box is told of a denial, as a new string; or NULL. */
static char *detail_for_box(struct decision decision)
{
    if (decision.answer && decision.why)
        return xformat("the reason given: %s", decision.why);
    if (decision.answer == REASON_REFUSED && decision.detail)
        return xformat("by the approver program, which named no person: %s", decision.detail);
    return decision.answer == REASON_UNANSWERED && decision.detail ? xstrdup(decision.detail)
                                                                   : NULL;
}

/* Lasting decisions */

static void remember(struct approvals *approvals, const char *scope, unsigned number,
                     struct decision decision)
{
    AUTO_FREE char *detail = detail_for_box(decision);

    approvals->remembered = approvals->remembered ?: json_object();
    if (!decision.answer || json_object_size(approvals->remembered) < REMEMBERED_MAX)
        json_object_set_new_nocheck(approvals->remembered, scope,
                                    json_pack("[iIio?]", decision.answer,
                                              (json_int_t)in_seconds(decision.for_s), number,
                                              text_if_any(detail)));
}

/* Fills in `reply` if an earlier decision still covers its question. */
static void recall(const struct approvals *approvals, struct reply_to_waiter *reply)
{
    const json_t *entry = json_object_get(approvals->remembered, reply->question->scope);

    if (clock_ns() < json_integer_value(json_array_get(entry, 1)))
        *reply = (struct reply_to_waiter){
            reply->question, (enum reason)json_integer_value(json_array_get(entry, 0)), true,
            (unsigned)json_integer_value(json_array_get(entry, 2)),
            json_string_value(json_array_get(entry, 3))};
}

/* Asking */

int approvals_ask(struct approvals *approvals, struct question question, struct waiter waiter)
{
    AUTO_QUESTION struct question taken = question;
    struct pending *same = NULL;
    struct reply_to_waiter at_once = {&taken, REASON_TOO_MANY};

    if (record_awaits_typed_values(approvals->record))
        body_mask_secrets(json_object_get(taken.fields, "body"));
    for (size_t i = 0; i < approvals->count; i++)
        if (json_equal(approvals->pending[i].question.fields, taken.fields))
            same = &approvals->pending[i];

    recall(approvals, &at_once);
    if (at_once.is_remembered ||
        (same ? same->waiter_count == ASKS_MAX : approvals->count == PENDING_MAX)) {
        waiter.reply(&waiter, at_once);
        approvals->omitted += taken.is_from_box; /* the other askers record their own attempts */
        return 0;
    }
    if (same) {
        same->waiters[same->waiter_count++] = waiter;
        return 0;
    }
    approvals->pending = approvals->pending ?: xalloc(PENDING_MAX * sizeof *approvals->pending);

    struct pending *fresh = &approvals->pending[approvals->count++];
    *fresh = (struct pending){
        .number = ++approvals->last_number,
        .question = question_copy(&taken),
        .deadline_ns = in_seconds(approvals->timeout_s > 0 ? approvals->timeout_s : TIMEOUT_S),
        .waiters = {waiter},
        .waiter_count = 1,
        .screenshot = screenshot_show(&approvals->screenshot, approvals->run),
    };
    return record_request(approvals, fresh, NULL);
}

/* Answering */

/* Replies to one waiter. The request goes with its last. */
static void release_waiter(struct approvals *approvals, struct pending *pending, size_t number,
                           struct decision decision)
{
    struct waiter *waiter = &pending->waiters[number];
    AUTO_FREE char *detail = detail_for_box(decision);

    waiter->reply(waiter, (struct reply_to_waiter){&pending->question, decision.answer, false,
                                                   pending->number, detail});
    memmove(waiter, waiter + 1, (--pending->waiter_count - number) * sizeof *waiter);
    if (pending->waiter_count)
        return;
    screenshot_remove_file(&pending->screenshot, approvals->run);
    question_free(&pending->question);
    memmove(pending, pending + 1,
            (size_t)(approvals->pending + --approvals->count - pending) * sizeof *pending);
}

/* No approval takes effect unless it is in the record. */
static int settle(struct approvals *approvals, struct pending *pending, struct decision decision)
{
    int result = record_request(approvals, pending, &decision);

    for (size_t left = result < 0 && !decision.answer ? 0 : pending->waiter_count; left; left--)
        release_waiter(approvals, pending, 0, decision);
    return result;
}

/* Only the first waiter goes on. The rest become a new request, so no answer can count twice. */
static int approve_once(struct approvals *approvals, struct pending *pending,
                        struct decision decision)
{
    bool has_others = pending->waiter_count > 1;

    if (record_request(approvals, pending, &decision) < 0)
        return -1;
    release_waiter(approvals, pending, 0, decision);
    if (!has_others)
        return 0;
    pending->number = ++approvals->last_number;
    return record_request(approvals, pending, NULL);
}

static int settle_scope(struct approvals *approvals, const char *scope, struct decision decision)
{
    for (size_t i = approvals->count; i-- > 0;)
        if (text_is(approvals->pending[i].question.scope, scope) &&
            settle(approvals, &approvals->pending[i], decision) < 0)
            return -1;
    return 0;
}

static int settle_granted(struct approvals *approvals, struct access granted,
                          struct decision decision)
{
    for (size_t i = approvals->count; i-- > 0;)
        if (question_is_answered_by(&approvals->pending[i].question, granted) &&
            settle(approvals, &approvals->pending[i], decision) < 0)
            return -1;
    return 0;
}

static int approve_by_grant(struct approvals *approvals, const struct question *question,
                            struct decision decision)
{
    int result = grants_give(approvals->grants, question->grant, question->is_from_box,
                             decision.for_s, decision.by);

    if (result <= 0)
        return result ?: settle_scope(approvals, question->scope, decision) ?: settle_granted(approvals, question->grant, decision);

    AUTO_FREE char *error = xstrdup(error_text());
    AUTO_FREE char *detail = xformat("it was approved, but %s", error);
    return settle_scope(approvals, question->scope,
                        (struct decision){REASON_IMPOSSIBLE, 0, decision.by, detail, decision.who})
               ?: fail_softly("%s", error);
}

struct pending *approvals_find(const struct approvals *approvals, unsigned number)
{
    for (size_t i = 0; i < approvals->count; i++)
        if (approvals->pending[i].number == number)
            return &approvals->pending[i];
    return NULL;
}

int approvals_decide(struct approvals *approvals, unsigned number, struct decision decision)
{
    struct pending *pending = approvals_find(approvals, number);

    if (!pending)
        return fail_softly("no request %s-%u is waiting; see `motte requests`", approvals->run->id,
                           number);
    if (decision_check(decision) < 0)
        return 1;

    /* The box hears the reason, so it gets one line, and no secret that was pasted into it. */
    AUTO_FREE char *hidden = record_hide_secrets(approvals->record, decision.why ?: "");
    AUTO_FREE char *why = text_escape(hidden);
    decision.why = *why ? why : NULL;
    if (decision.answer)
        decision.for_s = DENIAL_LASTS_S; /* or a client that retries would ask again at once */
    else if (decision.for_s == FOR_ONCE && pending->question.is_from_box)
        decision.for_s = GRANT_LASTS_S;
    else if (request_is_unreadable(pending->question.fields))
        decision.for_s = FOR_ONCE;
    if (decision.for_s == FOR_ONCE)
        return approve_once(approvals, pending, decision);

    /* A copy, since a grant waits for the gateway, whose questions may change the queue. */
    AUTO_QUESTION struct question question = question_copy(&pending->question);
    if (question.grant.kind && !decision.answer)
        return approve_by_grant(approvals, &question, decision);
    remember(approvals, question.scope, number, decision);
    return settle_scope(approvals, question.scope, decision);
}

int approvals_release_granted(struct approvals *approvals, struct access granted, double for_s,
                              const char *by)
{
    return settle_granted(approvals, granted,
                          (struct decision){REASON_NONE, for_s, by, .who = identity_of_caller()});
}

/* Ending without an answer */

static int end_unanswered(struct approvals *approvals, struct pending *pending, const char *by)
{
    return settle(approvals, pending, (struct decision){REASON_UNANSWERED, .by = by});
}

static int withdraw_where(struct approvals *approvals,
                          bool (*matches)(const struct waiter *waiter, const struct waiter *like),
                          struct waiter like)
{
    for (size_t i = approvals->count; i-- > 0;) {
        struct pending *pending = &approvals->pending[i];

        for (size_t j = pending->waiter_count; j-- > 0;) {
            if (!matches(&pending->waiters[j], &like))
                continue;
            if (pending->waiter_count > 1)
                release_waiter(approvals, pending, j, (struct decision){REASON_UNANSWERED});
            else if (end_unanswered(approvals, pending, "withdrawn") < 0)
                return -1;
        }
    }
    return 0;
}

static bool has_asker(const struct waiter *waiter, const struct waiter *like)
{
    return waiter->asker == like->asker;
}

static bool has_asker_and_id(const struct waiter *waiter, const struct waiter *like)
{
    return waiter->asker == like->asker && waiter->id == like->id;
}

static bool has_hung_up(const struct waiter *waiter,
                        const struct waiter *like __attribute__((unused)))
{
    return waiter->connection && poll(&(struct pollfd){waiter->connection, POLLRDHUP}, 1, 0) > 0;
}

int approvals_withdraw(struct approvals *approvals, const void *asker, uint64_t id)
{
    return withdraw_where(approvals, has_asker_and_id,
                          (struct waiter){.asker = (void *)asker, .id = id});
}

int approvals_withdraw_request(struct approvals *approvals, unsigned number, const char *detail)
{
    struct pending *pending = approvals_find(approvals, number);

    if (!pending || !json_object_get(pending->question.fields, "host"))
        return fail_softly("no such request is waiting");
    return settle(approvals, pending,
                  (struct decision){REASON_UNANSWERED, .by = "withdrawn", .detail = detail});
}

int approvals_withdraw_all(struct approvals *approvals, const void *asker)
{
    return withdraw_where(approvals, has_asker, (struct waiter){.asker = (void *)asker});
}

int64_t approvals_next_expiry(const struct approvals *approvals)
{
    return approvals->count ? approvals->pending->deadline_ns : INT64_MAX;
}

int approvals_expire(struct approvals *approvals)
{
    if (approvals->count && withdraw_where(approvals, has_hung_up, (struct waiter){0}) < 0)
        return -1;
    while (approvals->count && approvals->pending->deadline_ns <= clock_ns())
        if (end_unanswered(approvals, approvals->pending, "timeout") < 0)
            return -1;
    return 0;
}

int approvals_finish(struct approvals *approvals)
{
    while (approvals->count)
        if (end_unanswered(approvals, approvals->pending, "withdrawn") < 0)
            return -1;
    return approvals->omitted
               ? record_add(approvals->record, SOURCE_SUPERVISOR, "request",
                            json_pack("{sI}", "omitted", (json_int_t)approvals->omitted))
               : 0;
}

void approvals_free(struct approvals *approvals)
{
    while (approvals->count)
        question_free(&approvals->pending[--approvals->count].question);
    if (approvals->follower)
        close(approvals->follower);
    free(take(&approvals->screenshot.png));
    free(take(&approvals->pending));
    json_decref(take(&approvals->remembered));
}
