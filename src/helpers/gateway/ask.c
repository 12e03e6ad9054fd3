#include "helpers/gateway/ask.h"

#include "helpers/gateway/config.h"
#include "helpers/gateway/report.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/address.h"

/*
 * A slot stays taken until its answer arrives, even if the request was withdrawn. That bounds the
 * answers in flight, so the supervisor never blocks on sending one while this process blocks on
 * sending a report.
 */
static struct {
    bool taken;
    struct pending_ask *pending_ask;
} slots[ASKS_MAX];

static TAILQ_HEAD(, pending_ask) behind = TAILQ_HEAD_INITIALIZER(behind);

static void set_answer(struct pending_ask *pending_ask, enum reason answer, const char *detail)
{
    pending_ask->answered = true;
    pending_ask->answer = answer;
    pending_ask->detail = answer && detail ? xstrdup(detail) : NULL;
    loop_wake(pending_ask->task);
}

static bool asks_for(const struct pending_ask *pending_ask, const struct endpoint *target)
{
    return pending_ask && pending_ask->unlisted && pending_ask->unlisted->port == target->port &&
           text_is(pending_ask->unlisted->host, target->host);
}

/* An approval is never shared, since it may be for the one request that was shown. */
static void release_behind(const struct endpoint *unlisted, enum reason denial, const char *detail)
{
    for (struct pending_ask *one = unlisted ? TAILQ_FIRST(&behind) : NULL, *next; one; one = next) {
        next = TAILQ_NEXT(one, in_queue);
        if (!asks_for(one, unlisted))
            continue;
        TAILQ_REMOVE(&behind, one, in_queue);
        set_answer(one, denial, detail);
        if (!denial)
            *one = (struct pending_ask){0};
    }
}

bool ask_wait_behind(struct pending_ask *pending_ask, struct task *task,
                     const struct endpoint *unlisted)
{
    for (size_t i = 0; i < ASKS_MAX; i++)
        if (asks_for(slots[i].pending_ask, unlisted)) {
            *pending_ask = (struct pending_ask){task, .unlisted = unlisted, .is_behind = true};
            TAILQ_INSERT_TAIL(&behind, pending_ask, in_queue);
            return true;
        }
    return false;
}

void ask_supervisor(struct pending_ask *pending_ask, struct task *task, json_t *question)
{
    AUTO_FD int file = json_file(question);
    struct message message = {.type = GATEWAY_ASK};

    json_decref(question);
    *pending_ask = (struct pending_ask){task};
    while (message.id < ASKS_MAX && slots[message.id].taken)
        message.id++;
    if (message.id == ASKS_MAX || file < 0 || report_message(&message, file) < 0) {
        set_answer(pending_ask, message.id == ASKS_MAX ? REASON_TOO_MANY : REASON_BUSY, NULL);
        return;
    }
    slots[message.id].taken = true;
    slots[message.id].pending_ask = pending_ask;
}

void ask_answer(const struct message *answer)
{
    struct pending_ask *pending_ask = take(&slots[answer->id].pending_ask);
    const char *detail = *answer->text ? answer->text : NULL;

    if (pending_ask) {
        set_answer(pending_ask, (enum reason)answer->value, detail);
        pending_ask->request = (unsigned)answer->extra;
        release_behind(pending_ask->unlisted, pending_ask->answer, detail);
    }
    slots[answer->id].taken = false;
}

void ask_withdraw(struct pending_ask *pending_ask)
{
    if (!pending_ask->task || pending_ask->answered)
        return;
    if (pending_ask->is_behind)
        TAILQ_REMOVE(&behind, pending_ask, in_queue);
    for (size_t i = 0; i < ASKS_MAX; i++)
        if (slots[i].pending_ask == pending_ask) {
            report_message(&(struct message){.type = GATEWAY_WITHDRAW, .id = i}, -1);
            slots[i].pending_ask = NULL;
            release_behind(pending_ask->unlisted, REASON_NONE, NULL);
        }
    set_answer(pending_ask, REASON_UNANSWERED, "the client stopped waiting");
}

void ask_free(struct pending_ask *pending_ask)
{
    ask_withdraw(pending_ask);
    free(take(&pending_ask->detail));
}

/* A hurried approval must not open the host's own services, or a cloud's metadata. */
bool ask_is_offered(const char *host, unsigned port, struct rule_decision decision)
{
    struct in6_addr address;

    if (!config.asks || config.rules.only ||
        (decision.reason != REASON_UNLISTED && decision.reason != REASON_PORT) ||
        config_is_proxy(host, port))
        return false;
    if (!address_parse(host, &address))
        return !text_is(host, LOCALHOST);
    return address_classify(address).reach <= REACH_PRIVATE &&
           !address_within(address, "127.0.0.0/8") && !address_within(address, BOX_RANGE);
}
