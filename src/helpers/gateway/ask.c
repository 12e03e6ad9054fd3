#include "helpers/gateway/ask.h"

#include "helpers/gateway/config.h"
#include "helpers/gateway/report.h"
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

static void set_answer(struct pending_ask *pending_ask, enum reason answer)
{
    pending_ask->answered = true;
    pending_ask->answer = answer;
    loop_wake(pending_ask->task);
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
        set_answer(pending_ask, REASON_BUSY);
        return;
    }
    slots[message.id].taken = true;
    slots[message.id].pending_ask = pending_ask;
}

void ask_answer(uint64_t id, enum reason answer)
{
    if (slots[id].pending_ask)
        set_answer(take(&slots[id].pending_ask), answer);
    slots[id].taken = false;
}

void ask_withdraw(struct pending_ask *pending_ask)
{
    for (size_t i = 0; i < ASKS_MAX && pending_ask->task && !pending_ask->answered; i++)
        if (slots[i].pending_ask == pending_ask) {
            report_message(&(struct message){.type = GATEWAY_WITHDRAW, .id = i}, -1);
            set_answer(take(&slots[i].pending_ask), REASON_UNANSWERED);
        }
}

/* A hurried approval must not open the host's own services, or a cloud's metadata. */
bool ask_is_offered(const char *host, unsigned port, struct rule_decision decision)
{
    struct in6_addr address;

    if (!config.asks || (decision.reason != REASON_UNLISTED && decision.reason != REASON_PORT) ||
        config_is_proxy(host, port))
        return false;
    if (!address_parse(host, &address))
        return !text_is(host, LOCALHOST);
    return address_classify(address).reach <= REACH_PRIVATE &&
           !address_within(address, "127.0.0.0/8") && !address_within(address, BOX_RANGE);
}
