#include "helpers/gateway/ask.h"

#include "lib/proto/gateway.h"

/*
 * A ticket is taken until its answer comes, even if it was withdrawn. So few answers can be on
 * their way that the supervisor never waits to send one, while this process waits to send it a
 * report.
 */
static struct {
    bool taken;
    struct asking *asking;
} tickets[ASKS_MAX];

static void settle(struct asking *asking, enum reason answer)
{
    asking->answered = true;
    asking->answer = answer;
    loop_wake(asking->task);
}

void ask(struct asking *asking, struct task *task, json_t *question)
{
    AUTO_FD int file = json_file(question);
    struct message message = {.type = GATEWAY_ASK};

    json_decref(question);
    *asking = (struct asking){task};
    while (message.id < ASKS_MAX && tickets[message.id].taken)
        message.id++;
    if (message.id == ASKS_MAX || file < 0 ||
        channel_send(GATEWAY_CHANNEL, &message, &file, 1) < 0) {
        settle(asking, REASON_BUSY);
        return;
    }
    tickets[message.id].taken = true;
    tickets[message.id].asking = asking;
}

void ask_answer(uint64_t ticket, enum reason answer)
{
    if (tickets[ticket].asking)
        settle(take(&tickets[ticket].asking), answer);
    tickets[ticket].taken = false;
}

void ask_withdraw(struct asking *asking)
{
    for (size_t i = 0; i < ASKS_MAX && asking->task && !asking->answered; i++)
        if (tickets[i].asking == asking) {
            channel_send(GATEWAY_CHANNEL, &(struct message){.type = GATEWAY_WITHDRAW, .id = i},
                         NULL, 0);
            settle(take(&tickets[i].asking), REASON_UNANSWERED);
        }
}
