/* Putting a question to the supervisor, which has it decided outside the box. */
#pragma once

#include "lib/base/json.h"
#include "lib/net/reason.h"
#include "lib/os/loop.h"

#include <stdint.h>

/* All zeroes before it is put. */
struct asking {
    struct task *task; /* woken by the answer */
    bool answered;
    enum reason answer; /* REASON_NONE for yes */
};

/* Takes `question`: the members of a request, as docs/approvals.md has them. */
void ask(struct asking *asking, struct task *task, json_t *question);
void ask_answer(uint64_t ticket, enum reason answer);

/* Answers it with no, if it still waits. */
void ask_withdraw(struct asking *asking);
